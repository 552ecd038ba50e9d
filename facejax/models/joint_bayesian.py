"""Joint Bayesian scoring (Chen, Cao, Wang, Wen and Sun, ECCV 2012).

A face is μ + ε: a Gaussian for the person, plus a Gaussian for the photograph. In axes where ε has unit variance and
μ has independent variances ψ, the log-likelihood ratio is a weighted distance plus a term for each face alone.
"""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from facejax.models.scorers import Scorer
from facejax.ops.distances import matmul, squared_distances, unit
from facejax.ops.pca import principal_components


class JointBayesian(Scorer):
    """The distance is −log P(a, b | one person) / P(a, b | two). An embedding's last entry is its own term."""

    components: int = 150
    unit_length: ClassVar[bool] = False

    @nn.compact
    def project(self, features: Array) -> Array:
        """Embeddings whose last number is the face's own term of the log-likelihood ratio."""
        mean = self.param("mean", nn.initializers.zeros, (features.shape[-1],))
        axes = self.param("axes", nn.initializers.zeros, (features.shape[-1], self.components))
        psi = self.param("psi", nn.initializers.ones, (self.components,))
        x = matmul(unit(features) - mean, axes)
        own = jnp.sum(x * x * (1 / (2 * psi + 1) - 1 / (psi + 1)) - jnp.log1p(psi) + jnp.log1p(2 * psi) / 2, -1) / 2
        return jnp.concatenate([x * jnp.sqrt(psi / (4 * psi + 2)), own[..., None]], -1)

    def __call__(self, a: Array, b: Array) -> Array:
        return jnp.sum((a - b)[..., :-1] ** 2, -1) + a[..., -1] + b[..., -1]

    def pairwise(self, a: Array, b: Array) -> Array:
        """Every distance, as one matrix product."""
        return squared_distances(a[:, :-1], b[:, :-1]) + a[:, -1:] + b[:, -1]


def fit_joint_bayesian(
    features: Float[np.ndarray, "n d"], labels: Int[np.ndarray, " n"], components: int = 150, shrinkage: float = 0.4
) -> tuple[JointBayesian, dict[str, Any]]:
    """Reduce by PCA, then fit both covariances by expectation–maximisation. Labels run from 0 without gaps.

    `shrinkage` draws each covariance towards a sphere, which keeps the fit sound with few people.
    """
    import scipy.linalg  # Slow to import, and only fitting needs it.

    features = np.asarray(unit(jnp.asarray(features)))
    pca = principal_components(features[:: len(features) // 4000 + 1], count=components)
    mean = features.mean(0)
    reduce = np.asarray(pca.axes).T
    x = ((features - mean) @ reduce).astype(np.float64)
    counts = np.bincount(labels)[:, None]
    size = x.shape[1]
    means = np.zeros((len(counts), size))
    np.add.at(means, labels, x / counts[labels])
    scatter = (x - means[labels]).T @ (x - means[labels])

    def diagonalise(between: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shrunk = [
            (1 - shrinkage) * c + (shrinkage * np.trace(c) / size + 1e-9) * np.eye(size) for c in (between, within)
        ]
        return scipy.linalg.eigh(*shrunk)

    between = means.T @ means / len(means)
    within = scatter / max(1, len(x) - len(means))
    for _ in range(20):
        psi, axes = diagonalise(between, within)
        back = np.linalg.inv(axes)
        variance = psi / (counts * psi + 1)
        person = (counts * variance * (means @ axes)) @ back
        residual = means - person
        between = (person.T @ person + back.T * variance.sum(0) @ back) / len(means)
        within = (scatter + residual.T @ (counts * residual) + back.T * (counts * variance).sum(0) @ back) / len(x)
    psi, axes = diagonalise(between, within)
    params = {"mean": mean, "axes": reduce @ axes, "psi": np.maximum(psi, 0)}
    return JointBayesian(size), {"params": {name: jnp.asarray(value, jnp.float32) for name, value in params.items()}}

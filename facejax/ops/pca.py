"""Principal components, by the smaller of the Gram and the covariance matrix."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from facejax.errors import FacejaxError
from facejax.ops.distances import matmul, unit


class Components(NamedTuple):
    """The mean of some vectors, and the directions in which they vary most."""

    mean: Float[Array, " d"]
    axes: Float[Array, "k d"]  # Unit length, strongest first, each with its largest entry positive.
    variances: Float[np.ndarray, " k"]
    total_variance: float


def principal_components(
    x: Float[Array | np.ndarray, "n d"], *, energy: float = 1.0, count: int | None = None
) -> Components:
    """The first `count` components or, without one, the fewest that hold `energy` (0.95 or 95) of the variance.

    Components without variance are never kept.
    """
    if not 0 < energy <= 100 or (count is not None and count < 1):
        raise FacejaxError("energy is a share such as 0.95 or 95, and a count of components is at least 1")
    mean, centred, values, vectors = _decompose(jnp.asarray(x, jnp.float32))
    values = np.maximum(np.asarray(values, np.float64), 0)
    rank = min(int(np.sum(values > 1e-6 * values[0])), len(x) - 1)
    if not rank:
        raise FacejaxError("the faces are all the same, so they have no principal components")
    if count is None:
        count = int(np.searchsorted(np.cumsum(values), (energy if energy <= 1 else energy / 100) * values.sum())) + 1
    count = min(count, rank)
    return Components(mean, _axes(centred, vectors, count), values[:count] / (len(x) - 1), values.sum() / (len(x) - 1))


@jax.jit
def _decompose(x: Array) -> tuple[Array, Array, Array, Array]:
    mean = x.mean(0)
    centred = x - mean
    values, vectors = jnp.linalg.eigh(matmul(centred, centred.T) if len(x) < x.shape[1] else matmul(centred.T, centred))
    return mean, centred, values[::-1], vectors.T[::-1]


@jax.jit(static_argnums=2)
def _axes(centred: Array, vectors: Array, count: int) -> Array:
    # If XXᵀv = λv, then Xᵀv is an eigenvector of XᵀX with the same eigenvalue (Turk and Pentland 1991).
    axes = unit(matmul(vectors[:count], centred)) if len(centred) < centred.shape[1] else vectors[:count]
    return axes * jnp.where(axes.max(1) >= -axes.min(1), 1, -1)[:, None]

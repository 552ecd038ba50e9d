"""Ways to compare two faces. Each gives a distance: the smaller, the more alike."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from facejax.ops.distances import ROUGH_ERROR, matmul, root, rough_cosines, squared_distances, unit

GROUP = 16  # Stored faces that a search rules out together.


class Scorer(nn.Module):
    """`project` turns a network's features into the embedding that is stored; calling compares embeddings."""

    block: ClassVar[int] = 1 << 23  # How many comparisons `pairwise` should be given at a time.
    unit_length: ClassVar[bool] = True
    roughness: ClassVar[float] = 0.0  # The most by which `roughly` can be wrong.

    def project(self, features: Float[Array, "n features"]) -> Float[Array, "n d"]:
        """The embeddings for these features."""
        return unit(features)

    def __call__(self, a: Float[Array, "*n d"], b: Float[Array, "*n d"]) -> Float[Array, "*n"]:
        """The distance between each row of `a` and the same row of `b`."""
        raise NotImplementedError

    def pairwise(self, a: Float[Array, "n d"], b: Float[Array, "m d"]) -> Float[Array, "n m"]:
        """The distance between every row of `a` and every row of `b`."""
        return self(a[:, None], b[None])

    def roughly(self, a: Float[Array, "n d"], b: Float[Array, "m d"]) -> Float[Array, "n m"]:
        """`pairwise`, perhaps faster, and wrong by at most `roughness`."""
        return self.pairwise(a, b)

    def group_minima(self, a: Float[Array, "groups*16 d"], b: Float[Array, "m d"]) -> Float[Array, "groups m"]:
        """Roughly, the least distance between each `GROUP` consecutive rows of `a` and each row of `b`."""
        return self.roughly(a, b).reshape(-1, GROUP, len(b)).min(1)


class Cosine(Scorer):
    """1 − cos θ."""

    roughness: ClassVar[float] = ROUGH_ERROR

    def __call__(self, a: Array, b: Array) -> Array:
        return jnp.sum((a - b) ** 2, -1) / 2

    def pairwise(self, a: Array, b: Array) -> Array:
        """Every distance, as one matrix product."""
        return jnp.maximum(0, 1 - matmul(a, b.T))

    def roughly(self, a: Array, b: Array) -> Array:
        """The same product, in bfloat16 where that is faster."""
        return 1 - rough_cosines(a, b)


class Euclidean(Scorer):
    """‖a − b‖, on the features as they are."""

    unit_length: ClassVar[bool] = False

    def project(self, features: Array) -> Array:
        """The features themselves."""
        return features

    def __call__(self, a: Array, b: Array) -> Array:
        return root(jnp.sum((a - b) ** 2, -1))

    def pairwise(self, a: Array, b: Array) -> Array:
        """Every distance, as one matrix product."""
        return root(squared_distances(a, b))


class PairHead(Scorer):
    """The Siamese head. Two faces are one person with probability σ(Σ wᵢ·|aᵢ − bᵢ| + b), which is σ(−distance)."""

    block: ClassVar[int] = 1 << 14

    @nn.compact
    def __call__(self, a: Array, b: Array, keys: PRNGKeyArray | None = None) -> Array:
        size = a.shape[-1]
        # Unit vectors at right angles are about 1.1·√size apart in this norm, so the head starts as a fair guess.
        weights = self.param("weights", nn.initializers.constant(-10 / size**0.5), (size,))
        return -(jnp.sum(jnp.abs(a - b) * weights, -1) + self.param("bias", nn.initializers.constant(9.0), ()))


class Verifier(Scorer):
    """DeepID's neural verifier: a layer local to each patch, a dense layer, and one logit, which is −distance."""

    patches: int = 27
    local: int = 80
    hidden: int = 4800
    dropout: float = 0.5
    block: ClassVar[int] = 1 << 10

    @nn.compact
    def __call__(self, a: Array, b: Array, keys: PRNGKeyArray | None = None) -> Array:
        """With a key for each pair it drops units, for training. Without, it averages both orders of the pair."""
        a, b = (x.reshape(*x.shape[:-1], self.patches, -1) * x.shape[-1] ** 0.5 for x in jnp.broadcast_arrays(a, b))
        kernels = self.param("local_kernels", _differences, (self.patches, 2 * a.shape[-1], self.local))
        biases = self.param("local_biases", nn.initializers.zeros, (self.patches, self.local))
        hidden = nn.Dense(self.hidden, precision="highest", name="hidden")
        output = nn.Dense(1, kernel_init=nn.initializers.normal(0.001), precision="highest", name="output")

        def logit(a: Array, b: Array) -> Array:
            x = jnp.einsum("...pi,pio->...po", jnp.concatenate([a, b], -1), kernels, precision="highest")
            x = nn.relu(x + biases)
            x = x.reshape(*x.shape[:-2], -1)
            x = nn.relu(hidden(x - 0.45))  # About the mean for strangers; centred inputs train far faster.
            if keys is not None:
                kept = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - self.dropout, (self.hidden,)))(keys)
                x = x * kept / (1 - self.dropout)
            return output(x)[..., 0]

        return -logit(a, b) if keys is not None else -(logit(a, b) + logit(b, a)) / 2


def _differences(key: PRNGKeyArray, shape: tuple[int, int, int]) -> Array:
    """Start each local unit on a − b. From a random start the verifier learns who the training people are instead."""
    half = jax.random.normal(key, (shape[0], shape[1] // 2, shape[2])) / (shape[1] // 2) ** 0.5
    return jnp.concatenate([half, -half], 1)

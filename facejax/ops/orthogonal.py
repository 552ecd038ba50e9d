"""The Newton–Schulz iteration, which Muon applies to each kernel's momentum."""

from functools import reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from facejax.ops.distances import at_least_float32

_A, _B, _C = 3.4445, -4.7750, 2.0315  # Jordan et al. 2024.
_STEPS = 5


def orthogonalised(x: Float[Array, "... rows columns"]) -> Float[Array, "... rows columns"]:
    """A matrix whose singular values were at most 1, with all but the tiniest of them brought near 1.

    A step is X ← (a + bG + cG²) X, where G is XXᵀ. For most kernels G has far fewer entries than X, so the steps
    are taken on G, and their factors are applied to X once.
    """
    if x.shape[-2] > x.shape[-1]:
        return orthogonalised(x.mT).mT
    wide = at_least_float32(x)
    identity = jnp.eye(x.shape[-2])
    with jax.default_matmul_precision("highest"):  # The steps magnify G's rounding some 20,000 times.
        gram = wide @ wide.mT
        factors: list[Array] = []
        for _ in range(_STEPS):
            factor = _A * identity + _B * gram + _C * (gram @ gram)
            gram = factor @ gram @ factor
            factors.insert(0, factor)
        return (reduce(jnp.matmul, factors) @ wide).astype(x.dtype)

"""Distances between embeddings, at full precision on every device."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from facejax.ops.cpu.pooling import first_place
from facejax.ops.cpu.xla import has_bfloat16, transposed

ROUGH_ERROR = 0.008  # Each factor keeps eight bits, and the vectors have length 1.


def matmul(a: Array, b: Array) -> Array:
    """A product that a GPU may not round to TF32, which misorders close neighbours."""
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


def rough_cosines(a: Float[Array, "n d"], b: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """The products of unit vectors, wrong by at most `ROUGH_ERROR`: in bfloat16, where that is faster."""
    rough = jnp.bfloat16 if has_bfloat16() else jnp.float32
    return jnp.matmul(a.astype(rough), transposed(b.astype(rough)), preferred_element_type=jnp.float32)


def place_of(value: Array, values: Float[Array, " n"]) -> Array:
    """The index at which `value` first stands among `values`."""
    return first_place(values, value)


def at_least_float32(x: Array) -> Array:
    """Sums of squares overflow float16, and lose their small terms in bfloat16."""
    x = jnp.asarray(x)
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def root(squared: Array) -> Array:
    """A square root whose gradient at zero is zero."""
    positive = squared != 0
    return jnp.where(positive, jnp.sqrt(jnp.where(positive, squared, 1)), 0)


def unit(x: Array, axis: int = -1) -> Array:
    """Scale to length 1. A zero vector stays zero, with a finite gradient."""
    return x * lax.rsqrt(jnp.sum(x * x, axis, keepdims=True) + 1e-12)


def spread(embeddings: Float[Array, "n d"]) -> Array:
    """The mean squared distance between the rows, without a gradient: 0 after a collapse."""
    return 2 * lax.stop_gradient(embeddings).var(0).sum()


def squared_distances(a: Float[Array, "n d"], b: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """‖aᵢ − bⱼ‖² for every i and j.

    >>> squared_distances(jnp.array([[0.0, 0.0], [3.0, 4.0]]), jnp.array([[3.0, 4.0]])).tolist()
    [[25.0], [0.0]]
    """
    # Measuring from one of the points keeps the digits that tell nearly collapsed embeddings apart.
    origin = lax.stop_gradient(b[0])
    a = a - origin
    b = b - origin
    lengths = jnp.sum(a * a, 1)[:, None] + jnp.sum(b * b, 1)
    squared = lengths - 2 * matmul(a, b.T)
    return jnp.where(squared < 8 * jnp.finfo(squared.dtype).eps * lengths, 0, squared)  # That much is rounding.

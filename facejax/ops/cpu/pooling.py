"""Max pooling and the place of a value, in forms that XLA can vectorise."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from facejax.ops.cpu.xla import materialised

CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))


def max_of_corners(x: Array, axes: tuple[int, int]) -> Array:
    """The maximum over two axes of length 2. The gradient goes to the first of equal values."""

    def corners(x: Array) -> list[Array]:
        return [lax.index_in_dim(lax.index_in_dim(x, j, axes[1], False), i, axes[0], False) for i, j in CORNERS]

    @jax.custom_vjp
    def maximum(x: Array) -> Array:
        a, b, c, d = corners(x)
        return jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))

    def forward(x: Array) -> tuple[Array, Array]:
        best = materialised(maximum(x))
        return best, materialised(_argmax_of_four(corners(x), best))

    def backward(winner: Array, gradient: Array) -> tuple[Array]:
        other_axes = [axis for axis in range(gradient.ndim + 2) if axis not in axes]
        corner_numbers = jnp.expand_dims(jnp.arange(4.0).reshape(2, 2), other_axes)
        won = jnp.expand_dims(winner, axes) == corner_numbers
        return (won * jnp.expand_dims(materialised(gradient), axes),)

    maximum.defvjp(forward, backward)
    return maximum(x)


def _argmax_of_four(values: list[Array], best: Array) -> Array:
    """By counting the losers before the first winner. Arithmetic is vectorised where `argmax` is not."""
    first_lost, second_lost, third_lost = ((value < best).astype(best.dtype) for value in values[:3])
    return first_lost * (1 + second_lost * (1 + third_lost))


def first_place(values: Float[Array, " n"], wanted: Array) -> Array:
    """Where `wanted` first stands, or else the last place. After `min`, several times faster than `argmin`."""
    places = jnp.arange(len(values), dtype=jnp.float32)
    return jnp.min(jnp.where(values == wanted, places, len(values) - 1)).astype(jnp.int32)

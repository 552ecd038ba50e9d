"""Two convolutions that XLA's CPU compiler makes slow, on maps laid out as (batch, height, width, channel)."""

from itertools import product

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from facejax.ops.cpu.xla import materialised

Maps = Float[Array, "batch height width channel"]
Pair = tuple[int, int]
MOST_TAPS = 25  # Beyond this, a depthwise kernel takes longer to compile than it saves.


def pointwise(x: Maps, kernel: Float[Array, "channel out"]) -> Maps:
    """A 1 × 1 convolution, as one matrix product."""
    return (x.reshape(-1, x.shape[-1]) @ kernel).reshape(*x.shape[:-1], -1)


def depthwise(x: Maps, kernel: Float[Array, "rows columns channel"], strides: Pair, padding: tuple[Pair, Pair]) -> Maps:
    """Each channel convolved with its own kernel, as a sum of shifted maps. XLA's own takes six times as long."""
    x = materialised(jnp.pad(x, ((0, 0), *padding, (0, 0))))
    batch, height, width, channels = x.shape
    rows, columns, _ = kernel.shape

    def shifted(i: int, j: int) -> Maps:
        stop = (batch, height - rows + i + 1, width - columns + j + 1, channels)
        return lax.slice(x, (0, i, j, 0), stop, (1, *strides, 1))

    first, *others = (shifted(i, j) * kernel[i, j] for i, j in product(range(rows), range(columns)))
    return sum(others, first)

"""Convolution as matrix products, on maps laid out as (channel, height, width, batch).

XLA's CPU convolution is several times slower than a product on maps this small, and ten times slower inside a loop.
With the batch last, a window is a few long copies, and a layer is one product.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from facejax.ops.cpu.pooling import CORNERS, max_of_corners
from facejax.ops.cpu.tiles import conv_tiles
from facejax.ops.cpu.xla import materialised, product, reshaped

Maps = Float[Array, "channel height width batch"]
Kernel = Float[Array, "out side side channel"]
_WIDE = 24  # With fewer channels, transforming tiles costs as much as it saves.
_LARGE = 1 << 25  # Numbers in a layer's input, times its width. Below this, tiles do not repay their compiling.
_COLOURS = 4  # The most channels of a first layer.


def windows(x: Maps, side: int, stride: int = 1) -> Float[Array, "window rows columns batch"]:
    """Every side × side window, flattened in a kernel's order: row, column, channel."""
    channels, height, width, batch = x.shape
    shifted = [
        lax.slice(
            x, (0, i, j, 0), (channels, height - side + i + 1, width - side + j + 1, batch), (1, stride, stride, 1)
        )
        for i in range(side)
        for j in range(side)
    ]
    return jnp.stack(shifted).reshape(side * side * channels, *shifted[0].shape[1:])


def conv(x: Maps, kernel: Kernel, stride: int = 1) -> Maps:
    """Convolution without padding."""
    if stride == 1 and _suits_tiles(x, kernel):
        rows, columns = (size - 2 for size in x.shape[1:3])
        tiles = conv_tiles(jnp.pad(x, ((0, 0), (0, rows % 2), (0, columns % 2), (0, 0))), kernel)
        interleaved = jnp.stack([jnp.stack(row, 3) for row in tiles], 2)
        return reshaped(interleaved, len(kernel), rows + rows % 2, columns + columns % 2, -1)[:, :rows, :columns]
    patches = windows(materialised(x), kernel.shape[1], stride)
    y = product(kernel.reshape(len(kernel), -1), patches.reshape(len(patches), -1))
    return reshaped(y, -1, *patches.shape[1:])


def conv_pool(x: Maps, kernel: Kernel) -> Maps | None:
    """Convolution and 2 × 2 max pooling in one, or None if that gains nothing. The convolution's sizes must be even."""
    outputs, side, _, channels = kernel.shape
    rows, columns = ((size - side + 1) // 2 for size in x.shape[1:3])
    if channels <= _COLOURS:
        # One window a pixel wider serves all four places under the pool, which copies a third as much.
        shifted = jnp.concatenate([jnp.pad(kernel, ((0, 0), (i, 1 - i), (j, 1 - j), (0, 0))) for i, j in CORNERS])
        return max_of_corners(reshaped(conv(x, shifted, stride=2), 2, 2, outputs, rows, columns, -1), (0, 1))
    if _suits_tiles(x, kernel):  # A tile is just what one pool covers.
        return max_of_corners(jnp.array(conv_tiles(x, kernel)), (0, 1))
    return None


def _suits_tiles(x: Maps, kernel: Kernel) -> bool:
    return kernel.shape[1] == 3 and len(x) >= _WIDE and x.size * len(kernel) >= _LARGE

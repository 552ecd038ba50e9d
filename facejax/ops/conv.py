"""Convolution and pooling on maps laid out as (channel, height, width, batch).

XLA's CPU convolution is several times slower than a matrix product on maps this small, and ten times slower inside
a loop. With the batch last, a window is a few long copies, and a layer is one product. Accelerators get XLA's own.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from facejax.ops.lowering import by_products, product, reshaped
from facejax.ops.tiles import conv_tiles

Maps = Float[Array, "channel height width batch"]
Kernel = Float[Array, "out side side channel"]
_WIDE = 24  # With fewer channels, transforming tiles costs as much as it saves.
_LARGE = 1 << 25  # Numbers in a layer's input, times its width. Below this, tiles do not repay their compiling.
_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))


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
    if not by_products():
        # Mixed precision, unless `jax.default_matmul_precision` asks for more, as embedding does.
        half = jax.config.values["jax_default_matmul_precision"] is None
        x, kernel = (one.astype(jnp.bfloat16) if half else one for one in (x, kernel))
        layouts = ("CHWN", "OHWI", "CHWN")
        return lax.conv_general_dilated(x, kernel, (stride, stride), "VALID", dimension_numbers=layouts).astype(
            jnp.float32
        )
    if stride == 1 and _by_tiles(x, kernel):
        rows, across = (size - 2 for size in x.shape[1:3])
        tiles = conv_tiles(jnp.pad(x, ((0, 0), (0, rows % 2), (0, across % 2), (0, 0))), kernel)
        y = jnp.stack([jnp.stack(row, 3) for row in tiles], 2)
        return reshaped(y, len(kernel), rows + rows % 2, across + across % 2, -1)[:, :rows, :across]
    columns = windows(lax.optimization_barrier(x), kernel.shape[1], stride)
    y = product(kernel.reshape(len(kernel), -1), columns.reshape(len(columns), -1))
    return reshaped(y, -1, *columns.shape[1:])


def conv_pool(x: Maps, kernel: Kernel) -> Maps:
    """Convolution without padding, then 2 × 2 max pooling. An odd last row or column is dropped."""
    outputs, side, _, channels = kernel.shape
    rows, columns = ((size - side + 1) // 2 for size in x.shape[1:3])
    x = x[:, : 2 * rows + side - 1, : 2 * columns + side - 1]
    if by_products() and channels <= 4:
        # One window a pixel wider serves all four places under the pool, which copies a third as much.
        shifted = jnp.concatenate([jnp.pad(kernel, ((0, 0), (i, 1 - i), (j, 1 - j), (0, 0))) for i, j in _CORNERS])
        return max_pool(reshaped(conv(x, shifted, stride=2), 2, 2, outputs, rows, columns, -1), (0, 1))
    if _by_tiles(x, kernel):  # A tile is just what one pool covers.
        return max_pool(jnp.array(conv_tiles(x, kernel)), (0, 1))
    return pool(conv(x, kernel))


def _by_tiles(x: Maps, kernel: Kernel) -> bool:
    return by_products() and kernel.shape[1] == 3 and len(x) >= _WIDE and x.size * len(kernel) >= _LARGE


def local_conv(x: Maps, kernels: Float[Array, "rows columns out side side channel"], pooled: bool = False) -> Maps:
    """Convolution with its own kernel at each place or, if `pooled`, in each 2 × 2 region that is then pooled."""
    rows, columns, outputs, side = kernels.shape[:4]
    span = 2 if pooled else 1
    size = span + side - 1
    regions = [
        x[:, span * i : span * i + size, span * j : span * j + size] for i in range(rows) for j in range(columns)
    ]
    y = jax.vmap(conv_pool if pooled else conv)(jnp.stack(regions), kernels.reshape(-1, *kernels.shape[2:]))
    return y.reshape(rows, columns, outputs, -1).transpose(2, 0, 1, 3)


def padded(x: Maps, width: int) -> Maps:
    return jnp.pad(x, ((0, 0), (width, width), (width, width), (0, 0)))


def blurred(x: Maps) -> Maps:
    """The average of each 3 × 3 neighbourhood."""
    return windows(padded(x, 1), 3).reshape(9, *x.shape).mean(0)


def pool(x: Maps) -> Maps:
    """2 × 2 max pooling. An odd last row or column is dropped."""
    rows, columns = x.shape[1] // 2, x.shape[2] // 2
    return max_pool(reshaped(x[:, : 2 * rows, : 2 * columns], len(x), rows, 2, columns, 2, -1), (2, 4))


def max_pool(x: Array, axes: tuple[int, int]) -> Array:
    """The maximum over two axes of length 2. The gradient goes to the first of equal values."""

    def corners(x: Array) -> list[Array]:
        return [lax.index_in_dim(lax.index_in_dim(x, j, axes[1], False), i, axes[0], False) for i, j in _CORNERS]

    @jax.custom_vjp
    def maximum(x: Array) -> Array:
        a, b, c, d = corners(x)
        return jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))

    def forward(x: Array) -> tuple[Array, Array]:
        # The barriers keep XLA from fusing these into one loop that it cannot vectorise.
        best = lax.optimization_barrier(maximum(x))
        a, b, c = ((corner < best).astype(x.dtype) for corner in corners(x)[:3])
        return best, lax.optimization_barrier(a * (1 + b * (1 + c)))

    def backward(winner: Array, g: Array) -> tuple[Array]:
        corner = jnp.expand_dims(
            jnp.arange(4.0).reshape(2, 2), [axis for axis in range(g.ndim + 2) if axis not in axes]
        )
        return ((jnp.expand_dims(winner, axes) == corner) * jnp.expand_dims(lax.optimization_barrier(g), axes),)

    maximum.defvjp(forward, backward)
    return maximum(x)

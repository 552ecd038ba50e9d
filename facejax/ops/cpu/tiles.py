"""3 × 3 convolution for training on a CPU, by Winograd's F(2 × 2, 3 × 3) (Lavin and Gray 2016).

A 2 × 2 tile of the result takes 16 multiplications in place of 36. The transforms only add and subtract whole maps,
and the 16 products stay apart: stacking them costs most of the gain.
"""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from facejax.ops.cpu.xla import product, reshaped

Grid = Sequence[Sequence[Array]]


def conv_tiles(x: Float[Array, "channel height width batch"], kernel: Float[Array, "out 3 3 channel"]) -> Grid:
    """The result's even and odd rows, each as its even and odd columns. The height and the width must be even."""
    channels, height, width, batch = x.shape
    rows = height // 2 - 1
    columns = width // 2 - 1
    phases = _unstacked(reshaped(x, channels, rows + 1, 2, columns + 1, 2, batch), 2, 3)
    pixels = [
        [phases[i % 2][j % 2][:, i // 2 : i // 2 + rows, j // 2 : j // 2 + columns] for j in range(4)] for i in range(4)
    ]
    inputs = _both_ways(lambda a, b, c, d: (a - c, b + c, c - b, b - d), pixels)
    weights = _both_ways(lambda a, b, c: (a, (a + b + c) / 2, (a - b + c) / 2, c), _unstacked(kernel, 1, 1))

    def multiply(i: int, j: int) -> Array:
        return reshaped(product(weights[i][j], inputs[i][j].reshape(channels, -1)), -1, rows, columns, batch)

    return _both_ways(lambda a, b, c, d: (a + b + c, b - c - d), [[multiply(i, j) for j in range(4)] for i in range(4)])


def _unstacked(x: Array, first: int, second: int) -> Grid:
    """Unlike slices, these have a gradient that is one copy."""
    return lax.optimization_barrier([jnp.unstack(part, axis=second) for part in jnp.unstack(x, axis=first)])


def _both_ways(transform: Callable[..., Sequence[Array]], grid: Grid) -> Grid:
    """Along each row, and then down each column."""
    columns = map(transform, *(transform(*row) for row in grid), strict=True)
    return lax.optimization_barrier(list(zip(*columns, strict=True)))

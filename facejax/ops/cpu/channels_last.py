"""The convolutions that XLA's CPU compiler makes slow, on maps laid out as (batch, height, width, channel)."""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from facejax.ops.cpu.xla import materialised

Maps = Float[Array, "batch height width channel"]
Kernel = Float[Array, "rows columns channel"]
Pair = tuple[int, int]
LAYOUTS = ("NHWC", "HWIO", "NHWC")
_MOST_TAPS = 25  # Beyond this, a depthwise kernel takes longer to compile than it saves.
_MOST_INPUTS = 2  # In a group. Each is one more depthwise convolution, and InsightFace's MobileFaceNet has two.


def pointwise(x: Maps, kernel: Float[Array, "channel out"]) -> Maps:
    """A 1 × 1 convolution, as one matrix product."""
    return (x.reshape(-1, x.shape[-1]) @ kernel).reshape(*x.shape[:-1], -1)


def grouped(x: Maps, kernel: Array, strides: Pair, padding: tuple[Pair, Pair], dilation: Pair, groups: int) -> Maps:
    """Each group of channels convolved apart from the others. XLA's own gradient takes many times as long."""
    rows, columns, inputs, outputs = kernel.shape
    if inputs <= _MOST_INPUTS and rows * columns <= _MOST_TAPS and dilation == (1, 1):
        # A depthwise convolution for the first channel of every group, and one for the second.
        parts = [jnp.repeat(x[..., number::inputs], outputs // groups, -1) for number in range(inputs)]
        first, *others = (depthwise(part, kernel[:, :, number], strides, padding) for number, part in enumerate(parts))
        return sum(others, first)

    def by_group(array: Array) -> Array:
        return jnp.moveaxis(array.reshape(*array.shape[:3], groups, -1), 3, 0)

    def of_one_group(pair: tuple[Maps, Array]) -> Maps:
        return ordinary(*pair, strides, padding, dilation)

    y = lax.map(of_one_group, (by_group(x), by_group(kernel)))
    return jnp.moveaxis(y, 0, 3).reshape(*y.shape[1:4], outputs)


def ordinary(x: Maps, kernel: Array, strides: Pair, padding: tuple[Pair, Pair], dilation: Pair) -> Maps:
    """XLA's convolution, with gradients of its own. For JAX's, XLA has no fast kernel inside a loop."""

    @jax.custom_vjp
    def convolve(x: Maps, kernel: Array) -> Maps:
        return lax.conv_general_dilated(x, kernel, strides, padding, None, dilation, LAYOUTS)

    def backward(saved: tuple[Maps, Array], gradient: Maps) -> tuple[Maps, Array]:
        x, kernel = saved
        taps = np.array(list(np.ndindex(kernel.shape[:2]))) * dilation  # Where each stands in a window.
        travel = (np.array(gradient.shape[1:3]) - 1) * strides  # From the first window to the last.
        padded = jnp.pad(x, ((0, 0), *padding, (0, 0)))

        def of_tap(tap: Array) -> Array:
            """One product, of the pixels that this tap met and the gradient."""
            passed = lax.dynamic_slice(padded, (0, *tap, 0), (len(x), *(travel + 1), x.shape[-1]))
            met = passed[:, :: strides[0], :: strides[1]]
            return met.reshape(-1, x.shape[-1]).T @ gradient.reshape(-1, gradient.shape[-1])

        # The gradient, spread out by the strides and padded to give x's size, is convolved with the turned kernel.
        before = np.array(padding)[:, 0]
        around = np.stack([taps[-1] - before, x.shape[1:3] + before - travel - 1], 1).tolist()
        turned = kernel[::-1, ::-1].swapaxes(2, 3)
        of_x = lax.conv_general_dilated(gradient, turned, (1, 1), around, strides, dilation, LAYOUTS)
        return of_x, lax.map(of_tap, taps).reshape(kernel.shape)

    convolve.defvjp(lambda x, kernel: (convolve(x, kernel), (x, kernel)), backward)
    return convolve(x, kernel)


def depthwise(x: Maps, kernel: Kernel, strides: Pair, padding: tuple[Pair, Pair]) -> Maps:
    """Each channel convolved with its own kernel, as a sum of shifted maps. XLA's own takes six times as long."""
    padded = materialised(jnp.pad(x, ((0, 0), *padding, (0, 0))))
    # Without this barrier, XLA fuses the sum into the next product, and writes out every shifted map.
    return materialised(_depthwise(padded, kernel, strides))


def _shifted(x: Maps, window: Pair, strides: Pair) -> list[Maps]:
    """For each place of the window, row by row, what it covers as the window moves."""
    batch, height, width, channels = x.shape
    rows, columns = window
    return [
        lax.slice(x, (0, i, j, 0), (batch, height - rows + i + 1, width - columns + j + 1, channels), (1, *strides, 1))
        for i, j in product(range(rows), range(columns))
    ]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _depthwise(x: Maps, kernel: Kernel, strides: Pair) -> Maps:
    """Its own gradient keeps only `x`, where JAX's would keep every shifted copy."""
    rows, columns, channels = kernel.shape
    taps = kernel.reshape(-1, channels)
    first, *others = (part * tap for part, tap in zip(_shifted(x, (rows, columns), strides), taps, strict=True))
    return sum(others, first)


def _depthwise_backward(strides: Pair, saved: tuple[Maps, Kernel], gradient: Maps) -> tuple[Maps, Kernel]:
    x, kernel = saved
    rows, columns, _ = kernel.shape
    # The gradient of x is a convolution too: of the gradient, spread out by the strides, with the kernel turned round.
    spreading = [
        (side - 1, size - (count - 1) * stride - 1, stride - 1)
        for side, size, count, stride in zip((rows, columns), x.shape[1:3], gradient.shape[1:3], strides, strict=True)
    ]

    def of_one_face(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        """One at a time, so that its shifted copies stay in the cache."""
        x, gradient = (part[None] for part in pair)
        spread = materialised(lax.pad(gradient, jnp.zeros((), x.dtype), [(0, 0, 0), *spreading, (0, 0, 0)]))
        taps = [jnp.sum(part * gradient, (0, 1, 2)) for part in _shifted(x, (rows, columns), strides)]
        return _depthwise(spread, kernel[::-1, ::-1], (1, 1))[0], jnp.stack(taps)

    of_x, of_taps = lax.map(of_one_face, (x, gradient))
    return of_x, of_taps.sum(0).reshape(kernel.shape)


_depthwise.defvjp(lambda x, kernel, strides: (_depthwise(x, kernel, strides), (x, kernel)), _depthwise_backward)

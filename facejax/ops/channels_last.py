"""Convolution in Flax's own layout, (batch, height, width, channel)."""

import jax
from jax import lax
from jaxtyping import Array, Float

from facejax.ops.cpu import channels_last as cpu
from facejax.ops.cpu.channels_last import LAYOUTS, Maps, Pair
from facejax.ops.cpu.xla import on_cpu

_NO_PADDING = ((0, 0), (0, 0))


@jax.jit(static_argnames=("strides", "padding", "dilation", "groups"))  # Layers of one shape are traced once.
def convolve(
    x: Maps,
    kernel: Float[Array, "rows columns channel/groups out"],
    strides: Pair = (1, 1),
    padding: tuple[Pair, Pair] = _NO_PADDING,
    dilation: Pair = (1, 1),
    groups: int = 1,
) -> Maps:
    """What `lax.conv_general_dilated` gives. `padding` is the zeros before and after the rows, and the columns."""
    if x.shape[-1] != groups * kernel.shape[2] or kernel.shape[3] % groups:
        raise ValueError(f"a kernel of {kernel.shape} does not fit {x.shape[-1]} channels in {groups} groups")
    if not on_cpu():
        return lax.conv_general_dilated(x, kernel, strides, padding, None, dilation, LAYOUTS, groups)
    if groups > 1:
        return cpu.grouped(x, kernel, strides, padding, dilation, groups)
    if kernel.shape[:2] == (1, 1) and padding == _NO_PADDING:
        return cpu.pointwise(x[:, :: strides[0], :: strides[1]], kernel[0, 0])
    return cpu.ordinary(x, kernel, strides, padding, dilation)

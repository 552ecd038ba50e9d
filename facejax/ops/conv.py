"""Convolution and pooling. Maps that train are laid out as (channel, height, width, batch)."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from facejax.ops.cpu import conv as cpu
from facejax.ops.cpu import winograd
from facejax.ops.cpu.pooling import max_of_corners
from facejax.ops.cpu.xla import on_cpu, reshaped

Maps = Float[Array, "channel height width batch"]
Kernel = Float[Array, "out side side channel"]
Image = Float[Array, "height width channel"]


def mixed(x: Array) -> Array:
    """In bfloat16 on an accelerator, unless `jax.default_matmul_precision` asks for more, as embedding does."""
    return x if on_cpu() or jax.config.values["jax_default_matmul_precision"] else x.astype(jnp.bfloat16)


def conv(x: Maps, kernel: Kernel) -> Maps:
    """Convolution without padding, in mixed precision."""
    if on_cpu():
        return cpu.conv(x, kernel)
    y = lax.conv_general_dilated(mixed(x), mixed(kernel), (1, 1), "VALID", dimension_numbers=("CHWN", "OHWI", "CHWN"))
    return y.astype(jnp.float32)


def conv_pool(x: Maps, kernel: Kernel) -> Maps:
    """Convolution without padding, then 2 × 2 max pooling. An odd last row or column is dropped."""
    side = kernel.shape[1]
    rows, columns = ((size - side + 1) // 2 for size in x.shape[1:3])
    x = x[:, : 2 * rows + side - 1, : 2 * columns + side - 1]
    fused = cpu.conv_pool(x, kernel) if on_cpu() else None
    return pool(conv(x, kernel)) if fused is None else fused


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
    """With a border of zeros."""
    return jnp.pad(x, ((0, 0), (width, width), (width, width), (0, 0)))


def blurred(x: Maps) -> Maps:
    """The average of each 3 × 3 neighbourhood."""
    return cpu.windows(padded(x, 1), 3).reshape(9, *x.shape).mean(0)


def pool(x: Maps) -> Maps:
    """2 × 2 max pooling. An odd last row or column is dropped."""
    rows, columns = (size // 2 for size in x.shape[1:3])
    return max_of_corners(reshaped(x[:, : 2 * rows, : 2 * columns], len(x), rows, 2, columns, 2, -1), (2, 4))


def reshape(x: Array, *shape: int) -> Array:
    """`x.reshape`, for whole maps between layers."""
    return reshaped(x, *shape)


def pool_image(x: Image, average: bool = False) -> Image:
    """2 × 2 max or average pooling of one image's activations. An odd last row or column is dropped."""
    rows, columns = (size // 2 for size in x.shape[:2])
    squares = x[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2, -1)
    return squares.mean((1, 3)) if average else max_of_corners(squares, (1, 3))


def conv_image(x: Image, kernel: Float[Array, "3 3 channel out"], prepared: Any = None) -> Image:
    """3 × 3 convolution of one image's activations, zero-padded to the same size.

    Given what `prepare_kernel` made of the kernel it may be faster, but is differentiable in `x` alone.
    """
    if prepared is not None:
        return winograd.winograd_conv(x, prepared)
    return lax.conv_general_dilated(x[None], kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))[0]


def prepare_kernel(kernel: Float[Array, "3 3 channel out"]) -> Any:
    """Work that `conv_image` need do only once for a kernel that will not train; None if there is none."""
    return jax.jit(winograd.transform)(kernel) if on_cpu() and kernel.shape[2] >= winograd.LEAST_CHANNELS else None

"""Convolution and pooling on maps laid out as (channel, height, width, batch).

XLA's CPU convolution is several times slower than a matrix product on maps this small, and ten times slower inside
a loop. With the batch last, a window is a few long copies, and a layer is one product. Accelerators get XLA's own.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Maps = Float[Array, "channel height width batch"]
Kernel = Float[Array, "out side side channel"]
# For `jit`, around networks that use `lax.conv`. XLA's default library for it on a CPU takes a second to set up, and
# then runs at half the speed of the one that it replaced.
XLA_CONVOLUTIONS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT"}
_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))


def by_products() -> bool:
    """The one place that chooses between the CPU's lowering and an accelerator's."""
    return jax.default_backend() == "cpu"


def compiler_options() -> dict[str, str]:
    """For `jit`. XLA otherwise drops this file's barriers before it fuses loops, and a step takes a fifth longer."""
    return {"xla_disable_hlo_passes": "cse_barrier_expander"} if by_products() else {}


def map_networks(function: Callable[[Any], Any], stacked: Any) -> Any:
    """Apply `function` along the leading axis: in turn on a CPU, where one network fits the cache; else at once."""
    return lax.map(function, stacked) if by_products() else jax.vmap(function)(stacked)


def sum_over_networks(loss: Callable[[Any, Any], tuple[Array, Any]], params: Any, inputs: Any) -> tuple[Array, Any]:
    """The sum of `loss(params[i], inputs[i])` over independent networks, and their stacked second results.

    It is differentiable in `params` alone. Each gradient is taken right after its own forward pass, so activations
    are still in the cache, and only one network's are ever held.
    """
    values = lax.stop_gradient(params)
    (losses, extras), gradients = map_networks(lambda x: jax.value_and_grad(loss, has_aux=True)(*x), (values, inputs))
    return _with_gradient(params, losses.sum(), gradients), extras


@jax.custom_vjp
def _with_gradient(params: Any, value: Array, gradients: Any) -> Array:
    return value


_with_gradient.defvjp(
    lambda params, value, gradients: (value, gradients),
    lambda gradients, scale: (jax.tree.map(lambda gradient: scale * gradient, gradients), None, None),
)


def reshaped(x: Array, *shape: int) -> Array:
    """`x.reshape`, kept out of the loops on either side: on a CPU, XLA cannot vectorise a loop that holds one."""
    if not by_products():
        return x.reshape(shape)
    return lax.optimization_barrier(lax.optimization_barrier(x).reshape(shape))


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
    columns = windows(lax.optimization_barrier(x), kernel.shape[1], stride)
    y = _product(kernel.reshape(len(kernel), -1), columns.reshape(len(columns), -1))
    return reshaped(y, -1, *columns.shape[1:])


@jax.custom_vjp
def _product(weights: Array, columns: Array) -> Array:
    return weights @ columns


def _product_backward(saved: tuple[Array, Array], g: Array) -> tuple[Array, Array]:
    weights, columns = saved
    # Left alone, XLA folds this small transpose into the product, which then misses the fast kernel.
    return lax.optimization_barrier(columns @ g.T).T, lax.optimization_barrier(weights.T) @ g


_product.defvjp(lambda weights, columns: (weights @ columns, (weights, columns)), _product_backward)


def conv_pool(x: Maps, kernel: Kernel) -> Maps:
    """Convolution without padding, then 2 × 2 max pooling. An odd last row or column is dropped."""
    outputs, side, _, channels = kernel.shape
    rows, columns = ((size - side + 1) // 2 for size in x.shape[1:3])
    x = x[:, : 2 * rows + side - 1, : 2 * columns + side - 1]
    if by_products() and channels <= 4:
        # One window a pixel wider serves all four places under the pool, which copies a third as much.
        shifted = jnp.concatenate([jnp.pad(kernel, ((0, 0), (i, 1 - i), (j, 1 - j), (0, 0))) for i, j in _CORNERS])
        return max_pool(reshaped(conv(x, shifted, stride=2), 2, 2, outputs, rows, columns, -1), (0, 1))
    return pool(conv(x, kernel))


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

"""Where the same arithmetic is written one way for a CPU and another for an accelerator."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import jax
from jax import lax
from jaxtyping import Array

# For `jit`, around networks that use `lax.conv`. XLA's default library for it on a CPU takes a second to set up, and
# then runs at half the speed of the one that it replaced.
XLA_CONVOLUTIONS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT"}


def by_products() -> bool:
    """The one place that chooses between the CPU's lowering and an accelerator's."""
    return jax.default_backend() == "cpu"


def jit_with_options(options: dict[str, str], **jit_arguments: Any) -> Callable[[Callable], Callable]:
    """`jax.jit` with those of these XLA options that the installed JAX has. They only make a program faster."""

    def decorate(function: Callable) -> Callable:
        @cache
        def jitted() -> Callable:
            known = {name: value for name, value in options.items() if _is_known(name, value)}
            return jax.jit(function, compiler_options=known, **jit_arguments)

        return wraps(function)(lambda *arguments: jitted()(*arguments))

    return decorate


@cache
def _is_known(name: str, value: str) -> bool:
    try:
        jax.jit(lambda: 0).lower().compile({name: value})
    except (jax.errors.JaxRuntimeError, ValueError):
        return False
    return True


def compiler_options() -> dict[str, str]:
    """For `jit`. XLA otherwise drops this package's barriers before it fuses loops, and a step takes a fifth longer."""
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


@jax.custom_vjp
def product(weights: Array, columns: Array) -> Array:
    """`weights @ columns`, with a gradient that is fast on a CPU."""
    return weights @ columns


def _product_backward(saved: tuple[Array, Array], g: Array) -> tuple[Array, Array]:
    weights, columns = saved
    # Left alone, XLA folds this small transpose into the product, which then misses the fast kernel.
    return lax.optimization_barrier(columns @ g.T).T, lax.optimization_barrier(weights.T) @ g


product.defvjp(lambda weights, columns: (weights @ columns, (weights, columns)), _product_backward)

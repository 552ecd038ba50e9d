"""Running many independent networks whose variables are stacked along a leading axis."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jaxtyping import Array

from facejax.ops.cpu.xla import on_cpu


def map_networks(function: Callable[[Any], Any], stacked: Any) -> Any:
    """Apply `function` along the leading axis: in turn on a CPU, where one network fits the cache; else at once."""
    return lax.map(function, stacked) if on_cpu() else jax.vmap(function)(stacked)


def sum_over_networks(loss: Callable[[Any, Any], tuple[Array, Any]], params: Any, inputs: Any) -> tuple[Array, Any]:
    """The sum of `loss(params[i], inputs[i])` over independent networks, and their stacked second results.

    It is differentiable in `params` alone. Each gradient is taken right after its own forward pass, so activations
    are still in the cache, and only one network's are ever held.
    """
    loss_and_gradient = jax.value_and_grad(loss, has_aux=True)
    (losses, extras), gradients = map_networks(lambda one: loss_and_gradient(*one), (lax.stop_gradient(params), inputs))
    return _with_gradient(params, losses.sum(), gradients), extras


@jax.custom_vjp
def _with_gradient(params: Any, value: Array, gradients: Any) -> Array:
    """`value`, whose gradient in `params` is known to be `gradients`."""
    return value


_with_gradient.defvjp(
    lambda params, value, gradients: (value, gradients),
    lambda gradients, scale: (jax.tree.map(lambda gradient: scale * gradient, gradients), None, None),
)

"""Calling anyone's Flax module, whichever way it asks to be told that it is training."""

import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array, Float, PRNGKeyArray

from facejax.ops.collectives import average

Faces = Float[Array, "batch height width 3"]
Variables = dict[str, Any]


def init_network(network: nn.Module, key: PRNGKeyArray, faces: Faces) -> tuple[Array, Variables]:
    """The features of these faces under new variables, and those variables."""
    features, variables = network.init_with_output(key, faces, **_mode(network, training=False, axis_name=None))
    return features, dict(variables)


def run_network(network: nn.Module, variables: Variables, faces: Faces) -> Array:
    """The features of these faces, without dropout and with fixed batch statistics."""
    features: Any = network.apply(variables, faces, **_mode(network, training=False, axis_name=None))
    return features


def run_in_training(
    network: nn.Module, variables: Variables, faces: Faces, key: PRNGKeyArray, axis_name: str | None
) -> tuple[Array, Variables]:
    """The features of these faces while training, and the new values of all variables but the parameters."""

    def across_devices(method: Callable[..., Any], arguments: Any, options: Any, context: Any) -> Any:
        """Batch statistics cover every device's faces, so that the number of devices does not change them."""
        if isinstance(context.module, nn.BatchNorm) and context.module.axis_name is None:
            object.__setattr__(context.module, "axis_name", axis_name)
        return method(*arguments, **options)

    changing = [collection for collection in variables if collection != "params"]
    mode = _mode(network, training=True, axis_name=axis_name)
    with nn.intercept_methods(across_devices):
        # Flax takes the key for dropout, or for any other stream, from the one called params.
        features, changed = network.apply(variables, faces, **mode, rngs={"params": key}, mutable=changing)
    averaged = jax.tree.map(lambda x: average(x, axis_name).astype(x.dtype), dict(changed))
    return features, averaged


def _mode(network: nn.Module, training: bool, axis_name: str | None) -> dict[str, Any]:
    offered = {
        **dict.fromkeys(("train", "training", "is_training"), training),
        **dict.fromkeys(("deterministic", "use_running_average"), not training),
        "axis_name": axis_name,
    }
    taken = inspect.signature(type(network).__call__).parameters
    return {name: value for name, value in offered.items() if name in taken}

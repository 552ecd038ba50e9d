"""Optimisers with their schedules."""

from functools import partial
from typing import Any

import jax
import optax
from jaxtyping import Array

from facejax.errors import FacejaxError
from facejax.ops.orthogonal import orthogonalised


def adamw(learning_rate: float, steps: int, weight_decay: float = 0.0) -> optax.GradientTransformation:
    """AdamW, whose rate rises over the first twentieth of `steps` to `learning_rate` and then falls along a cosine.

    Biases and normalisation scales do not decay.
    """

    def decays(params: Any) -> Any:
        return jax.tree.map_with_path(
            lambda path, _: not _names(path)[-1].endswith(("bias", "biases", "scale")), params
        )

    return optax.adamw(_schedule(learning_rate, steps), b2=0.99, weight_decay=weight_decay, mask=decays)


def adamw_by_part(learning_rates: dict[str, float], steps: int) -> optax.GradientTransformation:
    """For parameters that are a dictionary of parts, each with its own rate."""
    return optax.partition(
        {part: adamw(rate, steps) for part, rate in learning_rates.items()}, {part: part for part in learning_rates}
    )


def network_and_loss(
    for_network: optax.GradientTransformation, for_loss: optax.GradientTransformation
) -> optax.GradientTransformation:
    """One optimiser for the network, and another for the loss's own parameters, such as a softmax's centres."""
    return optax.partition(
        {"network": for_network, "loss": for_loss},
        lambda params: {name: "network" if name == "network" else "loss" for name in params},
    )


def sgd(learning_rate: float, steps: int, weight_decay: float = 0.0) -> optax.GradientTransformation:
    """SGD as InsightFace trains with it: a momentum of 0.9, and a rate that falls to 0 along a parabola.

    The network's gradient is first clipped to a length of 5. Every parameter decays.
    """
    _check(learning_rate, steps)
    return optax.chain(
        optax.masked(optax.clip_by_global_norm(5), lambda params: {name: name == "network" for name in params}),
        optax.add_decayed_weights(weight_decay),
        optax.sgd(optax.polynomial_schedule(learning_rate, 0, power=2, transition_steps=steps), momentum=0.9),
    )


def muon(learning_rate: float, steps: int, weight_decay: float = 0.0) -> optax.GradientTransformation:
    """Muon (Jordan et al. 2024) for kernels, scaled to take AdamW's settings, and AdamW for everything else.

    It takes the kernels of `nn.Conv` and `nn.Dense`, and those of facejax's own layers. A Flax layer that is named
    `dense` is taken for the network's output, which Muon's authors leave to AdamW.
    """

    def direction(path: Any, momentum: Array) -> Array:
        matrix = _as_matrix(path, momentum)
        size_of_adamw = 0.2 * max(matrix.shape[-2:]) ** 0.5
        return size_of_adamw * orthogonalised(matrix).reshape(momentum.shape)

    axes = partial(jax.tree.map_with_path, _kernel_axes)
    for_kernels = optax.chain(
        # With no Newton–Schulz steps, this gives each kernel's momentum, scaled to a Frobenius norm of 1.
        optax.contrib.scale_by_muon(ns_steps=0, beta=0.9, weight_dimension_numbers=axes),
        optax.stateless(lambda momenta, _: jax.tree.map_with_path(direction, momenta)),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(_schedule(learning_rate, steps)),
    )
    return optax.partition(
        {"kernels": for_kernels, "others": adamw(learning_rate, steps, weight_decay)},
        partial(jax.tree.map_with_path, lambda path, x: "kernels" if _is_kernel(path, x) else "others"),
    )


def _names(path: Any) -> list[str]:
    return jax.tree_util.keystr(path, simple=True, separator="/").split("/")


def _is_kernel(path: Any, x: Array) -> bool:
    *layers, name = _names(path)
    if name == "kernel":
        return x.ndim > 2 or (x.ndim == 2 and layers[-1:] != ["dense"])
    return x.ndim >= 4 and bool(layers)  # What stands beside the network, in no layer, belongs to the loss.


def _kernel_axes(path: Any, x: Array) -> Any:
    """Flax puts a kernel's outputs last. facejax's layers put them before the window, after any stacked networks."""
    if _names(path)[-1] == "kernel":
        return optax.contrib.MuonDimensionNumbers(reduction_axis=tuple(range(x.ndim - 1)), output_axis=-1)
    return optax.contrib.MuonDimensionNumbers(reduction_axis=(-3, -2, -1), output_axis=-4)


def _as_matrix(path: Any, kernel: Array) -> Array:
    """With all the axes of its inputs as one."""
    if _kernel_axes(path, kernel).output_axis == -1:
        return kernel.reshape(-1, kernel.shape[-1])
    return kernel.reshape(*kernel.shape[:-3], -1)


def _check(learning_rate: float, steps: int) -> None:
    if learning_rate < 0 or steps < 1:
        raise FacejaxError("training needs at least one step, and a learning rate that is not negative")


def _schedule(learning_rate: float, steps: int) -> optax.Schedule:
    _check(learning_rate, steps)
    return optax.warmup_cosine_decay_schedule(learning_rate / 10, learning_rate, steps // 20, steps)

"""Optimisers with their schedules."""

import math
from typing import Any

import jax
import optax
from ml_collections import ConfigDict

from facejax.errors import FacejaxError


def adamw(learning_rate: float, steps: int, weight_decay: float = 0.0) -> optax.GradientTransformation:
    """AdamW with a short warm-up and a cosine decay. Biases and normalisation scales do not decay."""

    def decays(params: Any) -> Any:
        return jax.tree.map_with_path(
            lambda path, _: not str(path[-1].key).endswith(("bias", "biases", "scale")), params
        )

    return optax.adamw(_schedule(learning_rate, steps), b2=0.99, weight_decay=weight_decay, mask=decays)


def adamw_by_part(learning_rates: dict[str, float], steps: int) -> optax.GradientTransformation:
    """For parameters that are a dictionary of parts, each with its own rate."""
    return optax.partition(
        {part: adamw(rate, steps) for part, rate in learning_rates.items()}, {part: part for part in learning_rates}
    )


def muon(learning_rate: float, steps: int, weight_decay: float = 0.0) -> optax.GradientTransformation:
    """Muon (Jordan et al. 2024) for kernels, scaled to take AdamW's settings, and AdamW for everything else."""
    shape = optax.contrib.MuonDimensionNumbers(reduction_axis=(-3, -2, -1), output_axis=-4)
    for_kernels = optax.chain(
        optax.contrib.scale_by_muon(
            beta=0.9, weight_dimension_numbers=lambda tree: jax.tree.map(lambda _: shape, tree)
        ),
        optax.stateless_with_tree_map(
            lambda change, _: change * 0.2 * max(change.shape[-4], math.prod(change.shape[-3:])) ** 0.5
        ),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(_schedule(learning_rate, steps)),
    )
    return optax.partition(
        {"kernels": for_kernels, "others": adamw(learning_rate, steps, weight_decay)},
        lambda params: jax.tree.map_with_path(
            lambda path, x: "kernels" if x.ndim >= 4 and path[-1].key != "centres" else "others", params
        ),
    )


def _schedule(learning_rate: float, steps: int) -> optax.Schedule:
    if learning_rate < 0 or steps < 1:
        raise FacejaxError("training needs at least one step, and a learning rate that is not negative")
    return optax.warmup_cosine_decay_schedule(learning_rate / 10, learning_rate, steps // 20, steps)


def optimiser_from(settings: ConfigDict, steps: int) -> optax.GradientTransformation:
    choices = {"adamw": adamw, "muon": muon}
    if settings.optimiser not in choices:
        raise FacejaxError(f"optimiser is {' or '.join(choices)}, not {settings.optimiser!r}")
    return choices[settings.optimiser](settings.learning_rate, steps, settings.weight_decay)

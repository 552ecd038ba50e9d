"""The Siamese network: two branches with shared pretrained weights, fine-tuned under a dense head."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from facejax.data.faceset import FaceSet
from facejax.losses.preference import preference_loss
from facejax.models.preference import DenseHead
from facejax.ops.augment import Augmentation
from facejax.preference.choices import Wins
from facejax.preference.fitting import Head
from facejax.preference.ranker import Ranker
from facejax.training.loop import train
from facejax.training.optimisers import adamw_by_part
from facejax.training.update import Batch, Task


@dataclass(frozen=True)
class SiameseSettings:
    """How to fine-tune. `python -m experiments.preference --help` explains each."""

    steps: int = 60
    batch_size: int = 8
    hidden: int = 64
    learning_rate: float = 1e-3
    network_learning_rate: float = 3e-6
    augmentation: float = 0.3


def fine_tune(linear: Ranker, faces: FaceSet, wins: Wins, settings: SiameseSettings, folder: Path, seed: int) -> Ranker:
    """Go on from a logistic regression. The dense layers start silent, so the first step gives its answers."""
    model = linear.features
    module = DenseHead(settings.hidden)
    row = linear.reference[:1]
    head = {**module.init(jax.random.key(seed), row, row)["params"], "linear": linear.head.params}

    def variables(params: Any) -> dict[str, Any]:
        return {**model.variables, "network": {**model.variables["network"], "params": params["network"]}}

    def draw(rng: np.random.Generator, _: Any) -> Batch:
        return {"pairs": faces.pixels(wins[rng.integers(len(wins), size=settings.batch_size)])}

    def objective(params: Any, basis: Any, batch: Batch, step: Array, axis_name: str | None) -> tuple[Array, Any]:
        # One key for both faces of a pair, so that the augmentation itself is never the reason for a choice.
        keys = batch["keys"].repeat(2, axis=0)
        pairs = batch["pairs"].reshape(-1, *batch["pairs"].shape[2:])
        coordinates = basis(model.apply(variables(params), Augmentation(settings.augmentation)(keys, pairs)))
        logits = jnp.asarray(module.apply({"params": params["head"]}, coordinates[::2], coordinates[1::2]))
        return preference_loss(logits).mean(), (basis, {"accuracy": jnp.mean(logits > 0)})

    optimizer = adamw_by_part(
        {"network": settings.network_learning_rate, "head": settings.learning_rate}, settings.steps
    )
    params = {"network": model.variables["network"]["params"], "head": head}
    state = train(Task(objective, optimizer, draw, settings.steps), params, linear.basis, folder, seed)
    return replace(
        linear,
        features=replace(model, variables=variables(state.params)),
        head=Head(module, state.params["head"], linear.head.cost),
    )

"""Training a scorer on pairs of faces: DeepID's verifier, or the Siamese head, over any embedder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from facejax.data.faceset import FaceSet
from facejax.data.people import People
from facejax.errors import FacejaxError
from facejax.models.scorers import Scorer
from facejax.recognition.embedder import Embedder
from facejax.training.loop import train
from facejax.training.optimisers import adamw_by_part
from facejax.training.update import Batch, Task


def train_scorer(
    model: Embedder,
    scorer: Scorer,
    faces: FaceSet,
    *,
    steps: int,
    batch_size: int,
    learning_rate: float,
    network_learning_rate: float = 0.0,
    embeddings: Float[np.ndarray, "n d"] | None = None,
    folder: Path | None = None,
    seed: int = 0,
    checkpoint_seconds: float = 60,
) -> Embedder:
    """The model with `scorer` trained by binary cross-entropy, on people whom its network has not seen.

    Args:
        model, scorer, faces: What to train, and on whom.
        steps, batch_size, learning_rate: Of the scorer's training. Half of a batch is pairs of one person.
        network_learning_rate: Above 0, the network is fine-tuned at this rate, with its batch statistics fixed.
        embeddings: Those of `faces`, if they are at hand.
        folder, seed, checkpoint_seconds: As for `facejax.train`.
    """
    if batch_size < 2 or batch_size % 2:
        raise FacejaxError("half of a scorer's batch is pairs of one person, so its batch_size must be even")
    model = model.with_scorer(scorer)
    people = People(faces.people)
    fine_tune = network_learning_rate > 0
    if embeddings is None:
        embeddings = model.embed_crops(faces)
    params = {"scorer": jax.jit(scorer.init)(jax.random.key(seed), embeddings[0], embeddings[0])["params"]}
    rates = {"scorer": learning_rate}
    if fine_tune:
        params["network"] = model.variables["network"]["params"]
        rates["network"] = network_learning_rate

    def with_params(params: Any) -> dict[str, Any]:
        return {**model.variables, **{part: {**model.variables[part], "params": tree} for part, tree in params.items()}}

    def draw(rng: np.random.Generator, _: Any) -> Batch:
        half = batch_size // 2
        pairs = np.concatenate([people.same_pairs(rng, half), people.different_pairs(rng, half)])
        return {"pairs": faces.pixels(pairs) if fine_tune else embeddings[pairs], "same": np.arange(2 * half) < half}

    def objective(params: Any, extras: Any, batch: Batch, step: Array, axis_name: str | None) -> tuple[Array, Any]:
        variables = with_params(params)
        pairs = batch["pairs"]
        if fine_tune:
            pairs = model.apply(variables, pairs.reshape(-1, *pairs.shape[2:])).reshape(len(pairs), 2, -1)
        logits = -jnp.asarray(scorer.apply(variables["scorer"], pairs[:, 0], pairs[:, 1], batch["keys"]))
        loss = optax.sigmoid_binary_cross_entropy(logits, batch["same"]).mean()
        return loss, (extras, {"accuracy": jnp.mean((logits > 0) == batch["same"])})

    optimizer = adamw_by_part(rates, steps)
    state = train(Task(objective, optimizer, draw, steps), params, {}, folder, seed, checkpoint_seconds)
    return replace(model, variables=with_params(state.params))

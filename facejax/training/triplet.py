"""Training an embedding with the triplet loss, after an optional margin-softmax warm start."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from facejax.data.faceset import FaceSet
from facejax.data.samplers import People, sample_classes
from facejax.errors import FacejaxError
from facejax.losses.identity import identity_loss
from facejax.losses.mining import Triplets
from facejax.losses.triplet import MINING, loss_of_triplets, mine_triplets, npair_loss, triplet_loss
from facejax.models.compact import CompactNet
from facejax.ops.augment import augment
from facejax.ops.collectives import gather
from facejax.ops.distances import unit
from facejax.recognition.embedder import Embedder
from facejax.training.lookalikes import find_lookalikes
from facejax.training.loop import train
from facejax.training.optimisers import optimiser_from
from facejax.training.update import Batch, Metrics, State, Task

STRATEGIES = (*MINING, "offline", "npair")
_COLLAPSED = 0.002  # Unit vectors spread over the sphere are a mean squared distance of 2 apart.


def check_settings(settings: ConfigDict) -> None:
    """Refuse what would otherwise fail only after the data is prepared and the warm start is done."""
    if settings.mining not in STRATEGIES:
        raise FacejaxError(f"mining is one of {', '.join(STRATEGIES)}, not {settings.mining!r}")
    if settings.soft and settings.mining in ("all", "semihard"):
        raise FacejaxError(f"the soft margin does not go with {settings.mining} mining; use hard")
    if min(settings.people, settings.photographs) < 2 or min(settings.k, settings.offline_every) < 1:
        raise FacejaxError("a batch needs at least 2 people and 2 photographs of each; k and offline_every start at 1")
    if settings.lookalikes and settings.mining == "offline":
        raise FacejaxError("offline mining draws its own batches, so it does not go with lookalikes")
    if settings.warm_start >= 1:
        raise FacejaxError("warm_start is a share of the steps, below 1")


def new_model(settings: ConfigDict, faces: FaceSet, seed: int) -> Embedder:
    # With few people a third stage learns who they are, and little that carries over to others.
    few = faces.count_people() < 100
    size = tuple(map(int, settings.size or ((31, 23) if few else (47, 39))))
    widths = tuple(map(int, settings.widths or ((32, 128) if few else (32, 64, 96))))
    if len(settings.depths) not in (0, len(widths)):
        raise FacejaxError(f"{len(widths)} stages need as many depths, not {len(settings.depths)}")
    depths = tuple(map(int, settings.depths or (0,) * len(widths)))
    network = CompactNet((size[0], size[-1]), settings.grey or faces.is_grey(), widths, depths, settings.features)
    if min(size) < 2 ** (len(widths) + 2) - 1:
        raise FacejaxError(f"{len(widths)} stages need a size of at least {2 ** (len(widths) + 2) - 1}")
    variables = jax.jit(network.init)(jax.random.key(seed), faces.pixels(slice(2)).astype(np.float32))
    return Embedder(network, {"network": variables, "scorer": {}}, faces.crop)


def train_embedding(model: Embedder, faces: FaceSet, config: ConfigDict, steps: int, folder: Path) -> Embedder:
    """Train `model`'s network; see `experiments.triplet` for the config."""
    if isinstance(model.network, CompactNet):
        model = replace(model, network=model.network.clone(unit_length=config.train.normalise))
    task, params, extras = embedding_task(model, faces, config, steps)
    return _as_model(model, train(task, params, extras, folder, config.seed, config.checkpoint_seconds))


def _as_model(model: Embedder, state: State) -> Embedder:
    return replace(model, variables={"network": {**state.extras, "params": state.params["network"]}, "scorer": {}})


def embedding_task(model: Embedder, faces: FaceSet, config: ConfigDict, steps: int) -> tuple[Task, Any, Any]:
    """The task, with the parameters and extras that it starts from.

    The warm start and the triplet loss share one run of the loop, and so one learning-rate schedule.
    """
    settings, labels, people = config.train, faces.labels(), People(faces.people)
    warm_steps, offline = int(settings.warm_start * steps), settings.mining == "offline"
    classifies = warm_steps or settings.identity_weight
    fresh = not config.init  # A trained model keeps its batch statistics, which a few new people would only spoil.

    def lookalikes(rng: np.random.Generator, state: State) -> np.ndarray:
        return find_lookalikes(_as_model(model, state), faces, rng)

    def mine_offline(rng: np.random.Generator, state: State) -> np.ndarray:
        """Semi-hard triplets within a sample of the data, by the newest weights."""
        sample = people.p_by_k(rng, min(settings.offline_people, len(people.counts)), settings.photographs)
        embeddings = replace(_as_model(model, state), mirror=False).embed_crops(faces.pixels(sample))
        triplets = mine_triplets(embeddings, labels[sample], "semihard", key=jax.random.key(rng.integers(2**31)))
        rows = np.stack(triplets[:3], 1)[np.asarray(triplets.valid)]
        return np.resize(sample[rows], (len(sample), 3)).astype(np.int32)

    def draw(rng: np.random.Generator, plan: Any) -> Batch:
        if offline:
            chosen = plan[rng.integers(len(plan), size=settings.people * settings.photographs // 3)].ravel()
        else:
            chosen = people.p_by_k(rng, settings.people, settings.photographs, plan if settings.lookalikes else None)
        limit = settings.classes if classifies else 0
        return {"faces": faces[chosen], **sample_classes(rng, labels[chosen], len(people.counts), limit)}

    def mined_loss(embeddings: Array, batch: Batch, axis_name: str | None) -> tuple[Array, Metrics]:
        embeddings, labels, keys = gather((embeddings, batch["labels"], batch["keys"]), axis_name)
        options = {"margin": settings.margin, "squared": settings.squared, "soft": settings.soft}
        if settings.mining == "npair":
            return npair_loss(embeddings, labels, settings.scale)
        if offline:
            anchors = jnp.arange(0, len(labels), 3)
            return loss_of_triplets(embeddings, Triplets(anchors, anchors + 1, anchors + 2, anchors >= 0), **options)
        return triplet_loss(
            embeddings, labels, settings.mining, k=settings.k, key=jax.random.fold_in(keys[0], 1), **options
        )

    def objective(params: Any, extras: Any, batch: Batch, step: Array, axis_name: str | None) -> tuple[Array, Any]:
        x = augment(batch["keys"], batch["faces"], settings.augmentation)
        features, changed = model.network.apply(
            {**extras, "params": params["network"]}, x, fresh, axis_name, mutable="batch_stats"
        )
        loss, metrics = mined_loss(unit(features) if settings.normalise else features, batch, axis_name)
        metrics["triplet_loss"] = loss
        if classifies:
            margin = 0.25 * jnp.minimum(1, 2 * step / (warm_steps or steps / 2))
            softmax, _ = identity_loss(features, params["centres"], batch["labels"], margin=margin)
            # Scaled to the triplet loss's size, so that Adam's step length carries over.
            loss = jnp.where(step < warm_steps, softmax / 24, loss + settings.identity_weight * softmax)
        return loss, ({**extras, **changed}, metrics)

    extras = dict(model.variables["network"])
    params = {"network": extras.pop("params")}
    if classifies:
        params["centres"] = (
            jax.random.normal(jax.random.key(config.seed), (len(people.counts), model.size)) / model.size**0.5
        )
    stuck_at = math.log(2) if settings.soft else settings.margin
    diagnose = partial(diagnose_collapse, stuck_at=stuck_at, steps=steps, may_recover=not settings.normalise)
    task = Task(objective, optimiser_from(settings, steps), draw, steps, diagnose=diagnose, shared=True)
    if offline:
        task = replace(task, replan=mine_offline, replan_every=settings.offline_every)
    elif settings.lookalikes:
        task = replace(task, replan=lookalikes, replan_every=settings.lookalikes)
    return task, params, extras


def diagnose_collapse(history: list[Metrics], stuck_at: float, steps: int, may_recover: bool) -> str | None:
    """Explain a collapse, once the embeddings have stayed together for two log entries running."""
    recent = history[-2:]
    met = all(entry["spread"] < _COLLAPSED for entry in recent)
    stuck = all(entry["spread"] < 0.05 and abs(entry["triplet_loss"] - stuck_at) < 0.02 for entry in recent)
    if len(recent) < 2 or not (met or stuck) or (may_recover and history[-1]["step"] < steps):
        return None
    return (
        f"the embeddings collapsed to one point (mean squared distance {history[-1]['spread']:.1e}), so the loss is "
        f"stuck at {history[-1]['triplet_loss']:.3f}. When negatives are nearer than positives, shrinking every "
        "distance lowers the loss. Use semihard mining, a warm start or a lower learning rate"
    )

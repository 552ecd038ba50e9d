"""Training DeepID's patch networks to tell the training people apart."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from facejax.data.faceset import FaceSet
from facejax.data.pairs import Pairs
from facejax.data.samplers import People, sample_classes
from facejax.errors import FacejaxError
from facejax.losses.identity import identity_loss, lowest_error_margin, similarity_loss
from facejax.losses.triplet import npair_loss
from facejax.models.deepid import DeepID
from facejax.ops.augment import augment
from facejax.ops.collectives import gather
from facejax.ops.distances import unit
from facejax.ops.lowering import sum_over_networks
from facejax.ops.patches import PATCH_NAMES, cut, deepid_boxes, standardise
from facejax.recognition.embedder import Embedder
from facejax.recognition.metrics import fold_accuracies
from facejax.training.lookalikes import find_lookalikes
from facejax.training.loop import train
from facejax.training.optimisers import optimiser_from
from facejax.training.update import Batch, Metrics, State, Task

_PHOTOGRAPHS = 4  # Of each person, in a batch for the N-pair loss.
_RECENT_BATCHES = 8  # DeepID2's margin is fitted to the pairs of this many.


def build_network(config: ConfigDict, faces: FaceSet) -> DeepID:
    """The network that `config` describes; see `experiments.deepid`."""
    if not config.patches or len(set(config.patches) & set(range(len(PATCH_NAMES)))) < len(config.patches):
        raise FacejaxError(f"patches are different numbers from 0 to {len(PATCH_NAMES) - 1}")
    if len(config.patch_size) != 2 or min(config.patch_size) < 31 or len(config.widths) != 4:
        raise FacejaxError("patch_size is a height and a width of at least 31, and widths are four numbers")
    boxes = deepid_boxes(faces.crop.landmarks)
    settings = config.to_dict()
    settings["grey"] |= faces.is_grey()
    return DeepID(boxes=tuple(boxes[patch] for patch in settings.pop("patches")), **settings)


def check_settings(config: ConfigDict) -> None:
    if config.loss not in ("softmax", "npair"):
        raise FacejaxError(f"loss is softmax or npair, not {config.loss!r}")
    if config.lookalikes and config.loss != "npair":
        raise FacejaxError("lookalikes go with the npair loss; set lookalikes to 0")
    multiple = _PHOTOGRAPHS if config.loss == "npair" else 2 if config.similarity_weight else 1
    if config.batch_size % multiple or config.batch_size < 2 * multiple:
        raise FacejaxError(f"these losses need a batch_size that is a multiple of {multiple}, from {2 * multiple} up")


def initial_state(network: DeepID, faces: FaceSet, config: ConfigDict, seed: int) -> tuple[Any, Any]:
    """Parameters and extras for `identity_task`, each stacked over the patch networks."""
    count = len(network.boxes)
    key, centres_key = jax.random.split(jax.random.key(seed))
    variables = jax.jit(network.init)(key, jnp.zeros((1, faces.crop.height, faces.crop.width, 3)))
    params = {"network": variables["params"]["patches"]}
    if config.loss == "softmax":
        shape = (count, 4 if network.supervise else 1, faces.count_people(), network.features)
        params["centres"] = jax.random.normal(centres_key, shape) / network.features**0.5
    extras = {
        "batch_stats": variables.get("batch_stats", {}).get("patches", {}),
        "margin": jnp.ones(count),
        "recent": jnp.ones((count, _RECENT_BATCHES * config.batch_size)),
    }
    return params, extras


def identity_task(network: DeepID, faces: FaceSet, config: ConfigDict, steps: int) -> Task:
    """Every patch network classifies the same augmented faces, in one compiled step."""
    patch_network, boxes = network.patch_network(), jnp.array(network.boxes)
    labels, people = faces.labels(), People(faces.people)

    def draw(rng: np.random.Generator, plan: Any) -> Batch:
        if config.loss == "npair":
            lookalikes = plan if config.lookalikes else None
            chosen = people.p_by_k(rng, config.batch_size // _PHOTOGRAPHS, _PHOTOGRAPHS, lookalikes)
            return {"faces": faces[chosen], "labels": labels[chosen]}
        if config.similarity_weight:
            chosen = people.same_pairs(rng, config.batch_size // 2).ravel()
        else:
            chosen = people.photographs(rng, config.batch_size)
        return {"faces": faces[chosen], **sample_classes(rng, labels[chosen], len(people.counts), config.classes)}

    def replan(rng: np.random.Generator, state: State) -> np.ndarray:
        return find_lookalikes(_as_model(network, faces, state), faces, rng)

    def objective(params: Any, extras: Any, batch: Batch, step: Array, axis_name: str | None) -> tuple[Array, Any]:
        x = standardise(augment(batch["keys"], batch["faces"], config.augmentation), network.grey)
        margin = config.margin * jnp.minimum(1, 4 * step / steps)  # The full margin would stall a young network.

        def identify(features: Array, params: Any, head: int) -> tuple[Array, Array]:
            if config.loss == "npair":
                features, people = gather((unit(features), batch["labels"]), axis_name)
                loss, stats = npair_loss(features, people, config.npair_scale)
                return loss, 1 - stats["active"]
            centres = params["centres"][head]
            return identity_loss(features, centres, batch["labels"], scale=config.scale or None, margin=margin)

        def one_patch(params: Any, inputs: tuple[Any, Array]) -> tuple[Array, tuple[Any, Metrics]]:
            extras, box = inputs
            variables = {"params": params["network"], "batch_stats": extras["batch_stats"]}
            heads, changed = patch_network.apply(
                variables, cut(x, box, network.patch_size), True, axis_name, method="heads", mutable="batch_stats"
            )
            (loss, accuracy), *stages = (identify(features, params, head) for head, features in enumerate(heads))
            extras, metrics = {**extras, **changed}, {"identity_loss": loss, "accuracy": accuracy}
            if stages:
                metrics["stage_loss"] = jnp.mean(jnp.array([stage[0] for stage in stages]))
                loss += metrics["stage_loss"]
            if config.similarity_weight:
                compared, people = gather((unit(heads[0]) if config.scale else heads[0], batch["labels"]), axis_name)
                similarity, extras = _similarity(compared, people, extras)
                loss += config.similarity_weight * similarity
                metrics |= {"similarity_loss": similarity, "similarity_margin": extras["margin"]}
            return loss, (extras, metrics)

        total, (extras, metrics) = sum_over_networks(one_patch, params, (extras, boxes))
        return total / len(boxes), (extras, jax.tree.map(jnp.mean, metrics))

    task = Task(objective, optimiser_from(config, steps), draw, steps, shared=True)
    return replace(task, replan=replan, replan_every=config.lookalikes) if config.lookalikes else task


def _similarity(features: Array, labels: Array, extras: Any) -> tuple[Array, Any]:
    """DeepID2's term. The batch goes person by person, so each row and the next are now one person, now two."""
    same = labels == jnp.roll(labels, -1)
    loss, distances = similarity_loss(features, jnp.roll(features, -1, 0), same, extras["margin"])
    recent = jnp.concatenate([extras["recent"][len(same) :], jnp.where(same, -distances, distances)])  # Signed by kind.
    return loss, {**extras, "recent": recent, "margin": lowest_error_margin(jnp.abs(recent), jnp.signbit(recent))}


def patch_accuracies(features: np.ndarray, pairs: Pairs, patches: tuple[int, ...]) -> dict[str, Any]:
    """By cosine distance, the accuracy of each patch network alone, and of the first one, two and so on together."""
    parts = features.reshape(len(features), len(patches), -1)
    first, second = (parts / (np.linalg.norm(parts, axis=2, keepdims=True) + 1e-12))[pairs.indices.T]
    distances = 1 - np.einsum("npd,npd->pn", first, second)
    alone, together = (
        [float(fold_accuracies(row, pairs.same, pairs.folds).mean()) for row in table]
        for table in (distances, distances.cumsum(0))
    )
    return {"patches": dict(zip((PATCH_NAMES[n] for n in patches), alone, strict=True)), "by_patch_count": together}


def train_patch_networks(faces: FaceSet, config: ConfigDict, steps: int, folder: Path) -> Embedder:
    """The trained networks, compared by cosine and not yet calibrated."""
    network = build_network(config.model, faces)
    state = train(
        identity_task(network, faces, config.train, steps),
        *initial_state(network, faces, config.train, config.seed),
        folder,
        config.seed,
        config.checkpoint_seconds,
    )
    return _as_model(network, faces, state)


def _as_model(network: DeepID, faces: FaceSet, state: State) -> Embedder:
    variables = {"params": {"patches": state.params["network"]}}
    if network.batch_norm:
        variables["batch_stats"] = {"patches": state.extras["batch_stats"]}
    return Embedder(network, {"network": variables, "scorer": {}}, faces.crop, batch=32)

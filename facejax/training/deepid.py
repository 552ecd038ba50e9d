"""Training DeepID's patch networks to tell the training people apart."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from facejax.data.faceset import FaceSet
from facejax.data.pairs import Pairs
from facejax.data.samplers import People
from facejax.errors import FacejaxError
from facejax.losses.identity import identity_loss, lowest_error_margin, similarity_loss
from facejax.models.deepid import DeepID
from facejax.ops.augment import augment
from facejax.ops.collectives import gather
from facejax.ops.conv import sum_over_networks
from facejax.ops.distances import unit
from facejax.ops.patches import PATCH_NAMES, cut, deepid_boxes, standardise
from facejax.recognition.embedder import Embedder
from facejax.recognition.metrics import fold_accuracies
from facejax.training.loop import Batch, Metrics, Task, adamw, train

_RECENT_BATCHES = 8  # DeepID2's margin is fitted to the pairs of this many.


def build_network(config: ConfigDict, faces: FaceSet) -> DeepID:
    """The network that `config` describes; see `experiments.deepid`."""
    if not config.patches or len(set(config.patches) & set(range(len(PATCH_NAMES)))) < len(config.patches):
        raise FacejaxError(f"patches are different numbers from 0 to {len(PATCH_NAMES) - 1}")
    if len(config.patch_size) != 2 or min(config.patch_size) < 31 or len(config.widths) != 4:
        raise FacejaxError("patch_size is a height and a width of at least 31, and widths are four numbers")
    boxes = deepid_boxes(faces.crop.landmarks)
    chosen = tuple(boxes[patch] for patch in config.patches)
    return DeepID(
        chosen, config.patch_size, faces.is_grey(), config.widths, config.features, config.skip, config.batch_norm
    )


def initial_state(network: DeepID, faces: FaceSet, batch_size: int, seed: int) -> tuple[Any, Any]:
    """Parameters and extras for `identity_task`, each stacked over the patch networks."""
    count, shape = len(network.boxes), (1, faces.crop.height, faces.crop.width, 3)
    key, centres_key = jax.random.split(jax.random.key(seed))
    variables = jax.jit(network.init)(key, jnp.zeros(shape))
    centres = jax.random.normal(centres_key, (count, faces.count_people(), network.features)) / network.features**0.5
    params = {"network": variables["params"]["patches"], "centres": centres}
    extras = {
        "batch_stats": variables.get("batch_stats", {}).get("patches", {}),
        "margin": jnp.ones(count),
        "recent": jnp.ones((count, _RECENT_BATCHES * batch_size)),
    }
    return params, extras


def identity_task(network: DeepID, faces: FaceSet, config: ConfigDict, steps: int) -> Task:
    """Every patch network classifies the same augmented faces, in one compiled step."""
    patch_network, boxes = network.patch_network(), jnp.array(network.boxes)
    labels, people = faces.labels(), People(faces.people)
    if config.similarity_weight and config.batch_size % 2:
        raise FacejaxError("the similarity loss works on pairs, so batch_size must be even")

    def draw(rng: np.random.Generator, _: Any) -> Batch:
        if config.similarity_weight:
            chosen = people.same_pairs(rng, config.batch_size // 2).ravel()
        else:
            chosen = people.photographs(rng, config.batch_size)
        return {"faces": faces.pixels(chosen), "labels": labels[chosen]}

    def objective(params: Any, extras: Any, batch: Batch, step: Array, axis_name: str | None) -> tuple[Array, Any]:
        augmented = jax.vmap(lambda key, face: augment(key, face, config.augmentation))(batch["keys"], batch["faces"])
        x = standardise(augmented, network.grey)
        margin = config.margin * jnp.minimum(1, 4 * step / steps)  # The full margin would stall a young network.

        def one_patch(params: Any, inputs: tuple[Any, Array]) -> tuple[Array, tuple[Any, Metrics]]:
            extras, box = inputs
            variables = {"params": params["network"], "batch_stats": extras["batch_stats"]}
            features, changed = patch_network.apply(
                variables, cut(x, box, network.patch_size), True, axis_name, mutable="batch_stats"
            )
            loss, accuracy = identity_loss(
                features, params["centres"], batch["labels"], scale=config.scale or None, margin=margin
            )
            extras, metrics = {**extras, **changed}, {"identity_loss": loss, "accuracy": accuracy}
            if config.similarity_weight:
                compared, people = gather((unit(features) if config.scale else features, batch["labels"]), axis_name)
                similarity, extras = _similarity(compared, people, extras)
                loss += config.similarity_weight * similarity
                metrics |= {"similarity_loss": similarity, "similarity_margin": extras["margin"]}
            return loss, (extras, metrics)

        total, (extras, metrics) = sum_over_networks(one_patch, params, (extras, boxes))
        return total / len(boxes), (extras, jax.tree.map(jnp.mean, metrics))

    return Task(objective, adamw(config.learning_rate, steps, config.weight_decay), draw, steps)


def _similarity(features: Array, labels: Array, extras: Any) -> tuple[Array, Any]:
    """DeepID2's term. The batch is pairs of one person, so each row and the next are alternately one person and two."""
    same = labels == jnp.roll(labels, -1)
    loss, distances = similarity_loss(features, jnp.roll(features, -1, 0), same, extras["margin"])
    recent = jnp.concatenate([extras["recent"][len(same) :], jnp.where(same, -distances, distances)])  # Signed by kind.
    return loss, {**extras, "recent": recent, "margin": lowest_error_margin(jnp.abs(recent), jnp.signbit(recent))}


def patch_accuracies(features: np.ndarray, pairs: Pairs, patches: tuple[int, ...]) -> dict[str, float]:
    """Each patch network's accuracy alone, by cosine distance."""
    accuracies = {}
    for patch, part in zip(patches, np.split(features, len(patches), 1), strict=True):
        first, second = (part / (np.linalg.norm(part, axis=1, keepdims=True) + 1e-12))[pairs.indices.T]
        accuracies[PATCH_NAMES[patch]] = float(
            fold_accuracies(1 - np.sum(first * second, 1), pairs.same, pairs.folds).mean()
        )
    return accuracies


def train_patch_networks(faces: FaceSet, config: ConfigDict, steps: int, folder: Path) -> Embedder:
    """The trained networks, compared by cosine and not yet calibrated."""
    network = build_network(config.model, faces)
    state = train(
        identity_task(network, faces, config.train, steps),
        *initial_state(network, faces, config.train.batch_size, config.seed),
        folder,
        config.seed,
        config.checkpoint_seconds,
    )
    variables = {"params": {"patches": state.params["network"]}}
    if network.batch_norm:
        variables["batch_stats"] = {"patches": state.extras["batch_stats"]}
    return Embedder(network, {"network": variables, "scorer": {}}, faces.crop, batch=32)

"""From the DeepID experiment's config to the library's objects."""

from dataclasses import replace
from pathlib import Path

from ml_collections import ConfigDict

from facejax.data.faceset import FaceSet
from facejax.errors import FacejaxError
from facejax.losses.base import Loss, as_loss
from facejax.losses.deepid import DeepIDLoss
from facejax.losses.heads import IdentityLoss, WithSoftmax
from facejax.losses.metric import NPairLoss
from facejax.models.deepid import DeepID
from facejax.ops.augment import Augmentation
from facejax.ops.patches import deepid_boxes
from facejax.recognition.embedder import Embedder, new_model
from facejax.runs.config import optimiser_from
from facejax.training.embedding import EmbeddingTask
from facejax.training.samplers import PairSampler, PeopleSampler, PhotoSampler, Sampler

_PHOTOGRAPHS = 4  # Of each person, in a batch for a loss that compares faces.
_EMBEDDED_TOGETHER = 32


def model_from(config: ConfigDict, faces: FaceSet) -> Embedder:
    """The untrained patch networks that the config describes."""
    settings = config.model.to_dict()
    boxes = deepid_boxes(faces.crop.landmarks)
    settings["boxes"] = tuple(boxes[patch] for patch in settings.pop("patches"))
    settings["grey"] |= faces.is_grey()
    return replace(new_model(DeepID(**settings), faces.crop, seed=config.seed), batch=_EMBEDDED_TOGETHER)


def loss_from(settings: ConfigDict) -> Loss:
    """The loss that the `train` settings describe."""
    softmax = IdentityLoss(settings.scale or None, settings.margin, classes=settings.classes)
    if settings.loss == "softmax":
        identity: Loss = softmax
    elif settings.loss == "npair":
        identity = NPairLoss(settings.npair_scale)
    else:
        identity = as_loss(settings.loss)
    if settings.identity_weight:
        if identity is softmax:
            raise FacejaxError("identity_weight puts a softmax beside another loss, such as npair; set it to 0")
        identity = WithSoftmax(identity, warm_start=0.0, weight=settings.identity_weight, softmax=softmax)
    return DeepIDLoss(identity, settings.similarity_weight, normalise=bool(settings.scale))


def sampler_from(settings: ConfigDict) -> Sampler:
    """The sampler that the loss needs."""
    if settings.lookalikes and settings.loss == "softmax":
        raise FacejaxError("lookalikes go with the npair loss; set lookalikes to 0")
    of_each = _PHOTOGRAPHS if settings.loss != "softmax" else 2 if settings.similarity_weight else 1
    people, left_over = divmod(settings.batch_size, of_each)
    if left_over or people < 2:
        raise FacejaxError(f"these losses need a batch_size that is a multiple of {of_each}, from {2 * of_each} up")
    if settings.loss != "softmax":
        return PeopleSampler(people, _PHOTOGRAPHS, settings.lookalikes)
    return PairSampler(people) if settings.similarity_weight else PhotoSampler(people)


def check_settings(config: ConfigDict) -> None:
    """Refuse what would otherwise fail only after the data is prepared."""
    patches = config.model.patches
    if not patches or len(set(patches)) < len(patches):
        raise FacejaxError("model.patches are one or more different numbers")
    if len(config.model.patch_size) != 2 or len(config.model.widths) != 4:
        raise FacejaxError("model.patch_size is a height and a width, and model.widths are four numbers")
    loss_from(config.train)
    sampler_from(config.train)


def patch_task(faces: FaceSet, config: ConfigDict, steps: int, validation: FaceSet | None = None) -> EmbeddingTask:
    """The training that the config describes."""
    return EmbeddingTask(
        model=model_from(config, faces),
        faces=faces,
        steps=steps,
        loss=loss_from(config.train),
        sampler=sampler_from(config.train),
        optimizer=optimiser_from(config.train, steps),
        augmentation=Augmentation(config.train.augmentation),
        validation=validation,
    )


def train_patch_networks(
    faces: FaceSet, config: ConfigDict, steps: int, folder: Path, validation: FaceSet | None = None
) -> Embedder:
    """The trained networks, compared by cosine and not yet calibrated."""
    return patch_task(faces, config, steps, validation).run(folder, config.seed, config.checkpoint_seconds)

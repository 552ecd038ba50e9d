"""From the ArcFace experiment's config to the library's objects."""

import math
from dataclasses import replace

from ml_collections import ConfigDict

from facejax.data.photos import Source
from facejax.data.splits import Split
from facejax.detection.align import Crop
from facejax.detection.templates import crop_template
from facejax.errors import FacejaxError
from facejax.losses.base import Loss, as_loss
from facejax.losses.heads import IdentityLoss
from facejax.ops.augment import Augmentation, mirror_half
from facejax.recognition.embedder import new_model
from facejax.runs.config import network_from, optimiser_from
from facejax.runs.data import configured_crop, framing_of
from facejax.runs.folder import Run
from facejax.training.embedding import EmbeddingTask
from facejax.training.samplers import PhotoSampler

_LEAST_STEPS = 100


def crop_for(run: Run, source: Source) -> Crop:
    """The ArcFace template at the config's size, unless the data are crops of another kind."""
    framing = framing_of(run, source)
    if framing and (run.config.template or source.template != "arcface"):
        return configured_crop(run.config, framing)
    return crop_template("arcface", run.config.crop)


def loss_from(settings: ConfigDict) -> Loss:
    """The head that the `train` settings describe. A plugin's other loss keeps its own settings."""
    loss = as_loss(settings.loss)
    if not isinstance(loss, IdentityLoss):
        return loss
    margin = settings.margin or loss.margin
    return replace(loss, scale=settings.scale, margin=margin, ramp=settings.ramp, classes=settings.classes)


def check_settings(config: ConfigDict) -> None:
    """Refuse what would otherwise fail only after the data is prepared."""
    if len(config.crop) != 2:
        raise FacejaxError("crop is a height and a width")
    loss_from(config.train)
    network = network_from(config.model)
    if config.train.loss == "adaface" and getattr(network, "unit_length", False):
        raise FacejaxError("adaface goes by the embeddings' lengths; add unit_length=False to model.options")


def arcface_task(split: Split, config: ConfigDict) -> EmbeddingTask:
    """The training that the config describes."""
    settings = config.train
    faces = split.train.photographed(2)
    steps = settings.steps or max(_LEAST_STEPS, math.ceil(settings.epochs * len(faces) / settings.batch_size))
    return EmbeddingTask(
        model=new_model(network_from(config.model), faces.crop, seed=config.seed),
        faces=faces,
        steps=steps,
        loss=loss_from(settings),
        sampler=PhotoSampler(settings.batch_size, settings.balanced),
        optimizer=optimiser_from(settings, steps),
        augmentation=Augmentation(settings.augmentation) if settings.augmentation else mirror_half,
        validation=split.validation,
    )

"""From the triplet experiment's config to the library's objects."""

from dataclasses import replace
from pathlib import Path

from ml_collections import ConfigDict

from facejax.data.faceset import FaceSet
from facejax.errors import FacejaxError
from facejax.losses.base import Loss, as_loss
from facejax.losses.heads import IdentityLoss, WithSoftmax
from facejax.losses.metric import NPairLoss, TripletLoss
from facejax.losses.triplet import MINING
from facejax.models.compact import CompactNet
from facejax.models.scorers import Cosine
from facejax.ops.augment import Augmentation
from facejax.recognition.embedder import Embedder, new_model
from facejax.recognition.store import load_model
from facejax.runs.config import network_from, optimiser_from
from facejax.training.embedding import EmbeddingTask
from facejax.training.samplers import OfflineTriplets, PeopleSampler, Sampler

STRATEGIES = (*MINING, "offline", "npair")
_FEW_PEOPLE = 100  # With fewer, a third stage learns who they are, and little that carries over to others.


def model_from(config: ConfigDict, faces: FaceSet) -> Embedder:
    """The untrained network that the config names, sized for these faces where it leaves that open."""
    settings = config.model
    if settings.network:
        return new_model(network_from(settings), faces.crop, seed=config.seed)
    few = faces.count_people() < _FEW_PEOPLE
    size = settings.size or ((31, 23) if few else (47, 39))
    widths = settings.widths or ((32, 128) if few else (32, 64, 96))
    depths = settings.depths or (0,) * len(widths)
    if len(depths) != len(widths):
        raise FacejaxError(f"{len(widths)} stages need as many depths, not {len(depths)}")
    least_size = 2 ** (len(widths) + 2) - 1  # Each stage halves it.
    if min(size) < least_size:
        raise FacejaxError(f"{len(widths)} stages need a size of at least {least_size}")
    network = CompactNet((size[0], size[-1]), settings.grey or faces.is_grey(), widths, depths, settings.features)
    return new_model(network, faces.crop, seed=config.seed)


def starting_model(name: str) -> Embedder:
    """The model to fine-tune, compared by cosine. It keeps its thresholds if they are for that distance."""
    model = load_model(name)
    return model if isinstance(model.scorer, Cosine) else model.with_scorer(Cosine())


def loss_from(settings: ConfigDict) -> Loss:
    """The loss that the `train` settings describe."""
    if settings.loss:
        loss = as_loss(settings.loss)
    elif settings.mining == "npair":
        loss = NPairLoss(settings.scale, settings.normalise)
    else:
        loss = TripletLoss(
            settings.mining, settings.margin, settings.squared, settings.soft, settings.k, settings.normalise
        )
    if not settings.warm_start and not settings.identity_weight:
        return loss
    softmax = IdentityLoss(ramp=(settings.warm_start or 0.5) / 2, classes=settings.classes)
    return WithSoftmax(loss, settings.warm_start, settings.identity_weight, softmax)


def sampler_from(settings: ConfigDict) -> Sampler:
    """The sampler that the `train` settings describe."""
    if settings.mining != "offline":
        return PeopleSampler(settings.people, settings.photographs, settings.lookalikes)
    if settings.lookalikes:
        raise FacejaxError("offline mining draws its own batches, so it does not go with lookalikes")
    triplets = settings.people * settings.photographs // 3
    return OfflineTriplets(triplets, settings.offline_every, settings.offline_people, settings.photographs)


def check_settings(config: ConfigDict) -> None:
    """Refuse what would otherwise fail only after the data is prepared."""
    loss_from(config.train)
    sampler_from(config.train)
    if config.model.network:
        network_from(config.model)


def triplet_task(
    model: Embedder, faces: FaceSet, config: ConfigDict, steps: int, validation: FaceSet | None = None
) -> EmbeddingTask:
    """The training of `model`'s network that the config describes."""
    if isinstance(model.network, CompactNet):
        model = replace(model, network=model.network.clone(unit_length=config.train.normalise))
    return EmbeddingTask(
        model=model,
        faces=faces,
        steps=steps,
        loss=loss_from(config.train),
        sampler=sampler_from(config.train),
        optimizer=optimiser_from(config.train, steps),
        augmentation=Augmentation(config.train.augmentation),
        fine_tune=bool(config.get("init")),
        validation=validation,
    )


def train_embedding(
    model: Embedder, faces: FaceSet, config: ConfigDict, steps: int, folder: Path, validation: FaceSet | None = None
) -> Embedder:
    """The trained model, not yet calibrated."""
    return triplet_task(model, faces, config, steps, validation).run(folder, config.seed, config.checkpoint_seconds)

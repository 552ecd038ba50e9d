"""From whole photographs to embeddings and verdicts."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from jaxtyping import Float

from facejax.detection.appearance import Quality
from facejax.detection.detectors import DetectorLike
from facejax.detection.face import Face
from facejax.detection.stream import Aligned, AlignedPhoto, align_photos
from facejax.detection.subject import subject
from facejax.errors import FacejaxError, PhotoError
from facejax.io.folders import each_image
from facejax.io.images import ImageLike, Images, Pixels, is_one_image, path_of
from facejax.recognition.embedder import Embedder
from facejax.recognition.quality import Rule
from facejax.recognition.store import ModelLike, load_model

_SEVERAL = 3  # Faces. One or two are embedded by a program of their own.


@dataclass(frozen=True, eq=False)
class EmbeddedPhoto(AlignedPhoto):
    """What one photograph shows, with an embedding and a quality for each of its `faces`."""

    embeddings: Float[np.ndarray, "faces d"]
    qualities: list[Quality]

    def embedded_faces(self) -> list["EmbeddedFace"]:
        """Each of its faces with all that is known about it."""
        found = zip(self.faces, self.crops, self.embeddings, self.qualities, strict=True)
        return [
            EmbeddedFace(face.box, face.landmarks, face.score, crop, embedding, *quality)
            for face, crop, embedding, quality in found
        ]

    def narrowed_to(self, face: Face) -> "EmbeddedPhoto":
        """The same photograph with only this one of its faces."""
        own = slice(start := self.faces.index(face), start + 1)
        columns = ("faces", "crops", "appearances", "embeddings", "qualities")
        return replace(self, **{column: getattr(self, column)[own] for column in columns})


@dataclass(frozen=True, eq=False)
class EmbeddedFace(Face):
    """A face with its `box`, `landmarks` and `score`, its aligned `crop`, its `embedding` and its `quality`."""

    crop: Pixels = field(repr=False)
    embedding: Float[np.ndarray, " d"] = field(repr=False)
    quality: float  # From 0, for a face that shows nobody, to 1 for a good one.
    flaw: str | None  # Below 1, the chief reason, such as "blurred".


@dataclass(frozen=True)
class Verdict:
    """True if the two photographs show one person. `faces` counts the faces found in each."""

    same: bool | None  # None if the faces are too poor to tell.
    distance: float
    threshold: float  # For two good faces.
    faces: tuple[int, int]
    qualities: tuple[float, float]
    reason: str | None = None  # Why it cannot tell.
    chance: float | None = None  # That two strangers would be this close. None if the model has no thresholds.

    def __bool__(self) -> bool:
        return bool(self.same)


def faces(
    image: ImageLike, model: ModelLike = None, *, aligned: Aligned = False, detector: DetectorLike = None
) -> list[EmbeddedFace]:
    """Every face in a photograph, largest first. Without any, the list is empty.

    The other arguments are as for `embed`.

    Raises:
        PhotoError: The image cannot be read.
    """
    (photo,) = embed_photos([image], load_model(model, detector=detector), aligned=aligned, everyone=True)
    if isinstance(photo, PhotoError):
        raise photo
    return photo.embedded_faces()


def embed(
    images: Images, model: ModelLike = None, *, aligned: Aligned = False, detector: DetectorLike = None
) -> Float[np.ndarray, "*n d"]:
    """The embedding of each photograph's subject: a vector for one image, a row each for several or a folder.

    Args:
        images: One image, a folder, or any iterable of these.
        model, detector: What `load_model` takes.
        aligned: True if the images are crops of the model's kind, or the name of the template that they are crops of.

    Raises:
        PhotoError: An image cannot be read, or has no clear subject.
    """
    embedder = load_model(model, detector=detector)
    rows = [checked(photo).embeddings[0] for photo in embed_photos(each_image(images), embedder, aligned=aligned)]
    if is_one_image(images) and not ((path := path_of(images)) and path.is_dir()):  # type: ignore[arg-type]
        return rows[0]
    return np.array(rows) if rows else np.empty((0, embedder.size), np.float32)


def verify(
    first: ImageLike,
    second: ImageLike,
    model: ModelLike = None,
    *,
    aligned: Aligned = False,
    detector: DetectorLike = None,
    threshold: float | None = None,
) -> Verdict:
    """Say whether two photographs show one person, by comparing their subjects.

    Where their quality leaves that open, the verdict is false, its `same` is None, and it has a `reason`.

    Args:
        first, second: The images.
        model, detector: What `load_model` takes.
        aligned: True if the images are crops of the model's kind, or the name of the template that they are crops of.
        threshold: The largest distance that counts as one person. The default is the model's own.

    Raises:
        PhotoError: An image cannot be read, or has no clear subject.
    """
    if threshold is not None and not math.isfinite(threshold):
        raise FacejaxError(f"the threshold must be a finite number, not {threshold}")
    embedder = load_model(model, detector=detector)
    threshold = embedder.threshold if threshold is None else threshold
    a, b = map(checked, embed_photos([first, second], embedder, aligned=aligned))
    distance = float(embedder.distances(a.embeddings, b.embeddings)[0])
    qualities = a.qualities[0].value, b.qualities[0].value
    rule = embedder.calibration.rule(threshold) if embedder.calibration else Rule(threshold)
    chance = float(embedder.calibration.chance(distance, *qualities)) if embedder.calibration else None
    same: bool | None = bool(rule.matches(distance, *qualities))
    reason = None
    if rule.undecided(distance, *qualities):
        same = None
        reason = "; ".join(f"{one.name}: the face is {flaw}" for one in (a, b) if (flaw := one.qualities[0].flaw))
    return Verdict(same, distance, threshold, (a.count, b.count), qualities, reason, chance)


def warm_up(model: ModelLike = None, *, detector: DetectorLike = None) -> Embedder:
    """Load and compile all that `verify`, `embed` and `faces` need, so that a service's first call is quick.

    Returns:
        The model, to pass to them.
    """
    embedder = load_model(model, detector=detector)
    blank = np.zeros((_SEVERAL, embedder.crop.height, embedder.crop.width, 3), np.uint8)
    faces(blank[0], embedder)
    for count in (1, _SEVERAL):
        embeddings = embedder.embed_crops(blank[:count])
    embedder.distances(embeddings[:1], embeddings[:1])
    return embedder


def checked(result: EmbeddedPhoto | PhotoError) -> EmbeddedPhoto:
    """The photograph, which must have been read and have a face."""
    result = with_face(result)
    if isinstance(result, PhotoError):
        raise result
    return result


def with_face(result: EmbeddedPhoto | PhotoError) -> EmbeddedPhoto | PhotoError:
    """For work that needs a face: the photograph, or an error that says why it has none."""
    if isinstance(result, PhotoError) or result.faces:
        return result
    if result.count:
        return PhotoError(f"{result.name}: {result.count} faces, and none is clearly the subject; crop it to one")
    return PhotoError(f"{result.name}: no face found")


def embed_photos(
    images: Iterable[ImageLike],
    model: Embedder,
    *,
    aligned: Aligned = False,
    everyone: bool = False,
    check_crops: bool = True,
) -> Iterator[EmbeddedPhoto | PhotoError]:
    """Embed each photograph's subject, or `everyone` in it. Results come in order, and a bad file stops nothing."""
    choose = None if everyone else subject
    results = align_photos(
        images, model.crop, aligned=aligned, detector=model.detector, choose=choose, check_crops=check_crops
    )
    no_crops = np.empty((0, model.crop.height, model.crop.width, 3), np.uint8)
    while chunk := list(islice(results, max(32, model.batch))):
        photos = [result for result in chunk if isinstance(result, AlignedPhoto)]
        embeddings, qualities = model.embed_and_judge(
            np.concatenate([no_crops, *(photo.crops for photo in photos)]),
            [quality for photo in photos for quality in photo.appearances],
        )
        start = 0
        for result in chunk:
            if isinstance(result, PhotoError):
                yield result
            else:
                own = slice(start, start + len(result.faces))
                start = own.stop
                yield EmbeddedPhoto(**vars(result), embeddings=embeddings[own], qualities=qualities[own])

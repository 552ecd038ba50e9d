"""From whole photographs to embeddings and verdicts."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from jaxtyping import Float

from facejax.detection.detectors import DetectorLike
from facejax.detection.face import Face
from facejax.detection.stream import Aligned, AlignedPhoto, align_photos
from facejax.detection.subject import subject
from facejax.errors import FacejaxError, PhotoError
from facejax.io.folders import each_image
from facejax.io.images import ImageLike, Images, Pixels, is_one_image, path_of
from facejax.recognition.embedder import Embedder
from facejax.recognition.store import ModelLike, load_model


@dataclass(frozen=True, eq=False)
class EmbeddedPhoto(AlignedPhoto):
    """What one photograph shows, with an embedding for each of its `faces`."""

    embeddings: Float[np.ndarray, "faces d"]


@dataclass(frozen=True, eq=False)
class EmbeddedFace(Face):
    """A face with its `box`, `landmarks` and `score`, its aligned `crop`, and its `embedding`."""

    crop: Pixels = field(repr=False)
    embedding: Float[np.ndarray, " d"] = field(repr=False)


@dataclass(frozen=True)
class Verdict:
    """True if the two photographs show one person. `faces` counts the faces found in each."""

    same: bool
    distance: float
    threshold: float
    faces: tuple[int, int]

    def __bool__(self) -> bool:
        return self.same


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
    found = zip(photo.faces, photo.crops, photo.embeddings, strict=True)
    return [EmbeddedFace(face.box, face.landmarks, face.score, crop, embedding) for face, crop, embedding in found]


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
    return Verdict(distance <= threshold, distance, threshold, (a.count, b.count))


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
) -> Iterator[EmbeddedPhoto | PhotoError]:
    """Embed each photograph's subject, or `everyone` in it. Results come in order, and a bad file stops nothing."""
    results = align_photos(
        images, model.crop, aligned=aligned, detector=model.detector, choose=None if everyone else subject
    )
    while chunk := list(islice(results, max(32, model.batch))):
        crops = [result.crops for result in chunk if isinstance(result, AlignedPhoto)]
        embeddings = model.embed_crops(np.concatenate(crops)) if crops else np.empty((0, 0))
        for result in chunk:
            if isinstance(result, PhotoError):
                yield result
            else:
                own, embeddings = np.split(embeddings, [len(result.faces)])
                yield EmbeddedPhoto(**vars(result), embeddings=own)

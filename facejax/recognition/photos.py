"""From whole photographs to embeddings and verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from facejax.data.faceset import cut_without_detector
from facejax.data.photos import digest
from facejax.detection.align import align
from facejax.detection.subject import subject
from facejax.detection.yunet import shared_detector
from facejax.errors import PhotoError
from facejax.io.images import ImageLike, Images, as_list, describe, path_of, read_image
from facejax.io.parallel import map_photos
from facejax.recognition.embedder import Embedder
from facejax.recognition.store import ModelLike, load_model


@dataclass(frozen=True, eq=False)
class Sighting:
    """What one photograph shows."""

    image: ImageLike
    digest: bytes  # Of its pixels.
    count: int  # Faces found, which may be more than are embedded.
    boxes: Float[np.ndarray, "faces 4"]
    crops: np.ndarray
    embeddings: Float[np.ndarray, "faces d"]


@dataclass(frozen=True)
class Verdict:
    """True if the two photographs show one person. `faces` counts the faces found in each."""

    same: bool
    distance: float
    threshold: float
    faces: tuple[int, int]

    def __bool__(self) -> bool:
        return self.same


def embed(images: Images, model: ModelLike = None, *, aligned: bool = False) -> Float[np.ndarray, "*n d"]:
    """The embedding of each photograph's subject: a vector for one image, a row each for several or a folder."""
    listed = as_list(images)
    rows = [checked(result).embeddings[0] for result in sight(listed, load_model(model), aligned=aligned)]
    return rows[0] if len(listed) == 1 and listed[0] is images else np.array(rows)


def verify(
    first: ImageLike,
    second: ImageLike,
    model: ModelLike = None,
    *,
    aligned: bool = False,
    threshold: float | None = None,
) -> Verdict:
    """Compare the subjects of two photographs. Raises `PhotoError` if either has none, or no clear one."""
    embedder = load_model(model)
    a, b = map(checked, sight([first, second], embedder, aligned=aligned))
    distance = float(embedder.distances(a.embeddings, b.embeddings)[0])
    threshold = embedder.threshold if threshold is None else threshold
    return Verdict(distance <= threshold, distance, threshold, (a.count, b.count))


def checked(result: Sighting | PhotoError) -> Sighting:
    if isinstance(result, PhotoError):
        raise result
    return result


def sight(
    images: Sequence[ImageLike], model: Embedder, *, aligned: bool = False, everyone: bool = False
) -> Iterator[Sighting | PhotoError]:
    """Embed each photograph's subject, or `everyone` in it. Results come in order, and a bad file stops nothing."""
    waiting: list[Sighting | PhotoError] = []
    for number, result in enumerate(map_photos(lambda image: _cut(image, model, aligned, everyone), images), 1):
        waiting.append(result)
        seen = [one for one in waiting if isinstance(one, Sighting)]
        if len(seen) >= max(32, model.batch) or number == len(images):
            embeddings = iter(model.embed_crops(np.concatenate([one.crops for one in seen])) if seen else ())
            for one in waiting:
                yield (
                    replace(one, embeddings=np.array([next(embeddings) for _ in one.crops]))
                    if isinstance(one, Sighting)
                    else one
                )
            waiting = []


def _cut(image: ImageLike, model: Embedder, aligned: bool, everyone: bool) -> Sighting:
    pixels, crop = read_image(image), model.crop
    if (ready := cut_without_detector(pixels, path_of(image), crop, aligned)) is not None:
        count, boxes, crops = 1, [np.array([0, 0, *pixels.shape[1::-1]], float)], [ready]
    else:
        faces = shared_detector()(pixels)
        count = len(faces)
        if not faces:
            raise PhotoError(f"{describe(image)}: no face found")
        if not everyone:
            if (face := subject(faces, pixels.shape)) is None:
                raise PhotoError(f"{describe(image)}: {count} faces, and none is clearly the subject; crop it to one")
            faces = [face]
        boxes, crops = [face.box for face in faces], [align(pixels, face.landmarks, crop) for face in faces]
    return Sighting(image, digest(pixels), count, np.array(boxes), np.array(crops), np.empty((0, 0)))

"""Which faces go into a gallery under which names, and which of them look like mistakes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from facejax.data.layout import PERSON, folder_photos
from facejax.data.photos import person_key
from facejax.detection.face import Face
from facejax.detection.subject import from_left
from facejax.errors import FacejaxError, PhotoError
from facejax.io.images import ImageLike, Images, describe, is_one_image, path_of
from facejax.recognition.embedder import Embedder
from facejax.recognition.gallery_file import Entry, Faces, Place
from facejax.recognition.photos import EmbeddedPhoto, with_face
from facejax.recognition.quality import LEAST_QUALITY
from facejax.recognition.search import distances_by_probe


@dataclass
class Enrolment:
    """What `Gallery.enroll` did."""

    added: int = 0
    already: int = 0  # Photographs that this person had before.
    crowded: dict[str, int] = field(default_factory=dict)  # Photographs whose subject was one of several faces.
    problems: list[PhotoError] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # About faces that were added, but may have the wrong name.


def named_by_folder(folders: Images) -> list[tuple[ImageLike, str]]:
    """A folder's subfolders are people. A folder without any could be one person or many, so it is refused."""
    named: list[tuple[ImageLike, str]] = []
    given: Iterable[Any] = [folders] if is_one_image(folders) else folders  # type: ignore[assignment]
    for folder in given:
        path = path_of(folder)
        if path and (path.is_dir() or path.name == PERSON):
            named += [(photo.path or photo.name, photo.person) for photo in folder_photos(path)]
        elif path and not path.exists():
            raise FacejaxError(f"{path}: no such file or folder")
        else:
            named.append((folder, ""))
    for image, name in named:
        if not name:
            raise FacejaxError(
                f"{describe(image)}: whose photograph is this? Give a name, or a folder with a subfolder "
                "for each person"
            )
    return named


def fit_to_enrol(result: EmbeddedPhoto | PhotoError, number: int | None) -> EmbeddedPhoto | PhotoError:
    """The photograph with its subject, or with the face of this number from the left, unless that is too poor."""
    if isinstance(result, EmbeddedPhoto) and result.count and not result.faces:
        return PhotoError(
            f"{result.name}: {result.count} faces, and none is clearly the subject; choose one with --face, from 1 "
            "at the left"
        )
    photo = with_face(result)
    if isinstance(photo, PhotoError):
        return photo
    if number is not None:
        if not 1 <= number <= photo.count:
            return PhotoError(f"{photo.name}: its faces count from 1 to {photo.count}, so none is number {number}")
        photo = photo.narrowed_to(from_left(photo.faces)[number - 1])
    if photo.qualities[0].value < LEAST_QUALITY:
        return PhotoError(f"{photo.name}: the face is {photo.qualities[0].flaw}, so strangers would match it")
    return photo


def entry_of(name: str, photo: EmbeddedPhoto) -> Entry:
    """What is stored of a photograph's first face."""
    return Entry(
        name, photo.digest, photo.path, photo.embeddings[0], photo.qualities[0].value, place_of(photo.faces[0], photo)
    )


def place_of(face: Face, photo: EmbeddedPhoto) -> Place | None:
    """What tells one of its faces from the others: nothing, for its subject."""
    return None if face is photo.subject else Place(*map(round, face.centre.tolist()))


def doubts_about(model: Embedder, stored: Faces, added: Sequence[tuple[str, Entry]]) -> Iterator[str]:
    """A line for each new face, given with its photograph's name, that is like another person's or unlike its own."""
    if not model.calibration:
        return
    labels = {
        person_key(stored.names[row]): stored.labels[row] for row in np.unique(stored.labels, return_index=True)[1]
    }
    too_close = model.thresholds.gallery_threshold(len(stored.names))
    probes = np.array([entry.vector for _, entry in added])
    for (photo, entry), distances in zip(added, distances_by_probe(model, probes, stored.vectors), strict=True):
        is_own = stored.labels == labels.get(person_key(entry.name))
        to_others = np.where(is_own, np.inf, distances)
        if to_others.min() <= too_close:
            yield f"{photo}: enrolled as {entry.name}, but it looks like {stored.names[to_others.argmin()]}"
        elif _is_unlike_its_own(distances[is_own], model.threshold):
            yield f"{photo}: enrolled as {entry.name}, but it does not look like their other photographs"


def _is_unlike_its_own(distances: np.ndarray, threshold: float) -> bool:
    """Given its distances to its name's faces, in the order of enrolment and with itself among them.

    Faces that came with it may share its mistake, so a few earlier ones count for more.
    """
    if len(distances) < 2:
        return False
    itself = distances.argmin()
    others = distances[:itself] if itself >= 2 else np.delete(distances, itself)
    return bool(others.min() > threshold)

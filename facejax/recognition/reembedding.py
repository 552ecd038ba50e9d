"""Moving a gallery to another model."""

import os
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from facejax.detection.detectors import DetectorLike
from facejax.detection.stream import Aligned
from facejax.errors import FacejaxError, PhotoError
from facejax.io.atomic import staged
from facejax.progress import track
from facejax.recognition.enrolling import entry_of
from facejax.recognition.gallery_file import Entry, GalleryFile
from facejax.recognition.photos import EmbeddedPhoto, checked, embed_photos
from facejax.recognition.store import ModelLike, load_model

_NO_PHOTOGRAPH = "it was not enrolled from a file of one photograph"


@dataclass
class Reembedding:
    """What `reembed` did."""

    moved: int = 0
    left_behind: list[tuple[str, str]] = field(default_factory=list)  # For each such face, the name and the reason.


def reembed(
    gallery: str | os.PathLike[str],
    output: str | os.PathLike[str],
    model: ModelLike = None,
    *,
    aligned: Aligned = False,
    detector: DetectorLike = None,
) -> Reembedding:
    """Embed a gallery's photographs with another model, into a new gallery. The old one stays as it is.

    A face is left behind if its photograph is gone, has changed, or was never a file of its own.

    Args:
        gallery: The old gallery's file. Its model is not needed.
        output: A name that is still free.
        model, detector: What `load_model` takes.
        aligned: If the photographs are crops, the name of their template.
    """
    path = Path(output).expanduser()
    if os.path.lexists(path):
        raise FacejaxError(f"{path}: already exists; choose a new name for the gallery")
    stored = GalleryFile(Path(gallery)).entries()
    embedder = load_model(model, detector=detector)
    report = Reembedding(left_behind=[(entry.name, _NO_PHOTOGRAPH) for entry in stored if not _photograph(entry)])
    with_file = list(filter(_photograph, stored))
    photos = embed_photos(filter(None, map(_photograph, stored)), embedder, aligned=aligned, everyone=True)
    results = zip(with_file, track(photos, "Embedding", len(with_file)), strict=True)
    with staged(path, private=True) as draft:
        while chunk := list(islice(results, 1024)):
            entries = []
            for old, photo in chunk:
                try:
                    entries.append(entry_of(old.name, _with_same_face(old, checked(photo))))
                except PhotoError as error:
                    report.left_behind.append((old.name, str(error)))
            GalleryFile(draft).add(entries, embedder.name, embedder.fingerprint)
            report.moved += len(entries)
        if not report.moved:
            example = "; for {}, {}".format(*report.left_behind[0]) if stored else ""
            raise FacejaxError(f"none of the gallery's {len(stored)} faces could be embedded again{example}")
    return report


def _photograph(entry: Entry) -> Path | None:
    return None if entry.place and entry.place.time is not None else entry.path


def _with_same_face(old: Entry, photo: EmbeddedPhoto) -> EmbeddedPhoto:
    if photo.digest != old.digest:  # It may show somebody else now.
        raise PhotoError(f"{photo.name}: it has changed since it was enrolled")
    face = photo.subject
    if old.place:
        centre = np.array([old.place.x, old.place.y])
        covering = [face for face in photo.faces if face.covers(centre)]
        face = min(covering, key=lambda face: np.hypot(*(face.centre - centre)), default=None)
    if face is None:
        raise PhotoError(f"{photo.name}: the enrolled face cannot be told from the {photo.count} that are found now")
    return photo.narrowed_to(face)

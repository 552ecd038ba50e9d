"""Moving a gallery to another model."""

import os
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from facejax.detection.detectors import DetectorLike
from facejax.detection.stream import Aligned
from facejax.errors import FacejaxError, PhotoError
from facejax.io.atomic import staged
from facejax.progress import track
from facejax.recognition.gallery_file import Entry, GalleryFile
from facejax.recognition.photos import embed_photos, with_face
from facejax.recognition.store import ModelLike, load_model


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

    A face is left behind if its photograph is gone, has changed, or was never a file.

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
    report = Reembedding(left_behind=[(one.name, "it was not enrolled from a file") for one in stored if not one.path])
    with_file = [entry for entry in stored if entry.path]
    photos = embed_photos((entry.path for entry in stored if entry.path), embedder, aligned=aligned)
    results = zip(with_file, track(map(with_face, photos), "Embedding", len(with_file)), strict=True)
    with staged(path, private=True) as draft:
        while chunk := list(islice(results, 1024)):
            entries = []
            for old, photo in chunk:
                if isinstance(photo, PhotoError):
                    report.left_behind.append((old.name, str(photo)))
                elif photo.digest != old.digest:  # It may show somebody else now.
                    report.left_behind.append((old.name, f"{photo.name}: it has changed since it was enrolled"))
                else:
                    entries.append(Entry(old.name, old.digest, old.path, photo.embeddings[0], photo.qualities[0].value))
            GalleryFile(draft).add(entries, embedder.name, embedder.fingerprint)
            report.moved += len(entries)
        if not report.moved:
            example = "; for {}, {}".format(*report.left_behind[0]) if stored else ""
            raise FacejaxError(f"none of the gallery's {len(stored)} faces could be embedded again{example}")
    return report

"""From what a user types to labelled photographs."""

import os
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from facejax.data.demo import demo_source
from facejax.data.layout import folder_photos, split_pattern
from facejax.data.lfw import FILES, image_folder, lfw_source
from facejax.data.photos import Source
from facejax.data.tfds import tfds_source
from facejax.errors import FacejaxError
from facejax.io.downloads import Download
from facejax.progress import note

_LFW = ("lfw", "tfds:lfw")  # TFDS builds its set from the same archive, but only with TensorFlow.


def open_source(data: str | os.PathLike[str], *, pairs_given: bool = False) -> Source:
    """`demo`, `lfw`, `lfw:PATH`, `tfds:NAME`, or a folder: of people, of LFW or of CelebA.

    With `pairs_given`, a list says who is who, so a flat folder will do.
    """
    if data == "demo":
        return demo_source()
    if data in _LFW:
        return lfw_source()
    text = os.fspath(data)
    if text.startswith("tfds:"):
        return tfds_source(text.removeprefix("tfds:"))
    path = Path(text.removeprefix("lfw:")).expanduser()
    if not text or not split_pattern(path)[0].exists():
        raise FacejaxError(f"{path}: no such folder; data is a folder, `demo`, `lfw`, `lfw:PATH` or `tfds:NAME`")
    if text.startswith("lfw:") or path.is_file() or image_folder(path):
        return lfw_source(path)
    return _folder_source(path, pairs_given)


def downloads_for(*data: object) -> list[Download]:
    """The files that opening these sets would fetch."""
    return list(FILES.values()) if any(one in _LFW for one in data) else []


def _folder_source(path: Path, pairs_given: bool) -> Source:
    photos = folder_photos(path)
    labelled = [photo for photo in photos if photo.person]
    if not labelled and pairs_given:
        return Source([replace(photo, person=_person_in_name(photo.name)) for photo in photos])
    if not labelled:
        raise FacejaxError(f"{path}: expected one subfolder of photographs for each person, or a list of pairs")
    if len(labelled) < len(photos):
        first = next(photo.name for photo in photos if not photo.person)
        note(f"{path}: passed over {len(photos) - len(labelled)} photographs that are nobody's, such as {first}")
    return Source(labelled)


def _person_in_name(name: str) -> str:
    """`Ada_Lovelace` for `Ada_Lovelace_0001.jpg`, as in LFW and the sets made from it."""
    return re.sub(r"(?<=.)[ _-][0-9]+$", "", PurePosixPath(name).stem)

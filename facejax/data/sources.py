"""From what a user types to labelled photographs."""

import os
import unicodedata
from pathlib import Path

from facejax.data.demo import demo_source
from facejax.data.lfw import image_folder, lfw_source
from facejax.data.photos import Photo, PhotoIndex, Source
from facejax.data.tfds import named_photos
from facejax.errors import FacejaxError
from facejax.io.images import is_image, list_images
from facejax.io.tables import read_rows


def open_source(data: str | os.PathLike[str]) -> Source:
    """`demo`, `lfw`, `lfw:PATH`, `tfds:NAME`, or a folder: of people, of LFW, or flat with a CelebA identity file."""
    if data == "demo":
        return demo_source()
    if data == "lfw":
        return lfw_source()
    text = os.fspath(data)
    if text.startswith("tfds:"):
        return Source(named_photos(text.removeprefix("tfds:")))
    path = Path(text.removeprefix("lfw:")).expanduser()
    if not text or not path.exists():
        raise FacejaxError(f"{path}: no such folder; data is a folder, `demo`, `lfw`, `lfw:PATH` or `tfds:NAME`")
    if text.startswith("lfw:") or path.is_file() or image_folder(path):
        return lfw_source(path)
    return Source(folder_photos(path))


def folder_photos(folder: Path) -> list[Photo]:
    """Each subfolder is a person. Without any, `identity_CelebA.txt` in or beside the folder says who is who."""
    paths = list(list_images(folder))
    names = [path.relative_to(folder).as_posix() for path in paths]
    people = [unicodedata.normalize("NFC", name.rpartition("/")[0].partition("/")[0]) for name in names]
    places = [folder] if any(people) else [folder, folder.absolute().parent, folder.absolute().parent / "Anno"]
    if identities := next((file for place in places for file in sorted(place.glob("identity*.txt"))), None):
        people = _read_identities(identities, names)
    if not any(people):
        raise FacejaxError(f"{folder}: expected one subfolder of photographs for each person")
    return [
        Photo(name, who, path.read_bytes, path) for name, who, path in zip(names, people, paths, strict=True) if who
    ]


def _read_identities(file: Path, names: list[str]) -> list[str]:
    index, people = PhotoIndex(names, [""] * len(names)), [""] * len(names)
    for row in read_rows(file, lambda fields: is_image(Path(fields[0]))):
        if len(row.fields) != 2:
            raise row.error("expected a file name and a person")
        if index.matches(row.fields[0]):  # The list covers all of CelebA, and people often hold a part.
            people[index.by_path(row, row.fields[0])] = row.fields[1]
    return people

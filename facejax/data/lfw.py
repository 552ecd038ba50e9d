"""Labeled Faces in the Wild: downloaded or local, with the pair lists of both views."""

import hashlib
from functools import partial
from pathlib import Path

from filelock import FileLock

from facejax.data.photos import Source
from facejax.data.tfds import builder_photos
from facejax.errors import FacejaxError
from facejax.home import home
from facejax.io.downloads import Download, fetch, sha256
from facejax.io.images import list_images
from facejax.io.tables import is_count, read_rows

FILES = {
    name: Download(name, checksum, f"https://ndownloader.figshare.com/files/{number}", "lfw")
    for name, number, checksum in [
        ("lfw.tgz", 5976018, "055f7d9c632d7370e6fb4afc7468d40f970c34a80d4c6f50ffec63f5a8d536c0"),
        ("pairs.txt", 5976006, "ea42330c62c92989f9d7c03237ed5d591365e89b3e649747777b70e692dc1592"),
        ("pairsDevTrain.txt", 5976012, "1d454dada7dfeca0e7eab6f65dc4e97a6312d44cf142207be28d688be92aabfa"),
        ("pairsDevTest.txt", 5976009, "7cb06600ea8b2814ac26e946201cdb304296262aad67d046a16a7ec85d0ff87c"),
    ]
}
_VIEWS = {"view1": "pairsDevTest.txt", "view2": "pairs.txt", "view1-train": "pairsDevTrain.txt"}
_IMAGE_FOLDERS = ("lfw-deepfunneled", "lfw_funneled", "lfw")


def image_folder(folder: Path) -> Path | None:
    """The photographs, if `folder` is one into which an LFW archive was unpacked."""
    return next((folder / name for name in _IMAGE_FOLDERS if (folder / name).is_dir()), None)


def lfw_source(origin: Path | None = None) -> Source:
    """LFW from an archive or a folder, or else downloaded. Lists in or beside `origin` are used before downloads."""
    from facejax.data.lfw_builder import FacejaxLfw

    origin = origin or fetch(FILES["lfw.tgz"])
    origin = image_folder(origin) or origin
    files = list(list_images(origin)) if origin.is_dir() else [origin]
    if not files:
        raise FacejaxError(f"{origin}: no photographs in this folder")
    content = hashlib.sha256("".join(file.name + sha256(file) for file in files).encode()).hexdigest()[:24]
    with FileLock(home("tfds") / f"{content}.lock"):
        photos = builder_photos(FacejaxLfw(origin=origin, data_dir=home("tfds") / content))
    return Source(photos, {view: partial(_view, origin, name) for view, name in _VIEWS.items()})


def _view(origin: Path, name: str) -> tuple[Path, set[str]]:
    folders = [folder / view for folder in (origin, origin.absolute().parent) for view in ("", "view1", "view2")]
    pairs = next((folder / name for folder in folders if (folder / name).is_file()), None) or fetch(FILES[name])
    people = pairs.with_name("peopleDevTest.txt")
    if name != "pairsDevTest.txt" or not people.is_file():
        return pairs, set()
    rows = read_rows(people, lambda fields: len(fields) == 2 and is_count(fields[1]))
    return pairs, {row.fields[0] for row in rows}

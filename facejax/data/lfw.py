"""Labeled Faces in the Wild: downloaded or local, with the pair lists of both views."""

import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath

from facejax.data.photos import Source
from facejax.detection.photo import Photo
from facejax.detection.yunet_network import YUNET
from facejax.errors import FacejaxError
from facejax.io.downloads import Download, fetch, needing
from facejax.io.folders import list_images, natural_order
from facejax.io.formats import is_image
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
    with needing(*FILES.values(), YUNET):
        origin = origin or fetch(FILES["lfw.tgz"])
    origin = image_folder(origin) or origin
    photos = list(_unpacked(origin) if origin.is_dir() else _archived(origin))
    if not photos:
        raise FacejaxError(f"{origin}: no photographs in here")
    photos.sort(key=lambda photo: (natural_order(photo.person), natural_order(photo.name)))
    return Source(photos, {view: partial(_view, origin, name) for view, name in _VIEWS.items()})


def _unpacked(folder: Path) -> Iterator[Photo]:
    for path in list_images(folder):
        yield Photo(f"{path.parent.name}/{path.name}", path.parent.name, path.read_bytes)


def _archived(file: Path) -> Iterator[Photo]:
    """Held in memory, about 180 MB, since a compressed archive can only be read from its start."""
    try:
        with tarfile.open(file) as archive:
            for member in archive:
                path = PurePosixPath(member.name)
                if member.isfile() and is_image(path) and (content := archive.extractfile(member)):
                    yield Photo(f"{path.parent.name}/{path.name}", path.parent.name, partial(bytes, content.read()))
    except tarfile.TarError, EOFError:
        raise FacejaxError(f"{file}: not a whole tar archive") from None


def _view(origin: Path, name: str) -> tuple[Path, set[str]]:
    folders = [folder / view for folder in (origin, origin.absolute().parent) for view in ("", "view1", "view2")]
    pairs = next((folder / name for folder in folders if (folder / name).is_file()), None) or fetch(FILES[name])
    people = pairs.with_name("peopleDevTest.txt")
    if name != "pairsDevTest.txt" or not people.is_file():
        return pairs, set()
    rows = read_rows(people, lambda fields: len(fields) == 2 and is_count(fields[1]))
    return pairs, {row.fields[0] for row in rows}

"""From what a user types to labelled photographs."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from facejax.data.demo import demo_source
from facejax.data.insightface_bin import bin_source
from facejax.data.layout import folder_photos, split_pattern
from facejax.data.lfw import FILES, image_folder, lfw_source
from facejax.data.photos import Source
from facejax.data.recordio import recordio_archive
from facejax.data.tfds import tfds_source
from facejax.data.zipped import zip_archive
from facejax.detection.photo import Photo
from facejax.errors import FacejaxError
from facejax.io.downloads import Download
from facejax.progress import note
from facejax.registry import Registry

Opener = Callable[[str], Source | Iterable[Photo]]
SOURCES: Registry[Opener] = Registry("source")


def register_source(name: str) -> Callable[[Opener], Opener]:
    """A decorator that lets `NAME` or `NAME:ARGUMENT` stand wherever data is asked for.

    The function gets the argument, or an empty string, and returns `Photo`s or a `Source`.
    """
    return SOURCES.register(name)


def open_source(data: str | os.PathLike[str], *, pairs_given: bool = False) -> Source:
    """A folder of people, a zip archive of one, LFW, CelebA or a RecordIO set; or a registered source, such as `demo`.

    With `pairs_given`, a list says who is who, so a flat folder will do, or InsightFace's `.bin` file.
    """
    text = os.fspath(data)
    name, colon, argument = text.partition(":")
    path = Path(text).expanduser()
    is_path = bool(text) and split_pattern(path)[0].exists()
    if data in ("demo", "lfw") or (not is_path and name in SOURCES):
        opened = SOURCES[name](argument)
        return opened if isinstance(opened, Source) else Source(list(opened))
    if not is_path:
        plugin = f", and no source called {name!r} is registered" if colon and len(name) > 1 else ""
        raise FacejaxError(
            f"{path}: no such folder{plugin}; data is a folder, `demo`, `lfw`, `lfw:PATH` or `tfds:NAME`"
        )
    if has_own_pairs(path):
        if not pairs_given:
            raise FacejaxError(f"{path}: a .bin file has pairs but no people, so it serves only to test on")
        return bin_source(path)
    file, level = split_pattern(path)
    if _is_file(file, ".zip"):
        return Source(zip_archive(file, level))
    if records := next((one for one in (path, path / "train.rec") if _is_file(one, ".rec")), None):
        return Source(recordio_archive(records))
    return lfw_source(path) if path.is_file() or image_folder(path) else _folder_source(path, pairs_given)


def open_test_set(data: str | os.PathLike[str], pairs: str | None) -> Source:
    """A set to verify pairs on: those of the list `pairs`, or else its own or drawn ones."""
    return open_source(data, pairs_given=bool(pairs) or has_own_pairs(data))


def has_own_pairs(data: str | os.PathLike[str]) -> bool:
    """Whether this is one of InsightFace's `.bin` files."""
    return _is_file(Path(data).expanduser(), ".bin")


def _is_file(path: Path, suffix: str) -> bool:
    return path.suffix.lower() == suffix and path.is_file()


@register_source("demo")
def _demo(argument: str) -> Source:
    return demo_source()


@register_source("lfw")
def _lfw(argument: str) -> Source:
    origin = Path(argument).expanduser() if argument else None
    if origin and not origin.exists():
        raise FacejaxError(f"{origin}: no such folder or archive")
    return lfw_source(origin)


@register_source("tfds")
def _tfds(name: str) -> Source:
    # TFDS builds its LFW from the same archive, but only with TensorFlow.
    return lfw_source() if name == "lfw" else tfds_source(name)


def downloads_for(*data: object) -> list[Download]:
    """The files that opening these sets would fetch."""
    return list(FILES.values()) if any(one in ("lfw", "tfds:lfw") for one in data) else []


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

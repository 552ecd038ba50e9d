"""Finding the photographs in folders."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from facejax.errors import FacejaxError
from facejax.io.formats import is_image, unread_kind
from facejax.io.images import ImageLike, Images, is_array, is_one_image, path_of
from facejax.io.video import can_read_video
from facejax.progress import note

_NOT_ALBUMS = (".", "__MACOSX", "@eaDir")  # Hidden folders, and those that macOS and Synology add.


def natural_order(text: str) -> list[str | int]:
    """A sort key that puts `2.pgm` before `10.pgm`."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", text))]


def is_hidden(name: str) -> bool:
    """Whether a folder of this name is no album."""
    return name.startswith(_NOT_ALBUMS)


def list_images(folder: Path, videos: bool = False) -> list[Path]:
    """The photographs in a folder and below it, and perhaps its videos, in natural order.

    Hidden and other files are passed over. A note counts those that may hold pictures, such as RAW files and videos.
    """
    images = []
    passed_over: Counter[str] = Counter()
    for path in _walk(folder, frozenset()):
        if is_image(path) or (videos and unread_kind(path) == "video"):
            images.append(path)
        elif kind := unread_kind(path):
            passed_over[kind] += 1
        elif path.is_symlink() and not os.path.exists(path):  # noqa: PTH110, since `Path.exists` may raise for a loop
            note(f"Passed over {path}, a link that leads nowhere")
    if passed_over:
        counts = ", ".join(f"{count} {kind}" for kind, count in sorted(passed_over.items()))
        note(f"{folder}: passed over files that facejax does not read: {counts}")
    return images


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # A link to a folder that we are in.
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: (natural_order(entry.name), entry.name)):
        path = folder / entry.name
        is_folder = os.path.isdir(path) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
        if not is_folder:
            yield path
        elif not is_hidden(entry.name):
            yield from _walk(path, above | {real})


def list_media(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[Path]:
    """These files, and the photographs in these folders with, if they can be read, the videos."""
    files = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        files += _inside(path, can_read_video()) if os.path.isdir(path) else [path]  # noqa: PTH112
    return files


def _inside(folder: Path, videos: bool = False) -> list[Path]:
    """`list_images`, for a folder that must have some."""
    if files := list_images(folder, videos):
        return files
    raise FacejaxError(f"{folder}: no photographs in this folder")


def each_image(images: Images) -> Iterator[ImageLike]:
    """The images in one image, a folder, a stack of arrays, or any iterable of these, one at a time."""
    items: Iterable[ImageLike] = [images] if is_one_image(images) else images  # type: ignore[assignment, list-item]
    for item in items:
        path = path_of(item)
        if path and os.path.isdir(path):  # noqa: PTH112
            yield from _inside(path)
        elif is_array(item) and not is_one_image(item):
            yield from each_image(item)
        else:
            yield item


def as_list(images: Images) -> list[ImageLike]:
    """`each_image`, as a list."""
    return list(each_image(images))

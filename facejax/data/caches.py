"""What facejax keeps under `FACEJAX_HOME`, and how to be rid of it."""

import re
import shutil
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from facejax.home import home
from facejax.io.atomic import awaited

# Each cache's folder and the names that facejax gives in it, since the home may also hold the user's own files.
_CACHES = {
    "aligned faces and detections": (
        "prepared",
        r"(faces-)?[0-9a-f]{24}(\.u8|\.sqlite.*)?|detections-[-\w]+\.sqlite.*|records-[0-9a-f]{24}\.npy",
    ),
    "copies of LFW": ("tfds", r"[0-9a-f]{24}"),  # Only 0.1.0 made these.
    "compiled programs": ("compiled", r".+-[0-9a-f]{64}-(cache|atime)"),
}
_DOWNLOADS = {"downloaded models": "models", "downloaded LFW": "lfw", "downloaded CelebA": "celeba"}


class Usage(NamedTuple):
    """The bytes that one kind of file takes."""

    kind: str
    size: int
    folder: Path


def usage() -> list[Usage]:
    """The size of each cache, and of the downloads."""
    caches = [Usage(kind, sum(map(_size, _entries(kind))), home(_CACHES[kind][0])) for kind in _CACHES]
    downloads = [Usage(kind, _size(home(folder)), home(folder)) for kind, folder in _DOWNLOADS.items()]
    return [one for one in caches + downloads if one.folder.is_dir()]


def clear() -> list[Usage]:
    """Remove every cache, and say what was removed. Downloads stay, since they may have been put there by hand."""
    removed = [one for one in usage() if one.kind in _CACHES]
    for entry in (entry for kind in _CACHES for entry in _entries(kind)):
        lock = entry.with_suffix(".lock")
        with awaited(lock, "the cache of aligned faces") if lock.exists() else nullcontext():
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink(missing_ok=True)
    return removed


def _entries(kind: str) -> list[Path]:
    folder, names = _CACHES[kind]
    return [entry for entry in sorted(home(folder).glob("*")) if re.fullmatch(names, entry.name)]


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())

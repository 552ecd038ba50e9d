"""The cache of aligned faces. Each photograph is kept once for each kind of crop, whatever sets it belongs to."""

import hashlib
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from jaxtyping import UInt8

from facejax.detection.align import Crop
from facejax.home import cache_folder
from facejax.io.atomic import awaited, name_full_disk
from facejax.io.images import Pixels

_VERSION = 1
_COMMIT_EVERY = 1000


class StoredFace(NamedTuple):
    """What the store knows about one photograph."""

    row: int
    found: bool  # False if the whole image stands in for a face.
    signature: bytes


class FaceStore:
    """A file of crops that only grows, and an index of its rows. A row is indexed only once it is on disk."""

    def __init__(self, pixels: IO[bytes], index: sqlite3.Connection, crop: Crop) -> None:
        self._pixels = pixels
        self._index = index
        self._shape = (crop.height, crop.width, 3)
        self._row_bytes = crop.height * crop.width * 3
        index.execute("CREATE TABLE IF NOT EXISTS faces (row INTEGER PRIMARY KEY, key BLOB UNIQUE, found, signature)")
        rows_on_disk = pixels.seek(0, os.SEEK_END) // self._row_bytes
        index.execute("DELETE FROM faces WHERE row >= ?", (rows_on_disk,))  # The user may have deleted the crops.
        index.commit()
        (self._count,) = index.execute("SELECT coalesce(max(row) + 1, 0) FROM faces").fetchone()
        pixels.seek(self._count * self._row_bytes)

    def get(self, key: bytes) -> StoredFace | None:
        """The photograph with this key, if it is stored."""
        stored = self._index.execute("SELECT row, found, signature FROM faces WHERE key = ?", (key,)).fetchone()
        return stored and StoredFace(*stored)

    def add(self, key: bytes, crop: Pixels, found: bool, signature: bytes) -> None:
        """Store a photograph's crop, unless its key is there already."""
        if self.get(key):
            return
        self._pixels.write(crop.tobytes())
        self._index.execute("INSERT INTO faces VALUES (?, ?, ?, ?)", (self._count, key, found, signature))
        self._count += 1
        if self._count % _COMMIT_EVERY == 0:
            self._commit()

    def crops(self) -> UInt8[np.ndarray, "rows height width 3"]:
        """Every stored crop, read from disk only as it is used. The array outlives the store."""
        self._commit()
        return np.memmap(self._pixels, np.uint8, "r", shape=(self._count, *self._shape))

    def _commit(self) -> None:
        self._pixels.flush()
        os.fsync(self._pixels.fileno())
        self._index.commit()


@contextmanager
def open_store(crop: Crop, detector_key: str | None) -> Iterator[FaceStore]:
    """Hold the store of this kind of crop for one process.

    Under a read-only home, or for a detector without a key, it is a temporary one.
    """
    folder = cache_folder("prepared") if detector_key else None
    stem = "faces-" + hashlib.sha256(repr((_VERSION, detector_key, crop)).encode()).hexdigest()[:24]
    try:
        with ExitStack() as stack:
            if folder:
                stack.enter_context(awaited(folder / f"{stem}.lock", "the cache of aligned faces"))
                (folder / f"{stem}.u8").touch(0o600)
                pixels: IO[bytes] = stack.enter_context((folder / f"{stem}.u8").open("r+b"))
            else:
                pixels = stack.enter_context(tempfile.TemporaryFile())
            index = stack.enter_context(closing(sqlite3.connect(folder / f"{stem}.sqlite" if folder else ":memory:")))
            yield FaceStore(pixels, index, crop)
    except OSError as error:
        name_full_disk(error, folder or Path(tempfile.gettempdir()))
        raise

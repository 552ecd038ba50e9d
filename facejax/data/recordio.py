"""MXNet's RecordIO sets, as InsightFace's are: `train.rec` holds the records, and `train.idx` where each begins.

A record is one or more parts, each a magic number, a word of 3 continuation bits and 29 of length, and bytes padded to
a multiple of 4. A writer splits a record wherever it holds the magic number, which it leaves out.
"""

import struct
import warnings
import zlib
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from jaxtyping import Int

from facejax.data.archive import Archive
from facejax.detection.photo import digest
from facejax.errors import FacejaxError, PhotoError
from facejax.home import cache_folder
from facejax.io.atomic import staged
from facejax.progress import progress

_MAGIC = struct.pack("<I", 0xCED7230A)
_PART = struct.Struct("<4sI")
_LENGTH_BITS = 29
_LAST_PARTS = (0, 3)  # The continuation bits of a whole record, and of a split one's end.
_HEADER = struct.Struct("<IfQQ")  # How many labels follow it, the label if none does, and two ids.
_LARGEST_LABEL = 2**32
_BUFFER = 1 << 16


class _Record(NamedTuple):
    label: int
    image: bytes


def recordio_archive(path: Path) -> Archive:
    """The set in this `.rec` file. It is read through once, for its labels, which are then kept in the cache."""
    keys, offsets = _read_index(path)
    try:
        keys, offsets = _only_images(path, keys, offsets)
        labels, checksums = _labels_and_checksums(path, offsets)
    except ValueError as error:
        raise FacejaxError(f"{path}: not a whole RecordIO set of faces: {error}") from None
    people, numbers = np.unique(labels, return_inverse=True)
    names = np.array([str(person) for person in people.tolist()])[numbers]
    read = partial(_read_image, path, offsets)
    return Archive(path, keys.astype(np.dtypes.StringDType()), names, read, checksums, template="arcface")


def _read_index(path: Path) -> tuple[Int[np.ndarray, " n"], Int[np.ndarray, " n"]]:
    """Each record's key and offset, in the file's order."""
    index = path.with_suffix(".idx")
    if not index.is_file():
        raise FacejaxError(f"{path}: its index, {index.name}, is not beside it")
    try:
        with warnings.catch_warnings(action="ignore"):  # That it is empty, which is refused below.
            keys, offsets = np.loadtxt(index, np.int64, ndmin=2, encoding="utf-8-sig").T
    except ValueError:
        raise FacejaxError(f"{index}: expected a key and an offset on each line") from None
    offsets, first = np.unique(offsets, return_index=True)
    if offsets[0] < 0 or offsets[-1] >= path.stat().st_size:
        raise FacejaxError(f"{path}: it is cut short, or {index.name} is another set's")
    return keys[first], offsets


def _only_images(path: Path, keys: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A record 0 without an image gives the key at which the images end, and records about the people begin."""
    if 0 not in keys:
        return keys, offsets
    with path.open("rb") as file:
        first = _read_record(file, offsets[keys == 0][0])
    if first.image:
        return keys, offsets
    images = (keys > 0) & (keys < first.label)
    if not images.any():
        raise ValueError("it has no images")
    return keys[images], offsets[images]


def _labels_and_checksums(path: Path, offsets: np.ndarray) -> Int[np.ndarray, "2 n"]:
    status = path.stat()
    version = digest(ascii((path.resolve(), status.st_size, status.st_mtime_ns, digest(offsets))).encode())
    folder = cache_folder("prepared")
    cached = folder and folder / f"records-{version.hex()[:24]}.npy"
    if cached and cached.is_file():
        return np.load(cached)
    table = np.empty((2, len(offsets)), np.int64)
    with path.open("rb", _BUFFER) as file, progress(f"Reading {path.name}", len(offsets)) as show:
        for number, offset in enumerate(offsets.tolist()):
            label, image = _read_record(file, offset)
            table[0, number] = label
            table[1, number] = zlib.crc32(image)
            if number % 10_000 == 0:
                show(number, "")
    if cached:
        with staged(cached) as draft:
            np.save(draft, table)
    return table


def _read_image(path: Path, offsets: np.ndarray, number: int) -> bytes:
    try:
        with path.open("rb", 0) as file:
            return _read_record(file, offsets[number]).image
    except ValueError as error:
        raise PhotoError(f"{path}: {error}") from None


def _read_record(file: IO[bytes], offset: int) -> _Record:
    """Raises `ValueError` if there is none at this offset."""
    try:
        payload = _read_payload(file, offset)
        count, label, _, _ = _HEADER.unpack_from(payload)
        if count:
            (label,) = struct.unpack_from("<f", payload, _HEADER.size)
    except struct.error:
        raise ValueError(f"the record at byte {offset} is cut short") from None
    if not (label.is_integer() and 0 <= label <= _LARGEST_LABEL):
        raise ValueError(f"the record at byte {offset} has the label {label:g}, which is no person's number")
    return _Record(int(label), payload[_HEADER.size + 4 * count :])


def _read_payload(file: IO[bytes], offset: int) -> bytes:
    file.seek(offset)
    parts = []
    while True:
        magic, word = _PART.unpack(file.read(_PART.size))
        if magic != _MAGIC:
            raise ValueError(f"no record begins at byte {offset}")
        continuation, length = divmod(word, 1 << _LENGTH_BITS)
        parts.append(file.read(length))  # Only a record's last part can need padding.
        if len(parts[-1]) < length:
            raise ValueError(f"the record at byte {offset} is cut short")
        if continuation in _LAST_PARTS:
            return _MAGIC.join(parts)

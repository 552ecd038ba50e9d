"""Labelled photographs, before any of them is decoded."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np

from facejax.detection.align import THUMBNAIL
from facejax.detection.yunet import Face
from facejax.errors import PhotoError
from facejax.io.images import read_image
from facejax.io.tables import Row, is_number, read_rows


@dataclass(frozen=True)
class Photo:
    name: str  # Its path within the set, such as `Ada/1.jpg`.
    person: str
    load: Callable[[], bytes | np.ndarray]
    path: Path | None = None
    face: Face | None = None  # From a detections file, in place of the detector.

    def content(self) -> bytes | np.ndarray:
        try:
            return self.load()
        except OSError as error:
            raise PhotoError(f"{self.path or self.name}: {error.strerror}") from error


@dataclass(frozen=True)
class Source:
    photos: list[Photo]
    # Standard pair lists by name. Each gives its file, and any people beyond the pairs who are reserved for testing.
    views: dict[str, Callable[[], tuple[Path, set[str]]]] = field(default_factory=dict)

    def is_precut(self) -> bool:
        """Whether these are ready-made face crops: all thumbnails, judging by a few."""
        sizes = []
        for photo in self.photos[:: max(1, len(self.photos) // 16)]:
            try:
                sizes.append(max(read_image(photo.content()).shape))
            except PhotoError:
                continue  # It is reported when the set is prepared.
        return bool(sizes) and max(sizes) <= THUMBNAIL


def digest(content: bytes | np.ndarray) -> bytes:
    if isinstance(content, bytes):
        return hashlib.sha256(content).digest()
    total = hashlib.sha256(f"{content.shape}{content.dtype}".encode())
    total.update(np.ascontiguousarray(content).data)
    return total.digest()


def eye_file(path: Path | None) -> Path | None:
    beside = [path.with_suffix(suffix) for suffix in (".txt", ".TXT")] if path else []
    return next((file for file in beside if file.is_file()), None)


def read_eyes(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Two eye centres, `x1 y1 x2 y2` in either order and on one line or two. The image-left eye comes first."""
    rows = read_rows(path, lambda fields: is_number(fields[0].split()[0]))
    numbers = [number for row in rows for number in row.words().numbers()]
    if len(numbers) != 4:
        raise rows[-1].error("expected four numbers, x1 y1 x2 y2")
    eyes = np.array(sorted([numbers[:2], numbers[2:]]))
    if (eyes < 0).any() or (eyes > shape[1::-1]).any() or eyes[1, 0] - eyes[0, 0] < 2:
        raise rows[-1].error(f"the eyes must be apart, in pixels, and inside the {shape[1]} × {shape[0]} image")
    return eyes


class PhotoIndex:
    """Finds the photograph that a row of a list names, although the list was made on another machine."""

    def __init__(self, names: Sequence[str], people: Sequence[str]) -> None:
        self._keys: dict[tuple[object, ...], list[int]] = defaultdict(list)
        self._names, self._people = names, people
        for index, (name, person) in enumerate(zip(names, people, strict=True)):
            parts = _parts(name)
            for start in range(len(parts)):
                self._keys[parts[start:]].append(index)
            if number := re.search(r"([0-9]+)\D*$", PurePosixPath(name).stem):
                self._keys[_fold(person), int(number[1])].append(index)
        self._folded_people = {_fold(person) for person in people}

    def has_person(self, person: str) -> bool:
        return _fold(person) in self._folded_people

    def by_number(self, row: Row, person: str, number: str) -> int:
        """LFW's way: a person, and the number that ends the file's name."""
        matches = self._keys.get((_fold(person), int(number)), [])
        exact = [index for index in matches if self._people[index] == person]
        return _only(row, exact or matches, f"photograph {number} of {person}")

    def matches(self, path: str) -> list[int]:
        """The photographs whose names end as `path` does. A path with a folder must agree on that folder."""
        parts = _parts(path)
        for start in range(len(parts)):
            matches = self._keys.get(parts[start:], [])
            if 0 < start == len(parts) - 1:
                matches = [index for index in matches if "/" not in self._names[index]]
            if matches:
                return [index for index in matches if path.endswith(self._names[index])] or matches
        return []

    def by_path(self, row: Row, path: str) -> int:
        return _only(row, self.matches(path), path)


def _only(row: Row, matches: list[int], what: str) -> int:
    if len(matches) != 1:
        raise row.error(f"{what} fits {len(matches)} photographs" if matches else f"{what} is missing or unreadable")
    return matches[0]


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(_fold(path).replace("\\", "/")).parts[-32:]  # Every ending is looked up.

"""A photograph before it is decoded, and what is known about it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from facejax.detection.face import Face
from facejax.errors import PhotoError
from facejax.io.tables import is_number, read_rows


@dataclass(frozen=True)
class Photo:
    """A photograph of a set.

    >>> Photo("Ada/1.jpg", "Ada", Path("people/Ada/1.jpg").read_bytes).person
    'Ada'
    """

    name: str  # Its path within the set, such as `Ada/1.jpg`.
    person: str
    load: Callable[[], Any]  # Gives the file's bytes, or an RGB array.
    path: Path | None = None
    face: Face | None = None  # From a detections file, in place of the detector.
    template: str | None = None  # If it is a ready-made crop, of which template.
    stamp: bytes = b""  # If given, it changes whenever the content does, which then need not be read to be known.

    def content(self) -> Any:
        """What `load` gives. A failure to read it is a `PhotoError`."""
        try:
            return self.load()
        except OSError as error:
            raise PhotoError(f"{self.path or self.name}: {error.strerror}") from error


def digest(content: bytes | np.ndarray) -> bytes:
    """The SHA-256 of a file's bytes, or of an array with its shape and type."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).digest()
    total = hashlib.sha256(f"{content.shape}{content.dtype}".encode())
    total.update(np.ascontiguousarray(content).data)
    return total.digest()


def eye_file(path: Path | None) -> Path | None:
    """The text file of the same name that gives a photograph's eye centres, if there is one."""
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

"""Photographs that lie in one large file, and are read from it only as they are wanted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int, UInt8

from facejax.detection.align import Crop, align, resize, resized_landmarks
from facejax.detection.photo import Photo, digest
from facejax.detection.templates import crop_template, same_framing
from facejax.errors import PhotoError
from facejax.io.images import Pixels, read_image
from facejax.io.parallel import map_photos
from facejax.progress import leave_out

_READ_TOGETHER = 16  # Crops that a thread decodes in one go.


@dataclass(frozen=True, eq=False)
class Archive(Sequence[Photo]):
    """An archive's photographs. There may be millions, so each `Photo` is made only when it is asked for."""

    path: Path
    names: np.ndarray
    people: np.ndarray
    read: Callable[[int], bytes]  # A photograph's encoded file, by its number. Threads share it.
    checksums: Int[np.ndarray, " n"]  # With the names, they stand for the photographs' contents.
    template: str | None = None  # If the format says that they are ready-made crops, of which template.

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, slice):
            return [self[number] for number in range(len(self))[which]]
        name = str(self.names[which])
        stamp = digest(ascii((name, int(self.checksums[which]))).encode())
        return Photo(name, str(self.people[which]), partial(self.read, which), template=self.template, stamp=stamp)


class ArchivedCrops:
    """Ready-made crops, decoded from their archive at each use. It is indexed like an array of them.

    One that cannot be read is reported once and is black, so that it does not end a run of days.

    Args:
        archive: The crops.
        crop: What they are made into.
        template: What they are crops of, or None if they need only be resized.
    """

    def __init__(self, archive: Archive, crop: Crop, template: str | None) -> None:
        self._archive = archive
        self._crop = crop
        self._template = crop_template(template) if template else None
        if self._template and (self._template == crop or (crop.precut and same_framing(self._template, crop))):
            self._template = None
        self._reported: set[str] = set()

    def __getitem__(self, rows: Int[np.ndarray, " n"]) -> UInt8[np.ndarray, "n height width 3"]:
        crops = np.zeros((len(rows), self._crop.height, self._crop.width, 3), np.uint8)
        problems = set()

        def fill(positions: tuple[int, ...]) -> None:
            for position in positions:
                try:
                    crops[position] = self._cut(self._read(int(rows[position])))
                except PhotoError as error:
                    problems.add(str(error))

        list(map_photos(fill, batched(range(len(rows)), _READ_TOGETHER, strict=False)))
        for problem in sorted(problems - self._reported):
            leave_out(problem)
        self._reported |= problems
        return crops

    def _read(self, row: int) -> Pixels:
        return read_image(self._archive.read(row), f"{self._archive.path}/{self._archive.names[row]}")

    def _cut(self, image: Pixels) -> Pixels:
        if self._template:
            return align(image, resized_landmarks(self._template, *image.shape[:2]), self._crop)
        return resize(image, self._crop.height, self._crop.width)

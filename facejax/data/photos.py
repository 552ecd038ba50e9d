"""Labelled photographs, before any of them is decoded."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np

from facejax.data.archive import Archive
from facejax.detection.detectors import load_detector
from facejax.detection.photo import Photo
from facejax.detection.stream import is_thumbnail, shows_whole_scene
from facejax.detection.templates import UNNAMED, closest_template
from facejax.errors import PhotoError
from facejax.io.images import read_image
from facejax.io.tables import Row

_SAMPLE = 16  # Photographs that a set is judged by.


@dataclass(frozen=True)
class Source:
    """A set of labelled photographs."""

    photos: Sequence[Photo]
    # Standard pair lists by name. Each gives its file, and any people beyond the pairs who are reserved for testing.
    views: dict[str, Callable[[], tuple[Path, set[str]]]] = field(default_factory=dict)
    # The pairs that it holds itself: two photographs' numbers, 1 if they show one person, and the fold.
    pairs: np.ndarray | None = field(default=None, compare=False)

    @property
    def template(self) -> str | None:
        """The template that all its photographs are ready-made crops of, if there is one."""
        if isinstance(self.photos, Archive):
            return self.photos.template
        templates = {photo.template for photo in self.photos}
        return templates.pop() if len(templates) == 1 else None

    @property
    def aligned(self) -> str | bool:
        """The template, if its format promises crops that are aligned exactly, as `.bin` and RecordIO do."""
        return (self.pairs is not None or isinstance(self.photos, Archive)) and (self.template or False)

    def framing(self) -> str | None:
        """If these are ready-made crops, their template; else None.

        That is the source's word or, for thumbnails that a face fills, the template that their landmarks fit best.
        """
        if self.template:
            return self.template
        images = []
        for photo in self.photos[:: max(1, len(self.photos) // _SAMPLE)]:
            try:
                images.append(read_image(photo.content()))
            except PhotoError:
                continue  # It is reported when the set is prepared.
            if not is_thumbnail(images[-1]):
                return None
        found = [(image, load_detector()(image)) for image in images]
        if 2 * sum(shows_whole_scene(image, faces) for image, faces in found) >= len(found):
            return None
        places = [(faces[0].landmarks + 0.5) / image.shape[1::-1] for image, faces in found if faces]
        return closest_template(np.median(places, axis=0)) if places else UNNAMED


def person_key(name: str) -> str:
    """One spelling for all the ways to write a name, since sets and users differ in case and spacing.

    >>> person_key("Ada  Lovelace") == person_key("ada_lovelace")
    True
    """
    return " ".join(_fold(name).replace("_", " ").split())


def one_spelling(names: Sequence[str]) -> list[str]:
    """The names, with each person's spelt as it first is."""
    by_key: dict[str, str] = {}
    first = {name: by_key.setdefault(person_key(name), name) for name in dict.fromkeys(names)}
    return [first[name] for name in names]


class PhotoIndex:
    """Finds the photograph that a row of a list names, although the list was made on another machine."""

    def __init__(self, names: Sequence[str], people: Sequence[str]) -> None:
        self._keys: dict[tuple[object, ...], list[int]] = defaultdict(list)
        self._names = names
        self._people = people
        for index, (name, person) in enumerate(zip(names, people, strict=True)):
            parts = _parts(name)
            for start in range(len(parts)):
                self._keys[parts[start:]].append(index)
            if number := re.search(r"([0-9]+)\D*$", PurePosixPath(name).stem):
                self._keys[person_key(person), int(number[1])].append(index)
        self._folded_people = {person_key(person) for person in people}

    def has_person(self, person: str) -> bool:
        """Whether the set has this person, in any spelling."""
        return person_key(person) in self._folded_people

    def by_number(self, row: Row, person: str, number: str) -> int:
        """LFW's way: a person, and the number that ends the file's name."""
        matches = self._keys.get((person_key(person), int(number)), [])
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
        """The one photograph that `path` names, or an error about `row`."""
        return _only(row, self.matches(path), path)


def _only(row: Row, matches: list[int], what: str) -> int:
    if len(matches) != 1:
        raise row.error(f"{what} fits {len(matches)} photographs" if matches else f"{what} is missing or unreadable")
    return matches[0]


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(_fold(path).replace("\\", "/")).parts[-32:]  # Every ending is looked up.

"""Enrolling people, and naming the faces in a photograph."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
from jaxtyping import Float

from facejax.data.photos import digest
from facejax.errors import FacejaxError, PhotoError
from facejax.io.images import ImageLike, Images, as_list, describe, path_of
from facejax.progress import track
from facejax.recognition.calibration import FALSE_ACCEPT_RATE
from facejax.recognition.embedder import Embedder
from facejax.recognition.gallery_file import Entry, GalleryFile, Header, clean_name
from facejax.recognition.photos import Sighting, sight
from facejax.recognition.search import nearest
from facejax.recognition.store import ModelLike, load_model


@dataclass(frozen=True)
class Match:
    name: str | None  # None for a stranger.
    distance: float | None  # To the nearest stored face; None if there is none.
    box: tuple[float, ...] | None = None


@dataclass
class Enrolment:
    added: int = 0
    already: int = 0  # Photographs that this person had before.
    crowded: dict[str, int] = field(default_factory=dict)  # Photographs whose subject was one of several faces.
    problems: list[PhotoError] = field(default_factory=list)


class Gallery:
    """People and their embeddings in one SQLite file. Without `model`, it uses the one that it was made with."""

    def __init__(self, path: str | os.PathLike[str], model: ModelLike = None) -> None:
        self._file, self._given = GalleryFile(Path(path)), model
        self._loaded: tuple[Header | None, list[str], np.ndarray] = (None, [], np.empty((0, 0)))

    @cached_property
    def model(self) -> Embedder:
        header = self._file.header() if self._file.path.exists() else None
        if self._given is None and header and not header.model:
            raise FacejaxError(
                f"{self._file.path} was made with an unsaved model ({header.fingerprint}); give that model"
            )
        model = load_model(header.model if header and self._given is None else self._given)
        self._file.check_model(header, model.name, model.fingerprint)
        return model

    def enroll(
        self, images: Images, name: str | None = None, *, aligned: bool = False, strict: bool = True
    ) -> Enrolment:
        """Add each photograph's subject under `name` or, without one, under the name of the folder's subfolder.

        Every usable photograph is stored. Then any others raise `PhotoError` or, unless `strict`, are listed.
        """
        named = [(image, name) for image in as_list(images)] if name is not None else _named_by_folder(images)
        names, report = [clean_name(name) for _, name in named], Enrolment()
        sightings = track(sight([image for image, _ in named], self.model, aligned=aligned), "Enrolling", len(named))
        results = zip(names, sightings, strict=True)
        while chunk := list(islice(results, 128)):
            report.problems += [result for _, result in chunk if isinstance(result, PhotoError)]
            seen = [(name, result) for name, result in chunk if isinstance(result, Sighting)]
            entries = [Entry(name, one.digest, path_of(one.image), one.embeddings[0]) for name, one in seen]
            for (name, one), owner in zip(seen, self._add(entries), strict=True):
                report.added += owner is None
                report.already += owner == name
                if owner not in (None, name):
                    report.problems.append(PhotoError(f"{describe(one.image)}: already enrolled as {owner}"))
                elif one.count > 1:
                    report.crowded[describe(one.image)] = one.count
        if strict and report.problems:
            raise PhotoError(f"{report.problems[0]} ({len(report.problems)} of {len(named)} photographs not enrolled)")
        return report

    def add_embeddings(self, names: Sequence[str], embeddings: Float[np.ndarray, "n d"]) -> None:
        """Store embeddings that this gallery's model made."""
        rows = self._checked(embeddings)
        self._add([Entry(clean_name(name), digest(row), None, row) for name, row in zip(names, rows, strict=True)])

    def identify(
        self, image: ImageLike, *, aligned: bool = False, false_accept_rate: float = FALSE_ACCEPT_RATE
    ) -> list[Match]:
        """Name every face in a photograph, largest first. Raises `PhotoError` if it has none."""
        (result,) = self.identify_each([image], aligned=aligned, false_accept_rate=false_accept_rate)
        if isinstance(result, PhotoError):
            raise result
        return result

    def identify_each(
        self, images: Images, *, aligned: bool = False, false_accept_rate: float = FALSE_ACCEPT_RATE
    ) -> Iterator[list[Match] | PhotoError]:
        """`identify` for many photographs, in order. A bad one yields its error and stops nothing."""
        self._file.header()  # Refuse a missing gallery before any work is done.
        results = sight(as_list(images), self.model, aligned=aligned, everyone=True)
        while chunk := list(islice(results, 128)):
            vectors = [one.embeddings for one in chunk if isinstance(one, Sighting)]
            matches = iter(self.search(np.concatenate(vectors), false_accept_rate) if vectors else ())
            for one in chunk:
                if isinstance(one, PhotoError):
                    yield one
                else:
                    yield [
                        Match(m.name, m.distance, tuple(box))
                        for box, m in zip(one.boxes.tolist(), matches, strict=False)
                    ]

    def search(self, embeddings: Float[np.ndarray, "n d"], false_accept_rate: float = FALSE_ACCEPT_RATE) -> list[Match]:
        """Name embeddings. The threshold tightens with the gallery's size, so that the rate holds for each stranger."""
        names, vectors = self._faces()
        probes, threshold = (
            self._checked(embeddings),
            self.model.thresholds.gallery_threshold(len(names), false_accept_rate),
        )
        if not names:
            return [Match(None, None)] * len(probes)
        rows, distances = nearest(self.model, probes, vectors)
        return [
            Match(names[row] if d <= threshold else None, d) for row, d in zip(rows, distances.tolist(), strict=True)
        ]

    def people(self) -> dict[str, int]:
        """Each name, and how many photographs it has."""
        return self._file.people()

    def forget(self, name: str) -> int:
        """Erase a person from the file, and return how many photographs that was."""
        self._loaded = (None, [], np.empty((0, 0)))
        return self._file.remove(name)

    def _add(self, entries: list[Entry]) -> list[str | None]:
        return self._file.add(entries, self.model.name, self.model.fingerprint) if entries else []

    def _faces(self) -> tuple[list[str], np.ndarray]:
        """The stored faces, read again only when someone has changed them."""
        header = self._file.header()
        self._file.check_model(header, self.model.name, self.model.fingerprint)
        if header != self._loaded[0]:
            self._loaded = (header, *self._file.load())
        return self._loaded[1:]

    def _checked(self, embeddings: np.ndarray) -> np.ndarray:
        rows = np.asarray(embeddings, np.float32)
        if rows.ndim != 2 or rows.shape[1] != self.model.size or not np.isfinite(rows).all():
            raise FacejaxError(f"expected finite embeddings of n × {self.model.size}, not {rows.shape}")
        if self.model.scorer.unit_length and not np.allclose(np.einsum("nd,nd->n", rows, rows), 1, atol=1e-3):
            raise FacejaxError("this model's embeddings have length 1, and these do not")
        return rows


def _named_by_folder(folders: Images) -> list[tuple[ImageLike, str]]:
    """A folder's subfolders are people. A folder without any could be one person or many, so it is refused."""
    named: list[tuple[ImageLike, str]] = []
    for given in [folders] if isinstance(folders, ImageLike) else folders:
        folder = path_of(given)
        if folder and not folder.exists():
            raise FacejaxError(f"{folder}: no such file or folder")
        for image in as_list([given]):
            parts = Path(describe(image)).relative_to(folder).parts if folder else ()
            if len(parts) < 2:
                raise FacejaxError(
                    f"{describe(image)}: whose photograph is this? Give a name, or a folder with a subfolder "
                    "for each person"
                )
            named.append((image, parts[0]))
    return named

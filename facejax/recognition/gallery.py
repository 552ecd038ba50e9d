"""Enrolling people, and naming the faces in a photograph."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from facejax.data.layout import PERSON, folder_photos
from facejax.data.photos import person_key
from facejax.detection.appearance import Quality, worst
from facejax.detection.detectors import DetectorLike
from facejax.detection.photo import digest
from facejax.detection.stream import Aligned
from facejax.errors import FacejaxError, PhotoError
from facejax.io.folders import as_list, each_image
from facejax.io.images import ImageLike, Images, describe, is_one_image, path_of
from facejax.progress import track
from facejax.recognition.calibration import FALSE_ACCEPT_RATE
from facejax.recognition.embedder import Embedder
from facejax.recognition.gallery_file import Entry, Faces, GalleryFile, Header, clean_name
from facejax.recognition.naming import Match, each_name_once, name_faces
from facejax.recognition.photos import EmbeddedPhoto, embed_photos, with_face
from facejax.recognition.pretrained import refuse_the_others
from facejax.recognition.quality import LEAST_QUALITY
from facejax.recognition.store import ModelLike, load_model


@dataclass
class Enrolment:
    """What `Gallery.enroll` did."""

    added: int = 0
    already: int = 0  # Photographs that this person had before.
    crowded: dict[str, int] = field(default_factory=dict)  # Photographs whose subject was one of several faces.
    problems: list[PhotoError] = field(default_factory=list)


class Gallery:
    """People and their embeddings in one SQLite file, which the first enrolment makes.

    Names that differ only in case, or in spaces for underscores, are one person.

    Args:
        path: The file.
        model: What `load_model` takes. The default is the model that the gallery was made with.
        detector: What `load_model` takes.
    """

    def __init__(self, path: str | os.PathLike[str], model: ModelLike = None, *, detector: DetectorLike = None) -> None:
        self._file = GalleryFile(Path(path))
        self._given = model
        self._detector = detector
        self._loaded: tuple[Header | None, Faces] | None = None

    @cached_property
    def model(self) -> Embedder:
        """The model whose embeddings it holds."""
        header = self._file.header()
        if self._given is None and header and not header.model:
            raise FacejaxError(
                f"{self._file.path} was made with an unsaved model ({header.fingerprint}); give that model"
            )
        model = load_model(header.model if header and self._given is None else self._given, detector=self._detector)
        self._file.check_model(header, model.name, model.fingerprint)
        return model

    def enroll(
        self, images: Images, name: str | None = None, *, aligned: Aligned = False, strict: bool = True
    ) -> Enrolment:
        """Add each photograph's subject under `name` or, without one, under the name of the folder's subfolder.

        Every usable photograph is stored. Then any others raise `PhotoError` or, unless `strict`, are listed. A face
        so poor that strangers would match it is not usable.
        """
        named = [(image, name) for image in as_list(images)] if name is not None else _named_by_folder(images)
        names = [clean_name(name) for _, name in named]
        report = Enrolment()
        photos = embed_photos((image for image, _ in named), self.model, aligned=aligned)
        results = zip(names, track(map(_fit_to_enrol, photos), "Enrolling", len(named)), strict=True)
        while chunk := list(islice(results, 128)):
            report.problems += [result for _, result in chunk if isinstance(result, PhotoError)]
            usable = [(name, photo) for name, photo in chunk if isinstance(photo, EmbeddedPhoto)]
            entries = [
                Entry(name, photo.digest, photo.path, photo.embeddings[0], photo.qualities[0].value)
                for name, photo in usable
            ]
            for (name, photo), owner in zip(usable, self._add(entries), strict=True):
                if owner and person_key(owner) != person_key(name):
                    report.problems.append(PhotoError(f"{photo.name}: already enrolled as {owner}"))
                    continue
                report.added += owner is None
                report.already += owner is not None
                if photo.count > 1:
                    report.crowded[photo.name] = photo.count
        if strict and report.problems:
            raise PhotoError(f"{report.problems[0]} ({len(report.problems)} of {len(named)} photographs not enrolled)")
        return report

    def add_embeddings(
        self, names: Sequence[str], embeddings: Float[np.ndarray, "n d"], *, qualities: Sequence[float] | None = None
    ) -> None:
        """Store embeddings that this gallery's model made. If one is also another person's, none is stored.

        `qualities` are those that `faces` and `facejax embed` give. Without them, poor faces are named less often.
        """
        rows = self._checked(embeddings)
        if isinstance(names, str) or len(names) != len(rows):
            raise FacejaxError(f"expected a list with a name for each of the {len(rows)} embeddings")
        judged = [None] * len(rows) if qualities is None else _checked_qualities(qualities, len(rows))
        faces = zip(names, rows, judged, strict=True)
        entries = [Entry(clean_name(name), digest(row), None, row, quality) for name, row, quality in faces]
        self._add(entries, all_or_none=True)

    def identify(
        self, image: ImageLike, *, aligned: Aligned = False, false_accept_rate: float = FALSE_ACCEPT_RATE
    ) -> list[Match]:
        """Name every face in a photograph, largest first. Raises `PhotoError` if it has none."""
        (result,) = self.identify_each([image], aligned=aligned, false_accept_rate=false_accept_rate)
        if isinstance(result, PhotoError):
            raise result
        return result

    def identify_each(
        self, images: Images, *, aligned: Aligned = False, false_accept_rate: float = FALSE_ACCEPT_RATE
    ) -> Iterator[list[Match] | PhotoError]:
        """`identify` for many photographs, in order. A bad one yields its error and stops nothing."""
        self._file.filled_header()  # Refuse a missing gallery before any work is done.
        self.model.thresholds.gallery_threshold(1, false_accept_rate)  # And a wrong rate, or a model without any.
        results = map(with_face, embed_photos(each_image(images), self.model, aligned=aligned, everyone=True))
        while chunk := list(islice(results, 128)):
            photos = [photo for photo in chunk if isinstance(photo, EmbeddedPhoto)]
            named = self._name_faces_of(photos, false_accept_rate)
            yield from (photo if isinstance(photo, PhotoError) else next(named) for photo in chunk)

    def _name_faces_of(self, photos: list[EmbeddedPhoto], rate: float) -> Iterator[list[Match]]:
        """All their faces are searched for at once."""
        stored = self._faces()
        probes = np.concatenate([photo.embeddings for photo in photos])
        qualities = [quality for photo in photos for quality in photo.qualities]
        matches = iter(name_faces(self.model, stored, probes, qualities, rate))
        for photo in photos:
            found = [replace(next(matches), box=tuple(face.box.tolist())) for face in photo.faces]
            yield each_name_once(self.model, found, photo.embeddings, len(stored.names), rate)

    def search(
        self,
        embeddings: Float[np.ndarray, "n d"],
        false_accept_rate: float = FALSE_ACCEPT_RATE,
        *,
        qualities: Sequence[float] | None = None,
    ) -> list[Match]:
        """Name embeddings. The threshold tightens with the gallery's size, so that the rate holds for each stranger.

        Give the faces' `qualities` too, as `faces` and `facejax embed` do: an embedding alone shows only some flaws.
        """
        self._file.filled_header()  # Refuse a missing gallery before any model is loaded.
        probes = self._checked(embeddings)
        judged = self.model.judge(probes)
        if qualities is not None:
            given = map(Quality, _checked_qualities(qualities, len(probes)))
            judged = list(map(worst, judged, given, strict=True))
        return name_faces(self.model, self._faces(), probes, judged, false_accept_rate)

    def people(self) -> dict[str, int]:
        """Each name, and how many photographs it has."""
        return self._file.people()

    def forget(self, name: str) -> int:
        """Erase a person from the file, and return how many photographs that was."""
        self._loaded = None
        return self._file.remove(name)

    def _add(self, entries: list[Entry], all_or_none: bool = False) -> list[str | None]:
        return self._file.add(entries, self.model.name, self.model.fingerprint, all_or_none) if entries else []

    def _faces(self) -> Faces:
        """The stored faces, read again only when someone has changed them."""
        header = self._file.filled_header()
        self._file.check_model(header, self.model.name, self.model.fingerprint)
        loaded = self._loaded
        if not loaded or header != loaded[0]:
            loaded = self._loaded = (header, self._file.load())
        return loaded[1]

    def _checked(self, embeddings: np.ndarray) -> np.ndarray:
        rows = np.asarray(embeddings, np.float32)
        if rows.ndim != 2 or rows.shape[1] != self.model.size or not np.isfinite(rows).all():
            raise FacejaxError(f"expected finite embeddings of n × {self.model.size}, not {rows.shape}")
        if self.model.scorer.unit_length and not np.allclose(np.einsum("nd,nd->n", rows, rows), 1, atol=1e-3):
            raise FacejaxError("this model's embeddings have length 1, and these do not")
        refuse_the_others(self.model, rows)
        return rows


def _checked_qualities(qualities: Sequence[float], count: int) -> list[float]:
    values = np.asarray(qualities, float)
    if values.shape != (count,) or not np.all((values >= 0) & (values <= 1)):
        raise FacejaxError(f"expected a quality from 0 to 1 for each of the {count} embeddings")
    return values.tolist()


def _fit_to_enrol(result: EmbeddedPhoto | PhotoError) -> EmbeddedPhoto | PhotoError:
    photo = with_face(result)
    if isinstance(photo, EmbeddedPhoto) and photo.qualities[0].value < LEAST_QUALITY:
        return PhotoError(f"{photo.name}: the face is {photo.qualities[0].flaw}, so strangers would match it")
    return photo


def _named_by_folder(folders: Images) -> list[tuple[ImageLike, str]]:
    """A folder's subfolders are people. A folder without any could be one person or many, so it is refused."""
    named: list[tuple[ImageLike, str]] = []
    given: Iterable[Any] = [folders] if is_one_image(folders) else folders  # type: ignore[assignment]
    for folder in given:
        path = path_of(folder)
        if path and (path.is_dir() or path.name == PERSON):
            named += [(photo.path or photo.name, photo.person) for photo in folder_photos(path)]
        elif path and not path.exists():
            raise FacejaxError(f"{path}: no such file or folder")
        else:
            named.append((folder, ""))
    for image, name in named:
        if not name:
            raise FacejaxError(
                f"{describe(image)}: whose photograph is this? Give a name, or a folder with a subfolder "
                "for each person"
            )
    return named

"""Enrolling people, and naming the faces in a photograph."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import batched
from pathlib import Path

import numpy as np
from jaxtyping import Float

from facejax.data.photos import person_key
from facejax.detection.appearance import Quality, worst
from facejax.detection.detectors import DetectorLike
from facejax.detection.photo import digest
from facejax.detection.stream import Aligned
from facejax.errors import FacejaxError, PhotoError
from facejax.io.folders import as_list, each_image
from facejax.io.images import ImageLike, Images
from facejax.io.video import FRAME_RATE
from facejax.progress import track
from facejax.recognition.calibration import FALSE_ACCEPT_RATE
from facejax.recognition.embedder import Embedder
from facejax.recognition.embedding_files import checked_embeddings, checked_qualities
from facejax.recognition.enrolling import Enrolment, doubts_about, entry_of, fit_to_enrol, named_by_folder
from facejax.recognition.following import Appearance, appearances
from facejax.recognition.gallery_file import Entry, Faces, GalleryFile, Header, clean_name
from facejax.recognition.naming import Match, each_name_once, name_faces
from facejax.recognition.photos import EmbeddedPhoto, embed_photos, warm_up
from facejax.recognition.search import nearest
from facejax.recognition.store import ModelLike, load_model

_TOGETHER = 128  # Photographs that are stored, or searched for, at once.
_USUAL_FACES = (1, 2, 4, 8, 16)  # In a photograph.


class Gallery:
    """People and their embeddings in one SQLite file, which the first enrolment makes.

    Names that differ only in case, or in spaces for underscores, are one person. Threads may share one, and it sees
    every change that another process makes.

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
        self,
        images: Images,
        name: str | None = None,
        *,
        face: int | None = None,
        aligned: Aligned = False,
        strict: bool = True,
    ) -> Enrolment:
        """Add each photograph's subject under `name` or, without one, under the name of the folder's subfolder.

        Every usable photograph is stored. Then any others raise `PhotoError` or, unless `strict`, are listed. A face
        so poor that strangers would match it is not usable. `face` picks one of a group, from 1 at the left.
        """
        named = [(image, name) for image in as_list(images)] if name is not None else named_by_folder(images)
        if face is not None and len(named) != 1:
            raise FacejaxError(f"a face's number goes with one photograph, not with {len(named)}")
        names = [clean_name(name) for _, name in named]
        report = Enrolment()
        photos = embed_photos((image for image, _ in named), self.model, aligned=aligned, everyone=face is not None)

        def usable() -> Iterator[tuple[str, Entry]]:
            for name, result in zip(names, track(photos, "Enrolling", len(named)), strict=True):
                photo = fit_to_enrol(result, face)
                if isinstance(photo, PhotoError):
                    report.problems.append(photo)
                    continue
                if photo.count > 1 and face is None:
                    report.crowded[photo.name] = photo.count
                yield photo.name, entry_of(name, photo)

        self.add_entries(usable(), report)
        if strict and report.problems:
            raise PhotoError(f"{report.problems[0]} ({len(report.problems)} of {len(named)} photographs not enrolled)")
        return report

    def add_entries(self, faces: Iterable[tuple[str, Entry]], report: Enrolment) -> None:
        """Store faces that this gallery's model embedded, each given with its photograph's name, and report on them."""
        added = []
        for chunk in batched(faces, _TOGETHER, strict=False):
            for (photo, entry), owner in zip(chunk, self._add([entry for _, entry in chunk]), strict=True):
                if owner is None:
                    added.append((photo, entry))
                elif person_key(owner) == person_key(entry.name):
                    report.already += 1
                else:
                    report.problems.append(PhotoError(f"{photo}: already enrolled as {owner}"))
        report.added += len(added)
        if added:
            report.doubts += doubts_about(self.model, self._faces(), added)

    def add_embeddings(
        self, names: Sequence[str], embeddings: Float[np.ndarray, "n d"], *, qualities: Sequence[float] | None = None
    ) -> None:
        """Store embeddings that this gallery's model made. If one is also another person's, none is stored.

        `qualities` are those that `faces` and `facejax embed` give. Without them, poor faces are named less often.
        """
        rows = checked_embeddings(self.model, embeddings)
        if isinstance(names, str) or len(names) != len(rows):
            raise FacejaxError(f"expected a list with a name for each of the {len(rows)} embeddings")
        judged = [None] * len(rows) if qualities is None else checked_qualities(qualities, len(rows))
        faces = zip(names, rows, judged, strict=True)
        entries = [Entry(clean_name(name), digest(row), None, row, quality) for name, row, quality in faces]
        self._add(entries, all_or_none=True)

    def identify(
        self, image: ImageLike, *, aligned: Aligned = False, false_accept_rate: float = FALSE_ACCEPT_RATE, top: int = 0
    ) -> list[Match]:
        """Name every face in a photograph, largest first. Without any, the list is empty.

        Args:
            image: The photograph. If it cannot be read, that is a `PhotoError`.
            aligned: True if it is a crop of the model's kind, or the name of the template that it is a crop of.
            false_accept_rate: The share of strangers' faces that may be named.
            top: Give each face this many `candidates`, whether it is named or not.
        """
        (result,) = self.identify_each([image], aligned=aligned, false_accept_rate=false_accept_rate, top=top)
        if isinstance(result, PhotoError):
            raise result
        return result

    def identify_each(
        self, images: Images, *, aligned: Aligned = False, false_accept_rate: float = FALSE_ACCEPT_RATE, top: int = 0
    ) -> Iterator[list[Match] | PhotoError]:
        """`identify` for many photographs, in order. A bad one yields its error and stops nothing."""
        self._check_ready(false_accept_rate, top)
        results = embed_photos(each_image(images), self.model, aligned=aligned, everyone=True)
        for chunk in batched(results, _TOGETHER, strict=False):
            photos = [photo for photo in chunk if isinstance(photo, EmbeddedPhoto)]
            named = self._name_faces_of(photos, false_accept_rate, top)
            yield from (photo if isinstance(photo, PhotoError) else next(named) for photo in chunk)

    def identify_video(
        self,
        video: str | os.PathLike[str],
        *,
        frame_rate: float = FRAME_RATE,
        false_accept_rate: float = FALSE_ACCEPT_RATE,
        top: int = 0,
    ) -> Iterator[tuple[Appearance, Match]]:
        """Who appears when: each of the video's `appearances`, with who it is.

        An appearance is judged once, by its best face, so the rate holds for it however long it lasts.
        """
        self._check_ready(false_accept_rate, top)
        for appearance in appearances(video, self.model, frame_rate=frame_rate):
            face = appearance.face
            quality = Quality(face.quality, face.flaw)
            (match,) = name_faces(self.model, self._faces(), face.embedding[None], [quality], false_accept_rate, top)
            yield appearance, replace(match, box=tuple(face.box.tolist()))

    def warm_up(self) -> None:
        """Load and compile all that `identify` needs, so that a service's first call is as quick as its others."""
        warm_up(self.model)
        stored = self._faces()
        for count in _USUAL_FACES if stored.names else ():
            nearest(self.model, stored.vectors[:1].repeat(count, 0), stored.vectors)

    def _check_ready(self, false_accept_rate: float, top: int) -> None:
        """Refuse a missing gallery, a model without thresholds or a wrong option before any work is done."""
        self._file.filled_header()
        self.model.thresholds.gallery_threshold(1, false_accept_rate)
        if top < 0:
            raise FacejaxError(f"top is a number of candidates, not {top}")

    def _name_faces_of(self, photos: list[EmbeddedPhoto], rate: float, top: int) -> Iterator[list[Match]]:
        """All their faces are searched for at once."""
        stored = self._faces()
        probes = np.concatenate([photo.embeddings for photo in photos])
        qualities = [quality for photo in photos for quality in photo.qualities]
        matches = iter(name_faces(self.model, stored, probes, qualities, rate, top))
        for photo in photos:
            found = [replace(next(matches), box=tuple(face.box.tolist())) for face in photo.faces]
            yield each_name_once(self.model, found, photo.embeddings, len(stored.names), rate)

    def search(
        self,
        embeddings: Float[np.ndarray, "n d"],
        false_accept_rate: float = FALSE_ACCEPT_RATE,
        *,
        qualities: Sequence[float] | None = None,
        top: int = 0,
    ) -> list[Match]:
        """Name embeddings. The threshold tightens with the gallery's size, so that the rate holds for each stranger.

        Give the faces' `qualities` too, as `faces` and `facejax embed` do: an embedding alone shows only some flaws.
        """
        self._check_ready(false_accept_rate, top)
        probes = checked_embeddings(self.model, embeddings)
        judged = self.model.judge(probes)
        if qualities is not None:
            given = map(Quality, checked_qualities(qualities, len(probes)))
            judged = list(map(worst, judged, given, strict=True))
        return name_faces(self.model, self._faces(), probes, judged, false_accept_rate, top)

    def people(self) -> dict[str, int]:
        """Each name, and how many photographs it has."""
        return self._file.people()

    def photos(self, name: str) -> list[Entry]:
        """A person's stored faces, each with its `path`, its `quality` and, in a group or a video, its `place`."""
        return self._file.entries(name)

    def rename(self, old: str, new: str) -> int:
        """Give a person another name, or merge them into whoever has it. Returns how many photographs they had."""
        return self._file.rename(old, new)

    def forget(self, name: str | None = None, *, photo: str | os.PathLike[str] | None = None) -> int:
        """Erase a person, a photograph, or that person in that photograph. Returns how many faces that was."""
        self._loaded = None
        return self._file.remove(name, None if photo is None else Path(photo).expanduser())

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

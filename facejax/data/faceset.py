"""Labelled faces, aligned once and kept on disk."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock
from jaxtyping import Bool, Int, UInt8

from facejax.data.photos import Photo, digest, eye_file, read_eyes
from facejax.detection import yunet
from facejax.detection.align import THUMBNAIL, Crop, align, resize
from facejax.detection.cache import CachedDetector
from facejax.detection.subject import labelled_face
from facejax.errors import FacejaxError, PhotoError
from facejax.home import home
from facejax.io.atomic import staged, write_json
from facejax.io.images import Pixels, read_image
from facejax.io.parallel import map_photos
from facejax.progress import leave_out, track

FORMAT = 1


@dataclass(frozen=True, eq=False)
class FaceSet:
    """Aligned faces with their people. Indexing gives a subset; `pixels` reads from disk only what is asked for."""

    store: UInt8[np.ndarray, "stored height width 3"]
    rows: Int[np.ndarray, " n"]
    names: np.ndarray
    people: np.ndarray
    found: Bool[np.ndarray, " n"]  # False where no face was found, and the whole image stands in for one.
    crop: Crop
    fingerprint: str  # Of the whole set that this was taken from.
    problems: tuple[str, ...] = ()  # Photographs that could not be read, and are left out.

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "FaceSet":
        return replace(
            self, rows=self.rows[which], names=self.names[which], people=self.people[which], found=self.found[which]
        )

    def pixels(self, which: np.ndarray | slice = slice(None)) -> UInt8[np.ndarray, "n height width 3"]:
        return np.asarray(self.store[self.rows[which]])

    def labels(self) -> Int[np.ndarray, " n"]:
        """People as numbers from 0."""
        return np.unique(self.people, return_inverse=True)[1].astype(np.int32)

    def count_people(self) -> int:
        return len(np.unique(self.people))

    def photographed(self, times: int) -> "FaceSet":
        """The people who have at least this many photographs."""
        labels = self.labels()
        return self[np.bincount(labels)[labels] >= times]

    def report_faceless(self) -> "FaceSet":
        for name in self.names[~self.found]:
            leave_out(f"{name}: no face found")
        return self

    def is_grey(self) -> bool:
        return bool(np.ptp(self.pixels(slice(None, None, len(self) // 256 + 1)), axis=-1).max() < 4)


def cut_without_detector(image: Pixels, path: Path | None, crop: Crop, aligned: bool) -> Pixels | None:
    """The face, if the image is a crop already or has an eye file that this kind of crop uses."""
    if aligned or (crop.precut and max(image.shape) <= THUMBNAIL):
        return resize(image, crop.height, crop.width)
    eyes = eye_file(path) if crop.by_eyes else None
    return align(image, read_eyes(eyes, image.shape), crop) if eyes else None


def cut_faces(photos: Sequence[Photo], crop: Crop, aligned: bool) -> Iterator[tuple[Pixels, bool] | PhotoError]:
    """Each photograph's labelled face, and whether one was found. Every readable photograph gives a crop."""

    def cut(photo: Photo) -> tuple[Pixels, bool]:
        content = photo.content()
        image = read_image(content, str(photo.path or photo.name))
        if (ready := cut_without_detector(image, photo.path, crop, aligned)) is not None:
            return ready, True
        faces = [photo.face] if photo.face else detect(image, digest(content))
        if not faces:
            return resize(image, crop.height, crop.width), False
        return align(image, labelled_face(faces, image.shape).landmarks, crop), True

    with closing(CachedDetector()) as detect:
        yield from map_photos(cut, photos)


def prepare(photos: Sequence[Photo], crop: Crop, aligned: bool = False) -> FaceSet:
    """Align the photographs, or open the result of having done so: the cache goes by content, not by place."""
    fingerprint = _fingerprint(photos, crop, aligned)
    folder = home("prepared") / fingerprint
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "faces").exists():
            shutil.rmtree(folder, ignore_errors=True)  # What a killed preparation left.
            with staged(folder / "faces") as draft:
                _write(draft, photos, crop, aligned)
    index = json.loads((folder / "faces" / "index.json").read_text(encoding="utf-8"))
    kept = [photos[number] for number in index["kept"]]
    store = np.memmap(folder / "faces" / "pixels.u8", np.uint8, "r", shape=(len(kept), crop.height, crop.width, 3))
    names, people = np.array([photo.name for photo in kept]), np.array([photo.person for photo in kept])
    for problem in index["problems"]:
        leave_out(problem)
    found = np.array(index["found"])
    return FaceSet(store, np.arange(len(kept)), names, people, found, crop, fingerprint, tuple(index["problems"]))


def _fingerprint(photos: Sequence[Photo], crop: Crop, aligned: bool) -> str:
    total = hashlib.sha256(repr((FORMAT, yunet.VERSION, crop, aligned)).encode())
    for photo in track(photos, "Reading", len(photos)):
        total.update(ascii((photo.name, photo.person, photo.face and photo.face.landmarks.tolist())).encode())
        if crop.by_eyes and (eyes := eye_file(photo.path)):
            total.update(digest(eyes.read_bytes()))
        try:
            total.update(digest(photo.content()))
        except PhotoError:
            continue  # It is reported with the other unreadable ones.
    return total.hexdigest()[:24]


def _write(folder: Path, photos: Sequence[Photo], crop: Crop, aligned: bool) -> None:
    folder.mkdir()
    kept, found, problems = [], [], []
    with (folder / "pixels.u8").open("wb") as file:
        for number, result in enumerate(track(cut_faces(photos, crop, aligned), "Aligning", len(photos))):
            if isinstance(result, PhotoError):
                problems.append(str(result))
            else:
                file.write(result[0].tobytes())
                kept.append(number)
                found.append(result[1])
    if not kept:
        raise FacejaxError(f"no photograph could be read: {problems[0]}")
    write_json(folder / "index.json", {"format": FORMAT, "kept": kept, "found": found, "problems": problems})

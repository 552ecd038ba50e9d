"""Labelled faces, aligned once and kept on disk."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Int, UInt8

from facejax.data.archive import Archive, ArchivedCrops
from facejax.data.copies import Signatures, counted_once
from facejax.data.photos import Source
from facejax.data.store import open_store
from facejax.detection.align import Crop
from facejax.detection.cache import CachedDetector
from facejax.detection.detectors import DetectorLike, cache_key
from facejax.detection.format_1 import Format1Detector
from facejax.detection.photo import Photo, digest, eye_file
from facejax.detection.stream import SIGNATURE_SIDE, Aligned, AlignedPhoto, align_photos, signature
from facejax.detection.subject import labelled_face
from facejax.detection.templates import crop_template
from facejax.detection.yunet import YuNet
from facejax.errors import FacejaxError, PhotoError
from facejax.io.images import Pixels
from facejax.progress import leave_out, track

_READ_TOGETHER = 512
_SIGNED_AT_START = 20_000  # Up to this many of an archive's crops are read at each start, to find copies.


@dataclass(frozen=True, eq=False)
class FaceSet:
    """Aligned faces with their people. Indexing gives a subset; `pixels` reads from disk only what is asked for."""

    store: UInt8[np.ndarray, "stored height width 3"] | ArchivedCrops
    rows: Int[np.ndarray, " n"]  # In `store`.
    numbers: Int[np.ndarray, " n"]  # In the whole set that this was taken from.
    names: np.ndarray
    people: np.ndarray
    found: Bool[np.ndarray, " n"]  # False where no face was found, and the whole image stands in for one.
    signatures: Signatures | None  # None for more of an archive's crops than can be read at each start.
    crop: Crop
    fingerprint: str  # Of the whole set.
    problems: tuple[str, ...] = ()  # Photographs that could not be read, and are left out.

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"FaceSet({len(self)} faces of {self.count_people()} people, {self.crop.height} × {self.crop.width})"

    def __getitem__(self, which: np.ndarray | slice) -> "FaceSet":
        columns = {name: getattr(self, name) for name in ("rows", "numbers", "names", "people", "found", "signatures")}
        return replace(self, **{name: column[which] for name, column in columns.items() if column is not None})

    def pixels(self, which: np.ndarray | slice = slice(None)) -> UInt8[np.ndarray, "n height width 3"]:
        """The crops of these faces, by default all."""
        return np.asarray(self.store[self.rows[which]])

    def each_crop(self) -> Iterator[Pixels]:
        """The crops one by one, with only a few in memory."""
        for start in range(0, len(self), _READ_TOGETHER):
            yield from self.pixels(slice(start, start + _READ_TOGETHER))

    def labels(self) -> Int[np.ndarray, " n"]:
        """People as numbers from 0."""
        return np.unique(self.people, return_inverse=True)[1].astype(np.int32)

    def count_people(self) -> int:
        """How many different people it shows."""
        return len(np.unique(self.people))

    def photographed(self, times: int) -> "FaceSet":
        """The people who have at least this many photographs."""
        labels = self.labels()
        return self[np.bincount(labels)[labels] >= times]

    def without_copies(self, of: "FaceSet | None" = None) -> "FaceSet":
        """Each photograph once, and none that is also in the set `of`. The others are reported.

        A set without signatures is not searched.
        """
        known = self[:0] if of is None or of.signatures is None else of
        if self.signatures is None or known.signatures is None:
            return self
        signatures = np.concatenate([known.signatures, self.signatures])
        return self[counted_once(signatures, np.r_[known.names, self.names], len(known))[len(known) :]]

    def signed(self) -> "FaceSet":
        """The same faces with their signatures. One that turns out to be unreadable no longer counts as found."""
        if self.signatures is not None:
            return self
        signatures = np.array([signature(crop) for crop in track(self.each_crop(), "Reading", len(self))])
        return replace(self, signatures=signatures, found=signatures.any((1, 2)))

    def report_faceless(self) -> "FaceSet":
        """Name the photographs in which no face was found, and return the set as it is."""
        for name in self.names[~self.found]:
            leave_out(f"{name}: no face found")
        return self

    def is_grey(self) -> bool:
        """Whether the photographs have no colour, judging by up to 256."""
        return bool(np.ptp(self.pixels(slice(None, None, len(self) // 256 + 1)), axis=-1).max() < 4)


def align_labelled(
    photos: Iterable[Photo], crop: Crop, aligned: Aligned, detector: DetectorLike = None
) -> Iterator[AlignedPhoto | PhotoError]:
    """Each photograph's labelled face, with detections from the cache."""
    with closing(CachedDetector(detector)) as cached:
        yield from align_photos(photos, crop, aligned=aligned, detector=cached, choose=labelled_face)


def face_or_whole(photo: AlignedPhoto) -> Pixels:
    """The labelled face or, without one, the whole image."""
    return photo.crops[0] if photo.whole is None else photo.whole


def prepare(photos: Sequence[Photo], crop: Crop, aligned: Aligned = False, detector: DetectorLike = None) -> FaceSet:
    """Align the photographs that the cache lacks. It goes by content, so moving or relabelling one costs nothing."""
    contents = [_content_digests(photo, crop) for photo in track(photos, "Reading", len(photos))]
    keys = [_key(photo, content, aligned) for photo, content in zip(photos, contents, strict=True)]
    problems = {}
    with open_store(crop, cache_key(detector)) as store:
        missing = [number for number, key in enumerate(keys) if not store.get(key)]
        results = align_labelled((photos[number] for number in missing), crop, aligned, detector)
        for number, result in zip(missing, track(results, "Aligning", len(missing)), strict=True):
            if isinstance(result, PhotoError):
                problems[number] = str(result)
            elif not contents[number]:
                problems[number] = f"{result.name}: it changed while it was being read"
            else:
                store.add(keys[number], face_or_whole(result), bool(result.faces), result.signature.tobytes())
        stored = {number: face for number, key in enumerate(keys) if (face := store.get(key))}
        if not stored:
            raise FacejaxError(f"no photograph could be read: {next(iter(problems.values()), 'the set is empty')}")
        crops = store.crops()
    for problem in problems.values():
        leave_out(problem)
    signatures = np.frombuffer(b"".join(face.signature for face in stored.values()), np.uint8)
    return FaceSet(
        store=crops,
        rows=np.array([face.row for face in stored.values()]),
        numbers=np.arange(len(stored)),
        names=np.array([photos[number].name for number in stored]),
        people=np.array([photos[number].person for number in stored]),
        found=np.array([face.found for face in stored.values()], bool),
        signatures=signatures.reshape(-1, SIGNATURE_SIDE, SIGNATURE_SIDE),
        crop=crop,
        fingerprint=_fingerprint(photos, contents, crop, aligned, detector),
        problems=tuple(problems.values()),
    )


def prepare_source(source: Source, crop: Crop, aligned: Aligned = False, detector: DetectorLike = None) -> FaceSet:
    """A source's faces. An archive's ready-made crops stay where they lie, and anything else goes into the cache."""
    archive = source.photos
    aligned = aligned or source.aligned
    if not isinstance(archive, Archive) or not (aligned or (crop.precut and source.framing())):
        return prepare(source.photos, crop, aligned, detector).report_faceless()
    template = aligned if isinstance(aligned, str) else None
    contents = hashlib.sha256(archive.checksums.tobytes() + archive.people.tobytes())
    contents.update(ascii((crop.height, crop.width, crop.landmarks, template)).encode())
    faces = FaceSet(
        store=ArchivedCrops(archive, crop, template),
        rows=np.arange(len(archive)),
        numbers=np.arange(len(archive)),
        names=archive.names,
        people=archive.people,
        found=np.ones(len(archive), bool),
        signatures=None,
        crop=crop,
        fingerprint=contents.hexdigest()[:24],
    )
    return faces.signed() if len(faces) <= _SIGNED_AT_START else faces


def _content_digests(photo: Photo, crop: Crop) -> bytes:
    """Of the eye file, if this crop uses one, and of the photograph."""
    eyes = eye_file(photo.path) if crop.by_eyes else None
    try:
        return (digest(eyes.read_bytes()) if eyes else b"") + (photo.stamp or digest(photo.content()))
    except PhotoError:
        return b""  # It is reported with the other unreadable ones.


def _key(photo: Photo, content: bytes, aligned: Aligned) -> bytes:
    """Of all that decides what is cut out of a photograph."""
    given_as = crop_template(aligned) if isinstance(aligned, str) else aligned
    return digest(content + ascii((given_as, photo.template, photo.face and photo.face.landmarks.tolist())).encode())


def _fingerprint(
    photos: Sequence[Photo], contents: Sequence[bytes], crop: Crop, aligned: Aligned, detector: DetectorLike
) -> str:
    """Runs record this, so what goes into it is part of the stored format."""
    framing = (
        f"Crop(height={crop.height}, width={crop.width}, landmarks={crop.landmarks}, by_eyes={crop.by_eyes}, "
        f"precut={crop.precut})"
    )
    total = hashlib.sha256(f"(1, 1, {framing}, {aligned})".encode())
    if crop.black_border:
        total.update(b"black border")
    if cache_key(detector) not in (YuNet.cache_key, Format1Detector.cache_key):
        total.update(f"detector {cache_key(detector)}".encode())
    for photo, content in zip(photos, contents, strict=True):
        total.update(ascii((photo.name, photo.person, photo.face and photo.face.landmarks.tolist())).encode())
        total.update(content)
    return total.hexdigest()[:24]

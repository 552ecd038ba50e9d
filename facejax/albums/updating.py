"""Embedding the files that an album lacks."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from facejax.albums.album_file import AlbumFace, AlbumFile, thumbnail
from facejax.detection.detectors import cache_key
from facejax.detection.stream import Aligned
from facejax.errors import PhotoError
from facejax.io.video import is_video
from facejax.progress import leave_out, noticing_left_out, track
from facejax.recognition.embedder import Embedder
from facejax.recognition.enrolling import place_of
from facejax.recognition.following import appearances
from facejax.recognition.gallery_file import Place
from facejax.recognition.photos import EmbeddedPhoto, embed_photos

_COMMIT_SECONDS = 5


def update_album(album: AlbumFile, files: Sequence[Path], model: Embedder, aligned: Aligned, frame_rate: float) -> None:
    """Drop what is out of date, and add the faces of those files that are new. A bad one is reported."""
    detector = cache_key(model.detector) or time.time()  # One without a key may be another at each call.
    album.keep_only_valid(
        model.name, model.fingerprint, repr((detector, aligned)), partial(_stamp, frame_rate=frame_rate)
    )
    new = {path: _stamp(path, frame_rate) for path in files if not album.has(path)}
    videos = {path: stamp for path, stamp in new.items() if is_video(path)}
    _add_photographs(album, {path: stamp for path, stamp in new.items() if path not in videos}, model, aligned)
    _add_videos(album, videos, model, frame_rate)


def _stamp(path: Path, frame_rate: float) -> str:
    """What changes when a file's faces may; nothing, if it is gone."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}" + (f" {frame_rate:g}" if is_video(path) else "")


def _add_photographs(album: AlbumFile, stamps: dict[Path, str], model: Embedder, aligned: Aligned) -> None:
    """What is done is committed every few seconds, so that an interrupted run loses little."""
    committed = time.monotonic()
    photos = track(embed_photos(stamps, model, aligned=aligned, everyone=True), "Photographs", len(stamps))
    for path, photo in zip(stamps, photos, strict=True):
        if isinstance(photo, PhotoError):
            leave_out(photo)
            continue
        album.add(path, stamps[path], list(_faces_in_photograph(path, photo)))
        if time.monotonic() - committed > _COMMIT_SECONDS:
            album.commit()
            committed = time.monotonic()
    album.commit()


def _faces_in_photograph(path: Path, photo: EmbeddedPhoto) -> Iterator[tuple[AlbumFace, bytes]]:
    for detected, face in zip(photo.faces, photo.embedded_faces(), strict=True):
        box = tuple(face.box.tolist())
        place = place_of(detected, photo)
        yield AlbumFace(path, box, face.quality, face.embedding, photo.digest, place), thumbnail(face.crop)


def _add_videos(album: AlbumFile, stamps: dict[Path, str], model: Embedder, frame_rate: float) -> None:
    for path, stamp in stamps.items():
        try:
            with noticing_left_out() as problems:
                faces = list(_faces_in_video(path, model, frame_rate))
        except PhotoError as error:
            leave_out(error)
            continue
        album.add(path, "damaged" if problems else stamp, faces)  # A damaged one is read, and reported, at each run.
        album.commit()


def _faces_in_video(path: Path, model: Embedder, frame_rate: float) -> Iterator[tuple[AlbumFace, bytes]]:
    for seen in appearances(path, model, frame_rate=frame_rate):
        face = seen.face
        x, y = map(round, face.centre.tolist())
        place = Place(x, y, seen.face_time)
        box = tuple(face.box.tolist())
        yield (
            AlbumFace(path, box, face.quality, face.embedding, seen.digest, place, seen.time, seen.end),
            thumbnail(face.crop),
        )

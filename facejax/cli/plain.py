"""The commands that run no network of ours, and so need not wait for JAX."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import facejax
from facejax.cli.output import BOX, Results, draw, each, each_video, emit, frame_rate, rounded, where
from facejax.data import caches
from facejax.data.deepid_export import write_lists
from facejax.data.sources import open_source
from facejax.detection.detectors import load_detector
from facejax.detection.face import Face
from facejax.errors import PhotoError
from facejax.io.folders import list_media
from facejax.io.parallel import map_photos
from facejax.io.video import clock, is_video, read_frames
from facejax.progress import printable
from facejax.recognition.gallery_file import Entry, GalleryFile


def detect(arguments: Namespace) -> int:
    """Print every face's box and score, for each photograph and each frame of a video that is looked at."""
    paths = list_media(arguments.paths)
    detector = load_detector(arguments.detector)
    results = Results(arguments, ["path", "time", *BOX, "score"])

    def show(path: Path, faces: list[Face], **times: float) -> None:
        source = f"{path} {clock(times['time'])}" if times else str(path)
        lines = [f"{source}: face at {where(face.box)}, score {face.score:.2f}" for face in faces]
        found = [{"box": rounded(f.box), "landmarks": rounded(f.landmarks), "score": round(f.score, 3)} for f in faces]
        record = {"path": str(path), **times}
        rows = [record | face for face in found] or [record]
        results.show(record | {"faces": found}, lines or [f"{source}: no face found"], rows)
        if not times:
            draw(arguments.draw, path, faces)

    def show_video(path: Path) -> None:
        frames = read_frames(path, frame_rate(arguments))
        for result in map_photos(lambda frame: (frame.time, list(detector(frame.pixels))), frames):
            if isinstance(result, PhotoError):
                raise result
            show(path, result[1], time=result[0])

    photos = [path for path in paths if not is_video(path)]
    status = each(photos, map_photos(lambda path: facejax.detect(path, detector), photos), show)
    return max(status, each_video(arguments, paths, show_video))


def people(arguments: Namespace) -> None:
    """Print a gallery's names, each with its number of photographs; or one person's photographs."""
    gallery = GalleryFile(arguments.gallery)
    if arguments.name is not None:
        _show_photographs(arguments, gallery.entries(arguments.name))
        return
    counts = gallery.people()
    results = Results(arguments, ["name", "photos"])
    for name, photos in counts.items():
        record = {"name": name, "photos": photos}
        results.show(record, [f"{photos:6} {name}"], [record])


def _show_photographs(arguments: Namespace, entries: list[Entry]) -> None:
    results = Results(arguments, ["path", "x", "y", "time", "quality"])
    for entry in entries:
        line = str(entry.path or "(not from a file)")
        record: dict[str, Any] = {"path": entry.path and str(entry.path), "quality": entry.quality}
        if place := entry.place:
            record |= place._asdict()
            line += ("" if place.time is None else f" {clock(place.time)}") + f": the face at ({place.x}, {place.y})"
        results.show(record, [line], [record])


def rename(arguments: Namespace) -> None:
    """Rename a person in a gallery, or merge two."""
    gallery = GalleryFile(arguments.gallery)
    count = gallery.rename(arguments.old, arguments.new)
    others = len(gallery.entries(arguments.new)) - count
    merged = f", merged with {others}" if others else ""
    print(printable(f"{arguments.old} is now {arguments.new} ({count} photographs{merged})"))


def forget(arguments: Namespace) -> None:
    """Erase a person or a photograph from a gallery."""
    count = GalleryFile(arguments.gallery).remove(arguments.name, arguments.photo)
    what = " in ".join(str(part) for part in (arguments.name, arguments.photo) if part)
    print(printable(f"Forgot {what} ({count} {'faces' if arguments.photo else 'photographs'})"))


def lists(arguments: Namespace) -> None:
    """Write DeepID's list files, and print their paths."""
    pairs = {"train": arguments.train, "valid": arguments.valid, "test": arguments.test}
    for path in write_lists(open_source(arguments.data), arguments.output, pairs):
        print(printable(path))


def cache(arguments: Namespace) -> None:
    """Print the size of each cache, or clear them."""
    for usage in caches.clear() if arguments.clear else caches.usage():
        done = "removed" if arguments.clear else ""
        record = {"kind": usage.kind, "bytes": usage.size, "path": str(usage.folder)}
        emit(arguments, record, f"{usage.size / 1e6:10.1f} MB  {usage.kind:30}{usage.folder} {done}".rstrip())

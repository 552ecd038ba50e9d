"""The commands that run no network of ours, and so need not wait for JAX."""

from argparse import Namespace
from typing import Any

import facejax
from facejax.cli.output import draw, each, emit, rounded, where
from facejax.data import caches
from facejax.data.deepid_export import write_lists
from facejax.data.sources import open_source
from facejax.detection.detectors import load_detector
from facejax.io.folders import as_list
from facejax.io.images import ImageLike, describe
from facejax.io.parallel import map_photos
from facejax.progress import printable
from facejax.recognition.gallery_file import GalleryFile


def detect(arguments: Namespace) -> int:
    """Print every face's box and score."""

    def show(path: ImageLike, faces: list[Any]) -> None:
        found = [{"box": rounded(f.box), "landmarks": rounded(f.landmarks), "score": round(f.score, 3)} for f in faces]
        lines = [f"{describe(path)}: face at {where(face.box)}, score {face.score:.2f}" for face in faces]
        emit(arguments, {"path": describe(path), "faces": found}, *lines or [f"{describe(path)}: no face found"])
        draw(arguments.draw, path, faces)

    paths = as_list(arguments.paths)
    detector = load_detector(arguments.detector)
    return each(paths, map_photos(lambda path: facejax.detect(path, detector), paths), show)


def people(arguments: Namespace) -> None:
    """Print a gallery's names, each with its number of photographs."""
    for name, photos in GalleryFile(arguments.gallery).people().items():
        emit(arguments, {"name": name, "photos": photos}, f"{photos:6} {name}")


def forget(arguments: Namespace) -> None:
    """Erase a person from a gallery."""
    print(f"Forgot {printable(arguments.name)} ({GalleryFile(arguments.gallery).remove(arguments.name)} photographs)")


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

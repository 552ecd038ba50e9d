"""Choosing a detector."""

import os
from functools import cache, lru_cache
from pathlib import Path

from facejax.detection.face import Detector, Face
from facejax.detection.yunet import YuNet
from facejax.errors import FacejaxError
from facejax.io.images import ImageLike, read_image

DetectorLike = Detector | str | os.PathLike[str] | None


def load_detector(detector: DetectorLike = None) -> Detector:
    """A detector, whose weights are loaded only when an image needs them.

    Args:
        detector: `yunet` (the default), an SCRFD network's `.onnx` file, or a function from an RGB array to its faces.
    """
    if callable(detector):
        return detector
    if not detector or detector == "yunet":
        return _yunet()
    path = Path(detector).expanduser().absolute()
    if not path.is_file():
        raise FacejaxError(f"{detector}: no such detector; give yunet, or an SCRFD network's .onnx file")
    return _scrfd(path, path.stat().st_mtime_ns)


def detect(image: ImageLike, detector: DetectorLike = None) -> list[Face]:
    """Every face in a photograph, largest first, in the upright image's pixels.

    Args:
        image: A path, a file's bytes, or an RGB array.
        detector: `yunet` (the default), or an SCRFD network's `.onnx` file.
    """
    return list(load_detector(detector)(read_image(image)))


def cache_key(detector: DetectorLike) -> str | None:
    """What a detector's results are cached under, or None if they must not be."""
    return getattr(load_detector(detector), "cache_key", None)


_yunet = cache(YuNet)


@lru_cache(4)
def _scrfd(path: Path, modified: int) -> Detector:
    from facejax.detection.scrfd import Scrfd  # It imports JAX, which YuNet does without.

    return Scrfd(path)

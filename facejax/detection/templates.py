"""Crop templates by name: where a face's landmarks lie in the crops that a model takes or a set is made of."""

from dataclasses import replace

import numpy as np

from facejax.detection.align import Crop, head_crop, resized_landmarks
from facejax.errors import FacejaxError
from facejax.registry import Registry

TEMPLATES: Registry[Crop] = Registry("crop template")
UNNAMED = "orl"  # What a new model is told about crops whose template can be neither read nor measured.


def register_template(name: str, crop: Crop) -> Crop:
    """Let `crop` be named wherever a template is asked for, and return it."""
    if np.shape(crop.landmarks) != (5, 2):
        raise FacejaxError(f"{name}: a template has five landmarks, each (x, y)")
    return TEMPLATES.add(name, crop)


def crop_template(name: str, size: tuple[int, int] | None = None) -> Crop:
    """The registered template of this name.

    Args:
        name: `arcface`, `dlib`, `orl`, `head`, or one of a plugin's.
        size: Another height and width. The template is scaled to cover it, and trimmed evenly.

    >>> crop_template("arcface", (56, 56)).landmarks[0]
    (18.9, 25.6)
    """
    crop = TEMPLATES[name]
    if size is None or tuple(size) == (crop.height, crop.width):
        return crop
    height, width = size
    scale = max(height / crop.height, width / crop.width)
    from_centre = np.array(crop.landmarks) - ((crop.width - 1) / 2, (crop.height - 1) / 2)
    landmarks = scale * from_centre + ((width - 1) / 2, (height - 1) / 2)
    return replace(crop, height=height, width=width, landmarks=tuple((x, y) for x, y in landmarks.round(2).tolist()))


def arcface_crop(height: int, width: int) -> Crop | None:
    """The template that InsightFace uses for this size, if it has one.

    A multiple of 112 is the usual crop, magnified. A multiple of 128 has more room at the sides and below, and
    112 × 96 is SphereFace's narrower one.
    """
    if (height, width) == (112, 96):
        return crop_template("arcface", (height, width))
    if height != width or (height % 112 and height % 128):
        return None
    scale, shift = (height / 112, 0) if height % 112 == 0 else (height / 128, 8)
    landmarks = tuple(((x + shift) * scale, y * scale) for x, y in _ARCFACE)
    return Crop(height, width, landmarks, black_border=True)


def closest_template(landmarks: np.ndarray) -> str:
    """The template whose landmarks lie nearest to these, which are in shares of an image's width and height."""
    return min(TEMPLATES.names(), key=lambda name: np.linalg.norm(_in_shares(TEMPLATES[name]) - landmarks))


def same_framing(first: Crop, second: Crop) -> bool:
    """Whether resizing one kind of crop gives the other, judging by the eyes."""
    return bool(np.abs(_in_shares(first) - _in_shares(second))[:2].max() < 0.02)


def precut_crop(name: str, height: int, width: int) -> Crop:
    """The input of a model that trains on whole crops of this template, resized."""
    if name == "orl":
        return head_crop(height, width, precut=True)
    landmarks = resized_landmarks(TEMPLATES[name], height, width).round(2)
    return Crop(height, width, tuple((x, y) for x, y in landmarks.tolist()), precut=True)


def _in_shares(crop: Crop) -> np.ndarray:
    return (np.array(crop.landmarks) + 0.5) / (crop.width, crop.height)


# InsightFace's, which most of today's networks and sets use (Deng et al. 2019).
_ARCFACE = ((38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041))
register_template("arcface", Crop(112, 112, _ARCFACE, black_border=True))
# Where YuNet's landmarks fall, in the median, in the crops that dlib's own aligner makes of LFW View 1.
register_template("dlib", Crop(150, 150, ((45.2, 46.9), (102.0, 47.1), (73.5, 79.3), (49.5, 103.5), (97.7, 103.7))))
register_template("orl", head_crop(112, 92, precut=True))
register_template("head", head_crop(80, 64))  # The whole head, with room for DeepID's patches.

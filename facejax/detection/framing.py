"""Whether an image that is said to be a crop is one."""

import math

import numpy as np

from facejax.detection.align import Crop, moved, resized_landmarks, similarity
from facejax.detection.appearance import Quality, worst
from facejax.detection.face import Detector, Face
from facejax.errors import PhotoError
from facejax.io.images import Pixels

_PLAIN = 0.8  # A detector's score.
_MISPLACED = 0.45  # How far landmarks may lie from a crop's, as a share of their distance from the face's middle.
_BY_STRETCH = ((0.05, 0.25, 0.7), (1, 0.7, 0))  # The log of the change in proportions, and the quality that is left.


def check_framing(image: Pixels, name: str, crop: Crop, detect: Detector) -> None:
    """Refuse an image whose face lies elsewhere than the crop's.

    A model that was trained on ready-made crops takes any, since their framing may never have been measured.
    """
    if crop.precut:
        return
    faces = detect(image)
    expected = resized_landmarks(crop, *image.shape[:2])
    if any(face.score >= _PLAIN for face in faces) and not any(_lies_at(face, expected) for face in faces):
        raise PhotoError(f"{name}: not a crop of that kind, since its face lies elsewhere; give it as a photograph")


def undistorted(image: Pixels, crop: Crop) -> Quality:
    """The quality that is left of a face once the image has the crop's proportions. Stretched faces look alike."""
    if crop.precut:  # Such a model was trained on stretched ones.
        return Quality(1.0)
    stretch = abs(math.log(image.shape[0] * crop.width / (image.shape[1] * crop.height)))
    return worst(Quality(float(np.interp(stretch, *_BY_STRETCH)), "not framed as the model needs"))


def _lies_at(face: Face, expected: np.ndarray) -> bool:
    """Whether its landmarks are about as expected, in their place, size and lean."""
    offsets = moved(face.landmarks, similarity(face.landmarks, expected)) - face.landmarks
    spread = np.linalg.norm(expected - expected.mean(0), axis=1).mean()
    return bool(np.linalg.norm(offsets, axis=1).mean() < _MISPLACED * spread)

"""What comparing raw pixels scores, for a trained model to be measured against."""

from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from facejax.data.faceset import FaceSet
from facejax.data.pairs import Pairs
from facejax.evaluation.metrics import verification_metrics

_THUMBNAIL = (20, 24)  # Width and height.
_PROBES_AT_ONCE = 256


def pixel_verification(faces: FaceSet, pairs: Pairs) -> dict[str, Any]:
    """The verification metrics of the cosine distance between thumbnails."""
    first, second = _thumbnails(faces)[pairs.indices.T]
    return verification_metrics(1 - np.sum(first * second, 1), pairs)


def pixel_rank_1(gallery: FaceSet, probes: FaceSet) -> float:
    """The share of probes whose most similar thumbnail in the gallery is of their own person."""
    stored = _thumbnails(gallery)
    blocks = np.split(_thumbnails(probes), range(_PROBES_AT_ONCE, len(probes), _PROBES_AT_ONCE))
    nearest = np.concatenate([np.argmax(block @ stored.T, 1) for block in blocks])
    return float(np.mean(gallery.people[nearest] == probes.people))


def _thumbnails(faces: FaceSet) -> Float[np.ndarray, "n pixels"]:
    """Small and grey, each less its mean and scaled to length 1."""
    small = (cv2.resize(crop, _THUMBNAIL, interpolation=cv2.INTER_AREA) for crop in faces.each_crop())
    grey = np.array([image.mean(2).ravel() for image in small], np.float32)
    centred = grey - grey.mean(1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-12)

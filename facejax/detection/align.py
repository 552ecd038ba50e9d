"""Similarity alignment: from landmarks in a photograph to a model's input."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from facejax.io.images import Pixels


@dataclass(frozen=True)
class Crop:
    """The input that a model expects: its size, and where the landmarks belong in it.

    Landmarks are (x, y) of the image-left eye, the other eye, the nose, and the two corners of the mouth.
    """

    height: int
    width: int
    landmarks: tuple[tuple[float, float], ...]
    by_eyes: bool = False  # Align by the eyes alone, taken from eye files where there are any.
    precut: bool = False  # The model was trained on ready-made crops, and takes a thumbnail that a face fills as one.
    black_border: bool = False  # Beyond the photograph's edge the crop is black, where it would else repeat that edge.


def mean_face(eye_distance: float, centre: tuple[float, float]) -> Float[np.ndarray, "5 2"]:
    """The landmarks of an upright face with `centre` between its eyes."""
    return np.array([(-0.5, 0.0), (0.5, 0.0), (0.0, 0.57), (-0.43, 1.08), (0.43, 1.08)]) * eye_distance + centre


def head_crop(height: int, width: int, *, by_eyes: bool = False, precut: bool = False, zoom: float = 1.0) -> Crop:
    """A crop of the head with room around it, which `zoom` narrows; or, for ready-made crops, framed like ORL."""
    eye_distance, eye_level = (0.385, 0.46) if precut else (0.31 * zoom, 0.43)
    points = mean_face(eye_distance * width, ((width - 1) / 2, eye_level * height))
    return Crop(height, width, tuple((x, y) for x, y in points.round(2).tolist()), by_eyes, precut)


def similarity(source: Float[np.ndarray, "n 2"], target: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "2 3"]:
    """The rotation, scale and shift that take `source` closest to `target`, in least squares."""
    z = source @ (1, 1j)
    w = target @ (1, 1j)
    centred = z - z.mean()
    turn = np.vdot(centred, w - w.mean()) / np.vdot(centred, centred)
    shift = w.mean() - turn * z.mean()
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def warp(
    image: Pixels,
    matrix: Float[np.ndarray, "2 3"],
    height: int,
    width: int,
    black_border: bool = False,
    most_samples: int | None = None,
) -> Pixels:
    """Resample through a similarity. Shrinking averages pixels, so a large face does not alias.

    `most_samples` limits how many are averaged along each side of a pixel.
    """
    most_samples = most_samples or max(1, 2 * max(image.shape) // width)
    oversample = int(np.clip(np.ceil(0.8 / np.hypot(*matrix[0, :2])), 1, most_samples))
    fine = matrix * oversample
    fine[:, 2] += (oversample - 1) / 2
    size = (width * oversample, height * oversample)
    border = cv2.BORDER_CONSTANT if black_border else cv2.BORDER_REPLICATE
    warped = cv2.warpAffine(image, fine, size, flags=cv2.INTER_LINEAR, borderMode=border)
    return resize(warped, height, width)


def resize(image: Pixels, height: int, width: int) -> Pixels:
    """The image at this size. Shrinking averages pixels."""
    shrinking = height * width < image.shape[0] * image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def align(image: Pixels, landmarks: Float[np.ndarray, "n 2"], crop: Crop) -> Pixels:
    """Cut out the face with these landmarks: all five, or the two eyes."""
    points = landmarks[:2] if crop.by_eyes else landmarks
    matrix = similarity(points, np.array(crop.landmarks[: len(points)]))
    return warp(image, matrix, crop.height, crop.width, crop.black_border)


def moved(points: Float[np.ndarray, "n 2"], matrix: Float[np.ndarray, "2 3"]) -> Float[np.ndarray, "n 2"]:
    """Where a similarity takes these points."""
    return points @ matrix[:, :2].T + matrix[:, 2]


def resized_landmarks(crop: Crop, height: int, width: int) -> Float[np.ndarray, "5 2"]:
    """Where the crop's landmarks are once it is resized."""
    return (np.array(crop.landmarks) + 0.5) * (width / crop.width, height / crop.height) - 0.5

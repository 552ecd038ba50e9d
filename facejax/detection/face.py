"""A detected face, its geometry, and what a detector is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from facejax.detection.align import mean_face, moved
from facejax.io.images import Pixels

_MIRRORED = [1, 0, 2, 4, 3]
_EYES_IN_BOX = 0.41  # The distance between the eyes of a frontal face, as a share of its box's size.


@dataclass(frozen=True, eq=False)
class Face:
    """A face in the upright photograph. The landmarks are in the order that `Crop` gives."""

    box: Float[np.ndarray, "4"]  # x1, y1, x2, y2
    landmarks: Float[np.ndarray, "5 2"]
    score: float

    @property
    def area(self) -> float:
        """Of the box, in pixels."""
        return float((self.box[2] - self.box[0]) * (self.box[3] - self.box[1]))

    @property
    def size(self) -> float:
        """The side of a square of that area."""
        return max(1.0, self.area) ** 0.5

    @property
    def centre(self) -> Float[np.ndarray, "2"]:
        """Of the box."""
        return (self.box[:2] + self.box[2:]) / 2

    @property
    def roll(self) -> float:
        """By how many radians it leans clockwise."""
        right, down = self._eyes_to_mouth
        return float(np.arctan2(-right, down))

    @property
    def quarter_turns(self) -> int:
        """The anticlockwise right angles, from 0 to 3, that bring it nearest to upright."""
        return round(self.roll / (np.pi / 2)) % 4

    @property
    def eye_ratio(self) -> float:
        """The distance between the eyes over that from them to the mouth: about 0.9 from the front, 0.4 in profile."""
        return float(np.hypot(*(self.landmarks[1] - self.landmarks[0])) / (np.hypot(*self._eyes_to_mouth) + 1e-9))

    @property
    def _eyes_to_mouth(self) -> Float[np.ndarray, "2"]:
        return (self.landmarks[3] + self.landmarks[4] - self.landmarks[0] - self.landmarks[1]) / 2

    def covers(self, point: np.ndarray) -> bool:
        """Whether (x, y) lies in the box."""
        return bool(np.all((self.box[:2] <= point) & (point <= self.box[2:])))

    def landmarks_if_turned(self, angle: float) -> Float[np.ndarray, "5 2"]:
        """Those of a frontal face in this box, that leans by `angle` radians more."""
        upright = mean_face(_EYES_IN_BOX * self.size, (0, -0.3 * _EYES_IN_BOX * self.size))
        return moved(upright, cv2.getRotationMatrix2D((0, 0), -np.degrees(self.roll + angle), 1)) + self.centre


# Gives the faces in an RGB array, largest first. Threads share it. If it has a `cache_key`, which must change
# whenever its detections do, a set's detections and crops are cached under that.
Detector = Callable[[Pixels], Sequence[Face]]


def mean_of(faces: Sequence[Face]) -> Face:
    """Several detections of one face, averaged."""
    return Face(
        np.add.reduce([face.box for face in faces]) / len(faces),
        np.add.reduce([face.landmarks for face in faces]) / len(faces),
        sum(face.score for face in faces) / len(faces),
    )


def mirrored(face: Face, width: int) -> Face:
    """The face in the mirror image of an image of this width."""
    left, top, right, bottom = face.box
    landmarks = face.landmarks * (-1, 1) + (width - 1, 0)
    return Face(np.array([width - right, top, width - left, bottom]), landmarks[_MIRRORED], face.score)


def mapped_back(face: Face, matrix: Float[np.ndarray, "2 3"]) -> Face:
    """Where a face that was found after the similarity `matrix` lies in the original image."""
    inverse = cv2.invertAffineTransform(matrix)
    cosine, sine = np.abs(inverse[0, :2])
    half = (face.box[2:] - face.box[:2]) / 2 * np.hypot(cosine, sine)
    half = half[::-1] if sine > cosine else half
    centre = moved(face.centre, inverse)
    return Face(np.concatenate([centre - half, centre + half]), moved(face.landmarks, inverse), face.score)


def turned_back(face: Face, shape: tuple[int, ...], turns: int) -> Face:
    """Where a face that was found in `np.rot90(image, turns)` lies in the image, which has this shape."""
    bottom, right = shape[0] - 1, shape[1] - 1
    matrices = (
        [[1, 0, 0], [0, 1, 0]],
        [[0, 1, 0], [-1, 0, right]],
        [[-1, 0, right], [0, -1, bottom]],
        [[0, -1, bottom], [1, 0, 0]],
    )
    return mapped_back(face, np.array(matrices[turns], float)) if turns else face


def distinct(faces: Sequence[Face]) -> list[Face]:
    """Each face once, by its best detection, and the best first. One that is half hidden behind another counts."""
    ranked = sorted(faces, key=lambda face: -face.score)
    boxes = np.reshape([face.box for face in ranked], (-1, 4))
    areas = np.array([face.area for face in ranked])
    left = np.ones(len(ranked), bool)
    kept = []
    for number, face in enumerate(ranked):
        if left[number]:
            kept.append(face)
            shared = np.maximum(0, np.minimum(boxes[:, 2:], face.box[2:]) - np.maximum(boxes[:, :2], face.box[:2]))
            shared = shared.prod(1)
            much_the_same = shared > 0.35 * (areas + face.area - shared)
            left &= ~(much_the_same | (shared > 0.6 * np.minimum(areas, face.area)))
    return kept

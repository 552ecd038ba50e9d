"""A detected face, and what a detector is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from facejax.io.images import Pixels


@dataclass(frozen=True, eq=False)
class Face:
    """A face in the upright photograph. The landmarks are in the order that `Crop` gives."""

    box: Float[np.ndarray, "4"]  # x1, y1, x2, y2
    landmarks: Float[np.ndarray, "5 2"]
    score: float

    @property
    def area(self) -> float:
        """Of the box, in pixels."""
        return float(np.prod(self.box[2:] - self.box[:2]))

    def covers(self, point: np.ndarray) -> bool:
        """Whether (x, y) lies in the box."""
        return bool(np.all((self.box[:2] <= point) & (point <= self.box[2:])))


# Gives the faces in an RGB array, largest first. Threads share it. If it has a `cache_key`, which must change
# whenever its detections do, a set's detections and crops are cached under that.
Detector = Callable[[Pixels], Sequence[Face]]

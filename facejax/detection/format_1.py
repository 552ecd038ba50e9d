"""The faces that runs of format 1 were made from. Their checkpoints belong to just these, so they resume with them."""

from dataclasses import replace

import numpy as np

from facejax.detection.face import Face, mean_of
from facejax.detection.yunet import LEVELS
from facejax.detection.yunet_network import YuNetNetwork
from facejax.io.images import Pixels

_LEAST_SCORE = 0.8


class Format1Detector:
    """YuNet on the upright photograph, with one close-up and its mirror image."""

    cache_key = "1"

    def __init__(self) -> None:
        self._network = YuNetNetwork(quick=False)

    def __call__(self, image: Pixels) -> list[Face]:
        """The faces, largest first."""
        if min(image.shape[:2]) < 16:
            return []
        faces: list[Face] = []
        for longest in LEVELS:
            for face in self._network.search(image, longest):
                if any(_same_face(face, other) for other in faces):
                    continue
                views = self._network.close_ups(image, face.landmarks, black_border=False)
                closer = replace(mean_of(views), box=face.box) if len(views) == 2 else face
                if closer.score >= _LEAST_SCORE:
                    faces.append(closer)
            if max(image.shape) <= 1.25 * longest:
                break
        return sorted(faces, key=lambda face: -face.area)


def _same_face(a: Face, b: Face) -> bool:
    shared = np.maximum(0, np.minimum(a.box[2:], b.box[2:]) - np.maximum(a.box[:2], b.box[:2])).prod()
    small, large = sorted((a.area, b.area))
    return bool(shared > 0.5 * (small + large - shared) or (shared > 0.6 * small and small < 0.6 * large))

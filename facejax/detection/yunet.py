"""Face detection with five landmarks: YuNet (Wu, Peng and Yu 2023), through OpenCV."""

import threading
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from facejax.detection.align import mean_face, resize, similarity, warp
from facejax.detection.face import Face
from facejax.io.downloads import Download, fetch
from facejax.io.images import Pixels

YUNET = Download(
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    "hf:opencv/face_detection_yunet",
)
MIN_SCORE = 0.8
_LEVELS = (256, 1024, 2560)  # YuNet knows faces of 10 to 300 pixels, so it sees a photograph at these sizes.
_CLOSE_UP = 96
_CLOSE_UP_LANDMARKS = mean_face(24, (48, 40.8))
_MIRRORED = [1, 0, 2, 4, 3]
_LOG_ERRORS = 2
_LOADING = threading.Lock()


class YuNet:
    """Finds each face once, whatever its size. Threads may share one."""

    cache_key = "1"  # Raise it when detections change.

    def __init__(self) -> None:
        self._local = threading.local()

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.fromfile(fetch(YUNET), np.uint8)  # OpenCV itself cannot open every path on Windows.

    def __call__(self, image: Pixels) -> list[Face]:
        """The faces, largest first."""
        if min(image.shape[:2]) < 16:
            return []
        faces: list[Face] = []
        for longest in _LEVELS:
            for candidate in self._search(image, longest):
                if not any(_same_face(candidate, face) for face in faces):
                    face = self._look_closer(image, candidate)
                    if face.score >= MIN_SCORE and not any(_same_face(face, other) for other in faces):
                        faces.append(face)
            if max(image.shape) <= 1.25 * longest:
                break
        return sorted(faces, key=lambda face: -face.area)

    def _search(self, image: Pixels, longest: int) -> list[Face]:
        shape = np.array(image.shape[:2])
        small = np.maximum(1, np.rint(shape * min(1, longest / shape.max()))).astype(int)
        scale = (shape / small)[::-1]
        return [
            Face(
                np.r_[row[:2], row[:2] + row[2:4]] * np.tile(scale, 2), row[4:14].reshape(5, 2) * scale, float(row[14])
            )
            for row in self._run(resize(image, *small), "search")
        ]

    def _look_closer(self, image: Pixels, face: Face) -> Face:
        """Detect again on an upright close-up and its mirror image, which steadies the landmarks and the score."""
        matrix = similarity(face.landmarks, _CLOSE_UP_LANDMARKS)
        close_up = warp(image, matrix, _CLOSE_UP, _CLOSE_UP)
        views = []
        for view in (close_up, close_up[:, ::-1]):
            rows = self._run(view, "close-up")
            rows = rows[np.all(np.abs(rows[:, :2] + rows[:, 2:4] / 2 - _CLOSE_UP / 2) < _CLOSE_UP / 6, axis=1)]
            if not len(rows):
                return face
            views.append(rows[0])
        points, mirrored = (row[4:14].reshape(5, 2) for row in views)
        points = (points + (mirrored * (-1, 1) + (_CLOSE_UP - 1, 0))[_MIRRORED]) / 2
        landmarks = np.linalg.solve(matrix[:, :2], (points - matrix[:, 2]).T).T
        return Face(face.box, landmarks, float(views[0][14] + views[1][14]) / 2)

    def _new_network(self) -> Any:
        """OpenCV 5 warns about a setting of its own as it makes one, so its warnings are off for that moment."""
        logging: Any = getattr(cv2.utils, "logging", cv2)  # OpenCV 4.13 moved them.
        with _LOADING:
            level = logging.getLogLevel()
            logging.setLogLevel(min(level, _LOG_ERRORS))
            try:
                return cv2.FaceDetectorYN.create(
                    "onnx", self._weights, np.empty(0, np.uint8), (32, 32), score_threshold=0.5, nms_threshold=0.5
                )
            finally:
                logging.setLogLevel(level)

    def _run(self, image: Pixels, purpose: str) -> Float[np.ndarray, "faces 15"]:
        # A network is not thread-safe, and plans its memory anew for each size: keep one per thread and purpose.
        networks = vars(self._local)
        if purpose not in networks:
            networks[purpose] = self._new_network()
        height, width = image.shape[:2]
        padded = cv2.copyMakeBorder(image, 0, max(0, 64 - height), 0, max(0, 64 - width), cv2.BORDER_CONSTANT)
        networks[purpose].setInputSize(padded.shape[1::-1])
        rows = networks[purpose].detect(cv2.cvtColor(padded, cv2.COLOR_RGB2BGR))[1]
        return np.empty((0, 15)) if rows is None else rows.astype(float)


def _same_face(a: Face, b: Face) -> bool:
    """Much the same box, or one that is a mere part of the other. A face half hidden behind another is neither."""
    shared = np.maximum(0, np.minimum(a.box[2:], b.box[2:]) - np.maximum(a.box[:2], b.box[:2])).prod()
    small, large = sorted((a.area, b.area))
    return bool(shared > 0.5 * (small + large - shared) or (shared > 0.6 * small and small < 0.6 * large))

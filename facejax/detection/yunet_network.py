"""One pass of YuNet (Wu, Peng and Yu 2023) over an image or a close-up, through OpenCV."""

import threading
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from facejax.detection.align import mean_face, resize, similarity, warp
from facejax.detection.face import Face, mapped_back, mirrored
from facejax.io.downloads import Download, fetch
from facejax.io.images import Pixels

YUNET = Download(
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    "hf:opencv/face_detection_yunet",
)
LEAST_SCORE = 0.5  # Of a candidate.
_EYE_DISTANCE = 24  # In a close-up.
_MOST_SAMPLES = 4  # Across each pixel of a close-up.
_LOG_ERRORS = 2
_LOADING = threading.Lock()


class YuNetNetwork:
    """Threads may share one. Its weights are fetched on first use.

    With `quick`, a large image is shrunk without averaging every pixel, which is up to ten times as fast.
    """

    def __init__(self, quick: bool = True) -> None:
        self._quick = quick
        # A network is not thread-safe, and plans its memory anew for each size: keep those not in use, by purpose.
        self._idle: dict[str, list[Any]] = {}

    def search(self, image: Pixels, longest: int, margin: int = 0) -> list[Face]:
        """Candidates, the likeliest first, in the image shrunk to at most `longest` and given a black margin."""
        shape = np.array(image.shape[:2])
        small = np.maximum(1, np.rint(shape * min(1, longest / shape.max()))).astype(int)
        scale = (shape / small)[::-1]
        shrunk = (_shrunk_quickly if self._quick else resize)(image, *small)
        framed = cv2.copyMakeBorder(shrunk, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
        return [
            Face((face.box - margin) * np.tile(scale, 2), (face.landmarks - margin) * scale, face.score)
            for face in self._run(framed, f"search at {longest}")
        ]

    def close_ups(
        self,
        image: Pixels,
        landmarks: Float[np.ndarray, "5 2"],
        side: int = 96,
        mirrors: tuple[bool, ...] = (False, True),
        black_border: bool = True,
    ) -> list[Face]:
        """The face with these landmarks, detected again upright in a square: once for each view that shows it."""
        matrix = similarity(landmarks, mean_face(_EYE_DISTANCE, (side / 2, side / 2 - 0.3 * _EYE_DISTANCE)))
        close_up = warp(image, matrix, side, side, black_border, _MOST_SAMPLES if self._quick else None)
        seen = []
        for mirror in mirrors:
            faces = self._run(close_up[:, ::-1] if mirror else close_up, f"close-up of {side}")
            if central := [face for face in faces if np.abs(face.centre - side / 2).max() < side / 6]:
                seen.append(mapped_back(mirrored(central[0], side) if mirror else central[0], matrix))
        return seen

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.fromfile(fetch(YUNET), np.uint8)  # OpenCV itself cannot open every path on Windows.

    def _new_network(self) -> Any:
        """OpenCV 5 warns about a setting of its own as it makes one, so its warnings are off for that moment."""
        logging: Any = getattr(cv2.utils, "logging", cv2)  # OpenCV 4.13 moved them.
        with _LOADING:
            level = logging.getLogLevel()
            logging.setLogLevel(min(level, _LOG_ERRORS))
            try:
                return cv2.FaceDetectorYN.create(
                    "onnx", self._weights, np.empty(0, np.uint8), (32, 32), LEAST_SCORE, nms_threshold=0.5
                )
            finally:
                logging.setLogLevel(level)

    def _run(self, image: Pixels, purpose: str) -> list[Face]:
        idle = self._idle.setdefault(purpose, [])
        try:
            network = idle.pop()
        except IndexError:
            network = self._new_network()
        height, width = image.shape[:2]
        padded = cv2.copyMakeBorder(image, 0, max(0, 64 - height), 0, max(0, 64 - width), cv2.BORDER_CONSTANT)
        network.setInputSize(padded.shape[1::-1])
        rows = network.detect(cv2.cvtColor(padded, cv2.COLOR_RGB2BGR))[1]
        idle.append(network)
        return [
            Face(np.r_[row[:2], row[:2] + row[2:4]], row[4:14].reshape(5, 2), float(row[14]))
            for row in (() if rows is None else rows.astype(float))
        ]


def _shrunk_quickly(image: Pixels, height: int, width: int) -> Pixels:
    """By halves, for which OpenCV has a fast way, and then by interpolation."""
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)

"""Face detection with five landmarks by SCRFD (Guo et al. 2021), from an ONNX file that the user brings."""

from pathlib import Path

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from facejax.detection.align import resize
from facejax.detection.face import Face
from facejax.errors import FacejaxError
from facejax.interop.onnx_reader import about, read_onnx
from facejax.io.downloads import sha256
from facejax.io.images import Pixels
from facejax.ops.compiling import jit_inference
from facejax.process import refuse_if_forked

OUTPUTS = 9  # Scores, boxes and landmarks, at each of three strides.
_VERSION = 1
_SIDE = 640  # Of the square that a network of no fixed size is shown.
_STRIDES = (8, 16, 32)
_ANCHORS = 2  # In each cell.
_MIN_SCORE = 0.5
_MOST_OVERLAP = 0.4
_SHRINKINGS = (1, 2, 4)  # It misses a face that fills the square, so an image without one is tried smaller.


class Scrfd:
    """It takes both export forms: of any size without a batch axis, and of a fixed size with one."""

    def __init__(self, path: Path) -> None:
        file = read_onnx(path)
        self.cache_key = f"{_VERSION}-{sha256(path)[:16]}"
        self._graph = file.graph
        self._variables = jax.device_put(file.variables)
        self._run = jit_inference()(self._predictions)
        with about(path):
            if len(file.graph.outputs) != OUTPUTS or len(file.input_shape) != 4:
                raise FacejaxError(
                    f"not an SCRFD detector with landmarks, which has {OUTPUTS} outputs; this has "
                    f"{len(file.graph.outputs)}"
                )
            self._shape = (file.input_shape[2] or _SIDE, file.input_shape[3] or _SIDE)
            canvas = jax.ShapeDtypeStruct((*self._shape, 3), np.uint8)
            rows = len(jax.eval_shape(self._predictions, self._variables, canvas))
            self._centres, self._strides = _anchors(*self._shape)
            if rows != len(self._centres):
                raise FacejaxError(f"not an SCRFD detector: it scores {rows} places, not {len(self._centres)}")

    def __call__(self, image: Pixels) -> list[Face]:
        """The faces, largest first."""
        refuse_if_forked()
        for shrinking in _SHRINKINGS:
            if faces := self._search(image, shrinking):
                break
        return sorted(faces, key=lambda face: -face.area)

    def _search(self, image: Pixels, shrinking: int) -> list[Face]:
        shape = np.array(image.shape[:2])
        small = np.maximum(1, shape * (self._shape / shape).min() / shrinking).astype(int)
        top, left = (self._shape - small) // 2 if shrinking > 1 else (0, 0)
        canvas = np.zeros((*self._shape, 3), np.uint8)
        canvas[top : top + small[0], left : left + small[1]] = resize(image, *small)
        predictions = np.asarray(self._run(self._variables, canvas), float)

        likely = predictions[:, 0] >= _MIN_SCORE
        scores = predictions[likely, 0]
        offsets = predictions[likely, 1:].reshape(-1, 7, 2) * self._strides[likely, None, None]
        offsets[:, 0] *= -1  # The distances to a box's left and top.
        points = (self._centres[likely, None] + offsets - (left, top)) * (shape / small)[::-1]
        corners_and_sizes = np.concatenate([points[:, 0], points[:, 1] - points[:, 0]], 1)
        kept = cv2.dnn.NMSBoxes(corners_and_sizes.tolist(), scores.tolist(), 0, _MOST_OVERLAP)
        return [Face(points[i, :2].ravel(), points[i, 2:], float(scores[i])) for i in kept]

    def _predictions(self, variables: dict[str, dict[str, Array]], canvas: Array) -> Float[Array, "anchors 15"]:
        """For each anchor, a score, four distances to the box's sides, and five offsets, in units of its stride."""
        x = (canvas.astype(jnp.float32) - 127.5) / 128
        with jax.default_matmul_precision("highest"):
            outputs = self._graph.run(variables, x.transpose(2, 0, 1)[None])
        tables = sorted((output.reshape(-1, output.shape[-1]) for output in outputs), key=lambda table: -len(table))
        kinds = [[table for table in tables if table.shape[1] == width] for width in (1, 4, 10)]
        if any(len(kind) != len(_STRIDES) for kind in kinds):
            raise FacejaxError("not an SCRFD detector: its outputs are not scores, boxes and landmarks")
        return jnp.concatenate([jnp.concatenate(kind) for kind in kinds], 1)


def _anchors(height: int, width: int) -> tuple[Float[np.ndarray, "anchors 2"], Float[np.ndarray, " anchors"]]:
    """Each anchor's (x, y) and stride, in the order of the network's outputs."""
    centres = []
    strides = []
    for stride in _STRIDES:
        ys, xs = np.mgrid[0:height:stride, 0:width:stride]
        centres.append(np.stack([xs.ravel(), ys.ravel()], 1).repeat(_ANCHORS, 0))
        strides.append(np.full(len(centres[-1]), stride))
    return np.concatenate(centres), np.concatenate(strides)

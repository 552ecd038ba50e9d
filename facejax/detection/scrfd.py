"""Face detection with five landmarks by SCRFD (Guo et al. 2021), from an ONNX file that the user brings."""

from functools import cache
from pathlib import Path

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from facejax.detection.align import resize
from facejax.detection.face import Face, turned_back
from facejax.errors import FacejaxError
from facejax.interop.onnx_reader import about, read_onnx
from facejax.io.downloads import sha256
from facejax.io.images import Pixels
from facejax.ops.compiling import jit_inference
from facejax.process import refuse_if_forked

OUTPUTS = 9  # Scores, boxes and landmarks, at each of three strides.
_VERSION = 3
_SIDE = 640  # Of the square that a network of no fixed size is shown.
_STRIDES = (8, 16, 32)
_ANCHORS = 2  # In each cell.
_MIN_SCORE = 0.5
_MOST_OVERLAP = 0.4
# It misses or misplaces a face that fills the square, so it first glances at the image, small and with a margin.
_GLANCE = 160
_GLANCE_CANVAS = (256, 256)
_FILLS = 0.65  # A face that spans this share of the image leaves no room for others.
_LARGE = 0.4  # From this share on, the glance places a face better.
_DOUBTFUL = 0.7  # Without a face that scores this, the image may be on its side.
_LEAST_GAIN = 0.1  # By which it must then score better turned.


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
            rows = self._rows(self._shape)
            if rows != len(_anchors(*self._shape)[0]):
                raise FacejaxError(f"not an SCRFD detector: it scores {rows} places")
        self._glance_canvas = _GLANCE_CANVAS if self._takes(_GLANCE_CANVAS) else self._shape

    def __call__(self, image: Pixels) -> list[Face]:
        """The faces, largest first."""
        refuse_if_forked()
        glanced = self._search(image, self._glance_canvas, _GLANCE)
        faces = self._all_faces(image, glanced)
        if _best_score(faces) < _DOUBTFUL:
            views = {turns: np.ascontiguousarray(np.rot90(image, turns)) for turns in (1, 2, 3)}
            glances = {turns: self._search(view, self._glance_canvas, _GLANCE) for turns, view in views.items()}
            turns = max(glances, key=lambda turns: _best_score(glances[turns]))
            if _best_score(glances[turns]) >= max(_DOUBTFUL, _best_score(faces) + _LEAST_GAIN):
                turned = self._all_faces(views[turns], glances[turns])
                faces = [turned_back(face, image.shape, turns) for face in turned]
        return sorted(faces, key=lambda face: -face.area)

    def _all_faces(self, image: Pixels, glanced: list[Face]) -> list[Face]:
        """The large faces of a glance, and the others from a search: on the same canvas, if the image fits that."""
        large = [face for face in glanced if _span(face, image) >= _LARGE]
        if any(_span(face, image) >= _FILLS for face in large):
            return glanced
        canvas = self._glance_canvas if max(image.shape) <= min(self._glance_canvas) else self._shape
        others = self._search(image, canvas, max(canvas))
        return large + [face for face in others if not any(one.covers(face.centre) for one in large)]

    def _search(self, image: Pixels, canvas_shape: tuple[int, int], longest: int) -> list[Face]:
        """The faces in the image, resized to `longest` or to fit, in the middle of a black canvas."""
        shape = np.array(image.shape[:2])
        small = np.maximum(1, shape * min(longest / shape.max(), (canvas_shape / shape).min())).astype(int)
        top, left = (canvas_shape - small) // 2
        canvas = np.zeros((*canvas_shape, 3), np.uint8)
        canvas[top : top + small[0], left : left + small[1]] = resize(image, *small)
        predictions = np.asarray(self._run(self._variables, canvas), float)

        centres, strides = _anchors(*canvas_shape)
        likely = predictions[:, 0] >= _MIN_SCORE
        scores = predictions[likely, 0]
        offsets = predictions[likely, 1:].reshape(-1, 7, 2) * strides[likely, None, None]
        offsets[:, 0] *= -1  # The distances to a box's left and top.
        points = (centres[likely, None] + offsets - (left, top)) * (shape / small)[::-1]
        corners_and_sizes = np.concatenate([points[:, 0], points[:, 1] - points[:, 0]], 1)
        kept = cv2.dnn.NMSBoxes(corners_and_sizes.tolist(), scores.tolist(), 0, _MOST_OVERLAP)
        return [Face(points[i, :2].ravel(), points[i, 2:], float(scores[i])) for i in kept]

    def _rows(self, canvas_shape: tuple[int, int]) -> int:
        canvas = jax.ShapeDtypeStruct((*canvas_shape, 3), np.uint8)
        return len(jax.eval_shape(self._predictions, self._variables, canvas))

    def _takes(self, canvas_shape: tuple[int, int]) -> bool:
        """Most exports that declare a fixed size run at any, but some have it built into their reshapes."""
        try:
            return self._rows(canvas_shape) == len(_anchors(*canvas_shape)[0])
        except FacejaxError, TypeError, ValueError:
            return False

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


def _best_score(faces: list[Face]) -> float:
    return max((face.score for face in faces), default=0.0)


def _span(face: Face, image: Pixels) -> float:
    return float(np.max(face.box[2:] - face.box[:2]) / max(image.shape))


@cache
def _anchors(height: int, width: int) -> tuple[Float[np.ndarray, "anchors 2"], Float[np.ndarray, " anchors"]]:
    """Each anchor's (x, y) and stride, in the order of the network's outputs."""
    centres = []
    strides = []
    for stride in _STRIDES:
        ys, xs = np.mgrid[0:height:stride, 0:width:stride]
        centres.append(np.stack([xs.ravel(), ys.ravel()], 1).repeat(_ANCHORS, 0))
        strides.append(np.full(len(centres[-1]), stride))
    return np.concatenate(centres), np.concatenate(strides)

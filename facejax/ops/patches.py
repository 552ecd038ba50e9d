"""Cutting boxes out of aligned faces, as two matrix products."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from facejax.ops.conv import Maps
from facejax.ops.cpu.xla import reshaped

Box = tuple[float, float, float, float]  # x1, y1, x2, y2, in pixel centres.
POSITIONS = ("face", "eyes", "nose band", "mouth", "left eye", "right eye", "nose", "left mouth", "right mouth")
SCALES = (0.65, 1.0, 1.35)
_LEAST_CONTRAST = 8  # Added to a face's deviation, so that the noise in a flat one is not blown up.
PATCH_NAMES = tuple(f"{position} ×{scale}" for position in POSITIONS for scale in SCALES)


def deepid_boxes(landmarks: Sequence[Sequence[float]]) -> tuple[Box, ...]:
    """DeepID's 27 patches, in the order of `PATCH_NAMES`, for a face with these five landmarks."""
    points = np.array(landmarks)
    eyes = points[:2].mean(0)
    nose = points[2]
    mouth = points[3:].mean(0)
    box_width, box_height = np.array([2.3, 3.0]) * np.linalg.norm(points[1] - points[0])  # A detector's usual box.
    regions = [(0.7 * eyes + 0.3 * mouth, (0.75 * box_height, box_height))]
    regions += [(centre, (0.75 * box_height, 0.5625 * box_height)) for centre in (eyes, nose, mouth)]
    regions += [(centre, (0.6 * box_width, 0.6 * box_width)) for centre in points]
    halves = [(centre, np.array(size) * scale / 2) for centre, size in regions for scale in SCALES]
    return tuple(tuple(np.r_[centre - half, centre + half].round(2).tolist()) for centre, half in halves)


def _resampler(start: Array, stop: Array, count: int, length: int) -> Float[Array, "count length"]:
    """Linear interpolation, widened to an average when shrinking. Beyond the edge, the edge repeats."""
    step = (stop - start) / count
    centres = jnp.clip(start + (jnp.arange(count) + 0.5) * step, 0, length - 1)
    weights = jnp.maximum(0, 1 - jnp.abs(centres[:, None] - jnp.arange(length)) / jnp.maximum(step, 1))
    return weights / weights.sum(1, keepdims=True)


def cut(faces: Maps, box: Float[Array, "4"], size: tuple[int, int]) -> Maps:
    """The same box of every face, resized to `size` (height, width)."""
    channels, height, width, batch = faces.shape
    down = jnp.broadcast_to(_resampler(box[1], box[3], size[0], height), (channels, size[0], height))
    across = jnp.broadcast_to(_resampler(box[0], box[2], size[1], width), (channels * size[0], size[1], width))
    band = down @ faces.reshape(channels, height, -1)
    return (across @ band.reshape(-1, width, batch)).reshape(channels, *size, batch)


def resize(faces: Maps, size: tuple[int, int]) -> Maps:
    """Whole faces at this height and width."""
    _, height, width, _ = faces.shape
    return faces if (height, width) == size else cut(faces, jnp.array([0, 0, width, height]) - 0.5, size)


def to_grey(faces: Float[Array, "... 3"]) -> Float[Array, "..."]:
    """The brightness of RGB pixels, by ITU-R BT.601."""
    return jnp.sum(faces * jnp.array([0.299, 0.587, 0.114]), -1)


def standardise(faces: Float[Array, "batch height width 3"], grey: bool) -> Maps:
    """Give each face zero mean and unit deviation."""
    x = (to_grey(faces)[..., None] if grey else faces).transpose(3, 1, 2, 0)
    rows = reshaped(x, -1, len(faces))
    return reshaped((rows - rows.mean(0)) / (rows.std(0) + _LEAST_CONTRAST), *x.shape)

"""A face's quality as far as its pixels show it, whatever the model."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from facejax.detection.align import mean_face, similarity, warp
from facejax.io.images import Pixels

_EYE_DISTANCE = 40  # In the patch that is measured, which reaches from the eyebrows to below the mouth.
_PATCH = (70, 64)
_IN_PATCH = mean_face(_EYE_DISTANCE, (31.5, 16.5))
_BELOW_EYES = 15  # A row of the patch at half that size.
_TINY = 10  # Pixels between the eyes in the photograph.
_USUAL_CURVATURES = (2.56, 2.95, 3.96, 2.95)  # Of a sharp face: across, at 45°, down and at 135°.
_WINDOW = np.sqrt(np.outer(*map(np.hanning, _PATCH)))
_SHIFTS = np.hypot(*np.meshgrid(*(np.fft.fftfreq(side, 1 / side) for side in _PATCH), indexing="ij"))
_ECHO_SHIFTS = (_SHIFTS >= _EYE_DISTANCE / 8) & (_SHIFTS <= _EYE_DISTANCE / 2)  # Further off, one eye echoes the other.

# Each measure's values, and the qualities that they give. They are set on LFW View 1's training people.
_BY_SHARPNESS = ((0.12, 0.23, 0.35, 0.6), (0.3, 0.42, 0.58, 1))
_BY_ECHO = ((0.052, 0.068), (1, 0.7))
_BY_GRAIN = ((0.4, 1, 3), (1, 0.6, 0.3))
_BY_CONTRAST = ((1, 3, 12), (0, 0.55, 1))
_BY_HIDDEN_EYES = ((0.03, 0.1, 0.3, 0.6, 1), (1, 0.8, 0.62, 0.5, 0.3))
_BY_HIDDEN_MOUTH = ((0.04, 0.12, 0.6), (1, 0.8, 0.7))


class Quality(NamedTuple):
    """How far a match of this face can be trusted: 1 for a good face, and 0 for one that shows nobody."""

    value: float
    flaw: str | None = None  # Below 1, the chief reason. It completes "the face is ...".


def appearance(image: Pixels, landmarks: Float[np.ndarray, "5 2"]) -> Quality:
    """Judge the sharpness, grain and contrast of the face with these landmarks, and whether a part is hidden."""
    matrix = similarity(landmarks, _IN_PATCH)
    fine = cv2.cvtColor(warp(image, matrix, *_PATCH), cv2.COLOR_RGB2GRAY)
    patch = cv2.resize(fine, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).astype(np.float32)
    contrast = float(patch.std())
    by_contrast = Quality(_graded(contrast, _BY_CONTRAST), _why_faint(patch))
    if not by_contrast.value:
        return by_contrast

    tiny = _EYE_DISTANCE / np.hypot(*matrix[0, :2]) < _TINY
    flat = _flat(patch, contrast)
    eyes = _graded(flat[:_BELOW_EYES].mean(), _BY_HIDDEN_EYES)
    mouth = _graded(flat[_BELOW_EYES:].mean(), _BY_HIDDEN_MOUTH)
    cover = "overexposed" if np.mean(patch > 250) > flat.mean() / 2 else "partly hidden"
    return worst(
        by_contrast,
        Quality(_graded(_sharpness(patch), _BY_SHARPNESS), "too small" if tiny else "blurred"),
        Quality(_graded(_echo(fine), _BY_ECHO), "blurred"),
        Quality(_graded(_grain(fine) / contrast, _BY_GRAIN), by_contrast.flaw if by_contrast.value < 1 else "noisy"),
        Quality(max(0.0, eyes + mouth - 1), by_contrast.flaw if by_contrast.value < 1 else cover),
    )


def worst(*qualities: Quality) -> Quality:
    """The lowest of several judgements of one face."""
    lowest = min(qualities, key=lambda quality: quality.value)
    return lowest if lowest.value < 1 else Quality(1.0)


def _why_faint(patch: Float[np.ndarray, "h w"]) -> str:
    if patch.mean() < 50:
        return "too dark"
    return "overexposed" if patch.mean() > 220 and patch.std() > 1 else "blank or faded"


def _sharpness(patch: Float[np.ndarray, "h w"]) -> float:
    """Fine detail in the direction that has least, since a shaken camera blurs only one. It is about 0.9 if sharp.

    It is measured against coarse detail, so that the light does not count.
    """
    smooth, more, most = (cv2.GaussianBlur(patch, (0, 0), sigma) for sigma in (0.7, 2, 4))
    across, down, mixed = (cv2.Sobel(smooth, cv2.CV_32F, *order)[2:-2, 2:-2] for order in ((2, 0), (0, 2), (1, 1)))
    diagonal = (across + down) / 2
    curvatures = (across, diagonal + mixed, down, diagonal - mixed)
    least = min(curvature.std() / usual for curvature, usual in zip(curvatures, _USUAL_CURVATURES, strict=True))
    return float(least / ((more - most).std() + 0.3))


def _echo(patch: np.ndarray) -> float:
    """How plainly the edges repeat a little way off, as in a double image: the cepstrum's peak. About 0.03 if not."""
    spectrum = np.abs(np.fft.rfft2(cv2.Laplacian(patch, cv2.CV_32F) * _WINDOW))
    cepstrum = np.fft.irfft2(np.log(spectrum + 0.1 * spectrum.mean() + 1e-6), patch.shape)
    return float(cepstrum[_ECHO_SHIFTS].max())


def _grain(patch: np.ndarray) -> float:
    """How far a typical pixel stands out from its neighbours."""
    return float(np.median(np.abs(cv2.Laplacian(patch, cv2.CV_32F))))


def _flat(patch: Float[np.ndarray, "h w"], contrast: float) -> np.ndarray:
    """The pixels whose neighbours are all as bright as they are. Skin hardly has any."""
    local_range = cv2.morphologyEx(patch, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return local_range <= max(1, 0.04 * contrast)


def _graded(measure: float, scale: tuple[tuple[float, ...], tuple[float, ...]]) -> float:
    return float(np.interp(measure, *scale))

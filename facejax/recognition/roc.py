"""Error rates at every threshold. A pair is accepted when its distance is at most the threshold."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from facejax.errors import FacejaxError

Distances = Float[np.ndarray, " pairs"]
Same = Bool[np.ndarray, " pairs"]


class Roc(NamedTuple):
    """Every distinct operating point, from accepting nothing to accepting everything."""

    false_accepts: np.ndarray
    true_accepts: np.ndarray
    thresholds: np.ndarray  # Midway between neighbouring distances.


def roc(distances: Distances, same: Same) -> Roc:
    """The receiver operating characteristic of these pairs."""
    if not np.isfinite(distances).all():
        raise FacejaxError("some distances are not finite, so the model cannot be scored")
    if same.all() or not same.any():
        raise FacejaxError("scoring needs pairs of one person and pairs of different people")
    values, which = np.unique(np.asarray(distances, np.float64), return_inverse=True)
    false, true = (np.r_[0, np.cumsum(np.bincount(which[kind], minlength=len(values)))] for kind in (~same, same))
    thresholds = np.r_[np.nextafter(values[0], -np.inf), (values[:-1] + values[1:]) / 2, values[-1]]
    return Roc(false / false[-1], true / true[-1], thresholds)


def best_threshold(distances: Distances, same: Same) -> float:
    """The threshold with the lowest sum of the two error rates; the middle one if several tie."""
    curve = roc(distances, same)
    gain = curve.true_accepts - curve.false_accepts
    best = np.flatnonzero(gain > gain.max() - 1e-12)
    return float(curve.thresholds[best[len(best) // 2]])

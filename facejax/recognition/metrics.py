"""Verification and identification metrics. A pair is accepted when its distance is at most the threshold."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from facejax.errors import FacejaxError

Distances = Float[np.ndarray, " pairs"]
Same = Bool[np.ndarray, " pairs"]


class Roc(NamedTuple):
    """Every distinct operating point, from accepting nothing to accepting everything."""

    false_accepts: np.ndarray
    true_accepts: np.ndarray
    thresholds: np.ndarray  # Midway between neighbouring distances.


def roc(distances: Distances, same: Same) -> Roc:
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


def fold_accuracies(distances: Distances, same: Same, folds: Int[np.ndarray, " pairs"]) -> np.ndarray:
    """The LFW protocol: each fold is judged at the threshold that suits the other folds."""
    distances = np.asarray(distances, np.float64)
    tested = (folds == fold for fold in np.unique(folds))
    return np.array([np.mean((distances[t] <= best_threshold(distances[~t], same[~t])) == same[t]) for t in tested])


def verification_metrics(distances: Distances, same: Same, folds: Int[np.ndarray, " pairs"]) -> dict[str, Any]:
    """Accuracy by the LFW protocol with its standard error, AUC, EER, and true accepts at two false-accept rates."""
    false, true, _ = roc(distances, same)
    accuracies = fold_accuracies(distances, same, folds)
    return {
        "accuracy": float(accuracies.mean()),
        "standard_error": float(accuracies.std(ddof=1) / len(accuracies) ** 0.5),
        "auc": float(np.trapezoid(true, false)),
        "eer": float(np.interp(1, false + true, false)),
        "tar_at_far_1e-2": float(true[false <= 1e-2].max()),
        "tar_at_far_1e-3": float(true[false <= 1e-3].max()),
        "pairs": len(same),
    }


def operating_point(distances: Distances, same: Same, false_accept_rate: float) -> dict[str, float]:
    """The loosest threshold that accepts at most this share of different people's pairs, and its true accepts."""
    if false_accept_rate * (~same).sum() < 1:
        raise FacejaxError(
            f"a false-accept rate of {false_accept_rate} cannot be measured on {(~same).sum()} pairs of different "
            f"people; it takes at least {math.ceil(1 / false_accept_rate)}"
        )
    curve = roc(distances, same)
    point = np.flatnonzero(curve.false_accepts <= false_accept_rate)[-1]
    return {
        "false_accept_rate": false_accept_rate,
        "tar_at_far": float(curve.true_accepts[point]),
        "threshold_at_far": float(curve.thresholds[point]),
    }


def identification_metrics(
    nearest: Int[np.ndarray, "probes k"],
    distances: Float[np.ndarray, " probes"],
    truth: Int[np.ndarray, " probes"],
    threshold: float,
) -> dict[str, Any]:
    """Rank-k and open-set rates, from each probe's nearest people and its distance to the first.

    `truth` is −1 for a stranger. A rate with nobody to measure it on is None.
    """
    known = truth >= 0
    hits, named = (nearest == truth[:, None])[known], distances <= threshold

    def share(flags: np.ndarray) -> float | None:
        return float(flags.mean()) if len(flags) else None

    strangers = np.sort(distances[~known])
    at_one_percent = distances[known] < strangers[len(strangers) // 100] if len(strangers) else None
    return {
        **{f"rank_{k}": share(hits[:, :k].any(1)) for k in (1, 5, 10)},
        "found": share(hits[:, 0] & named[known]),
        "misnamed": share(~hits[:, 0] & named[known]),
        "strangers_named": share(named[~known]),
        "found_at_1pct_strangers_named": None if at_one_percent is None else share(hits[:, 0] & at_one_percent),
        "gallery_threshold": threshold,
        "known_probes": int(known.sum()),
        "stranger_probes": len(strangers),
    }

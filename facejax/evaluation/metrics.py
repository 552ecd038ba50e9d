"""Verification and identification metrics. A pair is accepted when its distance is at most the threshold."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from facejax.data.pairs import FOLDS, Pairs
from facejax.errors import FacejaxError
from facejax.evaluation.intervals import estimate
from facejax.recognition.roc import Distances, Same, best_threshold, roc


def judged_right(distances: Distances, same: Same, folds: Int[np.ndarray, " pairs"]) -> Bool[np.ndarray, " pairs"]:
    """The LFW protocol: each fold is judged at the threshold that suits the other folds."""
    distances = np.asarray(distances, np.float64)
    right = np.empty(len(same), bool)
    for fold in np.unique(folds):
        tested = folds == fold
        threshold = best_threshold(distances[~tested], same[~tested])
        right[tested] = (distances[tested] <= threshold) == same[tested]
    return right


def verification_metrics(distances: Distances, pairs: Pairs) -> dict[str, Any]:
    """Accuracy by the LFW protocol with its interval, AUC, EER, and true accepts at two false-accept rates.

    A rate that these pairs cannot measure has None for its true accepts.
    """
    false, true, _ = roc(distances, pairs.same)
    right = judged_right(distances, pairs.same, pairs.folds)
    figures = estimate(right, pairs.people)._asdict()
    if _folds_share_nobody(pairs):  # As in LFW's View 2, whose protocol asks for the standard error over the folds.
        accuracies = np.array([right[pairs.folds == fold].mean() for fold in np.unique(pairs.folds)])
        figures["standard_error"] = float(accuracies.std(ddof=1) / len(accuracies) ** 0.5)

    def true_accepts_at(rate: float) -> float | None:
        return float(true[false <= rate].max()) if can_measure(rate, (~pairs.same).sum()) else None

    return {
        **figures,
        "auc": float(np.trapezoid(true, false)),
        "eer": float(np.interp(1, false + true, false)),
        "tar_at_far_1e-2": true_accepts_at(1e-2),
        "tar_at_far_1e-3": true_accepts_at(1e-3),
        "pairs": len(pairs),
    }


def _folds_share_nobody(pairs: Pairs) -> bool:
    """Whether there are ten folds or more, each with people of its own."""
    in_folds = [np.unique(pairs.people[pairs.folds == fold]) for fold in np.unique(pairs.folds)]
    return len(in_folds) >= FOLDS and sum(map(len, in_folds)) == len(np.unique(pairs.people))


def can_measure(false_accept_rate: float, negatives: int) -> bool:
    """Whether that rate allows even one false accept among this many trials."""
    return bool(false_accept_rate * negatives >= 1)


def operating_point(distances: Distances, same: Same, false_accept_rate: float) -> dict[str, float]:
    """The loosest threshold that accepts at most this share of different people's pairs, and its true accepts."""
    if not can_measure(false_accept_rate, (~same).sum()):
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
    threshold: float | None,
) -> dict[str, Any]:
    """Rank-k and open-set rates, from each probe's nearest people and its distance to the first.

    `truth` is −1 for a stranger. A rate with too few probes to measure it on, or without a threshold, is None.
    """
    known = truth >= 0
    hits = (nearest == truth[:, None])[known]

    def share(flags: np.ndarray) -> float | None:
        return float(flags.mean()) if len(flags) else None

    def share_named(probes: np.ndarray, counted: np.ndarray | bool = True) -> float | None:
        return None if threshold is None else share(counted & (distances[probes] <= threshold))

    strangers = np.sort(distances[~known])
    at_one_percent = distances[known] < strangers[len(strangers) // 100] if can_measure(0.01, len(strangers)) else None
    return {
        **{f"rank_{k}": share(hits[:, :k].any(1)) for k in (1, 5, 10)},
        "found": share_named(known, hits[:, 0]),
        "misnamed": share_named(known, ~hits[:, 0]),
        "strangers_named": share_named(~known),
        "found_at_1pct_strangers_named": None if at_one_percent is None else share(hits[:, 0] & at_one_percent),
        "gallery_threshold": threshold,
        "known_probes": int(known.sum()),
        "stranger_probes": len(strangers),
    }


def patch_accuracies(features: np.ndarray, pairs: Pairs, names: Sequence[str]) -> dict[str, Any]:
    """By cosine distance, the accuracy of each of DeepID's patches alone, and of the first one, two and so on."""
    by_patch = features.reshape(len(features), len(names), -1)
    by_patch = by_patch / (np.linalg.norm(by_patch, axis=2, keepdims=True) + 1e-12)
    first, second = by_patch[pairs.indices.T]
    distances = 1 - np.einsum("npd,npd->pn", first, second)

    def accuracy(distances: Distances) -> float:
        return float(judged_right(distances, pairs.same, pairs.folds).mean())

    return {
        "patches": {name: accuracy(row) for name, row in zip(names, distances, strict=True)},
        "by_patch_count": [accuracy(row) for row in distances.cumsum(0)],
    }

"""How sure an accuracy is. Trials that share a person succeed and fail together, so it is people who are counted."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int
from scipy.special import stdtrit

LEVEL = 0.95
# With hardly any errors, the data cannot show how errors cluster. This draws the effective number of trials towards
# the number of people in that case, and changes little in any other.
_CAUTION = 0.02


class Estimate(NamedTuple):
    """An accuracy, and the range in which it would lie on other people of the same kind."""

    accuracy: float
    standard_error: float
    interval_low: float
    interval_high: float
    people: int


def estimate(right: np.ndarray, people: Int[np.ndarray, "trials k"], weights: np.ndarray | None = None) -> Estimate:
    """The share of trials that were `right`, with a 95% interval. Each row of `people` says who is in that trial.

    The variance is the jackknife's over people, linearised: the sum of each person's squared share of the error. A
    trial of two people counts for both, which errs on the wide side. The interval is Wilson's, for as many independent
    trials as would have that variance (after Korn and Graubard 1998).
    """
    weights = np.ones(len(right)) if weights is None else weights
    accuracy = float(np.average(right, weights=weights))
    labels = np.sort(np.unique(people, return_inverse=True)[1].reshape(people.shape))
    count = int(labels.max()) + 1
    if count < 2:
        return Estimate(accuracy, 0.5, 0.0, 1.0, count)

    errors = (right - accuracy) * weights / weights.sum()
    first_mention = np.diff(labels, prepend=-1) > 0  # A person counts once in a trial.
    shares = np.bincount(labels.ravel(), (errors[:, None] * first_mention).ravel())
    variance = count / (count - 1) * np.sum(shares**2)

    effective_trials = (accuracy * (1 - accuracy) + _CAUTION / count) / (variance + _CAUTION / count**2)
    low, high = wilson(accuracy, min(effective_trials, len(right)), stdtrit(count - 1, (1 + LEVEL) / 2))
    return Estimate(accuracy, float(np.sqrt(variance)), low, high, count)


def wilson(share: float, trials: float, z: float) -> tuple[float, float]:
    """The true shares from which this one lies within `z` standard deviations (Wilson 1927)."""
    centre = (share + z**2 / (2 * trials)) / (1 + z**2 / trials)
    half = z * np.sqrt(share * (1 - share) / trials + z**2 / (4 * trials**2)) / (1 + z**2 / trials)
    return float(max(0, centre - half)), float(min(1, centre + half))


def interval_text(figures: Mapping[str, Any]) -> str:
    """The interval among these figures, in words.

    >>> interval_text({"interval_low": 0.85, "interval_high": 0.963})
    '85.0% to 96.3%'
    """
    return f"{figures['interval_low']:.1%} to {figures['interval_high']:.1%}"


def accuracy_text(figures: Mapping[str, Any]) -> str:
    """The accuracy among these figures, with its interval."""
    return f"{figures['accuracy']:.1%} (95% interval {interval_text(figures)})"

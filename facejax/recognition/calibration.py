"""Thresholds: one for verifying, and stricter ones as a gallery grows."""

import math
from dataclasses import dataclass

import numpy as np

from facejax.errors import FacejaxError
from facejax.recognition.roc import Distances, Same, best_threshold

FALSE_ACCEPT_RATE = 0.01  # The default share of strangers' faces that a gallery may name.
_SAFETY = 2  # Other people's faces are not the calibration's, so aim this far below the rate that was asked for.


@dataclass(frozen=True)
class Calibration:
    """A model's threshold for one pair, and how close strangers come."""

    threshold: float
    # (log₁₀ of the share of different-person pairs that are this close, distance), rarest first.
    strangers: tuple[tuple[float, float], ...]
    floor: float = 0.0  # The least that the distance can be. A learned score may go below zero.

    def distance_at(self, rate: float) -> float:
        """The distance within which two strangers fall with probability `rate`.

        Below what was measured, the last tenfold step of the rate repeats: near the floor, the share of a smooth
        distribution within a distance is a power of that distance, so it shrinks by the same factor each time.
        """
        logs, distances = np.transpose(self.strangers)
        values = np.log(np.maximum(distances - self.floor, 1e-30))
        slope = (np.interp(logs[0] + 1, logs, values) - values[0]) / min(1, logs[-1] - logs[0])
        value = np.interp(math.log10(rate), logs, values) - slope * max(0, logs[0] - math.log10(rate))
        return float(self.floor + np.exp(value))

    def gallery_threshold(self, faces: int, false_accept_rate: float = FALSE_ACCEPT_RATE) -> float:
        """A stranger meets every stored face, so each comparison gets an equal part of the rate."""
        check_rate(false_accept_rate)
        return min(self.threshold, self.distance_at(false_accept_rate / (_SAFETY * max(1, faces))))


def check_rate(false_accept_rate: float) -> None:
    """Refuse a false-accept rate that is no share."""
    if not 0 < false_accept_rate < 1:
        raise FacejaxError(f"the false-accept rate is a share between 0 and 1, such as 0.01, not {false_accept_rate}")


def calibration_from(distances: Distances, same: Same, people: int, floor: float) -> Calibration:
    """Calibrate on pairs drawn from this many people."""
    # Pairs of photographs of the same two people are far from independent, so count pairs of people.
    rarest = min(-1.3, math.log10(10 / min(people * (people - 1) / 2, (~same).sum())))
    logs = np.r_[np.arange(rarest, -0.6, 0.5), -0.3]
    quantiles = np.quantile(distances[~same], 10**logs)
    return Calibration(
        best_threshold(distances, same), tuple(zip(logs.tolist(), quantiles.tolist(), strict=True)), floor
    )

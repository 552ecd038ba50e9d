"""Thresholds: one for verifying, and stricter ones as a gallery grows."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from facejax.errors import FacejaxError
from facejax.recognition.flaws import Flaws
from facejax.recognition.quality import FRAGILITY, Numbers, Rule
from facejax.recognition.roc import Distances, Same, best_threshold

FALSE_ACCEPT_RATE = 0.01  # The default share of strangers' faces that a gallery may name.
LEAST_PEOPLE = 4
ENOUGH_PEOPLE = 100  # Fewer can only tighten thresholds that came from more.
_CONFIDENCE = 0.8
_RAREST_LOG = -30
_SAFETY = 2  # Other people's faces are not the calibration's, so aim this far below the rate that was asked for.


@dataclass(frozen=True)
class Calibration:
    """A model's threshold for one pair, and how close strangers come."""

    threshold: float
    # (log₁₀ of the share of different-person pairs that are this close, distance), rarest first.
    strangers: tuple[tuple[float, float], ...]
    floor: float = 0.0  # The least that the distance can be. A learned score may go below zero.
    flaws: Flaws | None = field(default=None, repr=False)
    fragility: float = FRAGILITY  # See `Rule`.

    def rule(self, threshold: float | None = None) -> Rule:
        """How this threshold, or else the one for a pair, depends on the faces' qualities."""
        return Rule(self.threshold if threshold is None else threshold, self.floor, self.fragility)

    @property
    def is_well_founded(self) -> bool:
        """Whether it measured events as rare as enough people show."""
        return self.strangers[0][0] <= _rarest(math.comb(ENOUGH_PEOPLE, 2))

    def distance_at(self, rate: float) -> float:
        """The distance within which two strangers fall with probability `rate`."""
        return float(self.floor + np.exp(np.interp(math.log10(rate), *self._tail)))

    def chance(self, distance: Numbers, first: Numbers, second: Numbers, comparisons: int = 1) -> np.ndarray:
        """That a stranger comes this close in one of so many comparisons, for faces of these two qualities."""
        logs, values = self._tail
        above_floor = np.maximum(self.rule().as_if_good(distance, first, second) - self.floor, 1e-30)
        rate = np.minimum(10 ** np.interp(np.log(above_floor), values, logs), 1 - 1e-12)
        return -np.expm1(comparisons * np.log1p(-rate))

    @cached_property
    def _tail(self) -> tuple[np.ndarray, np.ndarray]:
        """log₁₀ of a rate, against the logarithm of its distance above the floor.

        Below what was measured, the last tenfold step of the rate repeats: near the floor, the share of a smooth
        distribution within a distance is a power of that distance, so it shrinks by the same factor each time. Above,
        the last step goes on to a rate of 1.
        """
        logs, distances = np.transpose(self.strangers)
        values = np.log(np.maximum(distances - self.floor, 1e-30))
        low_slope = (np.interp(logs[0] + 1, logs, values) - values[0]) / min(1, logs[-1] - logs[0])
        high_slope = (values[-1] - values[-2]) / (logs[-1] - logs[-2])
        lowest = values[0] - low_slope * (logs[0] - _RAREST_LOG)
        return np.r_[_RAREST_LOG, logs, 0], np.r_[lowest, values, values[-1] - high_slope * logs[-1]]

    def gallery_threshold(self, faces: int, false_accept_rate: float = FALSE_ACCEPT_RATE) -> float:
        """A stranger meets every stored face, so each comparison gets an equal part of the rate."""
        check_rate(false_accept_rate)
        return min(self.threshold, self.distance_at(false_accept_rate / (_SAFETY * max(1, faces))))


def check_rate(false_accept_rate: float) -> None:
    """Refuse a false-accept rate that is no share."""
    if not 0 < false_accept_rate < 1:
        raise FacejaxError(f"the false-accept rate is a share between 0 and 1, such as 0.01, not {false_accept_rate}")


def calibration_from(distances: Distances, same: Same, people: int, floor: float) -> Calibration:
    """Calibrate on pairs drawn from this many people. The fewer they are, the stricter the thresholds."""
    check_people(people)
    # Pairs of photographs of the same two people are far from independent, so count pairs of people.
    rarest = _rarest(min(math.comb(people, 2), (~same).sum()))
    logs = np.r_[np.arange(rarest, -0.6, 0.5), -0.3]
    measured = np.r_[best_threshold(distances, same), np.quantile(distances[~same], 10**logs)]
    median = measured[-1]
    shares = np.maximum(0, measured - floor) / max(median - floor, 1e-30)  # Of the way from the floor to the median.
    threshold, *quantiles = np.minimum(measured, floor + (median - floor) * shares ** _spread_doubt(people)).tolist()
    return Calibration(threshold, tuple(zip(logs.tolist(), quantiles, strict=True)), floor)


def check_people(people: int) -> None:
    """Refuse to calibrate on so few people that no threshold would be honest."""
    if people < LEAST_PEOPLE:
        raise FacejaxError(
            f"thresholds cannot be set from {people} {'person' if people == 1 else 'people'}: it takes at least "
            f"{LEAST_PEOPLE}, and with fewer than {ENOUGH_PEOPLE} they are made stricter"
        )


def stricter_of(known: Calibration, new: Calibration) -> Calibration:
    """`new`, but nowhere looser than `known`, unless it measured rarer events and so had more people."""
    if known.strangers[0][0] > new.strangers[0][0]:
        return new
    strangers = tuple((log, min(distance, new.distance_at(10**log))) for log, distance in known.strangers)
    return replace(known, threshold=min(known.threshold, new.threshold), strangers=strangers)


def _rarest(pairs: int) -> float:
    """log₁₀ of the smallest share that so many pairs can measure."""
    return min(-1.3, math.log10(10 / pairs))


def _spread_doubt(people: int) -> float:
    """By what factor strangers' distances may spread wider than among so few: a standard deviation's upper limit."""
    from scipy.special import chdtri  # It takes a while to import.

    return math.sqrt((people - 1) / chdtri(people - 1, _CONFIDENCE))

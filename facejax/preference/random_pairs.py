"""Which of a person's choices were between random pairs. Only those can measure a model."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool

from facejax.preference.choices import Wins
from facejax.preference.faces import some_pairs
from facejax.preference.fitting import Problem
from facejax.preference.record import Record
from facejax.preference.selection import information

_REPLAYED_FROM = 1024  # Of the first this many choices,
_REPLAYED = 100  # this many are replayed.
_RIVALS = 255
_SUSPICIOUS = 2.33  # In standard deviations. One file of random pairs in a hundred goes beyond it.


def asked_at_random(wins: Wins, names: Sequence[str], record: Record, problem: Problem) -> Bool[np.ndarray, " choices"]:
    """The choices that the `record` lists as drawn, and those that it does not know unless they look picked."""
    pairs = [frozenset((names[chosen], names[other])) for chosen, other in wins.tolist()]
    skipped = {frozenset((one.first, one.second)) for one in record.asked if one.skipped}
    present = set(names)
    if sum(len(pair & present) == 2 for pair in {*pairs, *skipped}) == math.comb(len(names), 2):
        return np.ones(len(wins), bool)  # Every pair was asked, so none was picked over another.
    drawn = {frozenset(pair) for pair in record.drawn}
    asked = {frozenset((one.first, one.second)) for one in record.asked}
    is_random = np.array([pair in drawn for pair in pairs], bool)
    unknown = np.array([pair not in asked for pair in pairs], bool)
    if unknown.any() and not look_picked(problem, wins[unknown]):
        is_random |= unknown
    return is_random


def look_picked(problem: Problem, wins: Wins) -> bool:
    """Whether these pairs promised to teach more than random ones, each after the choices before it.

    A random pair's rank among random rivals is uniform. One that `next_pair` picked is at the top.
    """
    rng = np.random.default_rng(0)
    rows = np.unique(np.linspace(0, min(len(wins), _REPLAYED_FROM) - 1, _REPLAYED).astype(int))
    ranks = []
    for row in rows:
        rivals = some_pairs(rng, np.arange(len(problem.coordinates)), _RIVALS)
        own, *others = information(problem, wins[:row], np.vstack([wins[row], rivals]))
        ranks.append(np.mean(own > np.array(others)))
    deviation = math.sqrt(1 / 12 / len(ranks))  # Of the mean of uniform ranks.
    return bool(np.mean(ranks) > 0.5 + _SUSPICIOUS * deviation)

"""Exact nearest-neighbour search, in memory that does not grow with probes × stored faces.

It has two passes. The first takes rough distances, and keeps only the least for each group of 16 stored faces. A group
whose least is too far beyond a probe's best cannot hold its nearest face. The second pass measures the other groups.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from facejax.models.scorers import GROUP
from facejax.recognition.embedder import Embedder

_MOST_WAITING = 1 << 16  # Candidates that are kept before they are measured.
_MEASURED_TOGETHER = 512
_PROBES_TOGETHER = 64


class _Candidates(NamedTuple):
    """Groups of stored faces, each with a probe whose nearest face it may hold."""

    first_rows: Int[np.ndarray, " n"]
    probes: Int[np.ndarray, " n"]
    rough_distances: Float[np.ndarray, " n"]

    def select(self, which: np.ndarray | slice) -> "_Candidates":
        return _Candidates(*(column[which] for column in self))


def nearest(
    model: Embedder, probes: Float[np.ndarray, "n d"], stored: Float[np.ndarray, "m d"]
) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """Each probe's nearest stored row, and the distance to it."""
    best_rows = np.zeros(len(probes), int)
    best_distances = np.full(len(probes), np.inf, np.float32)
    for candidates in _rough_pass(model, probes, stored):
        for start in range(0, len(candidates.probes), _MEASURED_TOGETHER):
            some = candidates.select(slice(start, start + _MEASURED_TOGETHER))
            rows, distances = _nearest_in_groups(model, probes[some.probes], stored, some.first_rows)
            winners = _least_for_each(some.probes, distances)
            winners = winners[distances[winners] < best_distances[some.probes[winners]]]
            best_rows[some.probes[winners]] = rows[winners]
            best_distances[some.probes[winners]] = distances[winners]
    return best_rows, best_distances


def _rough_pass(model: Embedder, probes: np.ndarray, stored: np.ndarray) -> Iterator[_Candidates]:
    """The groups that rough distances cannot rule out. They wait a while, since later groups rule out most."""
    slack = 2 * model.scorer.roughness  # The best so far may be too near by its error, and a rival too far by its own.
    limits = np.full(len(probes), np.inf, np.float32)  # Beyond these, a group is ruled out.
    waiting: list[_Candidates] = []
    waiting_count = 0

    def still_in_reach() -> _Candidates:
        candidates = _Candidates(*map(np.concatenate, zip(*waiting, strict=True)))
        return candidates.select(candidates.rough_distances <= limits[candidates.probes])

    for rows, columns, minima in model.tiles(stored, probes, "group_minima"):
        limits[columns] = np.minimum(limits[columns], minima.min(0) + slack)
        groups, asking = np.divmod(np.flatnonzero(minima <= limits[columns]), minima.shape[1])
        waiting.append(_Candidates(rows.start + GROUP * groups, columns.start + asking, minima[groups, asking]))
        waiting_count += len(groups) + 1
        if waiting_count > _MOST_WAITING:
            yield still_in_reach()
            waiting.clear()
            waiting_count = 0
    if waiting:
        yield still_in_reach()


def _nearest_in_groups(
    model: Embedder, probes: np.ndarray, stored: np.ndarray, first_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each probe, the nearest row in its own group, and the exact distance."""
    members = np.minimum(first_rows[:, None] + np.arange(GROUP), len(stored) - 1)
    distances = model.distances(probes[:, None], stored[members])
    return members[np.arange(len(members)), distances.argmin(1)], distances.min(1)


def _least_for_each(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each distinct key, the index of its least value."""
    by_value = np.argsort(values, kind="stable")
    first_of_each = np.unique(keys[by_value], return_index=True)[1]
    return by_value[first_of_each]


def nearest_people(
    model: Embedder,
    probes: Float[np.ndarray, "n d"],
    stored: Float[np.ndarray, "m d"],
    labels: Int[np.ndarray, " m"],
    k: int = 10,
) -> tuple[Int[np.ndarray, "n k"], Float[np.ndarray, "n k"]]:
    """For each probe's k nearest people, the nearest first: the row of their nearest face, and the distance to it."""
    by_person = np.argsort(labels, kind="stable")
    starts = np.flatnonzero(np.diff(labels[by_person], prepend=-1))
    stops = np.append(starts[1:], len(labels))
    k = min(k, len(starts))
    rows = []
    distances = []
    for to_faces in distances_by_probe(model, probes, stored):
        to_people = np.minimum.reduceat(to_faces[by_person], starts)
        people = np.sort(np.argpartition(to_people, k - 1)[:k])
        people = people[np.argsort(to_people[people], kind="stable")]
        rows_of_each = (by_person[starts[person] : stops[person]] for person in people)
        rows.append([own[to_faces[own].argmin()] for own in rows_of_each])
        distances.append(to_people[people])
    return np.array(rows), np.array(distances)


def distances_by_probe(
    model: Embedder, probes: Float[np.ndarray, "n d"], stored: Float[np.ndarray, "m d"]
) -> Iterator[Float[np.ndarray, " m"]]:
    """Each probe's distances to every stored face, with only a few probes' in memory."""
    for start in range(0, len(probes), _PROBES_TOGETHER):
        yield from model.pairwise(probes[start : start + _PROBES_TOGETHER], stored)

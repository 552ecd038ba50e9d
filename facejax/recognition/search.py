"""Exact nearest-neighbour search, in blocks."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from facejax.models.scorers import RUN
from facejax.recognition.embedder import Embedder

_WAITING = 1 << 16


def nearest(
    model: Embedder, probes: Float[np.ndarray, "n d"], stored: Float[np.ndarray, "m d"]
) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """Each probe's nearest stored row, and the distance to it. Memory does not grow with n × m.

    Rough distances rule out nearly every run of stored rows. The runs that could hold a nearer one are measured.
    """
    best, distances = np.zeros(len(probes), int), np.full(len(probes), np.inf, np.float32)
    for candidates in _candidates(model, probes, stored):
        for start in range(0, len(candidates), 512):
            firsts, asking = candidates[start : start + 512].T
            members = np.minimum(firsts[:, None] + np.arange(RUN), len(stored) - 1)
            exact = model.distances(probes[asking, None], stored[members])
            values, places = exact.min(1), members[np.arange(len(members)), exact.argmin(1)]
            order = np.argsort(values, kind="stable")
            least = order[np.unique(asking[order], return_index=True)[1]]
            nearer = least[values[least] < distances[asking[least]]]
            best[asking[nearer]], distances[asking[nearer]] = places[nearer], values[nearer]
    return best, distances


def _candidates(model: Embedder, probes: np.ndarray, stored: np.ndarray) -> Iterator[Int[np.ndarray, "n 2"]]:
    """A run's first row, and a probe that it may be nearest to. They wait, since later runs rule out most of them."""
    bounds = np.full(len(probes), np.inf, np.float32)
    waiting: list[tuple[np.ndarray, ...]] = []
    count = 0

    def remaining() -> np.ndarray:
        firsts, asking, rough = map(np.concatenate, zip(*waiting, strict=True))
        return np.c_[firsts, asking][rough <= bounds[asking]]

    for rows, columns, least in model.tiles(stored, probes, "least_of_runs"):
        bounds[columns] = np.minimum(bounds[columns], least.min(0) + 2 * model.scorer.roughness)
        runs, asking = np.divmod(np.flatnonzero(least <= bounds[columns]), least.shape[1])
        waiting.append((rows.start + RUN * runs, columns.start + asking, least[runs, asking]))
        if (count := count + len(runs) + 1) > _WAITING:
            yield remaining()
            waiting, count = [], 0
    if waiting:
        yield remaining()


def nearest_people(
    model: Embedder,
    probes: Float[np.ndarray, "n d"],
    stored: Float[np.ndarray, "m d"],
    labels: Int[np.ndarray, " m"],
    k: int = 10,
) -> tuple[Int[np.ndarray, "n k"], Float[np.ndarray, " n"]]:
    """Each probe's k nearest people, by their nearest face, and the distance to the first."""
    order = np.argsort(labels, kind="stable")
    people, starts = np.unique(labels[order], return_index=True)
    stored, ranked, distances = stored[order], [], []
    for start in range(0, len(probes), 256):
        by_person = np.minimum.reduceat(model.pairwise(probes[start : start + 256], stored), starts, axis=1)
        ranked.append(people[np.argsort(by_person, 1, kind="stable")[:, :k]])
        distances.append(by_person.min(1))
    return np.concatenate(ranked), np.concatenate(distances)

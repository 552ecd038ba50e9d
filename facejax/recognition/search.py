"""Exact nearest-neighbour search, in blocks."""

import numpy as np
from jaxtyping import Float, Int

from facejax.models.scorers import RUN
from facejax.recognition.embedder import Embedder


def nearest(
    model: Embedder, probes: Float[np.ndarray, "n d"], stored: Float[np.ndarray, "m d"]
) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """Each probe's nearest stored row, and the distance to it. Memory does not grow with n × m.

    Rough distances rule out nearly every run of stored rows. The runs that could hold a nearer one are measured.
    """
    best, distances = np.zeros(len(probes), int), np.full(len(probes), np.inf, np.float32)
    error = model.scorer.roughness
    for columns, rows, least in model.tiles(stored, probes, "least_of_runs"):
        least = least[: -(-(len(stored) - columns.start) // RUN)]
        bound = np.minimum(distances[rows], least.min(0) + error) + error
        candidates = np.argwhere(least <= bound)
        for start in range(0, len(candidates), 512):
            found = candidates[start : start + 512]
            asking = rows.start + found[:, 1]
            members = np.minimum(columns.start + RUN * found[:, :1] + np.arange(RUN), len(stored) - 1)
            exact = model.distances(probes[asking, None], stored[members])
            values, places = exact.min(1), members[np.arange(len(members)), exact.argmin(1)]
            order = np.argsort(values, kind="stable")
            firsts = order[np.unique(asking[order], return_index=True)[1]]
            nearer = firsts[values[firsts] < distances[asking[firsts]]]
            best[asking[nearer]], distances[asking[nearer]] = places[nearer], values[nearer]
    return best, distances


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

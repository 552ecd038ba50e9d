"""Exact nearest-neighbour search, in blocks."""

import numpy as np
from jaxtyping import Float, Int

from facejax.recognition.embedder import Embedder


def nearest(
    model: Embedder, probes: Float[np.ndarray, "n d"], stored: Float[np.ndarray, "m d"]
) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """Each probe's nearest stored row, and the distance to it. Memory does not grow with n × m."""
    best, distances = np.zeros(len(probes), int), np.full(len(probes), np.inf)
    for rows, columns, tile in model.tiles(probes, stored):
        places = tile.argmin(1)
        values = tile[np.arange(len(tile)), places]
        best[rows] = np.where(values < distances[rows], columns.start + places, best[rows])
        distances[rows] = np.minimum(values, distances[rows])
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

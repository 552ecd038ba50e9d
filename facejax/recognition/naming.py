"""Deciding who faces are, given a gallery's stored faces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from facejax.detection.appearance import Quality
from facejax.recognition.embedder import Embedder
from facejax.recognition.gallery_file import Faces
from facejax.recognition.quality import UNSEEN_QUALITY
from facejax.recognition.search import nearest, nearest_people

_TWICE = 1e-3  # A second face of one name in a photograph must meet a false-accept rate smaller by this factor.


@dataclass(frozen=True)
class Candidate:
    """Somebody whom a face may show."""

    name: str
    distance: float  # To their nearest stored face.
    chance: float  # That a stranger would come this close to anybody in a gallery of this size.


@dataclass(frozen=True)
class Match:
    """Who a face is."""

    name: str | None  # None for a stranger, and for a face that is too poor to name.
    distance: float | None  # To the nearest stored face; None if there is none.
    box: tuple[float, ...] | None = None
    quality: float = 1.0  # From 0, for a face that shows nobody, to 1 for a good one.
    flaw: str | None = None  # Below 1, the chief reason, such as "blurred".
    candidates: tuple[Candidate, ...] = ()  # As many as were asked for, the nearest first.


def name_faces(
    model: Embedder,
    stored: Faces,
    probes: Float[np.ndarray, "n d"],
    qualities: Sequence[Quality],
    false_accept_rate: float,
    top: int = 0,
) -> list[Match]:
    """Give each probe the name of its nearest stored face, if that is near enough for their qualities.

    Each also gets its `top` nearest people as candidates.
    """
    threshold = model.thresholds.gallery_threshold(len(stored.names), false_accept_rate)
    if not stored.names or not len(probes):
        return [Match(None, None, None, *quality) for quality in qualities]
    rows, distances = nearest(model, probes, stored.vectors)
    of_probes = np.array([quality.value for quality in qualities])
    named = model.thresholds.rule(threshold).matches(distances, of_probes, _of_stored(model, stored, rows, of_probes))
    candidates = _candidates(model, stored, probes, of_probes, top) if top else [()] * len(probes)
    found = zip(rows, named, distances.tolist(), qualities, candidates, strict=True)
    return [
        Match(stored.names[row] if is_named else None, distance, None, *quality, nearest_few)
        for row, is_named, distance, quality, nearest_few in found
    ]


def _of_stored(model: Embedder, stored: Faces, rows: np.ndarray, of_probes: np.ndarray | float) -> np.ndarray:
    """The qualities of these stored faces, beside probes of those."""
    recorded = np.where(np.isnan(stored.qualities[rows]), np.maximum(of_probes, UNSEEN_QUALITY), stored.qualities[rows])
    return np.minimum(recorded, [quality.value for quality in model.judge(stored.vectors[rows])])


def _candidates(
    model: Embedder, stored: Faces, probes: np.ndarray, of_probes: np.ndarray, top: int
) -> Iterator[tuple[Candidate, ...]]:
    nearest_rows, nearest_distances = nearest_people(model, probes, stored.vectors, stored.labels, top)
    for rows, distances, quality in zip(nearest_rows, nearest_distances, of_probes, strict=True):
        chances = model.thresholds.chance(
            distances, quality, _of_stored(model, stored, rows, quality), len(stored.names)
        )
        yield tuple(
            map(Candidate, [stored.names[row] for row in rows], distances.tolist(), chances.tolist(), strict=True)
        )


def each_name_once(
    model: Embedder,
    found: Sequence[Match],
    embeddings: Float[np.ndarray, "faces d"],
    stored_count: int,
    false_accept_rate: float,
) -> list[Match]:
    """In one photograph a name goes to its nearest face.

    Another keeps it only if it is beyond doubt the stored person or that face, as in a collage or a mirror.
    """
    result = list(found)
    best: dict[str, int] = {}
    named = [(match.distance or 0.0, number, match.name) for number, match in enumerate(found) if match.name]
    for distance, number, name in sorted(named):
        first = best.setdefault(name, number)
        if first != number:
            to_first = model.distances(embeddings[[number]], embeddings[[first]])[0]
            strict = model.thresholds.gallery_threshold(stored_count, false_accept_rate * _TWICE)
            like_first = model.thresholds.rule(strict).matches(to_first, found[number].quality, found[first].quality)
            if distance > strict and not like_first:
                result[number] = replace(found[number], name=None)
    return result

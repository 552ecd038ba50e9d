"""Deciding who faces are, given a gallery's stored faces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from facejax.detection.appearance import Quality
from facejax.recognition.embedder import Embedder
from facejax.recognition.gallery_file import Faces
from facejax.recognition.quality import UNSEEN_QUALITY
from facejax.recognition.search import nearest

_TWICE = 1e-3  # A second face of one name in a photograph must meet a false-accept rate smaller by this factor.


@dataclass(frozen=True)
class Match:
    """Who a face is."""

    name: str | None  # None for a stranger, and for a face that is too poor to name.
    distance: float | None  # To the nearest stored face; None if there is none.
    box: tuple[float, ...] | None = None
    quality: float = 1.0  # From 0, for a face that shows nobody, to 1 for a good one.
    flaw: str | None = None  # Below 1, the chief reason, such as "blurred".


def name_faces(
    model: Embedder,
    stored: Faces,
    probes: Float[np.ndarray, "n d"],
    qualities: Sequence[Quality],
    false_accept_rate: float,
) -> list[Match]:
    """Give each probe the name of its nearest stored face, if that is near enough for their qualities."""
    threshold = model.thresholds.gallery_threshold(len(stored.names), false_accept_rate)
    if not stored.names or not len(probes):
        return [Match(None, None, None, *quality) for quality in qualities]
    rows, distances = nearest(model, probes, stored.vectors)
    of_probes = np.array([quality.value for quality in qualities])
    recorded = np.where(np.isnan(stored.qualities[rows]), np.maximum(of_probes, UNSEEN_QUALITY), stored.qualities[rows])
    of_stored = np.minimum(recorded, [quality.value for quality in model.judge(stored.vectors[rows])])
    named = model.thresholds.rule(threshold).matches(distances, of_probes, of_stored)
    return [
        Match(stored.names[row] if is_named else None, distance, None, *quality)
        for row, is_named, distance, quality in zip(rows, named, distances.tolist(), qualities, strict=True)
    ]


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

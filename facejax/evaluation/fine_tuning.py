"""Whether fine-tuning helped, and which thresholds hold after it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from facejax.data.pairs import Pairs, draw_pairs
from facejax.data.splits import Split
from facejax.evaluation.protocols import Embeddings, score_pairs
from facejax.recognition.calibration import Calibration
from facejax.recognition.embedder import Embedder

_LITTLE_CHANGED = 0.8  # The least mean cosine between a face's two embeddings at which thresholds carry over.
_MOST_SHRUNK = 0.05  # They shrink as much as this share of strangers' distances did.


@dataclass(frozen=True)
class FineTuning:
    """The model to go on with, and the figures of the start and of the fine-tuned model on the same pairs."""

    model: Embedder
    results: dict[str, Any]


def judge_fine_tuning(start: Embedder, tuned: Embedder, split: Split, seed: int) -> FineTuning:
    """Keep `tuned` unless the validation people find it worse than `start`. Both are compared by cosine.

    A few people are often all told apart by both, so a tie goes to the one that separates them further.
    """
    pairs = draw_pairs(split.validation.people, seed)
    models = {"before": start, "after": tuned}
    embedded = {when: model.embed_crops(split.validation) for when, model in models.items()}
    results: dict[str, Any] = {}
    for when, model in models.items():
        distances, validation = score_pairs(model, embedded[when], pairs)
        _, test = score_pairs(model, model.embed_crops(split.test), split.pairs)
        results[when] = {
            "accuracy": test["accuracy"],
            "validation_accuracy": validation["accuracy"],
            "validation_separation": _separation(distances, pairs.same),
        }
    before, after = ((results[when]["validation_accuracy"], results[when]["validation_separation"]) for when in models)
    if after < before:
        return FineTuning(start, {**results, "kept": "before"})
    calibration = start.calibration and _carried_over(start.calibration, embedded["before"], embedded["after"], pairs)
    return FineTuning(replace(tuned, calibration=calibration), {**results, "kept": "after"})


def summary(results: dict[str, Any]) -> str:
    """What `judge_fine_tuning` found, in words."""
    before, after = results["before"], results["after"]
    figures = (
        f"Fine-tuning took the accuracy from {before['accuracy']:.2%} to {after['accuracy']:.2%} on the same test "
        f"pairs. On the validation people it went from {before['validation_accuracy']:.2%} to "
        f"{after['validation_accuracy']:.2%}, and their separation (d′) from {before['validation_separation']:.2f} to "
        f"{after['validation_separation']:.2f}"
    )
    return figures + (", so the starting network is kept" if results["kept"] == "before" else "")


def _separation(distances: np.ndarray, same: np.ndarray) -> float:
    """d′: how far strangers' distances lie beyond one person's, in standard deviations."""
    spread = np.sqrt((distances[same].var() + distances[~same].var()) / 2)
    return float((distances[~same].mean() - distances[same].mean()) / (spread + 1e-12))


def _carried_over(known: Calibration, before: Embeddings, after: Embeddings, pairs: Pairs) -> Calibration | None:
    """The start's thresholds, tightened by as much as strangers came closer."""
    if np.sum(before * after, 1).mean() < _LITTLE_CHANGED:
        return None
    first, second = pairs.indices[~pairs.same].T
    old, new = (1 - np.sum(embeddings[first] * embeddings[second], 1) for embeddings in (before, after))
    factor = min(1.0, float(np.quantile(new / (old + 1e-12), _MOST_SHRUNK)))
    strangers = tuple((log, factor * distance) for log, distance in known.strangers)
    return replace(known, threshold=factor * known.threshold, strangers=strangers)

"""From a study's trials to the figures that they can carry."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from facejax.evaluation.intervals import accuracy_text, estimate
from facejax.preference.study import Measurement, Trials

CHANCE = 0.5
LEAST_PAIRS = 30
LEAST_PEOPLE = 10


def summarise(measurements: Sequence[Measurement], family: Int[np.ndarray, "faces 2"]) -> dict[str, Any]:
    """The results of one person's draws of held-out faces, or of many raters'. Too few trials give None."""
    raters = [one.rater for one in measurements]

    def pooled(trials: Sequence[Trials]) -> dict[str, Any]:
        return _pooled(trials, raters, family)

    def mean_and_error(trials: Sequence[Trials]) -> list[float] | None:
        figures = pooled(trials)
        return None if figures["accuracy"] is None else [figures["accuracy"], figures["standard_error"]]

    results = pooled([one.unseen for one in measurements])
    results |= {
        "chance": CHANCE,
        "above_chance": results["accuracy"] is not None and results["interval_low"] > CHANCE,
        "raters": len(set(raters)),
        "draws": len(measurements),
    }
    if results["accuracy"] is None:
        return {**results, "pair_split": None, "win_rate_baseline": None, "each": []}
    results["pair_split"] = mean_and_error([one.pair_split for one in measurements])
    results["win_rate_baseline"] = mean_and_error([one.win_rate for one in measurements])
    for name, first_curve in measurements[0].curves.items():
        curves = [one.curves[name] for one in measurements]
        if sizes := [size for size in first_curve if all(size in curve for curve in curves)]:
            results[name] = {size: mean_and_error([curve[size] for curve in curves]) for size in sizes}
    return {**results, "each": [float(one.unseen.right.mean()) for one in measurements]}


def _pooled(trials: Sequence[Trials], raters: Sequence[int], family: np.ndarray) -> dict[str, Any]:
    """A rater's pair counts once however often it was tested, and every rater counts alike."""
    rows = [np.c_[np.full(len(one.wins), rater), np.sort(one.wins)] for one, rater in zip(trials, raters, strict=True)]
    distinct, which = np.unique(np.vstack([np.empty((0, 3), int), *rows]), axis=0, return_inverse=True)
    rater = distinct[:, 0]
    people = family[distinct[:, 1:]].reshape(-1, 4)
    counts = {"test_pairs": len(distinct), "people": len(np.unique(people))}
    if counts["test_pairs"] < LEAST_PAIRS or counts["people"] < LEAST_PEOPLE:
        return {**dict.fromkeys(("accuracy", "standard_error", "interval_low", "interval_high")), **counts}
    right = np.bincount(which.ravel(), np.concatenate([one.right for one in trials])) / np.bincount(which.ravel())
    involved = np.c_[people, -1 - rater] if len(set(raters)) > 1 else people
    return {**estimate(right, involved, weights=1 / np.bincount(rater)[rater])._asdict(), **counts}


def verdict(results: dict[str, Any]) -> tuple[str, str]:
    """A headline, and the counts and the conclusion that go with it."""
    tested = f"{results['test_pairs']:,} random pairs of {results['people']:,} people"
    if results["accuracy"] is None:
        needed = f"A figure takes at least {LEAST_PAIRS} random pairs of {LEAST_PEOPLE} people"
        return "No accuracy can be given", f"{needed}, and {tested} could be tested. {_advice(results)}"
    raters = f", as the mean of {results['raters']:,} raters" if results["raters"] > 1 else ""
    conclusion = "That is better than chance" if results["above_chance"] else "That cannot be told from chance"
    return (
        f"Accuracy {accuracy_text(results)} on faces never seen",
        f"Tested on {tested}{raters}. {conclusion}, which is {CHANCE:.0%}.",
    )


def _advice(results: dict[str, Any]) -> str:
    if "choices" not in results:
        return "Use more faces, or raise test_share."
    picked = results["choices"] - results["random_choices"]
    if not picked:
        return "Add photographs of more people, or make more choices."
    return (
        f"Of the {results['choices']:,} choices, {picked:,} were picked as close calls, on which even a good model "
        "scores little above chance. Go on with `facejax rate`, which draws every second pair at random."
    )

"""From trained scorers to one calibrated model and its results on the test people."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from facejax.data.faceset import FaceSet
from facejax.data.pairs import draw_pairs
from facejax.data.splits import Split, held_out
from facejax.evaluation.intervals import accuracy_text
from facejax.evaluation.protocols import score_pairs
from facejax.recognition.calibration import ENOUGH_PEOPLE, LEAST_PEOPLE
from facejax.recognition.embedder import Embedder

_ENOUGH_TO_CHOOSE = 30  # With fewer people to check on, a learned scorer would win by luck.


@dataclass(frozen=True)
class Assessment:
    """The chosen model, and how every scorer did."""

    model: Embedder
    distances: dict[str, np.ndarray]  # Of the test pairs, by scorer.
    results: dict[str, Any]


class Evaluator:
    """A trained network with its features, computed once for all the scorers that are tried on it.

    Scorers learn from two thirds of the validation people (`fit`). The rest choose among them and set the threshold.
    Thresholds that the network has from enough people are replaced only by others from enough.
    """

    def __init__(self, model: Embedder, split: Split, seed: int) -> None:
        self.model = model
        self.split = split
        self._seed = seed
        self.validation_features, self.test_features = map(model.embed_crops, (split.validation, split.test))
        self._check = held_out(split.validation, 1 / 3, seed)
        self.fit: FaceSet = split.validation[~self._check]
        self.fit_features = self.validation_features[~self._check]

    def assess(self, learned: dict[str, Embedder], scorer: str = "auto") -> Assessment:
        """Score cosine and the learned scorers on the test pairs, and keep `scorer`. No test person has a say."""
        models = {"cosine": self.model, **learned}
        validation = self.split.validation
        check = validation[self._check]
        embedded = {
            name: self._embed(model, check, self.validation_features[self._check]) for name, model in models.items()
        }
        pairs = draw_pairs(check.people, self._seed)
        checked = {name: score_pairs(model, embedded[name], pairs)[1]["accuracy"] for name, model in models.items()}
        if scorer == "auto":
            scorer = max(checked, key=checked.__getitem__) if check.count_people() >= _ENOUGH_TO_CHOOSE else "cosine"
        if scorer != "cosine" and check.count_people() >= LEAST_PEOPLE:
            models[scorer] = models[scorer].calibrated(check, embedded[scorer])
        elif scorer != "cosine":  # Too few are left, so those whom it learned from join them.
            models[scorer] = models[scorer].calibrated(validation)
        elif (
            not (self.model.calibration and self.model.calibration.is_well_founded)
            or validation.count_people() >= ENOUGH_PEOPLE
        ):
            # It learned from nobody, so all the validation people can calibrate it.
            models[scorer] = self.model.calibrated(validation, self.validation_features)
        distances = {}
        metrics = {}
        for name, model in models.items():
            distances[name], metrics[name] = score_pairs(
                model, self._embed(model, self.split.test, self.test_features), self.split.pairs
            )
            metrics[name]["validation_accuracy"] = checked[name]
        results = {**metrics[scorer], "scorer": scorer, "scorers": metrics, "split": self.split.summary()}
        return Assessment(models[scorer], distances, results)

    def _embed(self, model: Embedder, faces: FaceSet, features: np.ndarray) -> np.ndarray:
        fine_tuned = model.variables["network"] is not self.model.variables["network"]
        return model.embed_crops(faces) if fine_tuned else model.project(features)


def summary(results: dict[str, Any]) -> str:
    """An assessment's results in one line, and another for each other set that was tested on."""
    others = ", ".join(
        f"{name} {m['accuracy']:.1%}" for name, m in results["scorers"].items() if name != results["scorer"]
    )
    other_sets = (f"\n{name}: {accuracy_text(figures)}" for name, figures in results.get("other_sets", {}).items())
    return (
        f"Accuracy {accuracy_text(results)} on {results['pairs']} pairs of {results['people']} people "
        f"never trained on, by {results['scorer']}" + (f" ({others})" if others else "") + "".join(other_sets)
    )

"""Measuring how well a taste is learned: on faces never seen, and on the usual split of pairs beside it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from facejax.data.faceset import FaceSet
from facejax.errors import FacejaxError
from facejax.preference.choices import Wins, consensus, wins_from_scores
from facejax.preference.faces import parents, sides, some_pairs
from facejax.preference.features import fit_basis
from facejax.preference.fitting import Problem, fit_head
from facejax.preference.ranker import Ranker
from facejax.preference.selection import next_pair
from facejax.preference.siamese import SiameseSettings, fine_tune
from facejax.recognition.embedder import Embedder

CURVE = (10, 25, 50, 100, 200, 400, 1000)


@dataclass(frozen=True)
class Taste:
    """One person: their recorded choices, or else scores that can answer any pair."""

    others: Float[np.ndarray, "raters faces"]  # Other people's ratings, for the prior; NaN where there is none.
    wins: Wins | None = None
    scores: Float[np.ndarray, " faces"] | None = None

    def choices_among(self, usable: np.ndarray, most: int, rng: np.random.Generator) -> Wins:
        """In random order, the recorded choices between usable faces, or up to `most` that the scores imply."""
        if self.wins is not None:
            return rng.permutation(self.wins[usable[self.wins].all(1)])
        assert self.scores is not None
        return wins_from_scores(
            self.scores, some_pairs(rng, np.flatnonzero(usable & ~np.isnan(self.scores)), 4 * most)
        )[:most]


def rater_taste(ratings: Float[np.ndarray, "raters faces"], rater: int, prior: bool) -> Taste:
    """One row of a table of ratings, with the other rows for a `prior`."""
    return Taste(np.delete(ratings, rater, 0) if prior else ratings[:0], scores=ratings[rater])


def simulated_taste(faces: FaceSet, seed: int) -> Taste:
    """Nobody's real taste: it likes a bright lower face under dark hair, with some noise."""
    rows = faces.pixels().mean((2, 3))
    contrast = rows[:, len(rows[0]) // 2 :].mean(1) - rows[:, : len(rows[0]) // 5].mean(1)
    return Taste(
        np.empty((0, len(faces))),
        scores=contrast / contrast.std() + np.random.default_rng(seed).normal(0, 0.4, len(faces)),
    )


@dataclass(frozen=True)
class StudySettings:
    """How a taste is fitted and measured. `python -m experiments.preference --help` explains each."""

    method: str = "logistic"
    cost: float = 0.0
    pairs: int = 2000
    test_share: float = 0.2
    curve: bool = True
    active: int = 0
    seed: int = 0
    siamese: SiameseSettings = field(default_factory=SiameseSettings)


class Study:
    """A set of faces with their features, on which tastes are fitted and measured."""

    def __init__(self, faces: FaceSet, features: Embedder, settings: StudySettings) -> None:
        self.faces = faces
        self.features = features
        self.settings = settings
        self.embeddings = features.embed_crops(faces)
        self.family = parents(faces)

    def _prepare(self, taste: Taste, usable: np.ndarray) -> tuple[Any, Problem]:
        """Nothing about a face that is not `usable` shapes the basis or the prior."""
        basis = fit_basis(self.features, self.embeddings[usable])
        return basis, Problem(
            np.asarray(basis(self.embeddings)), self.family, consensus(np.where(usable, taste.others, np.nan))
        )

    def fit(
        self, taste: Taste, wins: Wins, usable: np.ndarray, folder: Path, prepared: tuple[Any, Problem] | None = None
    ) -> Ranker:
        """Learn from these choices, seeing only the `usable` faces. `folder` is for a Siamese network's checkpoints."""
        settings = self.settings
        basis, problem = prepared or self._prepare(taste, usable)
        head = fit_head(problem, wins, self._convex_method(), settings.cost, settings.seed)
        reference = problem.coordinates[usable]
        ranker = Ranker(self.features, basis, head, reference[:: len(reference) // 128 + 1])
        return (
            fine_tune(ranker, self.faces, wins, settings.siamese, folder, settings.seed)
            if settings.method == "siamese"
            else ranker
        )

    def _convex_method(self) -> str:
        return "logistic" if self.settings.method == "siamese" else self.settings.method

    def embeddings_for(self, ranker: Ranker) -> Float[np.ndarray, "faces d"]:
        """Every face's features under this ranker's network, which may have been fine-tuned."""
        return self.embeddings if ranker.features is self.features else ranker.features.embed_crops(self.faces)

    def measure(self, taste: Taste, number: int, folder: Path) -> dict[str, Any] | None:
        """One draw of held-out faces; None if the person told none of them apart."""
        settings = self.settings
        rng = np.random.default_rng((self.settings.seed, number))
        known = np.unique(taste.wins) if taste.wins is not None else np.flatnonzero(~np.isnan(np.asarray(taste.scores)))
        people = np.unique(self.family[known])
        usable, unseen = sides(self.family, rng.permutation(people)[: round(settings.test_share * len(people))])
        wins = taste.choices_among(usable, settings.pairs, rng)
        test = taste.choices_among(unseen, 5000, rng)
        if not len(test) or len(wins) < 5:
            return None
        prepared = self._prepare(taste, usable)
        problem = prepared[1]
        ranker = self.fit(taste, wins, usable, folder, prepared)
        coordinates = np.asarray(ranker.basis(self.embeddings_for(ranker)))
        result: dict[str, Any] = {
            "accuracy": _accuracy(ranker.head, coordinates, test),
            "cost": ranker.head.cost,
            "test_pairs": len(test),
        }

        def accuracy(train: Wins, tested: Wins, cost: float = settings.cost) -> float:
            return _accuracy(
                fit_head(problem, train, self._convex_method(), cost, settings.seed), problem.coordinates, tested
            )

        cut = 4 * len(wins) // 5
        won, shown = (np.bincount(faces.ravel(), minlength=len(usable)) for faces in (wins[:cut, 0], wins[:cut]))
        # Weak regularisation (C = 30), since these faces were in training.
        result["pair_split"] = accuracy(wins[:cut], wins[cut:], settings.cost or 30.0)
        result["win_rate_baseline"] = _accuracy(np.subtract, (won + 0.5) / (shown + 1), wins[cut:])
        result["curve"] = {size: accuracy(wins[:size], test) for size in CURVE if size < len(wins) and settings.curve}
        if settings.active and taste.scores is not None:
            for name, asked in _questions(problem, taste.scores, usable, settings.active, rng).items():
                sizes = sorted({*(size for size in CURVE if size < len(asked)), len(asked)})
                result[name] = {size: accuracy(wins_from_scores(taste.scores, asked[:size]), test) for size in sizes}
        return result


def _questions(
    problem: Problem, scores: np.ndarray, usable: np.ndarray, count: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """`count` pairs as `facejax rate` would choose them, and twice as many at random. A tie is a wasted question."""
    rows = np.flatnonzero(usable)
    asked = np.empty((0, 2), int)
    seen = replace(
        problem, coordinates=problem.coordinates[rows], family=problem.family[rows], consensus=problem.consensus[rows]
    )
    while (
        len(asked) < count and (pair := next_pair(seen, wins_from_scores(scores[rows], asked), asked, rng)) is not None
    ):
        asked = np.vstack([asked, pair])
    return {"chosen_pairs": rows[asked], "random_pairs": some_pairs(rng, rows, 2 * count)}


def _accuracy(head: Any, coordinates: np.ndarray, wins: Wins) -> float:
    """A logit of exactly 0 counts half."""
    padded = np.resize(wins, (1024 * -(-len(wins) // 1024), 2))
    return float(np.mean(np.sign(head(coordinates[padded[:, 0]], coordinates[padded[:, 1]])[: len(wins)])) + 1) / 2


def summarise(measurements: list[dict[str, Any] | None]) -> dict[str, Any]:
    """Means over the draws or raters, each with its standard error."""
    rows = [row for row in measurements if row]
    if not rows:
        raise FacejaxError("too few choices: none is between two held-out faces. Collect more, or raise test_share")

    def spread(values: list[float]) -> list[float]:
        return [float(np.mean(values)), float(np.std(values, ddof=1) / len(values) ** 0.5) if len(values) > 1 else 0.0]

    results: dict[str, Any] = dict(
        zip(("accuracy", "standard_error"), spread([row["accuracy"] for row in rows]), strict=True)
    )
    results |= {
        "draws": len(rows),
        **{key: spread([row[key] for row in rows]) for key in ("pair_split", "win_rate_baseline")},
    }
    for key in ("curve", "chosen_pairs", "random_pairs"):
        if sizes := [size for size in rows[0].get(key, ()) if all(size in row[key] for row in rows)]:
            results[key] = {size: spread([row[key][size] for row in rows]) for size in sizes}
    return {**results, "each": [row["accuracy"] for row in rows]}

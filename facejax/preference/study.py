"""Measuring how well a taste is learned: on faces never seen, and on the usual split of pairs beside it."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from facejax.data.faceset import FaceSet
from facejax.preference.choices import Wins, consensus, wins_from_scores
from facejax.preference.faces import parents, sides, some_pairs
from facejax.preference.features import fit_basis
from facejax.preference.fitting import Problem, fit_head
from facejax.preference.ranker import Ranker
from facejax.preference.selection import next_pair
from facejax.preference.siamese import SiameseSettings, fine_tune
from facejax.progress import track
from facejax.recognition.embedder import Embedder

CURVE = (10, 25, 50, 100, 200, 400, 1000)
_LEAST_TRAINING_CHOICES = 5
_ENOUGH_TEST_PAIRS = 500


@dataclass(frozen=True)
class Taste:
    """One person: their recorded choices, or else scores that can answer any pair."""

    others: Float[np.ndarray, "raters faces"]  # Other people's ratings, for the prior; NaN where there is none.
    wins: Wins | None = None
    scores: Float[np.ndarray, " faces"] | None = None
    is_random: Bool[np.ndarray, " choices"] | None = None  # Which of `wins` were between random pairs.

    def testable(self, wins: Wins) -> Wins:
        """Those of these choices that were between random pairs."""
        if self.wins is None or self.is_random is None:
            return wins
        as_number = (self.others.shape[1], 1)
        return wins[np.isin(wins @ as_number, self.wins[self.is_random] @ as_number)]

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


class Trials(NamedTuple):
    """Choices that a model was tested on, and 1 for each that it got right."""

    wins: Wins
    right: Float[np.ndarray, " choices"]


class Measurement(NamedTuple):
    """What one set of held-out faces showed."""

    rater: int
    unseen: Trials
    pair_split: Trials  # On new pairs of the training faces.
    win_rate: Trials  # The same pairs, by how often each face had won.
    curves: dict[str, dict[int, Trials]]  # On the held-out faces, after so many choices or questions.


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

    def measure(self, taste: Taste, number: int, folder: Path, rater: int = 0) -> Measurement | None:
        """Test a taste that has scores on one draw of held-out faces; None if it tells too few faces apart."""
        assert taste.scores is not None
        rng = np.random.default_rng((self.settings.seed, number))
        people = np.unique(self.family[~np.isnan(taste.scores)])
        usable, unseen = sides(self.family, rng.permutation(people)[: round(self.settings.test_share * len(people))])
        wins = taste.choices_among(usable, self.settings.pairs, rng)
        return self._test(taste, rater, usable, wins, taste.choices_among(unseen, 5000, rng), rng, folder)

    def measure_choices(self, taste: Taste, draws: int, folder: Path) -> list[Measurement | None]:
        """Test each recorded choice between a random pair, by a model that saw neither of its faces.

        Of very many such choices, `draws` sets of held-out faces test enough. With few, a model would miss the choices
        that those faces take with them, and score below the saved one; so fewer are held out at a time.
        """
        assert taste.wins is not None
        rng = np.random.default_rng(self.settings.seed)
        untested = rng.permutation(taste.testable(taste.wins))
        total = len(untested)
        share = self.settings.test_share
        if total < _ENOUGH_TEST_PAIRS and self.settings.method != "siamese":  # Each fine-tuning takes minutes.
            share /= 4
        size = round(share * len(np.unique(self.family[taste.wins])))
        splits: list[tuple[np.ndarray, Wins]] = []
        while len(untested) and (len(splits) < draws or total - len(untested) < _ENOUGH_TEST_PAIRS):
            usable, unseen = sides(self.family, _first_people(self.family[untested], size))
            held_out = unseen[untested].all(1)
            splits.append((usable, untested[held_out]))
            untested = untested[~held_out]

        measurements = []
        for usable, test in track(splits, "Measuring", len(splits)):
            wins = taste.choices_among(usable, self.settings.pairs, rng)
            stage = f"held-out-{hashlib.sha256(wins.tobytes()).hexdigest()[:12]}"  # No other split may resume it.
            measurements.append(self._test(taste, 0, usable, wins, test, rng, folder / stage))
        return measurements

    def _test(
        self,
        taste: Taste,
        rater: int,
        usable: np.ndarray,
        wins: Wins,
        test: Wins,
        rng: np.random.Generator,
        folder: Path,
    ) -> Measurement | None:
        """Learn from `wins`, which are among the `usable` faces, and try the `test` choices."""
        settings = self.settings
        if not len(test) or len(wins) < _LEAST_TRAINING_CHOICES:
            return None
        prepared = self._prepare(taste, usable)
        problem = prepared[1]
        ranker = self.fit(taste, wins, usable, folder, prepared)
        unseen = _trials(ranker.head, np.asarray(ranker.basis(self.embeddings_for(ranker))), test)

        def trials(train: Wins, tested: Wins, cost: float = settings.cost) -> Trials:
            head = fit_head(problem, train, self._convex_method(), cost, settings.seed)
            return _trials(head, problem.coordinates, tested)

        cut = 4 * len(wins) // 5
        last_fifth = taste.testable(wins[cut:])
        # Weak regularisation (C = 30), since these faces were in training.
        pair_split = trials(wins[:cut], last_fifth, settings.cost or 30.0)
        won = np.bincount(wins[:cut, 0], minlength=len(usable))
        shown = np.bincount(wins[:cut].ravel(), minlength=len(usable))
        win_rate = _trials(np.subtract, (won + 0.5) / (shown + 1), last_fifth)

        curves = {"curve": {size: trials(wins[:size], test) for size in CURVE if size < len(wins) and settings.curve}}
        if settings.active and taste.scores is not None:
            for name, asked in _questions(problem, taste.scores, usable, settings.active, rng).items():
                sizes = sorted({*(size for size in CURVE if size < len(asked)), len(asked)})
                curves[name] = {size: trials(wins_from_scores(taste.scores, asked[:size]), test) for size in sizes}
        return Measurement(rater, unseen, pair_split, win_rate, curves)


def _first_people(pairs: np.ndarray, count: int) -> list[int]:
    """The people in the first of these pairs, and in as many more as make up `count`."""
    people: set[int] = set()
    for pair in pairs:
        people.update(pair.ravel().tolist())
        if len(people) >= count:
            break
    return sorted(people)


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


def _trials(head: Any, coordinates: np.ndarray, wins: Wins) -> Trials:
    """A logit of exactly 0 counts half."""
    padded = np.resize(wins, (1024 * (len(wins) // 1024 + 1), 2))
    logits = head(coordinates[padded[:, 0]], coordinates[padded[:, 1]])[: len(wins)]
    return Trials(wins, (np.sign(logits) + 1) / 2)

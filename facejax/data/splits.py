"""Dividing people, never photographs, between training, validation and testing."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facejax.data.faceset import FaceSet
from facejax.data.pairs import Pairs, draw_pairs, read_pairs
from facejax.data.photos import Source
from facejax.errors import FacejaxError


@dataclass(frozen=True)
class Split:
    train: FaceSet
    validation: FaceSet  # For scorers and thresholds, which would overfit to people whom the network has seen.
    test: FaceSet
    pairs: Pairs  # Within `test`.

    def summary(self) -> dict[str, dict[str, int]]:
        parts = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: {"people": part.count_people(), "photographs": len(part)} for name, part in parts.items()}


def pair_list(source: Source, pairs: str | None) -> tuple[Path | None, set[str]]:
    """The file that `pairs` names, by default View 1 of a set that has views, and people reserved with it."""
    name = pairs or next(iter(source.views), None)
    if name in source.views:
        return source.views[name]()
    return (Path(name).expanduser() if name else None), set()


def hold_out(faces: FaceSet, share: float, seed: int, most: int = 1000) -> tuple[FaceSet, FaceSet]:
    """The rest, and a random `share` of the people who have two photographs or more: at least 2, at most `most`."""
    people, counts = np.unique(faces.people, return_counts=True)
    candidates = people[counts > 1]
    count = int(np.clip(round(share * len(candidates)), 2, most))
    if len(candidates) < count + 2:
        raise FacejaxError("too few people: training needs at least six who have two photographs or more")
    held = np.isin(faces.people, np.random.default_rng(seed).choice(candidates, count, replace=False))
    return faces[~held], faces[held]


def split_people(
    faces: FaceSet,
    *,
    test_share: float,
    validation_share: float,
    seed: int,
    evaluation: FaceSet | None = None,
    pairs_file: Path | None = None,
    reserved: frozenset[str] | set[str] = frozenset(),
) -> Split:
    """Test on `pairs_file`, or on `evaluation`, or on people held out. Nobody tested is trained on."""
    if pairs_file:
        test = faces if evaluation is None else evaluation
        used, pairs = read_pairs(pairs_file, test.names.tolist(), test.people.tolist()).compact()
        test = test[used]
    else:
        test = hold_out(faces[faces.found], test_share, seed)[1] if evaluation is None else evaluation[evaluation.found]
        pairs = draw_pairs(test.people, seed)
    rest = faces[faces.found & ~np.isin(faces.people, [*test.people, *reserved])]
    return Split(*hold_out(rest, validation_share, seed), test, pairs)

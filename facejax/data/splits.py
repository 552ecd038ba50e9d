"""Dividing people, never photographs, between training, validation and testing."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from facejax.data.faceset import FaceSet
from facejax.data.pairs import Pairs, draw_pairs, folded_pairs, read_pairs
from facejax.data.people import People
from facejax.data.photos import Source, person_key
from facejax.errors import FacejaxError

PairReader = Callable[[list[str], list[str]], Pairs]  # It takes the photographs' names and their people.
_HELD_OUT_OF_ARCHIVE = 5000  # Photographs, for up to 1,000 people.


@dataclass(frozen=True)
class Split:
    """A set in three parts that share no person."""

    train: FaceSet
    validation: FaceSet  # For scorers and thresholds, which would overfit to people whom the network has seen.
    test: FaceSet
    pairs: Pairs  # Within `test`.

    def fingerprint(self) -> str:
        """Of who is where, and of the pairs."""
        parts = (self.train.numbers, self.validation.numbers, self.test.numbers, self.pairs.indices, self.pairs.same)
        return hashlib.sha256(b"|".join(part.tobytes() for part in parts)).hexdigest()[:24]

    def summary(self) -> dict[str, dict[str, int]]:
        """How many people and photographs each part has."""
        parts = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: {"people": part.count_people(), "photographs": len(part)} for name, part in parts.items()}


def pair_list(source: Source, pairs: str | None) -> tuple[PairReader | None, set[str]]:
    """What reads the list that `pairs` names, and the people reserved with it.

    The default is View 1 of a set that has views, and the pairs of one that has its own.
    """
    name = pairs or next(iter(source.views), None)
    if name in source.views:
        file, reserved = source.views[name]()
        return partial(read_pairs, file), reserved
    if name:
        return partial(read_pairs, Path(name).expanduser()), set()
    own = source.pairs
    return (None if own is None else lambda names, people: folded_pairs(own, people)), set()


def held_out(faces: FaceSet, share: float, seed: int, least: int = 2) -> Bool[np.ndarray, " n"]:
    """The photographs of a random `share` of the people who have two or more: from `least` people to 1,000."""
    people, counts = np.unique(faces.people, return_counts=True)
    candidates = people[counts > 1]
    count = int(np.clip(round(share * len(candidates)), least, 1000))
    if len(candidates) < count + 2:
        raise FacejaxError(
            f"too few people: of {len(candidates)} with two photographs or more, {count} are to be held out "
            "and two must remain. Training needs eight such people in all, or six who are not tested on"
        )
    return np.isin(faces.people, np.random.default_rng(seed).choice(candidates, count, replace=False))


def split_people(
    faces: FaceSet,
    *,
    test_share: float,
    validation_share: float,
    seed: int,
    evaluation: FaceSet | None = None,
    listed: PairReader | None = None,
    reserved: frozenset[str] | set[str] = frozenset(),
    keep_copies: bool = False,
) -> Split:
    """Test on the `listed` pairs, or on `evaluation`, or on people held out. Nobody tested or `reserved` is trained on.

    A photograph that stands twice is counted once, unless `keep_copies`.
    """

    def usable(faces: FaceSet, tested: FaceSet | None = None) -> FaceSet:
        return faces[faces.found] if keep_copies else faces[faces.found].without_copies(tested)

    def set_apart(faces: FaceSet) -> FaceSet:
        """Of a large archive's people only some photographs each, which can then be searched for copies."""
        if faces.signatures is not None:
            return faces
        of_each = max(2, _HELD_OUT_OF_ARCHIVE // faces.count_people())
        return usable(faces[People(faces.people).ranks() < of_each].signed())

    if listed:
        test = faces if evaluation is None else evaluation
        used, pairs = listed(test.names.tolist(), test.people.tolist()).compact()
        test = test[used].signed()
        used, pairs = (pairs if keep_copies else pairs.without_copies(test.signatures, test.names)).compact()
        test = test[used]
    else:
        if evaluation is None:
            faces = usable(faces)
            test = set_apart(faces[held_out(faces, test_share, seed)])
        else:
            test = set_apart(usable(evaluation))
        pairs = draw_pairs(test.people, seed)
    tested = {person_key(person) for person in {*test.people, *reserved}}
    excluded = [person for person in np.unique(faces.people) if person_key(person) in tested]
    rest = usable(faces[~np.isin(faces.people, excluded)], test)
    validation = held_out(rest, validation_share, seed, least=4)
    return Split(rest[~validation], set_apart(rest[validation]), test, pairs)

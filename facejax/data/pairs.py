"""Pairs of photographs to verify: read from a list, or drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Int

from facejax.data.cfp import read_protocol
from facejax.data.copies import Signatures, find_originals
from facejax.data.deepid_files import is_detection, parse_detection
from facejax.data.people import People
from facejax.data.photos import PhotoIndex
from facejax.errors import FacejaxError
from facejax.io.formats import is_image
from facejax.io.tables import Row, is_count, read_rows, whole
from facejax.progress import note

FOLDS = 10


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of indices into a set, whether each shows one person, and its fold for cross-validation."""

    indices: Int[np.ndarray, "n 2"]
    same: Bool[np.ndarray, " n"]
    folds: Int[np.ndarray, " n"]
    people: Int[np.ndarray, "n 2"]  # Who is in each pair, as numbers.
    published: bool = False  # A standard protocol, which must keep every pair to be compared with others' figures.

    def __len__(self) -> int:
        return len(self.same)

    def compact(self) -> tuple[Int[np.ndarray, " used"], "Pairs"]:
        """The photographs in use, and the same pairs counted within those."""
        used, indices = np.unique(self.indices, return_inverse=True)
        return used, replace(self, indices=indices.reshape(-1, 2))

    def without_copies(self, signatures: Signatures, names: Sequence[str] | np.ndarray) -> "Pairs":
        """Less the pairs that compare a photograph with itself, or repeat another pair by way of a copy."""
        if self.published:
            return self
        keep = np.ones(len(self), bool)
        first_listed: dict[frozenset[int], set[int]] = {}
        originals = find_originals(signatures)[self.indices]
        for row, (pair, distinct) in enumerate(zip(self.indices.tolist(), originals.tolist(), strict=True)):
            if distinct[0] == distinct[1]:
                problem = "are one photograph"
            elif first_listed.setdefault(frozenset(distinct), set(pair)) != set(pair):
                problem = "are copies of an earlier pair"
            else:
                continue
            keep[row] = False
            note(f"Not counted as a pair: {names[pair[0]]} and {names[pair[1]]} {problem}")
        _check_enough(self.same[keep])
        return Pairs(self.indices[keep], self.same[keep], self.folds[keep], self.people[keep])


def _check_enough(same: np.ndarray) -> None:
    if min(same.sum(), (~same).sum()) < 2:
        raise FacejaxError("evaluation needs at least two pairs of one person and two pairs of different people")


def _people_in(indices: np.ndarray, same: np.ndarray, people: Sequence[str] | np.ndarray) -> np.ndarray:
    """Who is in each pair: by the set's labels or, if the list contradicts them, by the photographs that it joins."""
    labels = np.unique(people, return_inverse=True)[1][indices]
    if np.array_equal(labels[:, 0] == labels[:, 1], same):
        return labels
    from scipy.sparse import coo_array  # Slow to import, and seldom needed.
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(same.sum()), tuple(indices[same].T)), shape=(len(people), len(people)))
    return connected_components(links, directed=False)[1][indices]


def make_pairs(indices: np.ndarray, same: np.ndarray, people: Sequence[str] | np.ndarray) -> Pairs:
    """Fold the pairs. A list laid out as equal blocks of same then different, as LFW's View 2 is, keeps its blocks."""
    _check_enough(same)
    who = _people_in(indices, same, people)
    half = int(np.argmin(same))
    if half > 1 and len(same) >= 4 * half and np.array_equal(same, np.arange(len(same)) // half % 2 == 0):
        return Pairs(indices, same, np.arange(len(same)) // (2 * half), who)
    rank = np.where(same, np.cumsum(same), np.cumsum(~same)) - 1
    return Pairs(indices, same, rank % FOLDS, who)


def folded_pairs(table: Int[np.ndarray, "n 4"], people: Sequence[str] | np.ndarray) -> Pairs:
    """A standard protocol, from rows of two photographs' numbers, 1 if they show one person, and the fold."""
    indices = table[:, :2]
    same = table[:, 2].astype(bool)
    folds = table[:, 3]
    _check_enough(same)
    if any(len(set(same[folds != fold])) < 2 for fold in np.unique(folds)):  # No threshold could be chosen for it.
        return replace(make_pairs(indices, same, people), published=True)
    return Pairs(indices, same, folds, _people_in(indices, same, people), published=True)


def draw_pairs(people: np.ndarray, seed: int, limit: int = 3000) -> Pairs:
    """As many pairs of different people as of one person, none twice, and with no person dominating."""
    rng = np.random.default_rng(seed)
    groups = People(people)
    draws = (groups.same_pairs(rng, 20 * limit), groups.different_pairs(rng, 20 * limit))
    distinct = [pairs[np.sort(np.unique(np.sort(pairs), axis=0, return_index=True)[1])] for pairs in draws]
    count = min(limit, *map(len, distinct))
    return make_pairs(np.concatenate([pairs[:count] for pairs in distinct]), np.arange(2 * count) < count, people)


def read_pairs(path: Path, names: Sequence[str], people: Sequence[str]) -> Pairs:
    """LFW's format, `first.jpg second.jpg 0|1`, two rows a pair as DeepID's or CALFW's lists have, or CFP's folder."""
    index = PhotoIndex(names, people)
    if path.is_dir():
        return folded_pairs(read_protocol(path, index), people)

    def is_data(fields: Sequence[str]) -> bool:
        words = " ".join(fields).split()
        shaped = len(words) in (3, 4) and is_count(words[1]) and is_count(words[-1])
        named = any(map(index.has_person, (fields[0], words[0]))) and any(map(is_count, words))
        return shaped or named or any(is_image(Path(word)) for word in words) or all(map(is_count, words))

    rows = read_rows(path, is_data, ("first", "second", "same"))
    promised = None
    header = rows[0].words().fields if rows else []
    if 0 < len(header) <= 2 and all(map(is_count, header)):
        promised = 2 * int(np.prod([int(word) for word in header]))
        rows = rows[1:]
    if rows and _is_labelled_image(rows[0]):
        return folded_pairs(_parse_labelled(_two_by_two(rows), index), people)
    if rows and is_detection(rows[0].fields):
        _two_by_two(rows)
        indices = np.array([index.by_path(row, parse_detection(row)[0]) for row in rows]).reshape(-1, 2)
        same = np.array([people[first] == people[second] for first, second in indices.tolist()])
    else:
        parsed = np.array(
            [_parse(row, index) for row in rows if index.has_person(row.fields[0]) or not row.is_summary], int
        ).reshape(-1, 3)
        indices = parsed[:, :2]
        same = parsed[:, 2].astype(bool)
    if promised is not None and len(same) not in (promised, promised // 2):
        raise FacejaxError(f"{path}: its first line promises {promised} pairs, but it has {len(same)}")
    return make_pairs(indices, same, people)


def _two_by_two(rows: Sequence[Row]) -> list[tuple[Row, Row]]:
    if len(rows) % 2:
        raise rows[-1].error("a pair takes two rows, and this one has no second")
    return list(zip(rows[::2], rows[1::2], strict=True))


def _is_labelled_image(row: Row) -> bool:
    return len(row.fields) == 2 and is_image(Path(row.fields[0])) and is_count(whole(row.fields[1]))


def _parse_labelled(pairs: Sequence[tuple[Row, Row]], index: PhotoIndex) -> Int[np.ndarray, "n 4"]:
    """CALFW's and CPLFW's `name label` rows, where a label above 0 means one person.

    All the pairs of one person come first, so a fold takes a tenth of each kind, in order.
    """
    table = []
    for rows in pairs:
        for row in rows:
            if not _is_labelled_image(row) or whole(row.fields[1]) != whole(rows[0].fields[1]):
                raise row.error("expected `name.jpg label`, with one label on both rows of a pair")
        table.append([*(index.by_path(row, row.fields[0]) for row in rows), int(whole(rows[0].fields[1])) > 0])
    same = np.array(table)[:, 2].astype(bool)
    folds = np.zeros(len(same), int)
    for kind in (same, ~same):
        folds[kind] = np.arange(kind.sum()) * FOLDS // max(1, kind.sum())
    return np.column_stack([table, folds])


def _parse(row: Row, index: PhotoIndex) -> tuple[int, int, bool]:
    for fields in (row.fields, row.words().fields):
        match fields:
            case [first, second, label] if is_image(Path(first)) and is_image(Path(second)):
                if whole(label) not in ("0", "1"):
                    raise row.error(f"the label must be 1 for one person or 0 for two, not {label!r}")
                return index.by_path(row, first), index.by_path(row, second), whole(label) == "1"
            case [person, first, second] if is_count(first) and is_count(second):
                return index.by_number(row, person, first), index.by_number(row, person, second), True
            case [person, first, other, second] if is_count(first) and is_count(second):
                return index.by_number(row, person, first), index.by_number(row, other, second), person == other
    raise row.error("expected `name 1 2`, `name 1 other 1`, or `first.jpg second.jpg 0|1`")

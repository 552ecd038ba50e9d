"""Error rates for each group of people, at the one threshold that all of them meet."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from facejax.data.people import People
from facejax.data.photos import PhotoIndex, person_key
from facejax.errors import FacejaxError
from facejax.evaluation.intervals import estimate
from facejax.io.tables import read_rows
from facejax.progress import note

_DRAWS = 200_000  # Of each kind of pair. A list's own pairs are too few to show false matches within one group.


def read_groups(path: Path, names: Sequence[str], people: Sequence[str]) -> np.ndarray:
    """Each photograph's group, or an empty string. A row is `name,group`, for a person or for one photograph."""
    index = PhotoIndex(names, people)
    by_person: dict[str, str] = {}
    by_photo: dict[int, str] = {}
    spellings: dict[str, str] = {}  # `Women` and `women` are one group.

    # Rows about other sets are passed over, so any row of two fields may be the first.
    for row in read_rows(path, lambda fields: len(fields) == 2 and fields[1].casefold() != "group", ("name", "group")):
        if len(row.fields) != 2:
            raise row.error("expected a person or a photograph, and then its group")
        name, group = row.fields
        if not index.has_person(name) and not index.matches(name):
            continue
        group = spellings.setdefault(person_key(group), group)
        if index.has_person(name):
            earlier = by_person.setdefault(person_key(name), group)
        else:
            earlier = by_photo.setdefault(index.by_path(row, name), group)
        if earlier != group:
            raise row.error(f"{name} is in both {earlier} and {group}")
    groups = np.array([by_photo.get(row, by_person.get(person_key(person), "")) for row, person in enumerate(people)])
    if not any(groups):
        raise FacejaxError(f"{path}: it names none of these people or photographs")
    if left_out := np.sum(groups == ""):
        note(f"{path}: {left_out} photographs are in no group")
    return groups


def group_rates(
    distances_of: Callable[[np.ndarray], np.ndarray],
    people: np.ndarray,
    groups: np.ndarray,
    threshold: float,
    seed: int,
) -> dict[str, dict[str, Any]]:
    """For each group, on pairs drawn within it: the share of strangers matched, and of one person's pairs missed.

    `distances_of` takes pairs of photographs' numbers. A group that has no pairs of both kinds has only its counts.
    """
    labels = np.unique(people, return_inverse=True)[1]
    results = {}
    for group in sorted(set(groups.tolist()) - {""}):
        rows = np.flatnonzero(groups == group)
        figures: dict[str, Any] = {"people": len(set(labels[rows])), "photographs": len(rows)}
        if 1 < figures["people"] < figures["photographs"]:
            rng = np.random.default_rng(seed)
            members = People(labels[rows])
            for name, draw in (("false_matches", members.different_pairs), ("misses", members.same_pairs)):
                pairs = rows[np.unique(np.sort(draw(rng, _DRAWS)), axis=0)]
                wrong = (distances_of(pairs) <= threshold) == (name == "false_matches")
                figures[name] = _rate(wrong, labels[pairs], by_person=name == "misses")
        results[group] = figures
    return results


def _rate(wrong: np.ndarray, people: np.ndarray, by_person: bool) -> dict[str, Any]:
    """With `by_person`, everybody counts alike, however many pairs their photographs make."""
    weights = 1 / np.bincount(people[:, 0])[people[:, 0]] if by_person else None
    found = estimate(wrong, people, weights)
    bounds = {"interval_low": found.interval_low, "interval_high": found.interval_high}
    return {"rate": found.accuracy, **bounds, "pairs": len(wrong)}

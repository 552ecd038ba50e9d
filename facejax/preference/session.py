"""One person's sitting: which pair is showing, and what each action does to their choices."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facejax.errors import FacejaxError
from facejax.preference.choice_file import ChoiceFile, Pair
from facejax.preference.faces import some_pairs
from facejax.preference.fitting import Problem
from facejax.preference.record import Question, Record, read_record, write_record
from facejax.preference.selection import next_pair
from facejax.progress import note


class Session:
    """Each change is on disk before the next pair is chosen.

    Pairs that are picked for what they teach take turns with pairs drawn at random. Picked pairs are close calls, so
    only the drawn ones can tell how accurate a model is.
    """

    def __init__(self, problem: Problem, names: Sequence[str], path: Path, goal: int, seed: int | None = None) -> None:
        self._problem = problem
        self._names = names
        self._faces = {name: face for face, name in enumerate(names)}
        self._goal = goal
        self._rng = np.random.default_rng(seed)
        stored = read_record(path)
        begun = path.exists() and path.stat().st_size > 0
        self._file = ChoiceFile(path, names)
        if self._file.missing:
            missing = f"{self._file.missing[0]} ({len(self._file.missing)} missing in all)"
            if not self._file.named_faces():
                raise FacejaxError(f"{path} is about other photographs, such as {missing}; choose another file")
            note(f"Choices about photographs that are gone stay in {path.name}, but are not used: {missing}")
        self._record = replace(stored if begun else Record(), removed=tuple(self._file.missing))
        if self._record != stored:
            write_record(path, self._record)
        self._show(self._next_pair())

    def state(self) -> dict[str, Any]:
        """What the page shows now."""
        self._file.refresh()
        done = len(self._file.pairs)
        left = math.comb(len(self._names), 2) - len({frozenset(pair) for pair in self._asked()})
        return {
            "turn": self._turn,
            "pair": self._pair and list(self._pair),
            "done": done,
            "goal": min(self._goal, done + left),
            "can_undo": bool(done or self._questions()),
        }

    def act(self, turn: object, action: object) -> bool:
        """`first`, `second`, `skip` or `undo`. False, and no change, if the pair of that turn is no longer showing."""
        if turn != self._turn:
            return False
        self._file.refresh()
        if action == "undo":
            return self._undo()
        if action not in ("first", "second", "skip") or self._pair is None:
            return False
        first, second = self._pair
        question = Question(self._names[first], self._names[second], skipped=action == "skip")
        record = replace(self._record, asked=(*self._record.asked, question))
        write_record(self._file.path, record)  # First, so that no choice is ever without its record.
        if action != "skip":
            self._file.add(self._pair, int(action == "second"))
        self._record = record
        self._show(self._next_pair())
        return True

    def _undo(self) -> bool:
        """Take back the last choice or skip, and show its pair again. Before the record began, that is the last row."""
        if questions := self._questions():
            last = questions[-1]
            pair = (self._faces[last.first], self._faces[last.second])
            if not last.skipped:
                self._file.remove(pair)
            record = replace(self._record, asked=tuple(one for one in self._record.asked if one is not last))
            write_record(self._file.path, record)
            self._record = record
        elif self._file.pairs:
            pair = self._file.pairs[-1]
            self._file.remove(pair)
        else:
            return False
        self._show(pair)
        return True

    def _questions(self) -> list[Question]:
        """Those about photographs that are still there."""
        return [one for one in self._record.asked if one.first in self._faces and one.second in self._faces]

    def _pairs_named(self, pairs: Iterable[tuple[str, str]]) -> list[Pair]:
        """Those of photographs that are still there."""
        return [(self._faces[a], self._faces[b]) for a, b in pairs if a in self._faces and b in self._faces]

    def _asked(self) -> list[Pair]:
        skipped = ((one.first, one.second) for one in self._record.asked if one.skipped)
        return [*self._file.pairs, *self._pairs_named(skipped)]

    def _next_pair(self) -> Pair | None:
        if len(self._file.pairs) % 2:
            pair = self._drawn_pair()
        else:
            pair = next_pair(self._problem, self._file.wins, np.array(self._asked(), int).reshape(-1, 2), self._rng)
        return None if pair is None else (int(pair[0]), int(pair[1]))

    def _drawn_pair(self) -> np.ndarray | None:
        """The random sample's next open pair.

        A pair that is drawn but was asked before joins the sample too, or the sample would lack the close calls.
        """
        asked = {frozenset(pair) for pair in self._asked()}
        drawn = self._pairs_named(self._record.drawn)
        sample = {frozenset(pair) for pair in drawn}
        more = some_pairs(self._rng, np.arange(len(self._names)), len(asked) + 1).tolist()
        for first, second in [*drawn, *more]:
            if frozenset((first, second)) not in sample:
                names = (self._names[first], self._names[second])
                self._record = replace(self._record, drawn=(*self._record.drawn, names))
            if frozenset((first, second)) not in asked:
                return self._rng.permutation([first, second])
        return None

    def _show(self, pair: Pair | None) -> None:
        self._pair = pair
        self._turn = int(self._rng.integers(2**50))

"""One person's sitting: which pair is showing, and the file that their choices go to."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from facejax.errors import FacejaxError
from facejax.io.atomic import write_text
from facejax.io.tables import is_number
from facejax.preference.choices import HEADER, choice_rows, read_choices
from facejax.preference.fitting import Problem
from facejax.preference.selection import next_pair


class Session:
    """The file is the only record: each change is on disk before the next pair is chosen."""

    def __init__(self, problem: Problem, names: Sequence[str], path: Path, goal: int, seed: int | None = None) -> None:
        self._problem = problem
        self._names = names
        self._path = path
        self._goal = goal
        self._rng = np.random.default_rng(seed)
        self._skipped = np.empty((0, 2), int)
        if path.suffix.lower() != ".csv":
            raise FacejaxError(f"{path}: the name of a file of choices must end in .csv")
        if not path.exists() or not path.stat().st_size:
            write_text(path, HEADER + "\n")
        self._wins = read_choices(path, names)
        rows = choice_rows(path)
        if any(row.rearranged for row in rows):
            raise FacejaxError(f"{path} has other columns than {HEADER}, which new choices have; choose another file")
        if any(is_number(row.fields[0]) for row in rows):
            raise FacejaxError(f"{path} gives faces by number, and new choices go by name; choose another file")
        self._show(None)

    def state(self) -> dict[str, Any]:
        """What the page shows now."""
        pair = None if self._pair is None else self._pair.tolist()
        return {"turn": self._turn, "pair": pair, "done": len(self._wins), "goal": self._goal}

    def act(self, turn: object, action: object) -> bool:
        """`first`, `second`, `skip` or `undo`. False, and no change, if the pair of that turn is no longer showing."""
        if turn != self._turn:
            return False
        if action == "undo" and len(self._wins):
            last = choice_rows(self._path)[-1]
            lines = self._lines()
            del lines[last.line - 1 : last.line - 1 + last.lines]
            write_text(self._path, "\n".join(lines if len(self._wins) > 1 else [HEADER]) + "\n")
            pair = self._wins[-1]
            self._wins = self._wins[:-1]
            self._show(pair if last.numbers(2) == [0] else pair[::-1])
        elif action == "skip" and self._pair is not None:
            self._skipped = np.vstack([self._skipped, self._pair])
            self._show(None)
        elif action in ("first", "second") and self._pair is not None:
            # A spreadsheet would take a leading = + - or @ for a formula, and our reader a leading # for a comment.
            names = [
                self._names[face] if self._names[face][0].isalnum() else f"./{self._names[face]}" for face in self._pair
            ]
            row = io.StringIO()
            quoting: Any = csv.QUOTE_NONNUMERIC if set("\t;\r\n") & set("".join(names)) else csv.QUOTE_MINIMAL
            csv.writer(row, lineterminator="\n", quoting=quoting).writerow([*names, int(action == "second")])
            write_text(self._path, "\n".join([*self._lines(), row.getvalue()]))
            self._wins = np.vstack([self._wins, self._pair if action == "first" else self._pair[::-1]])
            self._show(None)
        else:
            return False
        return True

    def _lines(self) -> list[str]:
        return self._path.read_text(encoding="utf-8").rstrip("\n").split("\n")

    def _show(self, pair: np.ndarray | None) -> None:
        asked = np.vstack([self._wins, self._skipped])
        self._pair = next_pair(self._problem, self._wins, asked, self._rng) if pair is None else pair
        self._turn = int(self._rng.integers(2**50))

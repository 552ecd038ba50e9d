"""The file that a sitting adds to. Its owner may edit it meanwhile, so every change starts from what is on disk."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from facejax.errors import FacejaxError
from facejax.io.atomic import write_text
from facejax.io.tables import Row, as_text_cell, is_number
from facejax.preference.choices import HEADER, Wins, choice_index, choice_rows, chosen_first

Pair = tuple[int, int]  # Two faces, from left to right.


class ChoiceFile:
    """A file of choices by name. Rows about photographs that are gone stay in it, and are not counted."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        if path.suffix.lower() != ".csv":
            raise FacejaxError(f"{path}: the name of a file of choices must end in .csv")
        self.path = path
        self.pairs: list[Pair] = []
        self.wins: Wins = np.empty((0, 2), int)
        self.missing: list[str] = []
        self._names = names
        self._index = choice_index(names)
        self._faces: dict[str, int] = {}
        self._rows: list[Row] = []
        self._content: bytes | None = None
        self.refresh()

    def refresh(self) -> None:
        """Read the file again if it has changed."""
        if not self.path.exists() or not self.path.stat().st_size:
            write_text(self.path, HEADER + "\n")
        content = self.path.read_bytes()
        if content == self._content:
            return
        rows = choice_rows(self.path)
        if any(row.rearranged for row in rows):
            raise FacejaxError(f"{self.path} has other columns than {HEADER}, so new choices cannot be added to it")
        if any(is_number(row.fields[0]) for row in rows):
            raise FacejaxError(f"{self.path} gives faces by number, and new choices go by name; choose another file")
        missing = set()
        for row in rows:
            for name in {*row.fields[:2]} - self._faces.keys():
                if self._index.matches(name):
                    self._faces[name] = self._index.by_path(row, name)
                else:
                    missing.add(name)
        self.missing = sorted(missing)
        self._rows = [row for row in rows if missing.isdisjoint(row.fields[:2])]
        self.pairs = [(self._faces[row.fields[0]], self._faces[row.fields[1]]) for row in self._rows]
        self.wins = chosen_first(np.array(self.pairs, int).reshape(-1, 2), self._rows)
        self._content = content

    def named_faces(self) -> set[int]:
        """The faces that a row has named, even beside a missing one."""
        return set(self._faces.values())

    def add(self, pair: Pair, choice: int) -> None:
        """Add a row, with 0 for the first face or 1 for the second."""
        names = [as_text_cell(self._names[face]) for face in pair]
        row = io.StringIO()
        quoting: Any = csv.QUOTE_NONNUMERIC if set("\t;\r\n") & set("".join(names)) else csv.QUOTE_MINIMAL
        csv.writer(row, lineterminator="", quoting=quoting).writerow([*names, choice])
        self._write([*self._lines(), row.getvalue()])

    def remove(self, pair: Pair) -> None:
        """Remove the last row about these two faces, if there is one."""
        self.refresh()
        matches = [row for row, faces in zip(self._rows, self.pairs, strict=True) if set(faces) == set(pair)]
        if matches:
            lines = self._lines()
            start = matches[-1].line - 1
            del lines[start : start + matches[-1].lines]
            only_row = len(self._rows) == 1 and not self.missing
            if only_row and HEADER not in lines:  # Without a row or a header, it could not be read.
                lines.insert(0, HEADER)
            self._write(lines)

    def _lines(self) -> list[str]:
        return self.path.read_text(encoding="utf-8").rstrip("\n").split("\n")

    def _write(self, lines: list[str]) -> None:
        write_text(self.path, "\n".join(lines) + "\n")
        self.refresh()

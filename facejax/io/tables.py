"""Lists and tables, as editors and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from facejax.errors import FacejaxError

MAX_BYTES = 500_000_000


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: list[str]

    @property
    def fields(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]

    def error(self, problem: str) -> FacejaxError:
        return FacejaxError(f"{self.path}, line {self.line}: {problem}")

    def words(self) -> "Row":
        """The same row with spaces as separators too, for a line that mixes them with tabs or commas."""
        return Row(self.path, self.line, " ".join(self.fields).split())

    def numbers(self, start: int = 0) -> list[float]:
        for field in self.fields[start:]:
            if not is_number(field):
                raise self.error(f"expected a number, not {field!r}")
        return [float(field.replace(",", ".")) for field in self.fields[start:]]


def is_number(field: str) -> bool:
    try:
        return math.isfinite(float(field.replace(",", ".")))
    except ValueError:
        return False


def is_count(field: str) -> bool:
    return re.fullmatch(r"[0-9]{1,12}", field) is not None


def read_rows(path: Path, is_data: Callable[[Sequence[str]], bool]) -> list[Row]:
    """The rows of a UTF-8 table, without blank lines, comments, or titles above the first row that `is_data`."""
    if path.stat().st_size > MAX_BYTES:
        raise FacejaxError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB for a list")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError
        lines = [(number, _split(line.strip(" "))) for number, line in enumerate(text.split("\n"), 1)]
    except UnicodeError:
        raise FacejaxError(f"{path}: not UTF-8 text; save it with the UTF-8 encoding") from None
    except csv.Error as error:
        raise FacejaxError(f"{path}: {error}") from None
    rows = [Row(path, number, cells) for number, cells in lines if any(cells) and not re.match("#( |$)", cells[0])]
    for skipped, row in enumerate(rows[:4]):
        if is_data(row.fields):
            return rows[skipped:]
    raise rows[0].error("not the expected columns") if rows else FacejaxError(f"{path}: the file is empty")


def _split(line: str) -> list[str]:
    unquoted = re.sub(r'"[^"]*"', "", line)
    delimiter = next((mark for mark in "\t;," if mark in unquoted), " ")
    fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [field.strip() for field in fields]

"""Lists and tables, as editors and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from facejax.errors import FacejaxError

MAX_CHARACTERS = 200_000_000
MAX_LINES = 5_000_000
_DELIMITERS = "\t;,"
# A row ends at a line's end, unless that is inside a cell that begins and ends with a quotation mark.
_RECORD = re.compile(r'(?:[^"\n]++|(?<![^\n\t;, ])"(?:[^"]|"")*+"(?![^\n\t;, ])|")*+\n')
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|avg|median|sd|std|stdev|count)( \w+)?:?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table, with its place for error messages."""

    path: Path
    line: int
    cells: list[str]
    rearranged: bool = False  # The file has other columns, or these in another order.
    lines: int = 1  # More, if a quoted cell holds line breaks.

    @property
    def fields(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]

    @property
    def is_summary(self) -> bool:
        """Whether it is labelled `Total`, `Mean` or the like, as spreadsheets label what they add under the data."""
        return _SUMMARY.fullmatch(self.fields[0]) is not None if self.fields else False

    def error(self, problem: str) -> FacejaxError:
        """An error to raise about this row, which names the file and the line."""
        return FacejaxError(f"{self.path}, line {self.line}: {problem[:500]}")

    def words(self) -> "Row":
        """The same row with spaces as separators too, for a line that mixes them with tabs or commas."""
        return Row(self.path, self.line, " ".join(self.fields).split())

    def picked(self, places: list[int]) -> "Row":
        """The cells at these places, in that order."""
        row = self if len(self.fields) >= len(places) else self.words()
        cells = [row.cells[place] for place in places if place < len(row.cells)]
        return Row(self.path, self.line, cells, cells != row.fields, self.lines)

    def numbers(self, start: int = 0) -> list[float]:
        """The fields from `start` on, which must be numbers, with a decimal point or comma."""
        for field in self.fields[start:]:
            if not is_number(field):
                raise self.error(f"expected a number, not {field!r}")
        return [float(field.replace(",", ".")) for field in self.fields[start:]]


def is_number(field: str) -> bool:
    """Whether it is a finite number, with a decimal point or comma."""
    try:
        return math.isfinite(float(field.replace(",", ".")))
    except ValueError:
        return False


def is_count(field: str) -> bool:
    """Whether it is a whole number in plain digits."""
    return re.fullmatch(r"[0-9]{1,12}", field) is not None


def whole(field: str) -> str:
    """`3` for a spreadsheet's `3.0` or `3.00E+00`; anything else as it is."""
    number = float(field.replace(",", ".")) if is_number(field) else -1.0
    return str(int(number)) if 0 <= number < 1e12 and number.is_integer() else field


def as_text_cell(path: str) -> str:
    """A relative path that a spreadsheet will not take for a formula, nor `read_rows` for a comment."""
    return path if path[0].isalnum() else f"./{path}"


def read_rows(path: Path, is_data: Callable[[Sequence[str]], bool], columns: Sequence[str] = ()) -> list[Row]:
    """The rows of a UTF-8 table, without blank lines, comments, or titles above the first row that `is_data`.

    Under a header that names all the `columns`, those are taken, in that order.
    """
    rows = _rows(path)
    titles = []
    for row in islice(rows, 4):
        header = [cell.casefold() for cell in row.cells]
        if columns and set(columns) <= set(header):
            places = [header.index(name) for name in columns]
            return [one.picked(places) for one in rows if one.fields != row.fields and not one.is_summary]
        if is_data(row.fields):
            return [row, *rows]
        titles.append(row)
    raise titles[0].error("not the expected columns") if titles else FacejaxError(f"{path}: the file is empty")


def _rows(path: Path) -> Iterator[Row]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
        if "\0" in text:
            raise UnicodeError
    except UnicodeError:
        raise FacejaxError(f"{path}: not UTF-8 text; save it with the UTF-8 encoding") from None
    if len(text) > MAX_CHARACTERS or text.count("\n") > MAX_LINES:
        raise FacejaxError(f"{path}: a list has at most {MAX_CHARACTERS:,} characters and {MAX_LINES:,} lines")
    line = 1
    delimiter = " "
    width = 0
    for match in _RECORD.finditer(text + "\n"):
        record = match[0][:-1].strip(" ")
        try:
            # A cell may hold another delimiter, such as a semicolon in a file of commas, without being quoted.
            cells = _split(record, delimiter) if delimiter in _DELIMITERS else []
            if len(cells) != width or width < 2:
                delimiter = _likely_delimiter(record)
                cells = _split(record, delimiter)
        except csv.Error as error:
            raise Row(path, line, []).error(str(error)) from None
        width = len(cells)
        lines = match[0].count("\n")
        if any(cells) and not re.match("#( |$)", cells[0]):
            yield Row(path, line, cells, lines=lines)
        line += lines


def _likely_delimiter(record: str) -> str:
    unquoted = re.sub(r'"[^"]*"', "", record)
    return next((mark for mark in _DELIMITERS if mark in unquoted), " ")


def _split(record: str, delimiter: str) -> list[str]:
    fields = next(csv.reader([record], delimiter=delimiter, skipinitialspace=True), [])
    return [field.strip() for field in fields]

"""Files of choices and tables of ratings. In memory a choice is a pair of indices, the chosen face first."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from jaxtyping import Float, Int

from facejax.data.photos import PhotoIndex
from facejax.errors import FacejaxError
from facejax.interop.matlab import read_matrix
from facejax.io.formats import is_image
from facejax.io.tables import Row, is_count, is_number, read_rows, whole
from facejax.progress import note

Wins = Int[np.ndarray, "choices 2"]
HEADER = "first,second,choice"
MAX_RATINGS = 200_000_000
NUMBERINGS = ("from-0", "from-1", "file-names")


def choice_rows(path: Path) -> list[Row]:
    """The rows of a text or `.mat` file of choices, with the faces not yet looked up."""
    if path.suffix.lower() == ".mat":
        table = read_matrix(path, 3, "ordered_data")
        rows = [Row(path, line, [f"{value:.12g}" for value in row]) for line, row in enumerate(table.tolist(), 1)]
    else:
        rows = read_rows(path, lambda fields: is_number(fields[-1]) or is_image(Path(fields[0])), HEADER.split(","))
        rows = [row if len(row.fields) == 3 else row.words() for row in rows if not row.is_summary]
    for row in rows:
        if len(row.fields) != 3:
            raise row.error("expected two faces and a choice")
        if not is_number(row.fields[2]) or row.numbers(2)[0] not in (0, 1):
            raise row.error(f"the choice must be 0 for the first face or 1 for the second, not {row.fields[2]!r}")
    return rows


def choice_index(names: Sequence[str]) -> PhotoIndex:
    """Finds photographs by their names as a UTF-8 file can hold them."""
    written = [name.encode(errors="backslashreplace").decode() for name in names]
    return PhotoIndex(written, written)


def read_choices(path: Path, names: Sequence[str], numbering: str = "", removed: Collection[str] = ()) -> Wins:
    """Rows of first face, second face, and 0 for the first or 1 for the second. Faces are file names or numbers.

    A missing photograph is an error, unless it is known to have been `removed`. Then its rows are passed over.
    """
    index = choice_index(names)
    gone = {name for name in removed if not index.matches(name)}
    listed = choice_rows(path)
    rows = [row for row in listed if gone.isdisjoint(row.fields[:2])]
    if len(rows) < len(listed):
        note(f"Passed over {len(listed) - len(rows)} choices about removed photographs, such as {min(gone)}")
    if rows and all(is_count(whole(face)) for row in rows for face in row.fields[:2]):
        pairs = _numbered(rows, names, numbering or ("from-1" if path.suffix.lower() == ".mat" else ""))
    else:
        pairs = np.array([[index.by_path(row, face) for face in row.fields[:2]] for row in rows], int).reshape(-1, 2)
    return chosen_first(pairs, rows)


def chosen_first(pairs: Int[np.ndarray, "choices 2"], rows: Sequence[Row]) -> Wins:
    """The rows' pairs of faces, each turned so that the chosen one leads."""
    second = np.array([row.numbers(2)[0] == 1 for row in rows], bool)
    return np.where(second[:, None], pairs[:, ::-1], pairs)


def _numbered(rows: list[Row], names: Sequence[str], numbering: str) -> np.ndarray:
    """Numbers count the photographs in natural order, from 0 or 1, or are their file names. Never guess which."""
    if numbering not in ("", *NUMBERINGS):
        raise FacejaxError(f"numbering is {', '.join(NUMBERINGS)}, not {numbering!r}")
    stems = [PurePosixPath(name).stem for name in names]
    by_name = {int(stem): index for index, stem in enumerate(stems) if is_count(stem)}
    tables = {"from-0": {i: i for i in range(len(names))}, "from-1": {i + 1: i for i in range(len(names))}}
    tables["file-names"] = by_name if len(by_name) == sum(map(is_count, stems)) else {}
    readings = {
        way: np.array([[table.get(int(whole(face)), -1) for face in row.fields[:2]] for row in rows])
        for way, table in tables.items()
        if numbering in ("", way)
    }
    fitting = {way: pairs for way, pairs in readings.items() if pairs.min() >= 0}
    if not fitting:
        row = rows[max(int(np.argmin(pairs.min(1))) for pairs in readings.values())]
        raise row.error(f"{' or '.join(row.fields[:2])} is not the number of one of the {len(names)} photographs")
    if len({pairs.tobytes() for pairs in fitting.values()}) > 1:
        raise rows[0].error(f"face numbers could be read as {' or as '.join(fitting)}; set `numbering` to one of these")
    return next(iter(fitting.values()))


def read_ratings(path: Path, names: Sequence[str]) -> Float[np.ndarray, "raters faces"]:
    """A row for each rater and a column for each face, headed `001.jpg`, `001` or `X001`. What is not rated is NaN."""
    spellings: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        file = PurePosixPath(name.casefold())
        for spelling in {str(file), file.name, file.stem, f"x{file.stem}", file.stem.lstrip("0")} - {""}:
            spellings.setdefault(spelling, []).append(index)
    header, *rows = read_rows(path, lambda fields: sum(field.casefold() in spellings for field in fields) > 1)
    rows = _without_summaries(rows)
    columns = {}
    for column, title in enumerate(header.cells):
        matches = spellings.get(title.casefold(), [])
        if len(matches) == 1:
            columns[column] = matches[0]
        elif matches or re.fullmatch(r"[xX]?[0-9]+", title) or is_image(Path(title)):
            raise header.error(f"the column {title} names {len(matches) or 'no'} photographs")
    if len(rows) * len(names) > MAX_RATINGS:
        raise FacejaxError(f"{path}: raters times faces is at most {MAX_RATINGS:,}")
    ratings = np.full((len(rows), len(names)), np.nan)
    for rater, row in enumerate(rows):
        if len(row.cells) != len(header.cells):
            raise row.error(f"{len(row.cells)} columns, but the header has {len(header.cells)}")
        rated = {
            face: row.cells[column]
            for column, face in columns.items()
            if row.cells[column].casefold() not in ("", "na", "nan", "n/a")
        }
        ratings[rater, list(rated)] = Row(path, row.line, list(rated.values())).numbers()
    return ratings


def _without_summaries(rows: list[Row]) -> list[Row]:
    """Max and Min are also people's names, so they count as summaries only beside a Total, a Mean or the like."""
    raters = [row for row in rows if not row.is_summary]
    if len(raters) == len(rows):
        return rows
    first_summary = next(row.line for row in rows if row.is_summary)
    extremes = ("min", "max", "minimum", "maximum")
    return [row for row in raters if row.line < first_summary or row.fields[0].casefold() not in extremes]


def wins_from_scores(scores: Float[np.ndarray, " faces"], pairs: Int[np.ndarray, "n 2"]) -> Wins:
    """The choices that these scores imply. A tie, or a face without a score, gives none."""
    first, second = scores[pairs.T]
    return np.where((first > second)[:, None], pairs, pairs[:, ::-1])[np.abs(first - second) > 0]


def consensus(ratings: Float[np.ndarray, "raters faces"]) -> Float[np.ndarray, " faces"]:
    """Each face's mean rating, once every rater's are scaled to mean 0 and deviation 1. NaN where it has none."""
    if not len(ratings):
        return np.full(ratings.shape[1], np.nan)
    masked = np.ma.masked_invalid(ratings)
    return np.ma.filled(((masked - masked.mean(1, keepdims=True)) / masked.std(1, keepdims=True)).mean(0), np.nan)

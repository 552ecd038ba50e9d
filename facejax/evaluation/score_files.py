"""Each pair's distance and the ROC curve, as tables for a spreadsheet or a plot."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from facejax.data.pairs import Pairs
from facejax.errors import FacejaxError
from facejax.io.atomic import write_text
from facejax.io.tables import as_text_cell
from facejax.recognition.roc import Distances, roc

SCORES = ("first", "second", "same", "fold", "distance")
ROC = ("threshold", "false_accept_rate", "true_accept_rate")


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuse, before the work is done, a table that would replace an input or the other table."""
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if path.suffix.lower() != ".csv" or path.is_dir():
            raise FacejaxError(f"{path}: the output must be a file whose name ends in .csv")
        if path.resolve() in taken:
            raise FacejaxError(f"{path}: writing there would destroy an input, or the other output")
        taken.add(path.resolve())


def write_scores(path: Path, names: np.ndarray, pairs: Pairs, distances: Distances) -> None:
    """A row for each pair. The file is itself a list of pairs."""
    first, second = (map(as_text_cell, column) for column in names[pairs.indices.T].tolist())
    _write(path, SCORES, zip(first, second, pairs.same.astype(int), pairs.folds + 1, distances, strict=True))


def write_roc(path: Path, pairs: Pairs, distances: Distances) -> None:
    """A row for each threshold at which a rate changes."""
    curve = roc(distances, pairs.same)
    _write(path, ROC, zip(curve.thresholds, curve.false_accepts, curve.true_accepts, strict=True))


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    write_text(path, text.getvalue(), private=True)

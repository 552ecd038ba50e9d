"""Showing results and problems."""

import csv
import json
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import facejax
from facejax.cli.guard import complain
from facejax.errors import PhotoError
from facejax.io.images import ImageLike, describe
from facejax.io.outputs import free_name, write_image
from facejax.io.video import FRAME_RATE, check_frame_rate, is_video
from facejax.progress import note, printable, track

BOX = ("x1", "y1", "x2", "y2")


class Results:
    """Prints results in the form that was asked for. A table has these `columns`, among which a box takes `BOX`."""

    def __init__(self, arguments: Namespace, columns: Sequence[str]) -> None:
        self._arguments = arguments
        self._table = csv.DictWriter(sys.stdout, columns, extrasaction="ignore", lineterminator="\n")
        if arguments.csv:
            self._table.writeheader()

    def show(self, record: dict[str, Any], lines: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
        """Print one result: its record under `--json`, its rows under `--csv`, and else its lines."""
        if self._arguments.csv:
            for row in rows:
                cells = row | dict(zip(BOX, row.get("box", ()), strict=False))
                self._table.writerow({column: _inert(cell) for column, cell in cells.items()})
        elif lines or self._arguments.json:
            emit(self._arguments, record, *lines)


def _inert(cell: Any) -> Any:
    """Text that begins as a formula does, also after a semicolon, gets the apostrophe that tells a spreadsheet so."""
    return re.sub(r"""(^|;)(?=[\s"]*[=+\-@＝＋－＠])""", r"\1'", printable(cell)) if isinstance(cell, str) else cell


def each[P, T](paths: Sequence[P], results: Iterable[T | PhotoError], use: Callable[[P, T], None]) -> int:
    """Use each good result and report each bad one. The status is 2 if any was bad."""
    status = 0
    for path, result in zip(paths, track(results, "Photographs", len(paths)), strict=True):
        if isinstance(result, PhotoError):
            complain(result)
            status = 2
        else:
            use(path, result)
    return status


def each_video(arguments: Namespace, paths: Sequence[Path], use: Callable[[Path], None]) -> int:
    """Use each video among the paths, and report each bad one. The status is 2 if any was bad."""
    check_frame_rate(frame_rate(arguments))
    status = 0
    for path in filter(is_video, paths):
        if arguments.draw:
            note(f"{path}: --draw marks only photographs")
        try:
            use(path)
        except PhotoError as error:
            complain(error)
            status = 2
    return status


def frame_rate(arguments: Namespace) -> float:
    """`--frame-rate`, or the default."""
    return FRAME_RATE if arguments.frame_rate is None else arguments.frame_rate


def emit(arguments: Namespace, record: dict[str, Any], *lines: str) -> None:
    """Print one result: as JSON under `--json`, and else as these lines."""
    print(
        json.dumps(record, allow_nan=False, default=lambda x: np.asarray(x).tolist())
        if arguments.json
        else "\n".join(map(printable, lines))
    )


def note_crowd(path: str, faces: int) -> None:
    """Say so if a photograph's subject was one of several faces."""
    if faces > 1:
        note(f"{path}: {faces} faces; used the subject")


def draw(folder: Path | None, path: ImageLike, faces: list[Any]) -> None:
    """Write a marked-up copy under a name that is still free, so that no photograph is ever overwritten."""
    if folder:
        output = free_name(folder / f"{Path(describe(path)).stem}.jpg")
        write_image(output, np.asarray(facejax.annotate(path, faces)))


def rounded(values: Any) -> list[Any]:
    """Pixel positions as lists, to a tenth."""
    return np.round(values, 1).tolist()


def odds(chance: float) -> str:
    """A chance in words, no more exactly than it is known.

    >>> odds(0.7), odds(0.00123), odds(1e-9)
    ('often', 'about 1 time in 800', 'less than 1 time in 100,000')
    """
    if chance < 1e-5:
        return "less than 1 time in 100,000"
    return "often" if chance > 0.3 else f"about 1 time in {float(f'{1 / chance:.1g}'):,.0f}"


def where(box: Any) -> str:
    """A box's corners as text."""
    return "({:.0f}, {:.0f})–({:.0f}, {:.0f})".format(*box)

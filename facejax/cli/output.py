"""Showing results and problems."""

import json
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
from facejax.progress import note, printable, track


def each[T](paths: Sequence[ImageLike], results: Iterable[T | PhotoError], use: Callable[[ImageLike, T], None]) -> int:
    """Use each good result and report each bad one. The status is 2 if any was bad."""
    status = 0
    for path, result in zip(paths, track(results, "Photographs", len(paths)), strict=True):
        if isinstance(result, PhotoError):
            complain(result)
            status = 2
        else:
            use(path, result)
    return status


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


def where(box: Any) -> str:
    """A box's corners as text."""
    return "({:.0f}, {:.0f})–({:.0f}, {:.0f})".format(*box)

"""Printing results and problems."""

import json
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from facejax.cli.guard import complain
from facejax.errors import PhotoError
from facejax.io.images import ImageLike
from facejax.progress import note, track

T = TypeVar("T")


def each(paths: Sequence[ImageLike], results: Iterable[T | PhotoError], use: Callable[[ImageLike, T], None]) -> int:
    """Use each good result and report each bad one. The status is 2 if any was bad."""
    status = 0
    for path, result in zip(paths, track(results, "Photographs", len(paths)), strict=True):
        if isinstance(result, PhotoError):
            complain(result)
            status = 2
        else:
            use(path, result)
    return status


def emit(arguments: Namespace, record: dict[str, Any], text: str) -> None:
    print(json.dumps(record) if arguments.json else text.encode(errors="backslashreplace").decode())


def note_crowd(path: str, faces: int) -> None:
    if faces > 1:
        note(f"{path}: {faces} faces; used the subject")

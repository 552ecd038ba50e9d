"""What `facejax rate` keeps beside a file of choices, whose three columns say only what was answered."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from facejax.errors import FacejaxError
from facejax.io.atomic import write_text

FORMAT = 1
_FORMAT_KEY = "facejax_rate_format"


class Question(NamedTuple):
    """A pair that was shown, by the photographs' names."""

    first: str
    second: str
    skipped: bool


@dataclass(frozen=True)
class Record:
    """How the choices came about."""

    asked: tuple[Question, ...] = ()  # In order.
    drawn: tuple[tuple[str, str], ...] = ()  # A random sample of all pairs. Accuracy is measured on these.
    removed: tuple[str, ...] = ()  # Photographs that choices name, but that had left the folder at the last start.


def record_path(choices: Path) -> Path:
    """`me.csv.json` for `me.csv`."""
    file = choices.resolve()
    return file.with_name(f"{file.name}.json")


def read_record(choices: Path) -> Record:
    """The record of this file of choices. It is empty if the file was made in another way."""
    path = record_path(choices)
    if not path.exists():
        return Record()
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        if stored[_FORMAT_KEY] != FORMAT:
            raise FacejaxError(
                f"{path}: format {stored[_FORMAT_KEY]}, but this facejax reads up to {FORMAT}; upgrade facejax"
            )
        return Record(
            asked=tuple(Question(str(first), str(second), bool(skipped)) for first, second, skipped in stored["asked"]),
            drawn=tuple((str(first), str(second)) for first, second in stored["drawn"]),
            removed=tuple(map(str, stored["removed"])),
        )
    except ValueError, KeyError, TypeError:
        raise FacejaxError(f"{path} is damaged, or not from `facejax rate`; restore it, or move it away") from None


def write_record(choices: Path, record: Record) -> None:
    """Store the record beside this file of choices."""
    write_text(record_path(choices), json.dumps({_FORMAT_KEY: FORMAT, **vars(record)}) + "\n")

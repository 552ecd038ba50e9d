"""Finished runs side by side."""

import json
import os
import statistics
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from facejax.errors import FacejaxError
from facejax.runs.config import flatten
from facejax.runs.folder import DEFAULTS_KEY, FREE_SETTINGS

_NOT_COMPARED = ("seed", *FREE_SETTINGS)


class _Record(NamedTuple):
    folder: str
    settings: dict[str, Any]
    defaults: dict[str, Any]  # Of the settings that older runs lack.
    accuracy: float
    test_pairs: str  # A fingerprint.


def compare(runs: Iterable[str | os.PathLike[str]]) -> list[dict[str, Any]]:
    """A row for each config among these runs' folders, the most accurate first. Seeds of one config share it.

    A row has its `runs`, the `settings` in which the configs differ, the mean `accuracy`, its standard `deviation`
    over several seeds, and `same_test`: whether all were tested on the first row's pairs.
    """
    folders = {Path(run).expanduser().resolve(): os.fspath(run) for run in runs}  # One that is named twice counts once.
    records = [_read(Path(name).expanduser()) for name in folders.values()]
    defaults = {name: value for record in records for name, value in record.defaults.items()}

    def setting(record: _Record, name: str) -> str:
        return repr(record.settings.get(name, defaults.get(name)))

    names = sorted({name for record in records for name in record.settings})
    differing = [name for name in names if len({setting(record, name) for record in records}) > 1]
    by_config = defaultdict(list)
    for record in records:
        by_config[tuple(setting(record, name) for name in differing)].append(record)

    groups = sorted(by_config.values(), key=lambda group: -statistics.mean(record.accuracy for record in group))
    return [
        {
            "runs": [record.folder for record in group],
            "settings": {name: one.settings[name] for name in differing for one in group if name in one.settings},
            "accuracy": statistics.mean(record.accuracy for record in group),
            "deviation": statistics.stdev(record.accuracy for record in group) if len(group) > 1 else None,
            "same_test": all(record.test_pairs == groups[0][0].test_pairs for record in group),
        }
        for group in groups
    ]


def _read(folder: Path) -> _Record:
    try:
        config, results, inputs = (
            json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "results", "inputs")
        )
        settings = {name: value for name, value in flatten(config).items() if name not in _NOT_COMPARED}
        tested = f"{inputs.get('eval_data')} {inputs.get('pairs')}"
        return _Record(str(folder), settings, dict(inputs.get(DEFAULTS_KEY, {})), float(results["accuracy"]), tested)
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        raise FacejaxError(f"{folder}: not a finished run that has an accuracy") from None

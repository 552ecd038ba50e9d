"""A run's folder: its lock, its settings, and what it leaves behind."""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from facejax.errors import FacejaxError
from facejax.io.atomic import held, write_json
from facejax.recognition.embedder import Embedder
from facejax.recognition.store import load_model, save_model
from facejax.runs.config import Keys, flatten
from facejax.training.processes import check_same, from_first_process, is_first_process

FORMAT = 2  # Runs of format 1 do not record it. They counted each copy of a photograph.
_FORMAT_KEY = "facejax_format"
DEFAULTS_KEY = "facejax_defaults"  # Of the settings that older runs lack.
_RECORDS = ("inputs.json", "config.json")
_OUTPUTS = ("results.json", "report.html", "model", "checkpoints")
FREE_SETTINGS = ("checkpoint_seconds",)  # These do not change the result, so a resumed run may differ in them.
# Another machine may keep the same things elsewhere.
_PLACES = ("data", "eval_data", "also_test", "pairs", "detections", "detector", "init")


@dataclass(frozen=True)
class Run:
    """One run of an experiment, which holds its folder."""

    folder: Path
    config: ConfigDict
    format: int = FORMAT
    recorded_inputs: dict[str, Any] | None = None  # Once it has made something, what that was made from.
    keys: Keys = field(default_factory=dict)  # What each setting means.
    command: str = ""  # As typed, for a report to give.
    started: float = field(default_factory=time.monotonic)

    def stage(self, name: str) -> Path:
        """The folder for one training stage's checkpoints."""
        return self.folder / "checkpoints" / name

    def depends_on(self, **facts: Any) -> None:
        """Record the settings and these facts about the data, or refuse to go on if the facts have changed."""
        check_same((facts, {**self.config.to_dict(), **dict.fromkeys(_PLACES)}), "settings or data")
        if not is_first_process():
            return
        if self.recorded_inputs is not None:
            _check_unchanged(self.folder, self.recorded_inputs, facts)
        # inputs.json goes first, since it marks the folder as a run's.
        header = {} if self.format == 1 else {_FORMAT_KEY: self.format, DEFAULTS_KEY: _added_defaults(self.keys)}
        write_json(self.folder / "inputs.json", {**header, **facts})
        write_json(self.folder / "config.json", self.config.to_dict())

    def finish(self, model: Embedder, results: dict[str, Any]) -> Embedder:
        """Write the model and the results, and return the model under its stored name."""
        saved = save_model(
            load_model(model, detector=self.config.get("detector") or None), self.folder / "model", overwrite=True
        )
        self.write_results(results)
        return saved

    def write_results(self, results: dict[str, Any]) -> None:
        """Write `results.json`, with the time taken."""
        write_json(self.folder / "results.json", {**results, "seconds": round(time.monotonic() - self.started, 1)})


def default_folder(experiment: str, config: ConfigDict, keys: Keys) -> Path:
    """`runs/EXPERIMENT-HASH`: the folder that already holds a run with these settings, or else a new one."""
    settings = _binding(config.to_dict(), keys)
    for folder in sorted(Path("runs").glob(f"{experiment}-" + "[0-9a-f]" * 8)):
        with suppress(FacejaxError):
            if _binding(_read_record(folder / "config.json"), keys) == settings:
                return folder
    return (
        Path("runs") / f"{experiment}-{hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]}"
    )


@contextmanager
def open_run(folder: Path, config: ConfigDict, keys: Keys, other_outputs: Sequence[str] = ()) -> Iterator[Run]:
    """Hold the folder for one process, unless it has another run or files of the user's that this would replace.

    A new folder is private, since a run keeps faces and their templates. `other_outputs` names what this experiment
    writes beyond the usual.
    """
    if not is_first_process():
        yield Run(folder, config, from_first_process(FORMAT))
        return
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with held(folder / ".lock", f"{folder} is in use by another run"):
        run = Run(folder, config)
        if taken := [name for name in (*_RECORDS, *_OUTPUTS, *other_outputs) if os.path.lexists(folder / name)]:
            inputs, version = _own_inputs(folder, keys, taken[0])
            if set(taken) - set(_RECORDS):  # A run that failed before it made anything may be corrected.
                stored = _read_record(folder / "config.json")
                _check_unchanged(folder, _binding(stored, keys), _binding(config.to_dict(), keys))
                run = Run(folder, config, version, inputs)
        from_first_process(run.format)
        yield run


def _own_inputs(folder: Path, keys: Keys, taken: str) -> tuple[dict[str, Any], int]:
    """The folder's inputs.json and its format, if a run wrote it."""
    inputs = _read_record(folder / "inputs.json") if (folder / "inputs.json").exists() else None
    if inputs and _FORMAT_KEY in inputs:
        version = inputs.pop(_FORMAT_KEY)
        inputs.pop(DEFAULTS_KEY, None)
        if version != FORMAT:
            raise FacejaxError(f"{folder}: format {version}, but this facejax reads up to {FORMAT}; upgrade facejax")
        return inputs, version
    if inputs is not None and (folder / "config.json").exists():
        only_fingerprints = all(re.fullmatch("[0-9a-f]{16,}|None", str(value)) for value in inputs.values())
        names = set(flatten(_read_record(folder / "config.json")))
        if only_fingerprints and {name for name in keys if not keys[name].added} <= names <= set(keys):
            return inputs, 1
    raise FacejaxError(f"{folder / taken} is not from a run of this experiment; choose a new --workdir")


def _read_record(path: Path) -> dict[str, Any]:
    with suppress(ValueError, FileNotFoundError, IsADirectoryError, PermissionError):
        if isinstance(record := json.loads(path.read_text(encoding="utf-8")), dict):
            return record
    raise FacejaxError(f"{path} is damaged, or not from a facejax run; restore it, or choose a new --workdir")


def _added_defaults(keys: Keys) -> dict[str, Any]:
    return {name: key.default for name, key in keys.items() if key.added}


def _binding(settings: dict[str, Any], keys: Keys) -> dict[str, Any]:
    """The settings that decide a run's result, by dotted name and as JSON holds them."""
    complete = {**_added_defaults(keys), **flatten(settings)}
    return json.loads(json.dumps({name: value for name, value in complete.items() if name not in FREE_SETTINGS}))


def _check_unchanged(folder: Path, old: dict[str, Any], new: dict[str, Any]) -> None:
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    if changed:
        differences = ", ".join(f"{name} was {old.get(name)!r} and is now {new.get(name)!r}" for name in changed[:8])
        raise FacejaxError(f"{folder} holds another run: {differences}; choose a new --workdir")

"""The figures that training logs: in `metrics.jsonl`, and for TensorBoard."""

import json
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from facejax.errors import FacejaxError
from facejax.io.atomic import write_text
from facejax.training.update import Metrics

_LINES = "metrics.jsonl"
_EVENTS = "events.out.tfevents.facejax"  # TensorBoard looks for this beginning.


class Log:
    """The metrics so far, kept in a folder if there is one. Any that were logged after `step` are dropped."""

    def __init__(self, folder: Path | None, step: int) -> None:
        self._folder = folder
        self.history = [entry for entry in read_history(folder) if entry["step"] <= step] if folder else []
        if folder:
            write_text(folder / _LINES, "".join(json.dumps(entry) + "\n" for entry in self.history))
            _write_events(folder / _EVENTS, self.history, "wb")

    def add(self, step: int, window: list[Metrics], validated: Metrics) -> None:
        """Log the means of these steps' metrics, and any figures of a validation."""
        means = {name: float(np.mean([metrics[name] for metrics in window])) for name in window[0]}
        entry = {"step": step, **means, **validated}
        self.history.append(entry)
        if self._folder:
            with (self._folder / _LINES).open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")
            _write_events(self._folder / _EVENTS, [entry], "ab")


def _write_events(path: Path, entries: list[Metrics], mode: str) -> None:
    from tensorboard.compat.proto.event_pb2 import Event  # Slow to import.
    from tensorboard.summary.writer.record_writer import RecordWriter

    with path.open(mode) as file:
        for entry in entries:
            scalars = [{"tag": name, "simple_value": value} for name, value in entry.items() if name != "step"]
            event = Event(wall_time=time.time(), step=entry["step"], summary={"value": scalars})
            RecordWriter(file).write(event.SerializeToString())


def read_history(folder: Path) -> list[Metrics]:
    """The metrics that `train` logged in this folder, each the mean over the steps since the entry before."""
    path = folder / _LINES
    *lines, cut_off = (path.read_text(encoding="utf-8", errors="replace") if path.exists() else "").split("\n")
    start = '{"step": '
    if all(line.startswith(start) for line in lines) and start.startswith(cut_off[: len(start)]):
        with suppress(ValueError):
            return [json.loads(line) for line in lines]
    raise FacejaxError(f"{path} is damaged, or not from facejax; move it away, or choose a new folder")

"""A run's folder: its lock, its settings, and what it leaves behind."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from ml_collections import ConfigDict

from facejax.data.deepid_files import with_detections
from facejax.data.faceset import FaceSet, prepare
from facejax.data.photos import Source
from facejax.data.sources import open_source
from facejax.data.splits import Split, pair_list, split_people
from facejax.detection.align import Crop, head_crop
from facejax.errors import FacejaxError
from facejax.io.atomic import write_json
from facejax.progress import note
from facejax.recognition.embedder import Embedder
from facejax.recognition.store import save_model

_FREE_SETTINGS = ("checkpoint_seconds",)  # These do not change the result, so a resumed run may differ in them.


@dataclass(frozen=True)
class Run:
    folder: Path
    config: ConfigDict
    started: float

    def stage(self, name: str) -> Path:
        return self.folder / "checkpoints" / name

    def depends_on(self, **facts: Any) -> None:
        """Record the settings and these facts about the data, or refuse to go on if they have changed."""
        now = {"config": self.config.to_dict(), "inputs": facts}
        for name, values in now.items():
            path = self.folder / f"{name}.json"
            if path.exists() and _outputs(self.folder):  # A run that failed before it made anything may be corrected.
                old, new = (
                    flatten(json.loads(path.read_text(encoding="utf-8"))),
                    flatten(json.loads(json.dumps(values))),
                )
                changed = [key for key in {**old, **new} if old.get(key) != new.get(key) and key not in _FREE_SETTINGS]
                if changed:
                    differences = ", ".join(
                        f"{key} was {old.get(key)!r} and is now {new.get(key)!r}" for key in changed
                    )
                    raise FacejaxError(f"{self.folder} holds another run: {differences}; choose a new --workdir")
        for name, values in now.items():
            write_json(self.folder / f"{name}.json", values)

    def finish(self, model: Embedder, results: dict[str, Any]) -> Embedder:
        saved = save_model(model, self.folder / "model", overwrite=True)
        self.write_results(results)
        return saved

    def write_results(self, results: dict[str, Any]) -> None:
        write_json(self.folder / "results.json", {**results, "seconds": round(time.monotonic() - self.started, 1)})


@contextmanager
def open_run(folder: Path, config: ConfigDict) -> Iterator[Run]:
    """Hold the folder for one process. It is private, since a run keeps faces and their templates."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if (outputs := _outputs(folder)) and not (folder / "config.json").exists():
        raise FacejaxError(f"{folder / outputs[0]} is not from a facejax run; choose a new --workdir")
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise FacejaxError(f"{folder} is in use by another run") from None
    with lock:
        yield Run(folder, config, time.monotonic())


def data_config() -> dict[str, Any]:
    """The settings that every face experiment has."""
    return {
        "data": "demo",
        "eval_data": "",
        "pairs": "",
        "detections": "",
        "aligned": False,
        "test_share": 0.25,
        "validation_share": 0.2,
        "seed": 0,
        "checkpoint_seconds": 60.0,
    }


def _outputs(folder: Path) -> list[str]:
    return [name for name in ("results.json", "report.html", "model", "checkpoints") if (folder / name).exists()]


def configure(defaults: dict[str, Any], preset: dict[str, Any]) -> ConfigDict:
    """A locked config: the defaults, changed by a preset's dotted keys."""
    config = ConfigDict(defaults).lock()
    config.update_from_flattened_dict(preset)
    return config


def load_split(run: Run, crop: Crop | tuple[int, int], **facts: Any) -> Split:
    """Prepare and divide the data that the run's config names, and tie the run to it.

    A crop given as a size is framed to suit the photographs.
    """
    config = run.config
    source = open_source(config.data)
    other = open_source(config.eval_data) if config.eval_data else None
    pairs_file, reserved = pair_list(other or source, config.pairs)
    if not isinstance(crop, Crop):
        crop = head_crop(*crop, precut=config.aligned or source.is_precut())
    faces = prepare_source(source, crop, config.aligned, config.detections)
    split = split_people(
        faces,
        test_share=config.test_share,
        validation_share=config.validation_share,
        seed=config.seed,
        evaluation=prepare_source(other, crop, config.aligned and not other.views, "") if other else None,
        pairs_file=pairs_file,
        reserved=reserved,
    )
    run.depends_on(data=faces.fingerprint, eval_data=split.test.fingerprint, pairs=split.fingerprint(), **facts)
    note(
        "; ".join(
            f"{name}: {n['photographs']} photographs of {n['people']} people" for name, n in split.summary().items()
        )
    )
    return split


def prepare_source(source: Source, crop: Crop, aligned: bool, detections: str) -> FaceSet:
    faces = prepare(with_detections(source.photos, Path(detections)) if detections else source.photos, crop, aligned)
    for name in faces.names[~faces.found]:
        note(f"No face found, so not trained on: {name}")
    return faces


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat

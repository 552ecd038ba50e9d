"""A run's folder: its lock, its settings, and what it leaves behind."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from facejax.data.deepid_files import with_detections
from facejax.data.faceset import FaceSet, prepare
from facejax.data.photos import Source
from facejax.data.sources import open_source
from facejax.data.splits import Split, pair_list, split_people
from facejax.detection.align import Crop, head_crop
from facejax.errors import FacejaxError
from facejax.io.atomic import held, write_json
from facejax.progress import note
from facejax.recognition.embedder import Embedder
from facejax.recognition.store import save_model
from facejax.training.devices import check_same, leads

CELEBA = {"data": "celeba", "eval_data": "lfw", "pairs": "view2"}  # What every `celeba` preset starts from.
_FREE_SETTINGS = ("checkpoint_seconds",)  # These do not change the result, so a resumed run may differ in them.
_PLACES = ("data", "eval_data", "pairs", "detections", "init")  # Another machine may keep the same things elsewhere.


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
        check_same((now["inputs"], {**now["config"], **dict.fromkeys(_PLACES)}), "settings or data")
        if not leads():
            return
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
    if not leads():
        yield Run(folder, config, time.monotonic())
        return
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if (outputs := _outputs(folder)) and not (folder / "config.json").exists():
        raise FacejaxError(f"{folder / outputs[0]} is not from a facejax run; choose a new --workdir")
    with held(folder / ".lock", f"{folder} is in use by another run"):
        yield Run(folder, config, time.monotonic())


def data_config() -> dict[str, Any]:
    """The settings that every face experiment has."""
    return {
        "data": "demo",
        "eval_data": "",
        "pairs": "",
        "detections": "",
        "aligned": False,
        "zoom": 1.0,  # Above 1, the crop frames the face more tightly.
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


def open_sources(config: ConfigDict) -> tuple[Source, Source | None]:
    """The data, and any other data to evaluate on."""
    return open_source(config.data), open_source(config.eval_data) if config.eval_data else None


def configured_crop(config: ConfigDict, precut: bool, by_eyes: bool = False) -> Crop:
    if len(config.crop) != 2 or not 16 <= min(config.crop) <= max(config.crop) <= 1024 or not 0.5 <= config.zoom <= 2:
        raise FacejaxError("crop is a height and a width from 16 to 1,024, and zoom runs from 0.5 to 2")
    return head_crop(*config.crop, by_eyes=by_eyes, precut=precut, zoom=config.zoom)


def load_split(
    run: Run, crop: Crop | None = None, sources: tuple[Source, Source | None] | None = None, **facts: Any
) -> Split:
    """Prepare and divide the data that the run's config names, and tie the run to it.

    Without a `crop`, the config's is framed to suit the photographs.
    """
    config = run.config
    source, other = sources or open_sources(config)
    pairs_file, reserved = pair_list(other or source, config.pairs)
    crop = crop or configured_crop(config, config.aligned or source.is_precut())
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
    photos = with_detections(source.photos, Path(detections)) if detections else source.photos
    return prepare(photos, crop, aligned).report_faceless()


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat

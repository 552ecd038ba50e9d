"""Models by name, and on disk."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from facejax.detection.detectors import DetectorLike, load_detector
from facejax.errors import FacejaxError
from facejax.interop.dlib import DLIB_RESNET
from facejax.io import checkpoints
from facejax.models.calling import init_network
from facejax.models.registry import from_description, stored_description
from facejax.process import refuse_if_forked
from facejax.recognition.descriptions import calibration_described_by, crop_from, describe_calibration
from facejax.recognition.embedder import Embedder, describe_crop
from facejax.recognition.pretrained import dlib, sface

ModelLike = Embedder | str | os.PathLike[str] | None


def load_model(model: ModelLike = None, *, detector: DetectorLike = None) -> Embedder:
    """Open a model.

    Args:
        model: `sface`, `dlib`, an `.onnx` file, or a folder: a run's, what `save_model` wrote, an InsightFace pack,
            or one that holds dlib's weight file. An `Embedder` is taken as it is. The default is what the
            environment's `FACEJAX_MODEL` names, or else `sface`.
        detector: What finds its faces: `yunet`, an SCRFD network's `.onnx` file, or a function from an RGB array to
            its faces. The default is a pack's own, and else YuNet.
    """
    refuse_if_forked()
    embedder = model if isinstance(model, Embedder) else _open(model or os.environ.get("FACEJAX_MODEL") or "sface")
    if detector is None:
        return embedder
    load_detector(detector)  # Refuse a wrong one at once.
    if not callable(detector) and detector != "yunet":
        detector = str(Path(detector).expanduser().absolute())
    return dataclasses.replace(embedder, detector=detector)


def _open(model: str | os.PathLike[str]) -> Embedder:
    if model == "sface":
        return sface()
    if model == "dlib":
        return dlib()
    path = Path(model).expanduser().absolute()
    if not path.exists():
        raise FacejaxError(f"{model}: no such model; give sface, dlib, an .onnx file, or a run's or a pack's folder")
    folder = path / "model" if (path / "model").is_dir() else path
    if (folder / DLIB_RESNET.name).is_file():
        return dlib(folder)
    if path.is_file() or (any(folder.glob("*.onnx")) and not checkpoints.is_saved(folder)):
        from facejax.recognition.importing import load_onnx  # It takes a while to import.

        return load_onnx(folder)
    return _restore(folder)


def _restore(folder: Path) -> Embedder:
    stored = checkpoints.describe(folder)
    try:
        embedder = Embedder(
            network=from_description(stored["network"]),
            variables={},
            crop=crop_from(stored["crop"]),
            scorer=from_description(stored["scorer"]),
            mirror=stored["mirror"],
            calibration=calibration_described_by(stored["calibration"]),
            name=str(folder),
            batch=stored["batch"],
            zoom=stored["zoom"],
            detector=stored.get("detector"),
        )
        like = jax.eval_shape(lambda: _blank(embedder))
    except FacejaxError as error:
        raise FacejaxError(f"{folder}: {error}") from None
    except Exception as error:  # Tracing a network with damaged settings can raise anything.
        raise FacejaxError(f"{folder}: not a face model that this facejax knows ({str(error)[:200]})") from None
    return dataclasses.replace(embedder, variables=checkpoints.restore(folder, like))


def save_model(model: Embedder, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Embedder:
    """Write a model, for `load_model` and `--model`.

    Args:
        model: Its network must be registered; see `register_network`. Of a detector, only a file's path is kept.
        folder: A new or empty folder. Only you will be able to read it.
        overwrite: Replace a model that is in it.

    Returns:
        The model under that folder's name, which is how a gallery will find it.
    """
    path = Path(folder).expanduser().absolute()
    description = {
        "network": stored_description(model.network),
        "scorer": stored_description(model.scorer),
        "crop": describe_crop(model.crop),
        "mirror": model.mirror,
        "zoom": model.zoom,
        "calibration": describe_calibration(model.calibration),
        "batch": model.batch,
    }
    if isinstance(model.detector, str) and model.detector != "yunet":
        description["detector"] = model.detector
    checkpoints.save(path, model.variables, description, overwrite)
    return dataclasses.replace(model, name=str(path))


def _blank(model: Embedder) -> dict[str, Any]:
    key = jax.random.key(0)
    faces = jnp.zeros((1, model.crop.height, model.crop.width, 3))
    features, network = init_network(model.network, key, faces)
    scorer = model.scorer.init(key, features, method=lambda scorer, x: scorer(*[scorer.project(x)] * 2))
    return {"network": network, "scorer": scorer}

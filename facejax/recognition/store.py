"""Models by name, and on disk."""

import dataclasses
import os
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from facejax.detection.align import Crop
from facejax.detection.templates import crop_template
from facejax.detection.yunet import YUNET
from facejax.errors import FacejaxError
from facejax.interop.dlib import DLIB_RESNET, read_dlib_resnet
from facejax.io import checkpoints
from facejax.io.downloads import needing
from facejax.models.calling import init_network
from facejax.models.dlib_resnet import DlibResNet
from facejax.models.registry import from_description, stored_description
from facejax.process import refuse_if_forked
from facejax.recognition.calibration import Calibration
from facejax.recognition.embedder import Embedder, describe_crop

ModelLike = Embedder | str | os.PathLike[str] | None
# The threshold is the best on LFW View 1's training people. The tail is of 5,000 CelebA people, who are not in LFW.
_DLIB_TAIL = (0.0362, 0.0428, 0.0493, 0.0554, 0.062, 0.069, 0.077, 0.0865, 0.0987)
_DLIB_CALIBRATION = Calibration(0.0837, tuple((-5.5 + step / 2, distance) for step, distance in enumerate(_DLIB_TAIL)))


def load_model(model: ModelLike = None) -> Embedder:
    """Open a model.

    Args:
        model: `dlib` (the default), a run's folder or its `model/`, what `save_model` wrote, or a folder that holds
            dlib's weight file. An `Embedder` is returned as it is.
    """
    refuse_if_forked()
    if isinstance(model, Embedder):
        return model
    if model is None or model == "dlib":
        return _dlib(None)
    folder = checkpoints.model_folder(model)
    if (folder / DLIB_RESNET.name).is_file():
        return _dlib(folder)
    stored = checkpoints.describe(folder)
    try:
        embedder = Embedder(
            network=from_description(stored["network"]),
            variables={},
            crop=Crop(**_with_tuples(stored["crop"])),
            scorer=from_description(stored["scorer"]),
            mirror=stored["mirror"],
            calibration=stored["calibration"] and Calibration(**_with_tuples(stored["calibration"])),
            name=str(folder),
            batch=stored["batch"],
            zoom=stored["zoom"],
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
        model: Its network must be registered; see `register_network`.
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
        "calibration": model.calibration and dataclasses.asdict(model.calibration),
        "batch": model.batch,
    }
    checkpoints.save(path, model.variables, description, overwrite)
    return dataclasses.replace(model, name=str(path))


@cache
def _dlib(folder: Path | None) -> Embedder:
    with needing(YUNET):
        params = read_dlib_resnet(folder)
    variables = {"network": {"params": jax.device_put(params)}, "scorer": {}}
    return Embedder(
        DlibResNet(),
        variables,
        crop_template("dlib"),
        calibration=_DLIB_CALIBRATION,
        name=str(folder or "dlib"),
        batch=8,
        zoom=1.04,
    )


def _blank(model: Embedder) -> dict[str, Any]:
    key = jax.random.key(0)
    faces = jnp.zeros((1, model.crop.height, model.crop.width, 3))
    features, network = init_network(model.network, key, faces)
    scorer = model.scorer.init(key, features, method=lambda scorer, x: scorer(*[scorer.project(x)] * 2))
    return {"network": network, "scorer": scorer}


def _with_tuples(value: Any) -> Any:
    """JSON's lists as tuples, since these settings are compared and hashed."""
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value

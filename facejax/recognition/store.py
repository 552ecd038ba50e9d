"""Models by name, and on disk."""

import dataclasses
import os
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from facejax.detection.align import Crop
from facejax.detection.yunet import YUNET
from facejax.errors import FacejaxError
from facejax.io import checkpoints
from facejax.io.dlib_weights import DLIB_RESNET, read_dlib_resnet
from facejax.io.downloads import needing
from facejax.models.compact import CompactNet
from facejax.models.deepid import DeepID
from facejax.models.dlib_resnet import DlibResNet
from facejax.models.eigenfaces import Eigenfaces
from facejax.models.joint_bayesian import JointBayesian
from facejax.models.scorers import Cosine, Euclidean, PairHead, Verifier
from facejax.process import refuse_if_forked
from facejax.recognition.calibration import Calibration
from facejax.recognition.embedder import Embedder

ModelLike = Embedder | str | os.PathLike[str] | None
_MODULES: dict[str, Any] = {
    module.__name__: module
    for module in (CompactNet, DeepID, DlibResNet, Eigenfaces, Cosine, Euclidean, JointBayesian, PairHead, Verifier)
}
# Where this detector's landmarks fall, in the median, in the crops that dlib's own aligner makes of LFW View 1.
_DLIB_CROP = Crop(150, 150, ((45.2, 46.9), (102.0, 47.1), (73.5, 79.3), (49.5, 103.5), (97.7, 103.7)))
# The threshold is the best on LFW View 1's training people. The tail is of 5,000 CelebA people, who are not in LFW.
_DLIB_TAIL = (0.0362, 0.0428, 0.0493, 0.0554, 0.062, 0.069, 0.077, 0.0865, 0.0987)
_DLIB_CALIBRATION = Calibration(0.0837, tuple((-5.5 + step / 2, distance) for step, distance in enumerate(_DLIB_TAIL)))


def load_model(model: ModelLike = None) -> Embedder:
    """`dlib` (the default), a run's folder or its `model/`, or a folder that holds dlib's weight file."""
    refuse_if_forked()
    if isinstance(model, Embedder):
        return model
    if model is None or model == "dlib":
        return _dlib(None)
    folder = checkpoints.model_folder(model)
    if (folder / DLIB_RESNET.name).is_file():
        return _dlib(folder)
    stored = _with_tuples(checkpoints.describe(folder))
    try:
        network, scorer = (_MODULES[stored[part].pop("kind")](**stored[part]) for part in ("network", "scorer"))
        crop, calibration = Crop(**stored["crop"]), stored["calibration"] and Calibration(**stored["calibration"])
        embedder = Embedder(
            network, {}, crop, scorer, stored["mirror"], calibration, str(folder), stored["batch"], stored["zoom"]
        )
        like = jax.eval_shape(lambda: _blank(embedder))
    except Exception as error:  # Tracing a network with damaged settings can raise anything.
        raise FacejaxError(f"{folder}: not a face model that this facejax knows ({str(error)[:200]})") from None
    return dataclasses.replace(embedder, variables=checkpoints.restore(folder, like))


def save_model(model: Embedder, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Embedder:
    """Write the model to a new folder, and return it under that name."""
    path = Path(folder).expanduser().absolute()
    calibration = model.calibration and dataclasses.asdict(model.calibration)
    checkpoints.save(
        path, model.variables, {**model.description(), "calibration": calibration, "batch": model.batch}, overwrite
    )
    return dataclasses.replace(model, name=str(path))


@cache
def _dlib(folder: Path | None) -> Embedder:
    with needing(YUNET):
        params = read_dlib_resnet(folder)
    variables = {"network": {"params": jax.device_put(params)}, "scorer": {}}
    return Embedder(
        DlibResNet(),
        variables,
        _DLIB_CROP,
        calibration=_DLIB_CALIBRATION,
        name=str(folder or "dlib"),
        batch=8,
        zoom=1.04,
    )


def _blank(model: Embedder) -> dict[str, Any]:
    key, faces = jax.random.key(0), jnp.zeros((1, model.crop.height, model.crop.width, 3))
    features, network = model.network.init_with_output(key, faces)
    scorer = model.scorer.init(key, features, method=lambda scorer, x: scorer(*[scorer.project(x)] * 2))
    return {"network": network, "scorer": scorer}


def _with_tuples(value: Any) -> Any:
    """JSON's lists as tuples, since a module must be hashable."""
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value

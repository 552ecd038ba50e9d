"""The networks that facejax fetches from their makers, with thresholds that were measured for them."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float

from facejax.detection.templates import crop_template
from facejax.detection.yunet_network import YUNET
from facejax.errors import FacejaxError
from facejax.interop.dlib import read_dlib_resnet
from facejax.io.downloads import Download, fetch, needing
from facejax.models.dlib_resnet import DlibResNet
from facejax.models.graph.network import GraphNetwork
from facejax.recognition.calibration import Calibration
from facejax.recognition.descriptions import flaws_from
from facejax.recognition.embedder import Embedder
from facejax.recognition.flaws import Flaws

SFACE = Download(
    "face_recognition_sface_2021dec_int8bq.onnx",
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
    "hf:opencv/face_recognition_sface",
)


def _calibration(threshold: float, rarest: float, tail: tuple[float, ...]) -> Calibration:
    """`tail` has the distances within which a share of 10^rarest, 10^(rarest + ½), … of strangers' pairs fall."""
    return Calibration(threshold, tuple((rarest + step / 2, distance) for step, distance in enumerate(tail)))


# A threshold is the best on LFW View 1's training people. A tail is of CelebA's people, who are not in LFW. SFace's
# ends at 10⁻⁵, since the closer pairs are mostly one person under two of CelebA's labels.
_SFACE_CALIBRATION = _calibration(
    0.64, -5, (0.5081, 0.5405, 0.5697, 0.5988, 0.63, 0.6638, 0.7015, 0.7447, 0.7972, 0.8706)
)
_DLIB_CALIBRATION = _calibration(
    0.0837, -5.5, (0.0362, 0.0428, 0.0493, 0.0554, 0.062, 0.069, 0.077, 0.0865, 0.0987, 0.1166, 0.1452)
)
_SFACE_FRAGILITY = 3.0  # The least that kept strangers apart under each kind of damage, among View 1's training people.

_FINGERPRINTS = {"db85f8f3ee969350": "sface", "231999c566291e2b": "dlib"}
# The signs of dlib's mean embedding. Its embeddings have a cosine above 0.6 with them, and SFace's one below 0.35.
_DLIB_SIGNS = 2.0 * np.unpackbits(np.frombuffer(bytes.fromhex("60a10f0b337ebed8c91d319b0b40b78b"), np.uint8)) - 1
_DLIB_LEAST_COSINE = 0.47


@cache
def sface(file: Path | None = None) -> Embedder:
    """SFace (Zhong et al. 2021) as OpenCV releases it, from a copy of its file or else from `FACEJAX_HOME`."""
    from facejax.interop.onnx_reader import read_onnx

    with needing(YUNET):
        graph, variables, *_ = read_onnx(file or fetch(SFACE))
    return Embedder(
        GraphNetwork(graph.to_text(), batch=1),
        {"network": jax.device_put(variables), "scorer": {}},
        crop_template("arcface"),
        mirror=False,  # A second view costs twice the time, and gains nothing that LFW can measure.
        calibration=replace(_SFACE_CALIBRATION, flaws=_flaws("sface"), fragility=_SFACE_FRAGILITY),
        name=str(file or "sface"),
        batch=4,
    )


@cache
def dlib(folder: Path | None = None) -> Embedder:
    """dlib's ResNet, from a folder that holds its weights or else from `FACEJAX_HOME`."""
    with needing(YUNET):
        params = read_dlib_resnet(folder)
    return Embedder(
        DlibResNet(),
        {"network": {"params": jax.device_put(params)}, "scorer": {}},
        crop_template("dlib"),
        calibration=replace(_DLIB_CALIBRATION, flaws=_flaws("dlib")),
        name=str(folder or "dlib"),
        batch=8,
        zoom=1.04,
    )


def flaws_file(name: str) -> Path:
    """Where the package keeps a network's statistics of poor faces. `benchmarks.calibration` measures them."""
    return Path(__file__).with_name(f"{name}_flaws.json")


def _flaws(name: str) -> Flaws:
    return flaws_from(json.loads(flaws_file(name).read_bytes()))


def refuse_the_others(model: Embedder, embeddings: Float[np.ndarray, "n d"]) -> None:
    """Both networks give unit vectors of 128 numbers. If `model` is one of them, refuse the other's embeddings."""
    own = _FINGERPRINTS.get(model.fingerprint)
    if not own or not len(embeddings):
        return
    like_dlibs = embeddings.mean(0) @ _DLIB_SIGNS / np.linalg.norm(_DLIB_SIGNS) > _DLIB_LEAST_COSINE
    if like_dlibs != (own == "dlib"):
        raise FacejaxError(
            f"these embeddings {'are' if like_dlibs else 'are not'} dlib's, and the model is {own}; make them with "
            "the same one, such as model=gallery.model"
        )

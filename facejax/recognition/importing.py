"""Models from ONNX files and InsightFace packs."""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import jax
import numpy as np

from facejax.detection import scrfd
from facejax.detection.align import Crop
from facejax.detection.templates import arcface_crop, crop_template
from facejax.errors import FacejaxError
from facejax.interop.onnx_faces import Input, check_face_network, expected_scaling, input_of, read_pack
from facejax.interop.onnx_reader import about, read_onnx
from facejax.io.downloads import sha256
from facejax.models.graph.network import GraphNetwork
from facejax.models.registry import create_network
from facejax.recognition.descriptions import calibration_described_by, crop_from
from facejax.recognition.embedder import Embedder
from facejax.recognition.pretrained import SFACE, sface

METADATA_KEY = "facejax"  # Under this, an exported file describes its crop, its scorer and its thresholds.
METADATA_FORMAT = 1
_BATCH = 4  # Larger batches of an imported network's maps no longer fit a processor's cache.
_LARGEST_SIDE = 1024

PerChannel = float | Sequence[float] | None


def import_model(
    file: str | os.PathLike[str],
    *,
    mean: PerChannel = None,
    std: PerChannel = None,
    bgr: bool = False,
    crop: Crop | str | None = None,
) -> Embedder:
    """A model from an ONNX face network. It runs under `jit`, `grad` and `pmap`, and can be fine-tuned.

    `load_model` does the same with the defaults. Only a file that facejax exported comes with thresholds.

    Args:
        file: A network that takes a batch of colour images, NCHW or NHWC, and gives an embedding for each.
        mean, std: The network is given (pixel − mean) / std, for pixels from 0 to 255. Each is one number, or one for
            each channel in the network's order. The default for both is 127.5, unless the graph scales its own input.
        bgr: The network takes blue first.
        crop: How its faces are cut out: a `Crop`, or a template's name. The default is InsightFace's for its size.
    """
    path = Path(file).expanduser().absolute()
    onnx_file = read_onnx(path)
    with about(path):
        stored = json.loads(onnx_file.metadata.get(METADATA_KEY, "{}"))
        if stored and stored["format"] != METADATA_FORMAT:
            raise FacejaxError(f"format {stored['format']}, but this facejax reads {METADATA_FORMAT}; upgrade facejax")
        as_it_comes = mean is None and std is None and crop is None and not bgr
        given = input_of(onnx_file.input_shape)
        usual_mean, usual_std = (0.0, 1.0) if stored else expected_scaling(onnx_file)
        network = GraphNetwork(
            onnx_file.graph.to_text(),
            mean=_per_channel("mean", usual_mean if mean is None else mean),
            deviation=_per_channel("std", usual_std if std is None else std, above=0),
            bgr=bgr,
            channels_first=given.channels_first,
            batch=given.batch or 1,  # Exporters often fix the batch in a reshape, though they declare it free.
        )
        crop = _crop_for(given, crop or (crop_from(stored["crop"]) if stored else None))
        if not stored:
            check_face_network(onnx_file, network, crop.height, crop.width)
        return Embedder(
            network,
            {"network": jax.device_put(onnx_file.variables), "scorer": {}},
            crop,
            create_network("Euclidean" if stored.get("distance") == "euclidean" else "Cosine"),  # type: ignore[arg-type]
            mirror=False,
            calibration=calibration_described_by(stored.get("calibration")) if as_it_comes else None,
            name=str(path) if as_it_comes else "",
            batch=max(_BATCH, network.batch),
        )


def load_onnx(path: Path) -> Embedder:
    """A file with the defaults, or a pack's folder with its detector."""
    if path.is_dir():
        pack = read_pack(path, scrfd.OUTPUTS)
        return replace(load_onnx(pack.recogniser), name=str(path), detector=pack.detector and str(pack.detector))
    return _load_file(path, sha256(path))


@lru_cache(2)
def _load_file(path: Path, checksum: str) -> Embedder:
    return sface(path) if checksum == SFACE.sha256 else import_model(path)


def _per_channel(name: str, value: float | Sequence[float], above: float = -math.inf) -> tuple[float, ...]:
    numbers = tuple(np.ravel(value).astype(float).tolist())
    if len(numbers) not in (1, 3) or not all(above < number < math.inf for number in numbers):
        kind = "positive" if above == 0 else "finite"
        raise FacejaxError(f"{name} is one {kind} number or three, not {value}")
    return numbers


def _crop_for(given: Input, crop: Crop | str | None) -> Crop:
    size = (given.height, given.width) if given.height and given.width else None
    if size and max(size) > _LARGEST_SIDE:
        raise FacejaxError(f"not a face network: it takes images of {size[0]} × {size[1]}")
    if isinstance(crop, str):
        return (arcface_crop(*size) if size and crop == "arcface" else None) or crop_template(crop, size)
    crop = crop or (arcface_crop(*size) if size else crop_template("arcface"))
    if crop is None:
        raise FacejaxError(
            f"it takes faces of {given.height} × {given.width}, for which InsightFace has no template; name one with "
            "`facejax import --crop`"
        )
    if size and size != (crop.height, crop.width):
        raise FacejaxError(f"it takes faces of {size[0]} × {size[1]}, not {crop.height} × {crop.width}")
    return crop

"""Writing a model for onnxruntime."""

import json
import os
from pathlib import Path

from jaxtyping import Array
from onnx import helper

from facejax.errors import FacejaxError
from facejax.interop.onnx_writer.tracing import to_onnx
from facejax.io.atomic import staged
from facejax.models.registry import identifying_description
from facejax.models.scorers import Cosine, Euclidean
from facejax.progress import note
from facejax.recognition.descriptions import describe_calibration
from facejax.recognition.embedder import describe_crop, embed_pixels
from facejax.recognition.importing import METADATA_FORMAT, METADATA_KEY
from facejax.recognition.store import ModelLike, load_model

_DISTANCES = {Cosine: "cosine", Euclidean: "euclidean"}


def export_model(model: ModelLike, file: str | os.PathLike[str]) -> None:
    """Write a model as an ONNX file, for onnxruntime and for `load_model`.

    The graph takes `faces`, aligned RGB crops of batch × 3 × height × width as floats from 0 to 255, and gives
    `embeddings`, mirrored view included. Its metadata has the crop, the distance and the thresholds. A learned scorer
    and the thresholds for it are left out, and named on stderr.

    Args:
        model: What `load_model` takes.
        file: A name that ends in `.onnx` and is still free.
    """
    path = Path(file).expanduser()
    if path.suffix.lower() != ".onnx":
        raise FacejaxError(f"{path}: the output's name must end in .onnx")
    if os.path.lexists(path):
        raise FacejaxError(f"{path}: already exists; choose a new name")
    given = load_model(model)
    exported = given if type(given.scorer) in _DISTANCES else given.with_scorer(Cosine())

    def embed(face: Array) -> Array:
        parts = exported.network, exported.scorer, exported.mirror, exported.zoom
        embeddings, _ = embed_pixels(*parts, exported.variables, face[None])
        return embeddings[0]

    onnx_model = to_onnx(embed, exported.crop.height, exported.crop.width)
    description = {
        "format": METADATA_FORMAT,
        "input": {"layout": "NCHW", "channels": "RGB", "mean": 0, "std": 1},
        "crop": describe_crop(exported.crop),
        "distance": _DISTANCES[type(exported.scorer)],
        "calibration": describe_calibration(exported.calibration),
    }
    helper.set_model_props(onnx_model, {METADATA_KEY: json.dumps(description)})
    with staged(path, private=True) as draft:  # Weights can give away the faces that they were trained on.
        draft.write_bytes(onnx_model.SerializeToString())
    if exported is not given:
        note(
            f"The learned scorer, {identifying_description(given.scorer)['kind']}, and its thresholds were not "
            "exported. Compare the file's embeddings by cosine distance, with thresholds from `facejax calibrate`"
        )

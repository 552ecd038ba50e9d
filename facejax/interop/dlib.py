"""dlib's face ResNet, read from its makers' file."""

import math
from pathlib import Path

import numpy as np

from facejax.io.downloads import Download, fetch

DLIB_RESNET = Download(
    "dlib_face_recognition_resnet_model_v1.dat",
    "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30",
    "http://dlib.net/files/dlib_face_recognition_resnet_model_v1.dat.bz2",
)


def read_dlib_resnet(folder: Path | None = None) -> dict[str, dict[str, np.ndarray]]:
    """Parameters for `DlibResNet`. The checksum fixes the file's layout, so layers are simply found by name."""
    data = fetch(DLIB_RESNET, folder).read_bytes()
    params = {}
    position = 0
    inputs = 3
    for layer in range(29):
        weights, position = _tensor_after(data, b"con_4", position)
        affine, position = _tensor_after(data, b"affine_", position)
        scale, shift = affine.reshape(2, -1)
        outputs = len(scale)
        side = 7 if layer == 0 else 3
        kernel = weights[:-outputs].reshape(outputs, inputs, side, side).transpose(2, 3, 1, 0)
        params[f"conv{layer}"] = {"kernel": kernel * scale, "bias": weights[-outputs:] * scale + shift}
        inputs = outputs
    dense, _ = _tensor_after(data, b"fc_2", position, skip=2)
    return {**params, "dense": {"kernel": dense.reshape(inputs, -1)}}


def _tensor_after(data: bytes, marker: bytes, position: int, skip: int = 0) -> tuple[np.ndarray, int]:
    """A tensor is a version, four sizes and raw float32; an integer is a length byte and that many more."""
    position = data.index(marker, position) + len(marker)
    integers = []
    for _ in range(skip + 5):
        end = position + 1 + data[position]
        integers.append(int.from_bytes(data[position + 1 : end], "little"))
        position = end
    values = np.frombuffer(data, "<f4", math.prod(integers[-4:]), position)
    return values, position + values.nbytes

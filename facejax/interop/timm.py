"""VGG weights: timm's from Hugging Face, or a safetensors file of the user's."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from facejax.errors import FacejaxError
from facejax.io.downloads import fetch_from_hub
from facejax.models.vgg import BLOCKS, layer_names


def timm_file(name: str, weights: str | Path | None = None) -> Path:
    """The safetensors file of `vgg16` or `vgg19`: `weights` if given, or else timm's, which is downloaded."""
    if name not in BLOCKS:
        raise FacejaxError(f"the network is {' or '.join(BLOCKS)}, not {name!r}")
    return Path(weights).expanduser() if weights else fetch_from_hub(f"timm/{name}.tv_in1k", "model.safetensors")


def read_timm(path: Path, name: str, layers: Sequence[str]) -> dict[str, Any]:
    """Parameters for these layers (`conv1_1` to `fc7`) alone, since the dense ones are nine tenths of the file."""
    # torchvision numbers each convolution, each ReLU and each pool.
    keys = {
        relu.replace("relu", "conv"): f"features.{2 * number + int(relu[4]) - 1}"
        for number, relu in enumerate(layer_names(BLOCKS[name]))
    }
    params = {}
    inputs = 3
    try:
        with safe_open(path, "numpy") as file:
            stored = set(re.findall(r"(features\.\d+)\.weight", " ".join(file.keys())))
            if stored != set(keys.values()):
                raise FacejaxError(
                    f"{path}: not {name}'s weights; it has {len(stored)} feature layers, and {name} has {len(keys)}"
                )
            for layer in layers:
                key = {**keys, "fc6": "pre_logits.fc1", "fc7": "pre_logits.fc2"}[layer]
                kernel, bias = (
                    file.get_tensor(f"{key}.{part}").astype(np.float32, copy=False) for part in ("weight", "bias")
                )
                side = {"fc6": 7, "fc7": 1}.get(layer, 3)
                width = bias.size if layer.endswith(("_1", "6")) else inputs
                if not width or (kernel.shape, bias.shape) != ((width, inputs, side, side), (width,)):
                    raise FacejaxError(f"{path}: {key} has the wrong shape, {kernel.shape}")
                if not np.isfinite(kernel).all() or not np.isfinite(bias).all():
                    raise FacejaxError(f"{path}: {key} holds values that are not finite")
                kernel = np.ascontiguousarray(kernel.transpose(2, 3, 1, 0))
                inputs = len(bias)
                params[layer] = {
                    "kernel": kernel.reshape(-1, inputs) if layer.startswith("fc") else kernel,
                    "bias": bias,
                }
    except (SafetensorError, TypeError) as error:
        raise FacejaxError(f"{path}: not a safetensors file of {name}'s weights ({error})") from None
    return params

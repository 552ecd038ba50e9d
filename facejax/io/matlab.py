"""MATLAB files: the original study's choices, and VGG-Face in MatConvNet's layout."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from facejax.errors import FacejaxError
from facejax.models.vgg import BLOCKS, layer_names


def read_mat(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            return scipy.io.loadmat(file, simplify_cells=True)
        except NotImplementedError:
            raise FacejaxError(f"{path}: a version 7.3 file; save it in MATLAB with -v7") from None
        except Exception as error:  # SciPy's parser raises whatever a damaged file leads it to.
            raise FacejaxError(f"{path}: not a whole .mat file ({error})") from error


def read_vgg_face(path: Path) -> tuple[dict[str, Any], tuple[float, ...]]:
    """Parameters from `conv1_1` to `fc7`, and the mean colour, where white is 1."""
    stored, params, inputs = read_mat(path), {}, 3
    try:
        net = stored.get("net", stored)
        mean = np.reshape(net.get("meta", net)["normalization"]["averageImage"], (-1, 3)).mean(0)
        layers = {layer["name"]: layer for layer in net["layers"]}
        for name in [*(relu.replace("relu", "conv") for relu in layer_names(BLOCKS["vgg16"])), "fc6", "fc7"]:
            kernel, bias = (
                layers[name]["weights"]
                if "weights" in layers[name]
                else (layers[name]["filters"], layers[name]["biases"])
            )
            side = {"fc6": 7, "fc7": 1}.get(name, 3)
            kernel = np.asarray(kernel, np.float32).reshape(side, side, inputs, bias.size)
            inputs = bias.size
            params[name] = {
                "kernel": kernel.reshape(-1, inputs) if name.startswith("fc") else kernel,
                "bias": np.float32(bias).ravel(),
            }
    except (KeyError, ValueError, TypeError, AttributeError, IndexError) as error:
        raise FacejaxError(f"{path}: not VGG-Face in MatConvNet's layout ({error!r})") from None
    return params, tuple((mean / 255).tolist())

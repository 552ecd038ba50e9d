"""MATLAB files: the original study's choices, and VGG-Face in MatConvNet's layout."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from facejax.errors import FacejaxError
from facejax.io.tables import MAX_LINES
from facejax.models.vgg import BLOCKS, layer_names

_CHILD = """
import json, pickle, sys, scipy.io
pickle.dump(getattr(scipy.io, sys.argv[1])(sys.stdin.buffer, **json.loads(sys.argv[2])), sys.stdout.buffer)
"""
_NUMERIC = re.compile(r"double|single|u?int\d+")


def read_matrix(path: Path, columns: int, preferred: str) -> np.ndarray:
    """The `preferred` matrix, or else the only one, with this many columns. Nothing else in the file is unpacked."""
    shapes = {name: shape for name, shape, kind in _scipy("whosmat", path) if _NUMERIC.fullmatch(kind)}
    names = [name for name in ([preferred] if preferred in shapes else shapes) if shapes[name][1:] == (columns,)]
    if len(names) != 1:
        raise FacejaxError(
            f"{path}: expected one matrix of {columns} columns, such as {preferred}, but found {len(names)}"
        )
    if shapes[names[0]][0] > MAX_LINES:
        raise FacejaxError(f"{path}: a list has at most {MAX_LINES:,} lines")
    matrix = _scipy("loadmat", path, variable_names=names).get(names[0])
    if not isinstance(matrix, np.ndarray) or matrix.dtype.kind not in "uif":
        raise FacejaxError(f"{path}: {names[0]} is not a matrix of real numbers")
    return matrix


def _scipy(function: str, path: Path, **options: Any) -> Any:
    """Call `scipy.io`'s function in a process of its own, since a damaged file can crash its parser."""
    with path.open("rb") as file:
        command = [sys.executable, "-Pc", _CHILD, function, json.dumps(options)]
        done = subprocess.run(command, stdin=file, capture_output=True, check=False)
    if b"NotImplementedError" in done.stderr:
        raise FacejaxError(f"{path}: a version 7.3 file; save it in MATLAB with -v7")
    if done.returncode:
        raise FacejaxError(f"{path}: not a whole .mat file")
    return pickle.loads(done.stdout)


def read_vgg_face(path: Path) -> tuple[dict[str, Any], tuple[float, ...]]:
    """Parameters from `conv1_1` to `fc7`, and the mean colour, where white is 1."""
    stored = _scipy("loadmat", path, simplify_cells=True)
    params = {}
    inputs = 3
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

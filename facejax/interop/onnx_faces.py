"""What an ONNX face network takes as its input, as far as its file tells."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import onnx

from facejax.errors import FacejaxError
from facejax.interop.onnx_reader import OnnxFile, about, true_inputs
from facejax.models.calling import run_network
from facejax.models.graph.graph import Graph, run_node
from facejax.models.graph.network import GraphNetwork

_INSIGHTFACE = 127.5  # Its networks take (pixel − 127.5) / 127.5.
_SCALING = ("Sub", "Add", "Mul", "Div")
_REARRANGING = ("Cast", "Identity", "Transpose")
_FEWEST_FEATURES = 16
_IMAGENET_CLASSES = (1000, 1001)
_LANDMARKS_SIDE = 192  # The input of a pack's landmark networks.


class Input(NamedTuple):
    """The shape of the images that a network takes. A size is None if it may be any."""

    batch: int | None
    height: int | None
    width: int | None
    channels_first: bool


def input_of(shape: tuple[int | None, ...]) -> Input:
    """Tell NCHW from NHWC."""
    if len(shape) == 4 and shape[1] == 3:
        return Input(shape[0], shape[2], shape[3], True)
    if len(shape) == 4 and shape[3] == 3:
        return Input(shape[0], shape[1], shape[2], False)
    sizes = " × ".join(str(size or "any") for size in shape)
    raise FacejaxError(f"not a face network: it takes {sizes or 'any shape'}, and not a batch of colour images")


def expected_scaling(file: OnnxFile) -> tuple[float, float]:
    """The mean and deviation that pixels from 0 to 255 are standardised by before the graph sees them.

    A graph that begins by scaling its input shows what range it expects. Any other follows InsightFace's convention.
    """
    factor, at_zero = _leading_scaling(file.graph)
    if not file.input_is_float or factor < 0.1 or at_zero > 10:
        return 0.0, 1.0
    if 1.5 < factor < 10:  # Such as (x − 0.5) / 0.5, for pixels from 0 to 1.
        return 0.0, 255.0
    return _INSIGHTFACE, _INSIGHTFACE


def _leading_scaling(graph: Graph) -> tuple[float, float]:
    """|a| and |b| of the a·x + b that the graph applies first."""
    name = graph.input
    values = np.array([0, 1], np.float32).reshape(2, 1, 1, 1, 1)  # Two pixels, on an axis that no constant has.
    while len(users := [node for node in graph.nodes if name in node.inputs and node.op != "Shape"]) == 1:
        (node,) = users
        if node.op in _SCALING and all(other in (name, *graph.constants) for other in node.inputs):
            values = run_node(node, {**graph.constants, name: values})[node.outputs[0]]
        elif node.op not in _REARRANGING or name == node.outputs[0]:
            break
        name = node.outputs[0]
    return float(np.abs(values[1] - values[0]).mean()), float(np.abs(values[0]).mean())


def check_face_network(file: OnnxFile, network: GraphNetwork, height: int, width: int) -> None:
    """Refuse a network that cannot run on faces of this size, or whose output is no embedding."""
    graph = file.graph
    if len(graph.outputs) != 1:
        raise FacejaxError(
            f"not a face network: it has {len(graph.outputs)} outputs, and not one embedding. A detector is given as "
            "--detector"
        )
    given = input_of(file.input_shape)
    batch = given.batch or 1
    x = jax.ShapeDtypeStruct((batch, 3, height, width) if given.channels_first else (batch, height, width, 3), "f4")
    shape = jax.eval_shape(lambda variables, x: graph.run(variables, x)[0], file.variables, x).shape
    features = [size for size in shape[1:] if size != 1]
    if shape[:1] != (batch,) or len(features) != 1 or features[0] < _FEWEST_FEATURES:
        raise FacejaxError(f"not a face network: for {batch} image it gives an array of {shape}, and not an embedding")
    if features[0] in _IMAGENET_CLASSES or graph.nodes[-1].op == "Softmax":
        raise FacejaxError(f"not a face network: it seems to sort images into {features[0]} classes")
    faces = jax.ShapeDtypeStruct((3, height, width, 3), "f4")
    jax.eval_shape(lambda variables, faces: run_network(network, variables, faces), file.variables, faces)


@dataclass(frozen=True)
class Pack:
    """The files of an InsightFace pack that facejax uses."""

    recogniser: Path
    detector: Path | None


def read_pack(folder: Path, detector_outputs: int) -> Pack:
    """Tell a folder's `.onnx` files apart by their inputs and outputs, as InsightFace does."""
    recognisers = []
    detectors = []
    for path in sorted(folder.glob("[!.]*.onnx")):
        with about(path):
            graph = onnx.load_model(path, format="protobuf", load_external_data=False).graph
        shapes = [[size.dim_value for size in one.type.tensor_type.shape.dim] for one in true_inputs(graph)]
        side = max(shapes[0][1:], default=0) if len(shapes) == 1 else 0
        if len(graph.output) == detector_outputs:
            detectors.append(path)
        elif len(graph.output) == 1 and side >= 112 and side != _LANDMARKS_SIDE:
            recognisers.append(path)
    if len(recognisers) != 1 or len(detectors) > 1:
        found = ", ".join(path.name for path in recognisers + detectors) or "neither"
        raise FacejaxError(
            f"{folder}: a pack has one face network and at most one SCRFD detector, and this has {found}; give "
            "a file as --model"
        )
    return Pack(recognisers[0], detectors[0] if detectors else None)

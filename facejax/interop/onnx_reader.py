"""From an ONNX file to a `Graph` and its variables. Nothing in the file is run but the operators that we know."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper

from facejax.errors import FacejaxError
from facejax.models.graph.graph import OPERATORS, Graph, Weight, describe_array, run_node
from facejax.models.graph.node import Node
from facejax.progress import printable

MOST_NODES = 50_000
MOST_WEIGHTS = 1 << 30  # Numbers, in all. IResNet-100 has a sixteenth of that.
_OPSETS = range(7, 27)
_FEW = 8  # A float array with no more numbers than this is a setting, unless it is a layer's weight.
_MOST_CONSTANTS = 1 << 22
_LAYERS = ("Conv", "Gemm", "MatMul", "PRelu", "BatchNormalization", "InstanceNormalization", "LayerNormalization")


class OnnxFile(NamedTuple):
    """What an ONNX file holds."""

    graph: Graph
    variables: dict[str, dict[str, np.ndarray]]
    input_shape: tuple[int | None, ...]  # None for an axis of any size.
    input_is_float: bool
    metadata: dict[str, str]


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Any failure in this block becomes one line that names the file."""
    try:
        yield
    except FacejaxError as error:
        raise FacejaxError(f"{path}: {printable(error)}") from error
    except OSError:
        raise
    except Exception as error:  # A damaged file can make protobuf, NumPy and JAX raise anything.
        cause = str(error).partition("\n")[0][:200]
        raise FacejaxError(f"{path}: not an ONNX network, or a damaged one ({printable(cause)})") from error


def read_onnx(path: Path) -> OnnxFile:
    """Read a file with one input. Weights become float32, and what depends on no pixel is computed at once."""
    with about(path):
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
        opset = _check_operators(model)
        constants = _Constants()
        for tensor in model.graph.initializer:
            constants.add(tensor.name, _array(tensor, path.parent))
        inputs = true_inputs(model.graph)
        if len(inputs) != 1:
            raise FacejaxError(f"it takes {len(inputs)} inputs, and a network for faces takes one image")
        nodes = _fold_constants(model.graph.node, constants, opset, path.parent)
        graph, variables = _separate_weights(inputs[0].name, [one.name for one in model.graph.output], nodes, constants)
        given = inputs[0].type.tensor_type
        return OnnxFile(
            graph,
            variables,
            tuple(size.dim_value if size.dim_value > 0 else None for size in given.shape.dim),
            not np.issubdtype(helper.tensor_dtype_to_np_dtype(given.elem_type), np.integer),
            {entry.key: entry.value for entry in model.metadata_props},
        )


def true_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Those that must be given. Some files also list their weights, or inputs that nothing uses."""
    needed = {name for node in graph.node for name in node.input} - {tensor.name for tensor in graph.initializer}
    return [one for one in graph.input if one.name in needed]


class _Constants(dict[str, np.ndarray]):
    """Arrays by name, up to a limit on their total size."""

    total = 0

    def add(self, name: str, array: Any) -> None:
        self.total += np.size(array)
        if self.total > 4 * MOST_WEIGHTS:  # Each step of unpacking a weight is counted.
            raise FacejaxError(f"it has more than {MOST_WEIGHTS:,} weights")
        self[name] = np.asarray(array)


def _check_operators(model: onnx.ModelProto) -> int:
    """The version of ONNX's own operators that the model is written in."""
    nodes = model.graph.node
    if not 0 < len(nodes) <= MOST_NODES:
        raise FacejaxError(f"it has {len(nodes):,} operators, and a network may have from 1 to {MOST_NODES:,}")
    used = {node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}" for node in nodes}
    if lacking := sorted(used - {"Constant", *OPERATORS}):
        hint = (
            "; use the file whose activations are floats" if any("Quant" in op or "QLin" in op for op in used) else ""
        )
        raise FacejaxError(f"it needs operators that facejax lacks: {', '.join(lacking[:8])}{hint}")
    opset = max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)
    if opset not in _OPSETS:
        raise FacejaxError(f"it is written in opset {opset}, and facejax reads {_OPSETS[0]} to {_OPSETS[-1]}")
    return opset


def _array(tensor: onnx.TensorProto, folder: Path) -> np.ndarray:
    if math.prod(tensor.dims) > MOST_WEIGHTS:
        raise FacejaxError(f"it has more than {MOST_WEIGHTS:,} weights")
    if external_data_helper.uses_external_data(tensor):
        _load_external(tensor, folder)
    array = numpy_helper.to_array(tensor)
    if "float" in array.dtype.name:
        return array.astype(np.float32, copy=False)
    return array if array.dtype.kind in "biu" else array.astype(np.int8)  # Such as int4.


def _load_external(tensor: onnx.TensorProto, folder: Path) -> None:
    location = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
    file = (folder / location).resolve()
    if not file.is_relative_to(folder.resolve()):
        raise FacejaxError(f"it keeps weights in {location}, which is outside its folder")
    if not file.is_file():
        raise FacejaxError(f"it keeps weights in {location}, which is missing")
    external_data_helper.load_external_data_for_tensor(tensor, str(folder))


def _attribute(attribute: onnx.AttributeProto, folder: Path) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return _array(value, folder)
    return value.decode() if isinstance(value, bytes) else value


def _fold_constants(protos: Sequence[onnx.NodeProto], constants: _Constants, opset: int, folder: Path) -> list[Node]:
    """The nodes that depend on the image. The others are run now, and their results added to the constants."""
    nodes = []
    for proto in protos:
        attributes = {attribute.name: _attribute(attribute, folder) for attribute in proto.attribute}
        if proto.op_type == "Constant":
            ((kind, value),) = attributes.items()
            constants.add(proto.output[0], np.asarray(value, np.float32 if "float" in kind else None))
            continue
        plain = {name: describe_array(x) if isinstance(x, np.ndarray) else x for name, x in attributes.items()}
        node = Node(proto.op_type, list(proto.input), list(proto.output), plain, opset)
        if all(name in constants for name in node.inputs if name):
            for name, value in run_node(node, constants).items():
                constants.add(name, value)
        else:
            nodes.append(node)
    return nodes


def _separate_weights(
    image: str, outputs: list[str], nodes: list[Node], constants: _Constants
) -> tuple[Graph, dict[str, dict[str, np.ndarray]]]:
    """Each use of a weight gets a copy of its own, since exporters merge any that happen to be equal."""
    settings = {}
    weights = {}
    variables: dict[str, dict[str, np.ndarray]] = {}
    total = 0
    for number, node in enumerate(nodes):
        inputs = list(node.inputs)
        for position, name in enumerate(node.inputs):
            if name not in constants:
                continue
            array = constants[name]
            if array.dtype != np.float32 or (array.size <= _FEW and node.op not in _LAYERS):
                settings[name] = array
                continue
            total += array.size
            if total > MOST_WEIGHTS:
                raise FacejaxError(f"it has more than {MOST_WEIGHTS:,} weights")
            if not np.isfinite(array).all() and node.op in _LAYERS:
                raise FacejaxError(f"its weight {name} is not finite")
            own_name = inputs[position] = f"{number:04}_{node.op}_{position}"
            collection = "batch_stats" if node.op == "BatchNormalization" and position > 2 else "params"
            axes = _flax_axes(node, position, array.ndim)
            stored = variables.setdefault(collection, {})[own_name] = np.asarray(array.transpose(axes), order="C")
            weights[own_name] = Weight(collection, stored.shape, np.argsort(axes).tolist())
        nodes[number] = node._replace(inputs=inputs)
    if sum(array.size for array in settings.values()) > _MOST_CONSTANTS:
        raise FacejaxError(f"it has more than {_MOST_CONSTANTS:,} integers")
    return Graph(image, outputs, nodes, settings, weights), variables


def _flax_axes(node: Node, position: int, axes: int) -> tuple[int, ...]:
    """Flax's kernels have their outputs last, which optimisers such as Muon rely on."""
    if (node.op, position) == ("Conv", 1):
        return (*range(2, axes), 1, 0)
    if (node.op, position) == ("Gemm", 1) and node.get("transB"):
        return (1, 0)
    return tuple(range(axes))

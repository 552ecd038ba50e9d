"""An ONNX graph while it is being written."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


@dataclass(frozen=True)
class Tensor:
    """A value that depends on the input, by its name in the graph."""

    name: str


type Value = Tensor | np.ndarray


def onnx_dtype(dtype: Any) -> np.dtype:
    """Every float is written as float32, which every runtime has operators for."""
    return np.dtype(np.float32 if "float" in np.dtype(dtype).name else dtype)


class Builder:
    """Collects nodes and constants. A shape may hold multiples of `batch`, the input's symbolic first size."""

    def __init__(self, image: Tensor, batch: Any) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._image = image
        self._batch = batch
        self.shapes: dict[Tensor, tuple[Any, ...]] = {}  # Those that are known.
        self.made_by: dict[str, tuple[str, tuple[Value | None, ...]]] = {}  # Each node's operator and inputs.
        self._reshaped_from: dict[Tensor, Tensor] = {}
        self._transposed_from: dict[Tensor, tuple[Tensor, list[int]]] = {}

    def add(self, op: str, *inputs: Value | None, **attributes: Any) -> Tensor:
        """Add a node, and return its output."""
        names = [self._name(value) for value in inputs]
        name = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        self.made_by[name] = (op, inputs)
        return Tensor(name)

    def _name(self, value: Value | None) -> str:
        if value is None or isinstance(value, Tensor):
            return value.name if value else ""
        array = np.asarray(value, onnx_dtype(value.dtype), order="C")
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def sizes(self, shape: Sequence[Any]) -> Value:
        """A shape as a list of integers, which is computed from the input if it depends on the batch."""
        fixed = np.array([size if isinstance(size, int) else 0 for size in shape], np.int64)
        if all(isinstance(size, int) for size in shape):
            return fixed
        per_face = np.array([0 if isinstance(size, int) else int(size // self._batch) for size in shape], np.int64)
        faces = self.add("Shape", self._image, end=1)
        return self.add("Add", self.add("Mul", faces, per_face), fixed)

    def reshape(self, x: Value, shape: Sequence[Any]) -> Value:
        """`x.reshape(shape)`. A reshape of a reshape is written as one."""
        sizes = [size if isinstance(size, int) else -1 for size in shape]
        if not isinstance(x, Tensor):
            return x.reshape(sizes)
        source = self._reshaped_from.get(x, x)
        if self.shapes.get(source) == tuple(shape):
            return source
        result = self.add("Reshape", source, np.array(sizes, np.int64))
        self._reshaped_from[result] = source
        return result

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        """`x.transpose(axes)`. Two in a row are written as one."""
        if not isinstance(x, Tensor):
            return x.transpose(axes)
        source, earlier = self._transposed_from.get(x, (x, list(range(len(axes)))))
        both = [earlier[axis] for axis in axes]
        if both == sorted(both):
            return source
        result = self.add("Transpose", source, perm=both)
        self._transposed_from[result] = (source, both)
        return result

    def shape_before_reshaping(self, x: Value) -> tuple[Any, ...] | None:
        """The shape of the tensor that `x` is a reshape of, if it is one."""
        return self.shapes.get(self._reshaped_from[x]) if isinstance(x, Tensor) and x in self._reshaped_from else None

    def cast(self, x: Value, dtype: Any) -> Tensor:
        """`x.astype(dtype)`."""
        return self.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(onnx_dtype(dtype)))

    def drop_unused(self, output: Tensor) -> None:
        """Keep only what `output` depends on."""
        needed = {output.name}
        for node in reversed(self.nodes):
            if node.output[0] in needed:
                needed.update(node.input)
        self.nodes = [node for node in self.nodes if node.output[0] in needed]
        self.constants = [constant for constant in self.constants if constant.name in needed]

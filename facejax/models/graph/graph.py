"""A graph of operators, without its weights."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array

from facejax.errors import FacejaxError
from facejax.models.graph import arithmetic, layers, shapes
from facejax.models.graph.node import Node

OPERATORS = {**arithmetic.OPERATORS, **shapes.OPERATORS, **layers.OPERATORS}


class Weight(NamedTuple):
    """An array that is kept among the network's variables, laid out as Flax would have it."""

    collection: str  # `params`, or `batch_stats` for what does not train.
    shape: Sequence[int]
    to_onnx: Sequence[int]  # The order of axes that its operator expects.


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in the order in which they run. Its text is stored with a model, and is part of the fingerprint."""

    input: str
    outputs: Sequence[str]
    nodes: Sequence[Node]
    constants: Mapping[str, np.ndarray]  # Shapes, axes and single numbers.
    weights: Mapping[str, Weight]

    def run(self, variables: Mapping[str, Mapping[str, Any]], x: Array) -> list[Array]:
        """The outputs for the input `x`. It is a pure function of both."""
        values: dict[str, Any] = {**self.constants, self.input: x}
        for name, weight in self.weights.items():
            values[name] = variables[weight.collection][name].transpose(weight.to_onnx)
        for node in self.nodes:
            values.update(run_node(node, values))
        return [values[name] for name in self.outputs]

    def to_text(self) -> str:
        """As JSON."""
        constants = {name: describe_array(value) for name, value in self.constants.items()}
        return json.dumps({**vars(self), "constants": constants}, separators=(",", ":"), sort_keys=True)


@lru_cache(8)
def graph_from_text(text: str) -> Graph:
    """The graph whose `to_text` this is."""
    stored = json.loads(text)
    constants = {name: np.array(x["values"], x["dtype"]).reshape(x["shape"]) for name, x in stored["constants"].items()}
    weights = {name: Weight(*weight) for name, weight in stored["weights"].items()}
    return Graph(stored["input"], stored["outputs"], [Node(*node) for node in stored["nodes"]], constants, weights)


def describe_array(array: np.ndarray) -> dict[str, Any]:
    """As plain JSON values."""
    return {"dtype": array.dtype.name, "shape": array.shape, "values": array.ravel().tolist()}


def run_node(node: Node, values: Mapping[str, Any]) -> dict[str, Any]:
    """The node's outputs by name, given the values so far."""
    try:
        with np.errstate(all="ignore"):
            result = OPERATORS[node.op](node, *(values[name] if name else None for name in node.inputs))
    except Exception as error:  # A damaged graph can make NumPy and JAX raise anything.
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise FacejaxError(f"its operator {node.op} cannot run: {cause[:200]}") from error
    results = result if isinstance(result, list) else [result]
    return dict(zip(node.outputs, results, strict=False))  # Nothing uses an optional output, such as Dropout's mask.

"""ONNX's operators that move values about."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from facejax.models.graph.node import Node, checked_shape, integers, library


def _shape(node: Node, x: Any) -> np.ndarray:
    return np.array(x.shape[node.get("start", 0) : node.get("end")], np.int64)


def _reshape(node: Node, x: Any, shape: Any) -> Any:
    """A zero keeps the size that the axis has."""
    sizes = integers(shape)
    return x.reshape(sizes if node.get("allowzero") else [size or x.shape[axis] for axis, size in enumerate(sizes)])


def _flatten(node: Node, x: Any) -> Any:
    return x.reshape(math.prod(x.shape[: node.get("axis", 1)]), -1)


def _concatenate(node: Node, *values: Any) -> Any:
    checked_shape([sum(x.size for x in values if library(x) is np)])
    return library(*values).concatenate(values, node.get("axis"))


def _split(node: Node, x: Any, sizes: Any = None) -> list[Any]:
    axis = node.get("axis", 0)
    parts = len(node.outputs)
    sizes = node.integers("split", sizes) or (-(-x.shape[axis] // parts),) * parts
    return library(x).split(x, np.cumsum(sizes[:-1]).tolist(), axis)


def _slice(node: Node, x: Any, starts: Any = None, ends: Any = None, axes: Any = None, steps: Any = None) -> Any:
    starts = node.integers("starts", starts)
    ends = node.integers("ends", ends)
    axes = node.integers("axes", axes) or range(len(starts))
    steps = node.integers("steps", steps) or (1,) * len(starts)
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        limit = x.shape[axis] + 1  # "To the end" is written as the largest int64.
        start, end = (max(-limit, min(limit, number)) for number in (start, end))
        index[axis] = slice(start, end, step)
    return x[tuple(index)]


def _gather(node: Node, x: Any, indices: Any) -> Any:
    axis = node.get("axis", 0)
    if library(x, indices) is np:
        checked_shape([indices.size, x.size // max(1, x.shape[axis])])
    return library(x, indices).take(x, indices, axis)


def _scatter(node: Node, x: Any, indices: Any, updates: Any) -> Any:
    places: list[Any] = list(jnp.indices(indices.shape, sparse=True))
    places[node.get("axis", 0)] = indices
    method = {"none": "set", "add": "add"}[node.get("reduction", "none")]
    return getattr(jnp.asarray(x).at[tuple(places)], method)(updates)


def _pad(node: Node, x: Any, pads: Any = None, value: Any = None, axes: Any = None) -> Any:
    """A negative width cuts."""
    pads = node.integers("pads", pads)
    widths = np.zeros((x.ndim, 2), int)
    widths[list(node.integers("axes", axes) or range(x.ndim))] = np.reshape(pads, (2, -1)).T
    cuts = np.maximum(0, -widths)
    x = x[tuple(slice(before, size - after) for (before, after), size in zip(cuts, x.shape, strict=True))]
    widths = np.maximum(0, widths)
    checked_shape((x.shape + widths.sum(1)).tolist()[1:])
    if node.get("mode", "constant") != "constant":
        return library(x).pad(x, widths, node.get("mode"))
    fill = node.get("value", 0) if value is None or not value.size else value.reshape(())
    return library(x, fill).pad(x, widths, constant_values=fill)


def _expand(node: Node, x: Any, shape: Any) -> Any:
    return library(x).broadcast_to(x, checked_shape(np.broadcast_shapes(x.shape, integers(shape))))


def _tile(node: Node, x: Any, repeats: Any) -> Any:
    checked_shape([x.size, *integers(repeats)])
    return library(x).tile(x, integers(repeats))


def _filled(node: Node, shape: Any) -> np.ndarray:
    value = node.get("value", {"values": [0], "dtype": "float32"})
    return np.full(checked_shape(integers(shape)), value["values"][0], value["dtype"])


def _range(node: Node, start: Any, limit: Any, step: Any) -> np.ndarray:
    checked_shape([int(abs((float(limit) - float(start)) / float(step)))])
    return np.arange(start, limit, step, dtype=start.dtype)


OPERATORS: dict[str, Any] = {
    "Concat": _concatenate,
    "ConstantOfShape": _filled,
    "Dropout": lambda node, x, *settings: x,
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "GatherElements": lambda node, x, indices: jnp.take_along_axis(x, indices, node.get("axis", 0)),
    "Identity": lambda node, x: x,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "ScatterElements": _scatter,
    "Shape": _shape,
    "Size": lambda node, x: np.array(x.size, np.int64),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": lambda node, x, axes=None: library(x).squeeze(x, node.integers("axes", axes)),
    "Tile": _tile,
    "Transpose": lambda node, x: library(x).transpose(x, node.get("perm")),
    "Unsqueeze": lambda node, x, axes=None: library(x).expand_dims(x, node.integers("axes", axes)),
}

"""ONNX's layers: convolution, pooling, normalisation, products and resizing."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from facejax.models.graph.node import Node, Operator, checked_shape, integers, to_channels_first, to_channels_last
from facejax.ops.channels_last import convolve


def _padding(node: Node, sizes: Sequence[int], kernel: Sequence[int]) -> tuple[tuple[int, int], ...]:
    """The zeros before and after each axis of a map."""
    if len(sizes) != 2:
        raise ValueError("only maps of two dimensions are supported")
    mode = node.get("auto_pad", "NOTSET")
    if not mode.startswith("SAME"):
        pads = node.get("pads", (0,) * 4) if mode == "NOTSET" else (0,) * 4
        return (pads[0], pads[2]), (pads[1], pads[3])
    spans = [(side - 1) * dilation + 1 for side, dilation in zip(kernel, node.get("dilations", (1, 1)), strict=True)]
    kind = "SAME_LOWER" if mode == "SAME_LOWER" else "SAME"
    return tuple((int(a), int(b)) for a, b in lax.padtype_to_pads(sizes, spans, node.get("strides", (1, 1)), kind))


def _conv(node: Node, x: Array, kernel: Array, bias: Array | None = None) -> Array:
    y = convolve(
        to_channels_last(x),
        kernel.transpose(2, 3, 1, 0),
        strides=tuple(node.get("strides", (1, 1))),
        padding=_padding(node, x.shape[2:], kernel.shape[2:]),
        dilation=tuple(node.get("dilations", (1, 1))),
        groups=node.get("group", 1),
    )
    return to_channels_first(y if bias is None else y + bias)


def _overhang(node: Node, sizes: Sequence[int]) -> list[tuple[int, int]]:
    """With `ceil_mode`, what a last window that starts inside the map may reach beyond the padding."""
    kernel = node.get("kernel_shape")
    overhang = []
    for size, side, stride, (before, after) in zip(
        sizes, kernel, node.get("strides", (1, 1)), _padding(node, sizes, kernel), strict=True
    ):
        missing = -(before + size + after - side) % stride
        starts_inside = after + missing < side
        overhang.append((0, missing if node.get("ceil_mode") and starts_inside else 0))
    return overhang


def _pool(node: Node, x: Any, start: float, operation: Any, padding: Any) -> Array:
    if set(node.get("dilations", [1])) != {1}:
        raise ValueError("dilated pooling is not supported")
    window = (1, *node.get("kernel_shape"), 1)
    strides = (1, *node.get("strides", (1, 1)), 1)
    return lax.reduce_window(x, start, operation, window, strides, [(0, 0), *map(tuple, padding), (0, 0)])


def _max_pool(node: Node, x: Array) -> Array:
    padding = np.add(_padding(node, x.shape[2:], node.get("kernel_shape")), _overhang(node, x.shape[2:])).tolist()
    return to_channels_first(_pool(node, to_channels_last(x), -np.inf, lax.max, padding))


def _average_pool(node: Node, x: Array) -> Array:
    padding = _padding(node, x.shape[2:], node.get("kernel_shape"))
    overhang = _overhang(node, x.shape[2:])
    sums = _pool(node, to_channels_last(x), 0.0, lax.add, np.add(padding, overhang).tolist())
    counted = jnp.pad(jnp.ones(x.shape[2:], x.dtype), padding, constant_values=node.get("count_include_pad", 0))
    return to_channels_first(sums / _pool(node, counted[None, :, :, None], 0.0, lax.add, overhang))


def _global_pool(reduction: Any) -> Operator:
    def operator(node: Node, x: Array) -> Array:
        return to_channels_first(reduction(to_channels_last(x), tuple(range(1, x.ndim - 1)), keepdims=True))

    return operator


def _batch_norm(node: Node, x: Array, scale: Array, bias: Array, mean: Array, variance: Array) -> Array:
    if node.get("training_mode") or len(node.outputs) > 1:
        raise ValueError("it was exported while training; call the network's eval() first")
    factor = scale * lax.rsqrt(variance + node.get("epsilon", 1e-5))
    return to_channels_first(to_channels_last(x) * factor + (bias - mean * factor))


def _standardised(node: Node, x: Array, axes: Sequence[int]) -> Array:
    centred = x - x.mean(axes, keepdims=True)
    return centred * lax.rsqrt((centred * centred).mean(axes, keepdims=True) + node.get("epsilon", 1e-5))


def _layer_norm(node: Node, x: Array, scale: Array, bias: Array | None = None) -> Array:
    y = _standardised(node, x, tuple(range(node.get("axis", -1) % x.ndim, x.ndim))) * scale
    return y if bias is None else y + bias


def _instance_norm(node: Node, x: Array, scale: Array, bias: Array) -> Array:
    return to_channels_first(_standardised(node, to_channels_last(x), tuple(range(1, x.ndim - 1))) * scale + bias)


def _gemm(node: Node, a: Array, b: Array, c: Array | None = None) -> Array:
    y = node.get("alpha", 1.0) * jnp.matmul(a.T if node.get("transA") else a, b.T if node.get("transB") else b)
    return y if c is None else y + node.get("beta", 1.0) * c


def _source_positions(node: Node, old: int, new: int, scale: float) -> np.ndarray:
    """Where each pixel of a resized axis lies in the old one."""
    index = np.arange(new)
    half_pixel = (index + 0.5) / scale - 0.5
    return {
        "asymmetric": index / scale,
        "align_corners": index * (old - 1) / max(1, new - 1),
        "half_pixel": half_pixel,
        "pytorch_half_pixel": half_pixel if new > 1 else index,
    }[node.get("coordinate_transformation_mode", "half_pixel" if node.opset >= 11 else "asymmetric")]


def _resize_axis(node: Node, x: Array, axis: int, new: int, scale: float) -> Array:
    positions = np.clip(_source_positions(node, x.shape[axis], new, scale), 0, x.shape[axis] - 1)
    if node.get("mode", "nearest") == "nearest":
        nearest = {
            "floor": np.floor(positions),
            "ceil": np.ceil(positions),
            "round_prefer_floor": np.ceil(positions - 0.5),
            "round_prefer_ceil": np.floor(positions + 0.5),
        }[node.get("nearest_mode", "round_prefer_floor" if node.opset >= 11 else "floor")]
        return jnp.take(x, nearest.astype(int), axis, mode="clip")
    below, above = (jnp.take(x, side(positions).astype(int), axis, mode="clip") for side in (np.floor, np.ceil))
    share = (positions % 1).astype(np.float32).reshape(-1, *(1,) * (x.ndim - 1 - axis))
    return below + share * (above - below)


def _resize(node: Node, x: Array, region: Any = None, scales: Any = None, sizes: Any = None) -> Array:
    if node.opset < 11:  # Also Upsample.
        scales = node.get("scales", region)
    if node.get("mode", "nearest") not in ("nearest", "linear") or node.get("antialias") or node.get("axes"):
        raise ValueError("only plain nearest and linear resizing are supported")
    if sizes is None:
        sizes = np.floor(np.multiply(x.shape, np.asarray(scales, float)))
    else:
        scales = np.divide(integers(sizes), x.shape)
    sizes = integers(sizes)
    checked_shape(sizes[1:])
    y = to_channels_last(x)
    for axis, original in enumerate([0, *range(2, x.ndim), 1]):
        if sizes[original] != x.shape[original]:
            y = _resize_axis(node, y, axis, sizes[original], float(scales[original]))
    return to_channels_first(y)


OPERATORS: dict[str, Operator] = {
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Conv": _conv,
    "Einsum": lambda node, *values: jnp.einsum(node.get("equation"), *values),
    "Gemm": _gemm,
    "GlobalAveragePool": _global_pool(jnp.mean),
    "GlobalMaxPool": _global_pool(jnp.max),
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "MatMul": lambda node, a, b: jnp.matmul(a, b),
    "MaxPool": _max_pool,
    "Resize": _resize,
    "Upsample": _resize,
}

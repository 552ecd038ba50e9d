"""ONNX's operators that work on each element, or reduce along axes."""

from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from facejax.models.graph.node import (
    Node,
    Operator,
    checked_shape,
    integers,
    library,
    to_channels_first,
    to_channels_last,
)

# ONNX's numbers for types. Every kind of float is computed in float32.
_TYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f4", 11: "f4", 16: "f4"}


def elementwise(function: Any) -> Operator:
    """The operator for `function(xp, node, *arrays)`, where `xp` is NumPy or `jax.numpy`.

    It works on maps with their channels last, like the layers around it, so that no map is ever really transposed.
    """

    def operator(node: Node, *values: Any) -> Any:
        xp = library(*values)
        shape = np.broadcast_shapes(*(np.shape(x) for x in values if x is not None))
        if xp is np:
            checked_shape(shape)
        if xp is np or len(shape) != 4:
            return function(xp, node, *values)
        maps = [x if np.ndim(x) == 0 else to_channels_last(x.reshape((1,) * (4 - x.ndim) + x.shape)) for x in values]
        return to_channels_first(function(xp, node, *maps))

    return operator


def _numpy(name: str) -> Operator:
    return elementwise(lambda xp, node, *values: getattr(xp, name)(*values))


def _folded(name: str) -> Operator:
    return elementwise(lambda xp, node, *values: reduce(getattr(xp, name), values))


def _activation(function: Any) -> Operator:
    return elementwise(lambda xp, node, x: function(x))


def _divide(xp: Any, node: Node, a: Any, b: Any) -> Any:
    if np.issubdtype(a.dtype, np.integer):  # Towards zero.
        return xp.sign(a) * xp.sign(b) * (abs(a) // abs(b))
    return a / b


def _power(xp: Any, node: Node, x: Any, exponent: Any) -> Any:
    if isinstance(exponent, np.ndarray) and exponent.size == 1 and exponent == 2:
        return x * x  # Exact, and right for negative numbers under `grad`.
    return xp.power(x, exponent).astype(x.dtype)


def _clip(xp: Any, node: Node, x: Any, low: Any = None, high: Any = None) -> Any:
    low = node.get("min", low)
    high = node.get("max", high)
    x = x if low is None else xp.maximum(x, low)
    return x if high is None else xp.minimum(x, high)


def _prelu(xp: Any, node: Node, x: Any, slope: Any) -> Any:
    return xp.where(x < 0, slope * x, x)


def _hard_sigmoid(xp: Any, node: Node, x: Any) -> Any:
    return xp.clip(node.get("alpha", 0.2) * x + node.get("beta", 0.5), 0, 1)


def _cast(node: Node, x: Any) -> Any:
    dtype = np.dtype(_TYPES[node.get("to")])
    return x.astype(dtype if library(x) is np else jax.dtypes.canonicalize_dtype(dtype))


def _reduction(function: Any) -> Operator:
    def operator(node: Node, x: Any, axes: Any = None) -> Any:
        axes = node.integers("axes", axes)
        if not axes and node.get("noop_with_empty_axes"):
            return x
        return function(library(x), x, axis=axes or None, keepdims=bool(node.get("keepdims", 1)))

    return operator


def _cumulative_sum(node: Node, x: Any, axis: Any) -> Any:
    sums = jax.lax.cumsum(x, integers(axis)[0] % x.ndim, reverse=bool(node.get("reverse")))
    return sums - x if node.get("exclusive") else sums


def _softmax(node: Node, x: Any) -> Any:
    if node.opset >= 13:
        return jax.nn.softmax(x, node.get("axis", -1))
    return jax.nn.softmax(x, tuple(range(node.get("axis", 1) % x.ndim, x.ndim)))


def _lp_normalise(node: Node, x: Any) -> Any:
    length = jnp.linalg.norm(x, node.get("p", 2), node.get("axis", -1), keepdims=True)
    return x / jnp.maximum(length, 1e-30)


def _dequantise(node: Node, x: Any, scale: Any, zero: Any = None) -> Any:
    """There is a scale for the whole array, for each index along an axis, or for each block of them."""
    axis = node.get("axis", 1)

    def spread(values: Any) -> Any:
        if block := node.get("block_size"):
            starts = block * np.arange(values.shape[axis] + 1)
            return np.repeat(values, np.diff(np.minimum(starts, x.shape[axis])), axis)
        if values.size == 1:
            return values.reshape(())
        return np.moveaxis(values.reshape(-1, *(1,) * (x.ndim - 1)), 0, axis)

    centred = x.astype(np.float32) - (0 if zero is None else spread(zero.astype(np.float32)))
    return centred * spread(scale)


_NUMPY_NAMES = {
    "Abs": "abs",
    "Add": "add",
    "And": "logical_and",
    "Ceil": "ceil",
    "Cos": "cos",
    "Equal": "equal",
    "Exp": "exp",
    "Floor": "floor",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Log": "log",
    "Mul": "multiply",
    "Neg": "negative",
    "Not": "logical_not",
    "Or": "logical_or",
    "Reciprocal": "reciprocal",
    "Round": "rint",
    "Sign": "sign",
    "Sin": "sin",
    "Sqrt": "sqrt",
    "Sub": "subtract",
    "Tanh": "tanh",
    "Where": "where",
}
OPERATORS: dict[str, Operator] = {
    **{op: _numpy(name) for op, name in _NUMPY_NAMES.items()},
    "Max": _folded("maximum"),
    "Min": _folded("minimum"),
    "Sum": _folded("add"),
    "Div": elementwise(_divide),
    "Mod": elementwise(lambda xp, node, a, b: xp.fmod(a, b) if node.get("fmod") else xp.mod(a, b)),
    "Pow": elementwise(_power),
    "Clip": elementwise(_clip),
    "Cast": _cast,
    "CastLike": lambda node, x, like: x.astype(like.dtype),
    "DequantizeLinear": _dequantise,
    "Elu": elementwise(lambda xp, node, x: jax.nn.elu(x, node.get("alpha", 1.0))),
    "Erf": _activation(jax.lax.erf),
    "Gelu": elementwise(lambda xp, node, x: jax.nn.gelu(x, approximate=node.get("approximate") == "tanh")),
    "HardSigmoid": elementwise(_hard_sigmoid),
    "HardSwish": _activation(jax.nn.hard_swish),
    "LeakyRelu": elementwise(lambda xp, node, x: _prelu(xp, node, x, node.get("alpha", 0.01))),
    "Mish": _activation(jax.nn.mish),
    "PRelu": elementwise(_prelu),
    "Relu": _activation(jax.nn.relu),
    "Sigmoid": _activation(jax.nn.sigmoid),
    "Softplus": _activation(jax.nn.softplus),
    "Softmax": _softmax,
    "LpNormalization": _lp_normalise,
    "CumSum": _cumulative_sum,
    "ReduceL2": _reduction(lambda xp, x, **options: xp.sqrt(xp.sum(x * x, **options))),
    "ReduceMax": _reduction(lambda xp, x, **options: xp.max(x, **options)),
    "ReduceMean": _reduction(lambda xp, x, **options: xp.mean(x, **options)),
    "ReduceMin": _reduction(lambda xp, x, **options: xp.min(x, **options)),
    "ReduceProd": _reduction(lambda xp, x, **options: xp.prod(x, **options)),
    "ReduceSum": _reduction(lambda xp, x, **options: xp.sum(x, **options)),
    "ReduceSumSquare": _reduction(lambda xp, x, **options: xp.sum(x * x, **options)),
}

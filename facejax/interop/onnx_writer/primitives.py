"""JAX's primitives as ONNX's operators. A rule takes the builder, the equation and the values of its inputs."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, dropwhile, pairwise
from typing import Any

import numpy as np

from facejax.interop.onnx_writer.builder import Builder, Value, onnx_dtype

Rule = Callable[..., Value | list[Value]]
_TO_THE_END = np.iinfo(np.int64).max


class UnsupportedError(Exception):
    """ONNX has no operator for this use of a primitive."""


def _integers(values: Sequence[int]) -> np.ndarray:
    return np.array(values, np.int64)


def _shape(variable: Any) -> tuple[Any, ...]:
    return variable.aval.shape


def _number(equation: Any, value: float) -> np.ndarray:
    return np.array(value, onnx_dtype(equation.outvars[0].aval.dtype))


def _same(op: str) -> Rule:
    return lambda graph, equation, *values: graph.add(op, *values)


def _before_reshaping(rule: Rule) -> Rule:
    """Let an elementwise rule work on a map in the shape that it had as a convolution's output.

    `vmap` reshapes each map between convolutions. Without those reshapes, onnxruntime can fuse the layers.
    """

    def moved_rule(graph: Builder, equation: Any, *values: Value) -> Any:
        shape = _shape(equation.outvars[0])
        operands = list(zip(values, map(_shape, equation.invars), strict=True))
        earlier = next((graph.shape_before_reshaping(x) for x, own in operands if own == shape), None)
        tails = [tuple(dropwhile(lambda size: size == 1, own)) for _, own in operands]
        shared = max((len(tail) for tail, (_, own) in zip(tails, operands, strict=True) if own != shape), default=0)
        if earlier is None or shape[len(shape) - shared :] != earlier[max(0, len(earlier) - shared) :]:
            return rule(graph, equation, *values)
        values = tuple(
            graph.reshape(x, earlier if own == shape else tail) for (x, own), tail in zip(operands, tails, strict=True)
        )
        result: Any = rule(graph, equation, *values)
        graph.shapes[result] = earlier
        return graph.reshape(result, shape)

    return moved_rule


def _logical(op: str) -> Rule:
    def rule(graph: Builder, equation: Any, *values: Value) -> Value:
        if equation.outvars[0].aval.dtype != bool:
            raise UnsupportedError("on the bits of integers")
        return graph.add(op, *values)

    return rule


def _integer_power(graph: Builder, equation: Any, x: Value) -> Value:
    exponent = equation.params["y"]
    return graph.add("Mul", x, x) if exponent == 2 else graph.add("Pow", x, _number(equation, exponent))


def _select(graph: Builder, equation: Any, which: Value, *cases: Value) -> Value:
    if equation.invars[0].aval.dtype != bool:
        raise UnsupportedError("among more than two")
    return _as_prelu(graph, which, *cases) or graph.add("Where", which, cases[1], cases[0])


def _as_prelu(graph: Builder, which: Value, if_false: Value, if_true: Value) -> Value | None:
    """A choice between x and slope · x by the sign of x is one operator, which takes a fraction of the time."""
    test, compared = graph.made_by.get(getattr(which, "name", ""), ("", ()))
    if test not in ("Less", "GreaterOrEqual") or not _is_zero(compared[1]):
        return None
    x, scaled = (if_false, if_true) if test == "Less" else (if_true, if_false)
    product, factors = graph.made_by.get(getattr(scaled, "name", ""), ("", ()))
    if product == "Mul" and factors[1] is x is compared[0] and isinstance(factors[0], np.ndarray):
        return graph.add("PRelu", x, factors[0])
    return None


def _maximum(graph: Builder, equation: Any, a: Value, b: Value) -> Value:
    is_relu = _is_zero(b) and onnx_dtype(equation.outvars[0].aval.dtype) == np.float32
    return graph.add("Relu", a) if is_relu else graph.add("Max", a, b)


def _is_zero(value: Value | None) -> bool:
    return isinstance(value, np.ndarray) and value.shape == () and bool(value == 0)


def _reduction(op: str) -> Rule:
    return lambda graph, equation, x: graph.add(
        op, x, _integers(equation.params["axes"]), keepdims=0, noop_with_empty_axes=1
    )


def _reshape(graph: Builder, equation: Any, x: Value) -> Value:
    if equation.primitive.name == "reshape" and equation.params["dimensions"]:
        x = graph.transpose(x, equation.params["dimensions"])
    return graph.reshape(x, _shape(equation.outvars[0]))


def _broadcast(graph: Builder, equation: Any, x: Value) -> Value:
    shape = _shape(equation.outvars[0])
    sizes = dict(zip(equation.params["broadcast_dimensions"], _shape(equation.invars[0]), strict=True))
    with_new_axes = tuple(sizes.get(axis, 1) for axis in range(len(shape)))
    x = graph.reshape(x, with_new_axes)
    return x if with_new_axes == shape else graph.add("Expand", x, graph.sizes(shape))


def _sliced(graph: Builder, x: Value, slices: dict[int, tuple[int, int, int]]) -> Value:
    """With a start, an end and a step for some of the axes."""
    if not slices:
        return x
    starts, ends, steps = map(_integers, zip(*slices.values(), strict=True))
    return graph.add("Slice", x, starts, ends, _integers(list(slices)), steps)


def _slice(graph: Builder, equation: Any, x: Value) -> Value:
    shape = _shape(equation.invars[0])
    steps = equation.params["strides"] or (1,) * len(shape)
    bounds = zip(equation.params["start_indices"], equation.params["limit_indices"], steps, strict=True)
    return _sliced(graph, x, {axis: part for axis, part in enumerate(bounds) if part != (0, shape[axis], 1)})


def _dynamic_slice(graph: Builder, equation: Any, x: Value, *starts: Value) -> Value:
    if not all(isinstance(start, np.ndarray) for start in starts):
        raise UnsupportedError("at a place that depends on the pixels")
    parts = {}
    for axis, (size, whole) in enumerate(zip(equation.params["slice_sizes"], _shape(equation.invars[0]), strict=True)):
        if size != whole:
            start = int(np.clip(starts[axis], 0, whole - size))  # type: ignore[type-var, arg-type]
            parts[axis] = (start, start + size, 1)
    return _sliced(graph, x, parts)


def _split(graph: Builder, equation: Any, x: Value) -> list[Value]:
    edges = accumulate(map(int, equation.params["sizes"]), initial=0)
    return [_sliced(graph, x, {equation.params["axis"]: (start, end, 1)}) for start, end in pairwise(edges)]


def _unstack(graph: Builder, equation: Any, x: Value) -> list[Value]:
    places = range(len(equation.outvars))
    return [graph.add("Gather", x, np.array(place, np.int64), axis=equation.params["axis"]) for place in places]


def _stack(graph: Builder, equation: Any, *values: Value) -> Value:
    axis = equation.params["axis"]
    return graph.add("Concat", *(graph.add("Unsqueeze", x, _integers([axis])) for x in values), axis=axis)


def _reverse(graph: Builder, equation: Any, x: Value) -> Value:
    return _sliced(graph, x, dict.fromkeys(equation.params["dimensions"], (-1, -_TO_THE_END, -1)))


def _pad(graph: Builder, equation: Any, x: Value, fill: Value) -> Value:
    before, after, between = zip(*equation.params["padding_config"], strict=True)
    if any(between):
        raise UnsupportedError("between values")
    return graph.add("Pad", x, _integers(before + after), fill)


def _product(graph: Builder, equation: Any, a: Value, b: Value) -> Value:
    """Any product of two arrays, as one of matrices: their shared axes, then the kept ones, then the summed ones."""
    (a_summed, b_summed), (a_shared, b_shared) = equation.params["dimension_numbers"]
    a_shape, b_shape = map(_shape, equation.invars)
    a_kept = [axis for axis in range(len(a_shape)) if axis not in (*a_summed, *a_shared)]
    b_kept = [axis for axis in range(len(b_shape)) if axis not in (*b_summed, *b_shared)]

    def as_matrices(x: Value, shape: Sequence[Any], shared: Sequence[int], *sides: Sequence[int]) -> Value:
        x = graph.transpose(x, [*shared, *sides[0], *sides[1]])
        sizes = [math.prod(shape[axis] for axis in side) for side in sides]
        return graph.reshape(x, [shape[axis] for axis in shared] + sizes)

    a = as_matrices(a, a_shape, a_shared, a_kept, a_summed)
    b = as_matrices(b, b_shape, b_shared, b_summed, b_kept)
    return graph.reshape(graph.add("MatMul", a, b), _shape(equation.outvars[0]))


def _convolution(graph: Builder, equation: Any, x: Value, kernel: Value) -> Value:
    settings = equation.params
    before, after = zip(*settings["padding"], strict=True)
    if set(settings["lhs_dilation"]) != {1} or settings["batch_group_count"] != 1 or min(before + after) < 0:
        raise UnsupportedError("when transposed")
    input_axes, kernel_axes, output_axes = settings["dimension_numbers"]
    y = graph.add(
        "Conv",
        graph.transpose(x, input_axes),
        graph.transpose(kernel, kernel_axes),
        strides=settings["window_strides"],
        pads=before + after,
        dilations=settings["rhs_dilation"],
        group=settings["feature_group_count"],
    )
    return graph.transpose(y, np.argsort(output_axes).tolist())


def _pooling(op: str, nothing: float) -> Rule:
    def rule(graph: Builder, equation: Any, x: Value) -> Value:
        settings = equation.params
        window, strides = settings["window_dimensions"], settings["window_strides"]
        before, after = zip(*settings["padding"], strict=True)
        still_first = sorted(range(len(window)), key=lambda axis: window[axis] * strides[axis] > 1)
        *others, rows, columns = still_first
        dilated = {*settings["base_dilation"], *settings["window_dilation"]} != {1}
        if dilated or any(window[axis] * strides[axis] > 1 for axis in others):
            raise UnsupportedError("when dilated, or over more than two axes")
        if any(before + after):
            x = graph.add("Pad", x, _integers(before + after), _number(equation, nothing))
        sides = [before[axis] + _shape(equation.invars[0])[axis] + after[axis] for axis in (rows, columns)]
        maps = graph.reshape(graph.transpose(x, still_first), (1, -1, *sides))
        kernel = (window[rows], window[columns])
        y = graph.add(op, maps, kernel_shape=kernel, strides=(strides[rows], strides[columns]))
        if op == "AveragePool":
            y = graph.add("Mul", y, _number(equation, math.prod(kernel)))
        unflattened = graph.reshape(y, [_shape(equation.outvars[0])[axis] for axis in still_first])
        return graph.transpose(unflattened, np.argsort(still_first).tolist())

    return rule


def _indexed_axis(x_shape: Sequence[Any], axes: Sequence[int], batching: Sequence[int], index_batching: Any) -> int:
    """The one axis that is indexed. If the indices differ between faces, it must be the last, after shared ones."""
    leading = tuple(range(len(batching)))
    if len(axes) != 1 or (batching and not tuple(batching) == tuple(index_batching) == leading):
        raise UnsupportedError("with indices for several axes")
    if batching and not axes[0] == len(batching) == len(x_shape) - 1:
        raise UnsupportedError("with indices of each face's own, but along its last axis")
    return axes[0]


def _gather(graph: Builder, equation: Any, x: Value, indices: Value) -> Value:
    numbers = equation.params["dimension_numbers"]
    x_shape, index_shape = map(_shape, equation.invars)
    batching = numbers.operand_batching_dims
    axis = _indexed_axis(x_shape, numbers.start_index_map, batching, numbers.start_indices_batching_dims)
    sizes = equation.params["slice_sizes"]
    others = [other for other in range(len(x_shape)) if other not in (axis, *batching)]
    if sizes[axis] != 1 or any(sizes[other] != x_shape[other] for other in others):
        raise UnsupportedError("of windows")
    indices = graph.add("Clip", graph.cast(indices, np.int64), *_integers([0, x_shape[axis] - 1]))
    shape = _shape(equation.outvars[0])
    if batching:
        flat = graph.reshape(indices, (*x_shape[:axis], math.prod(index_shape[axis:])))
        return graph.reshape(graph.add("GatherElements", x, flat, axis=axis), shape)
    y: Value = graph.add("Gather", graph.transpose(x, [axis, *others]), indices, axis=0)
    index_axes_first = sorted(range(len(shape)), key=lambda one: one in numbers.offset_dims)
    y = graph.reshape(y, [shape[one] for one in index_axes_first])
    return graph.transpose(y, np.argsort(index_axes_first).tolist())


def _scatter_add(graph: Builder, equation: Any, x: Value, indices: Value, updates: Value) -> Value:
    """As `jnp.bincount` uses it."""
    numbers = equation.params["dimension_numbers"]
    x_shape, _, update_shape = map(_shape, equation.invars)
    batching = numbers.operand_batching_dims
    axis = _indexed_axis(x_shape, numbers.scatter_dims_to_operand_dims, batching, numbers.scatter_indices_batching_dims)
    if numbers.update_window_dims or len(update_shape) != len(x_shape):
        raise UnsupportedError("of windows")
    indices = graph.cast(graph.reshape(indices, update_shape), np.int64)
    return graph.add("ScatterElements", x, indices, updates, axis=axis, reduction="add")


def _rounded(graph: Builder, equation: Any, x: Value) -> Value:
    if equation.params["rounding_method"].name == "TO_NEAREST_EVEN":
        return graph.add("Round", x)
    size = graph.add("Floor", graph.add("Add", graph.add("Abs", x), _number(equation, 0.5)))
    return graph.add("Mul", graph.add("Sign", x), size)


_SAME = (
    "abs:Abs add:Add add_any:Add ceil:Ceil cos:Cos div:Div eq:Equal erf:Erf exp:Exp floor:Floor ge:GreaterOrEqual "
    "gt:Greater le:LessOrEqual log:Log logistic:Sigmoid lt:Less min:Min mul:Mul neg:Neg pow:Pow sign:Sign "
    "sin:Sin sqrt:Sqrt sub:Sub tanh:Tanh"
)
_UNCHANGED = ("copy", "name", "optimization_barrier", "reduce_precision", "sharding_constraint", "stop_gradient")
_ELEMENTWISE: dict[str, Any] = {
    **{primitive: _same(op) for primitive, op in (pair.split(":") for pair in _SAME.split())},
    "and": _logical("And"),
    "or": _logical("Or"),
    "not": _logical("Not"),
    "ne": lambda graph, equation, a, b: graph.add("Not", graph.add("Equal", a, b)),
    "clamp": lambda graph, equation, low, x, high: graph.add("Min", graph.add("Max", x, low), high),
    "erfc": lambda graph, equation, x: graph.add("Sub", _number(equation, 1), graph.add("Erf", x)),
    "expm1": lambda graph, equation, x: graph.add("Sub", graph.add("Exp", x), _number(equation, 1)),
    "log1p": lambda graph, equation, x: graph.add("Log", graph.add("Add", x, _number(equation, 1))),
    "rem": lambda graph, equation, a, b: graph.add("Mod", a, b, fmod=1),
    "rsqrt": lambda graph, equation, x: graph.add("Reciprocal", graph.add("Sqrt", x)),
    "square": lambda graph, equation, x: graph.add("Mul", x, x),
    "max": _maximum,
    "integer_pow": _integer_power,
    "round": _rounded,
    "select_n": _select,
    "convert_element_type": lambda graph, equation, x: graph.cast(x, equation.params["new_dtype"]),
}
RULES: dict[str, Any] = {
    **{primitive: _before_reshaping(rule) for primitive, rule in _ELEMENTWISE.items()},
    **dict.fromkeys(_UNCHANGED, lambda graph, equation, *values: list(values)),
    **dict.fromkeys(("reshape", "squeeze", "expand_dims"), _reshape),
    "cumsum": lambda graph, equation, x: graph.add(
        "CumSum", x, np.array(equation.params["axis"], np.int64), reverse=int(equation.params["reverse"])
    ),
    "reduce_max": _reduction("ReduceMax"),
    "reduce_min": _reduction("ReduceMin"),
    "reduce_prod": _reduction("ReduceProd"),
    "reduce_sum": _reduction("ReduceSum"),
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda graph, equation, *values: graph.add("Concat", *values, axis=equation.params["dimension"]),
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "pad": _pad,
    "rev": _reverse,
    "scatter-add": _scatter_add,
    "slice": _slice,
    "split": _split,
    "stack": _stack,
    "tile": lambda graph, equation, x: graph.add("Tile", x, _integers(equation.params["reps"])),
    "transpose": lambda graph, equation, x: graph.transpose(x, equation.params["permutation"]),
    "unstack": _unstack,
    "conv_general_dilated": _convolution,
    "dot_general": _product,
    "reduce_window_max": _pooling("MaxPool", float(np.finfo(np.float32).min)),
    "reduce_window_sum": _pooling("AveragePool", 0),
}

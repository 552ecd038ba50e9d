"""Tracing a function of one face, and writing it for a batch of any size."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax import export
from jax.extend import core
from jaxtyping import Array, Float
from onnx import helper

from facejax.errors import FacejaxError
from facejax.interop.onnx_writer.builder import Builder, Tensor, Value
from facejax.interop.onnx_writer.primitives import RULES, UnsupportedError
from facejax.ops.compiling import portable_forms

OPSET = 18
_IR_VERSION = 8
_CALLS = ("jit", "pjit", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2")


def to_onnx(
    embed: Callable[[Float[Array, "height width 3"]], Float[Array, " d"]], height: int, width: int
) -> onnx.ModelProto:
    """A model from `faces`, batch × 3 × height × width, to `embeddings`. What `embed` closes over becomes weights."""
    (batch,) = export.symbolic_shape("batch")
    with portable_forms():
        faces = jax.ShapeDtypeStruct((batch, 3, height, width), np.float32)
        traced = jax.make_jaxpr(jax.vmap(lambda face: embed(face.transpose(1, 2, 0))))(faces)

    image = Tensor("faces")
    graph = Builder(image, batch)
    # InsightFace gives a graph its pixels unscaled only if it begins with a subtraction and a product.
    pixels = graph.add("Mul", graph.add("Sub", image, np.zeros((), "f4")), np.ones((), "f4"))
    result = graph.add("Identity", *_write(graph, traced, [pixels]))
    graph.drop_unused(result)
    graph.nodes[-1].output[0] = "embeddings"

    inputs = [helper.make_tensor_value_info(image.name, onnx.TensorProto.FLOAT, ("batch", 3, height, width))]
    size = traced.out_avals[0].shape[1]
    outputs = [helper.make_tensor_value_info("embeddings", onnx.TensorProto.FLOAT, ("batch", size))]
    return helper.make_model(
        helper.make_graph(graph.nodes, "facejax", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="facejax",
    )


def _write(graph: Builder, traced: Any, arguments: Sequence[Value]) -> list[Value]:
    """Add the equations of a traced function, and return its results."""
    jaxpr = getattr(traced, "jaxpr", traced)
    values: dict[Any, Value] = dict(zip(jaxpr.constvars, map(np.asarray, getattr(traced, "consts", ())), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(variable: Any) -> Value:
        return values[variable] if isinstance(variable, core.Var) else np.asarray(variable.val, variable.aval.dtype)

    for equation in jaxpr.eqns:
        results = _write_equation(graph, equation, [read(variable) for variable in equation.invars])
        for variable, result in zip(equation.outvars, results, strict=True):
            values[variable] = result
            if isinstance(result, Tensor):
                graph.shapes[result] = variable.aval.shape
    return [read(variable) for variable in jaxpr.outvars]


def _write_equation(graph: Builder, equation: Any, inputs: list[Value]) -> list[Value]:
    name = equation.primitive.name
    if name in _CALLS:
        return _write(graph, equation.params.get("call_jaxpr") or equation.params["jaxpr"], inputs)
    fixed_shapes = all(isinstance(size, int) for variable in equation.outvars for size in variable.aval.shape)
    if fixed_shapes and not any(isinstance(value, Tensor) for value in inputs):  # It depends on no pixel.
        results = equation.primitive.bind(*inputs, **equation.params)
        return [np.asarray(x) for x in (results if equation.primitive.multiple_results else [results])]
    try:
        if name not in RULES:
            raise UnsupportedError
        results = RULES[name](graph, equation, *inputs)
    except UnsupportedError as error:
        raise FacejaxError(f"the network cannot be exported: it uses JAX's {name} {error}".strip()) from None
    return results if isinstance(results, list) else [results]

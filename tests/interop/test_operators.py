"""Each operator against onnxruntime."""

import re

import jax
import numpy as np
import onnxruntime
import pytest

from facejax.interop.onnx_reader import read_onnx
from facejax.models.graph.graph import OPERATORS, graph_from_text

_RNG = np.random.default_rng(0)
WEIGHTS = {
    name: _RNG.uniform(0.2, 1, shape).astype(np.float32) * (1 if len(shape) == 1 else _RNG.choice([-1, 1], shape))
    for name, shape in {
        "k3": (6, 4, 3, 3),
        "k2": (6, 4, 2, 2),
        "k1": (6, 4, 1, 1),
        "depthwise": (4, 1, 3, 3),
        "whole": (4, 1, 9, 7),
        "grouped": (6, 2, 3, 3),
        "six": (6,),
        "seven": (7,),
        "s": (4,),
        "t": (4,),
        "slope": (4, 1, 1),
        "matrix": (6, 252),
        "right": (7, 5),
    }.items()
}
WEIGHTS = {name: np.float32(x) for name, x in WEIGHTS.items()} | {
    "q": _RNG.integers(-100, 100, (6, 252), dtype=np.int8),
    "blocks": np.float32(_RNG.uniform(0, 0.1, (6, 4))),
    "zeros": _RNG.integers(-5, 5, (6, 4), dtype=np.int8),
    "half": np.float16(_RNG.normal(size=(7, 5))),
}
UNARY = "Abs Ceil Cos Elu Erf Exp Floor HardSigmoid HardSwish Identity LeakyRelu Mish Neg Reciprocal Relu Round Sigmoid"
UNARY += " Sign Sin Softplus Tanh Softmax LpNormalization GlobalAveragePool GlobalMaxPool Flatten Dropout"
REDUCTIONS = "ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"


def ints(name, *values):
    return f"{name} = Constant<value_ints={list(values)}>() "


def number(name, value):
    return f"{name} = Constant<value_{type(value).__name__}={value}>() "


def scales(*values):
    return f"z = Constant<value=float[4] {{{','.join(map(str, values))}}}>() "


CASES = [  # The opset, and the nodes from x, which is 2 × 4 × 9 × 7, to y.
    *[(18, f"y = {op}(x)") for op in UNARY.split()],
    *[(18, f"y = {op}(x, slope)") for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "PRelu")],
    *[(18, f"a = {op}(x, seven) y = Cast<to=1>(a)") for op in ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")],
    *[(18, ints("a", 1, -1) + f"y = {op}<keepdims=0>(x, a)") for op in REDUCTIONS.split()],
    (11, "y = ReduceMean<axes=[2,3]>(x)"),
    (11, "y = Softmax<axis=2>(x)"),
    (20, 'a = Gelu(x) y = Gelu<approximate="tanh">(a)'),
    (18, "a = Abs(x) b = Log(a) c = Sqrt(a) d = Pow(seven, c) e = Add(b, d) y = Mod<fmod=1>(e, seven)"),
    (18, number("two", 2.0) + "y = Pow(x, two)"),
    (18, "a = Less(x, seven) b = Equal(x, x) c = And(a, b) d = Not(c) e = Or(d, d) y = Where(e, x, slope)"),
    (10, "y = Clip<min=0.0, max=0.6>(x)"),
    (18, number("low", 0.0) + number("high", 0.6) + "y = Clip(x, low, high)"),
    (18, "y = Conv<pads=[1,1,1,1]>(x, k3, six)"),
    (18, "y = Conv<pads=[0,1,2,0], strides=[2,1], dilations=[2,1]>(x, k3)"),
    *[(18, f'y = Conv<auto_pad="{mode}", strides=[2,2]>(x, k2)') for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")],
    (18, "y = Conv<strides=[2,2]>(x, k1)"),
    (18, "y = Conv<group=4, pads=[1,1,1,1], strides=[2,2]>(x, depthwise, s)"),
    (18, "y = Conv<group=4>(x, whole)"),
    (18, "y = Conv<group=2>(x, grouped)"),
    (18, "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)"),
    (18, "y = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(x)"),
    (18, "y = AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(x)"),
    *[(18, f"y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad={n}>(x)") for n in (0, 1)],
    (18, "y = BatchNormalization<epsilon=0.01>(x, s, t, t, s)"),
    (18, "y = InstanceNormalization(x, s, t)"),
    (18, "y = LayerNormalization(x, seven, seven)"),
    (18, "a = Flatten(x) y = Gemm<transB=1, alpha=0.5, beta=2.0>(a, matrix, six)"),
    (18, "y = MatMul(x, right)"),
    (18, "a = CastLike(half, x) y = MatMul(x, a)"),
    (18, 'y = Einsum<equation="nchw,wk->nck">(x, right)'),
    (21, "w = DequantizeLinear<axis=1, block_size=64>(q, blocks, zeros) a = Flatten(x) y = Gemm<transB=1>(a, w)"),
    (18, "w = DequantizeLinear<axis=0>(q, six) a = Flatten(x) y = Gemm<transB=1>(a, w)"),
    (18, scales(1, 1, 2, 2) + 'y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , z)'),
    (18, ints("z", 2, 4, 13, 5) + 'y = Resize<mode="linear">(x, , , z)'),
    (
        18,
        ints("z", 2, 4, 13, 5) + 'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , , z)',
    ),
    (9, scales(1, 1, 2, 2) + "y = Upsample(x, z)"),
    (
        18,  # As PyTorch writes x.view(x.size(0), -1).
        number("zero", 0) + ints("axes", 0) + ints("rest", -1) + "a = Shape(x) b = Gather(a, zero) "
        "c = Unsqueeze(b, axes) d = Concat<axis=0>(c, rest) y = Reshape(x, d)",
    ),
    (18, ints("shape", 0, -1, 7) + "a = Reshape(x, shape) y = Transpose<perm=[2,0,1]>(a)"),
    (11, "a = Unsqueeze<axes=[0,2]>(x) y = Squeeze<axes=[2]>(a)"),
    (
        18,
        ints("a", -1, 1)
        + ints("b", -(2**63) + 1, 2**63 - 1)
        + ints("c", 3, 2)
        + ints("d", -1, 2)
        + "y = Slice(x,a,b,c,d)",
    ),
    (9, "y = Slice<starts=[1], ends=[3], axes=[1]>(x)"),
    (18, "a, b = Split<axis=2, num_outputs=2>(x) y = Concat<axis=2>(b, a)"),
    (18, ints("p", 0, 0, 1, -1, 0, 0, 2, 1) + number("v", 3.0) + "y = Pad(x, p, v)"),
    (10, 'y = Pad<mode="reflect", pads=[0,0,1,2,0,0,2,1]>(x)'),
    (18, ints("r", 1, 2, 1, 2) + "y = Tile(x, r)"),
    (18, "a = Shape(x) b = ConstantOfShape<value=float[1] {2}>(a) c = Expand(slope, a) d = Mul(b, c) y = Add(x, d)"),
    (18, number("a", 0) + number("b", 7) + number("c", 2) + "d = Range(a, b, c) y = Gather<axis=3>(x, d)"),
    (18, "a = Size(x) b = Cast<to=1>(a) y = Div(x, b)"),
    (18, number("axis", -1) + "y = CumSum<exclusive=1, reverse=1>(x, axis)"),
    (
        18,
        "a = Abs(x) b = Cast<to=7>(a) c = GatherElements<axis=3>(x, b) "
        'y = ScatterElements<axis=2, reduction="add">(x, b, c)',
    ),
]


@pytest.mark.parametrize(("opset", "nodes"), CASES)
def test_an_operator_agrees_with_onnxruntime(onnx_file, rng, opset, nodes):
    used = {name: x for name, x in WEIGHTS.items() if name in re.findall(r"\w+", nodes)}
    path = onnx_file(f"(float[2,4,9,7] x) => (float[] y) {{ {nodes} }}", opset=opset, **used)
    x = rng.normal(size=(2, 4, 9, 7)).astype(np.float32)
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    graph, variables, *_ = read_onnx(path)
    (found,) = jax.jit(graph_from_text(graph.to_text()).run)(variables, x)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-5)


def test_no_operator_is_left_out():
    assert [op for op in OPERATORS if not any(re.search(rf"= {op}\b", nodes) for _, nodes in CASES)] == []

"""Operators against ONNX Runtime, on sizes that fill no tile."""

import numpy as np
import pytest

from framefit.inference import ModelError, Worker
from support import assert_same, check_against_oracle, floats, ints, make_model, make_proto, normal, run_model

X = {"x": normal(2, 5, 6, 7)}
EXTREMES = {"x": floats(-1000, -100, -13.24, -1e-4, 0, 0.1, 0.3, 20.6, 45, 100, 1000)}
CONVOLVED = {"w": normal(6, 5, 1, 1), "v": normal(8, 5, 1, 1)}

CASES = {
    "arithmetic broadcasts": (
        "a = Sub(x, b); c = Div(a, d); y = Mul(c, x)",
        {**X, "b": normal(5, 1, 7), "d": floats(3)},
    ),
    "activations of extreme values": (
        "y0 = Tanh(x); y1 = Sigmoid(x); y2 = Softplus(x); y3 = Erf(x);"
        "y4 = HardSwish(x); y5 = Elu(x); y6 = LeakyRelu(x)",
        EXTREMES,
    ),
    "gelu": ('y0 = Gelu(x); y1 = Gelu<approximate="tanh">(x)', X, {}, 20),
    "power of a negative base": (
        "y = Pow(a, b)",
        {"a": floats(-2, -2, 0, -1.5, 0, -2), "b": floats(2, 3, 0, -2, 2, 0.5)},
    ),
    "nan survives max": ("y0 = Max(a, b); y1 = Min(b, a)", {"a": floats(np.nan, 1, 3), "b": floats(1, np.nan, 2)}),
    "integers divide towards zero": ("y = Div(a, b)", {"a": ints(7, -7, 7, -7, 16777217), "b": ints(3, 3, -3, -3, 1)}),
    "narrow integers wrap": ("s = Add(a, a); y = Cast<to=1>(s)", {"a": np.array([100, 200, 7], "u1")}),
    "comparisons": ("y0 = Less(x, b); n = Not(y0); y1 = Where(n, x, b)", {**X, "b": normal(7)}),
    "clip by attributes": ("y = Clip<min=-0.5, max=0.25>(x)", X, {}, 9),
    "softmax": ("y0 = Softmax<axis=1>(x); y1 = Softmax(x)", X),
    "softmax before opset 13 flattens": ("y = Softmax<axis=2>(x)", X, {}, 11),
    "reductions": (
        "y0 = ReduceSum(x, axes); y1 = ReduceMax<keepdims=0>(x); y2 = ReduceMean(x, axes); y3 = GlobalAveragePool(x)",
        X,
        {"axes": ints(0, -1)},
    ),
    "a reduction longer than a software renderer loops": (
        "y = ReduceMax(x)",
        {"x": np.linspace(0, 1, 300_001, dtype="f4")},
    ),
    "batch norm": ("y = BatchNormalization(x, g, g, g, v)", X, {"g": normal(5), "v": normal(5) ** 2}),
    "pools with ceil_mode": (
        "y0 = MaxPool<kernel_shape=[3,2], strides=[2,2], ceil_mode=1, pads=[1,0,1,0]>(x);"
        "y1 = AveragePool<kernel_shape=[3,2], strides=[2,2], ceil_mode=1, pads=[1,0,1,0]>(x);"
        "y2 = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)",
        X,
    ),
    "every mode of pad": (
        'y0 = Pad(x, p, v); y1 = Pad<mode="reflect">(x, p); y2 = Pad<mode="edge">(x, p); y3 = Pad<mode="wrap">(x, q)',
        X,
        {"p": ints(0, 1, 2, -1, 0, 2, 0, 3), "q": ints(0, 0, 2, 1, 0, 0, 0, 3), "v": np.float32(4)},
    ),
    "resizes": (
        'y0 = Resize(x, , s); y1 = Resize<mode="linear">(x, , s); y2 = Resize<mode="cubic">(x, , s);'
        'y3 = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , , n);'
        'y4 = Resize<mode="linear", antialias=1>(x, , , n)',
        X,
        {"s": floats(1, 1, 1.5, 2), "n": ints(2, 5, 4, 3)},
    ),
    "upsample": ('y0 = Upsample(x, s); y1 = Upsample<mode="linear">(x, s)', X, {"s": floats(1, 1, 2, 2)}, 9),
    "slices": (
        "y = Slice(x, a, b, axes, steps)",
        X,
        {"a": ints(-1, 1), "b": ints(-(2**63), 99), "axes": ints(1, 3), "steps": ints(-2, 3)},
    ),
    "gather": ("y0 = Gather<axis=1>(x, i); y1 = Gather<axis=3>(x, i)", {**X, "i": ints(0, -1, 3, 3).reshape(2, 2)}),
    "shape arithmetic folds away": (
        "s = Shape(x); n = Gather(s, first); t = Concat<axis=0>(n, rest); y = Reshape(x, t)",
        X,
        {"first": ints(0), "rest": ints(-1)},
    ),
    "pixel shuffles": (
        'y0 = DepthToSpace<blocksize=2, mode="CRD">(x); y1 = SpaceToDepth<blocksize=2>(x)',
        {"x": normal(1, 8, 4, 6)},
    ),
    "convolutions store into a concatenation": (
        "a = Conv(x, w); b = Conv(x, v); c = Concat<axis=1>(b, a, x, a);"
        "y0, y1 = Split<axis=1, num_outputs=2>(c); y2 = Relu(c)",
        X,
        CONVOLVED,
    ),
    "convolutions store into a detector's head": (
        "a = Conv(x, w); t = Transpose<perm=[0,2,3,1]>(a); r = Reshape(t, s); b = Conv(x, v);"
        "u = Transpose<perm=[0,2,3,1]>(b); q = Reshape(u, s); y = Concat<axis=1>(r, q)",
        X,
        CONVOLVED | {"s": ints(2, -1, 2)},
    ),
    "gemm": (
        "y = Gemm<transB=1, alpha=0.5, beta=2.0>(a, w, c)",
        {"a": normal(3, 10)},
        {"w": normal(7, 10), "c": normal(7)},
    ),
    "outputs that are inputs, constants and each other": (
        "y0 = Identity(x); y1 = Identity(k); y2 = Relu(x); y3 = Identity(y2); y4 = Neg(y2)",
        X,
        {"k": ints(1, 2, 3)},
    ),
    "empty tensors": ("y0 = Concat<axis=1>(e, x); y1 = Relu(e)", {"e": normal(1, 0, 4), "x": normal(1, 3, 4)}),
    "more operands than bindings": (
        f"y = Sum({', '.join(f'x{i}' for i in range(20))})",
        {f"x{i}": normal(5, seed=i) for i in range(20)},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_operator(target, case):
    check_against_oracle(target, *CASES[case])


def test_a_norm_is_accurate_far_from_zero(target):
    x = normal(1, 2, 150, 150) + 1000
    wide = x.astype("f8")
    expected = (wide - wide.mean((2, 3), keepdims=True)) / np.sqrt(wide.var((2, 3), keepdims=True) + 1e-5)
    proto = make_proto("y = InstanceNormalization(x, g, b)", {"x": x}, {"g": floats(1, 1), "b": floats(0, 0)})
    assert_same(run_model(proto, {"x": x}, target), [expected.astype("f4")], 2e-4)


@pytest.mark.parametrize("family", ["software"], indirect=True)
def test_more_groups_than_one_dispatch_holds(family, monkeypatch):
    monkeypatch.setattr("framefit.inference.runtime.meters.LONGEST_SLICE", 1e6)
    x = np.arange(65_535 * 32 * 4 + 4099, dtype="f4")
    np.testing.assert_array_equal(run_model(make_proto("y = Neg(x)", {"x": x}), {"x": x}, "gpu")[0], -x)


def test_everything_unsupported_is_named_at_once():
    proto = make_proto("a = Frobnicate(x); b = Frobnicate(a); c = Relu<sharp=1>(b); y = com.acme.Warp(c)", X)
    with pytest.raises(ModelError, match=r"'Frobnicate' \(×2\), the attribute 'sharp' of Relu, 'com.acme.Warp'"):
        run_model(proto, X, "cpu")


@pytest.mark.parametrize(
    ("body", "constants", "message"),
    [
        (
            'y = Resize<mode="area">(x, , s)',
            {"s": floats(1, 1, 2, 2)},
            r"node 'y' \(Resize, opset 19\): mode 'area' is not one of",
        ),
        (
            "y = Conv(x, w)",
            {"w": normal(4, 4, 1, 1)},
            r"weights float32\[4, 4, 1, 1\] .* do not fit the input float32\[2, 5, 6, 7\]",
        ),
        ("y = Add(x, b)", {"b": normal(3)}, "do not broadcast"),
        ("y = Add(x, b)", {"b": ints(3)}, "operands of one type"),
        ("y = Add(x, nowhere)", {}, "nothing makes the value 'nowhere'"),
        ("a = Relu(y); y = Relu(a)", {}, "cycle"),
    ],
)
def test_a_bad_node_is_refused_when_the_worker_is_made(backend, body, constants, message):
    with pytest.raises(ModelError, match=message):
        Worker(make_model(body, X, constants), backend)


def test_nodes_can_come_in_any_order(backend):
    assert_same(run_model(make_proto("y = Neg(a); a = Relu(x)", X), X, backend), [-np.maximum(X["x"], 0)])

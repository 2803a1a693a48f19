"""Graphs as exporters write them come out as few layers, with the same results."""

import numpy as np
import pytest

import networks
from framefit.inference import Worker, load_model
from support import assert_same, check_against_oracle, floats, ints, make_model, make_proto, normal, oracle, run_model

UPSAMPLE = 'Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">'
NUMBERS = {"two": np.float32(2), "one": np.float32(1), "half": np.float32(0.5), "tiny": np.float32(1e-5)}
CONSTANTS = NUMBERS | {"w": normal(4, 4, 3, 3), "v": normal(4, 4, 1, 1), "m": normal(8, 8), "row": normal(8)}
CONSTANTS |= {"g": normal(4), "b": normal(4, seed=1), "spread": normal(4) ** 2 + 0.1, "flat": ints(4, 48)}
CONSTANTS |= {"rows": ints(24, 8), "back": ints(1, 4, 6, 8), "line": normal(4, 4, 3), "long": ints(1, 4, 48)}
DEVIATION = (
    "u = ReduceMean<axes={0}>(x); d = Sub(x, u); q = Pow(d, two); r = ReduceMean<axes={0}>(q); e = Add(r, tiny);"
)
GRAPHS = {
    "batch norm": (
        "c = Conv(x, w, b); n = BatchNormalization(c, g, b, g, spread); y = Relu(n)",
        ["convolution_3x3 + add + maximum"],
    ),
    "a scale after a product": ("p = MatMul(x, m); s = Add(row, p); y = Div(s, two)", ["matmul + add"]),
    "a scale on a result that is also used plain": (
        "c = Conv(x, w); s = Mul(c, two); y = Add(s, c)",
        ["convolution_3x3 + multiply + add"],
    ),
    "a constant over a result": ("c = Conv(x, w); e = Exp(c); y = Div(two, e)", ["convolution_3x3 + exp + divide"]),
    "a scale that varies across the picture": ("c = Conv(x, v); y = Mul(c, row)", ["convolution_1x1 + multiply"]),
    "layer norm": (
        DEVIATION.format([-1]) + "s = Sqrt(e); n = Div(d, s); y = Mul(n, row)",
        ["statistics", "subtract + multiply + multiply"],
    ),
    "instance norm, by a reciprocal": (
        DEVIATION.format([2, 3]) + "s = Sqrt(e); i = Reciprocal(s); n = Mul(d, i); y = Conv(n, v)",
        ["statistics", "multiply", "subtract + multiply + convolution_1x1"],
    ),
    "GELU": (
        "p = MatMul(x, m); a = Div(p, two); e = Erf(a); s = Add(e, one); t = Mul(p, s); y = Mul(t, half)",
        ["matmul + divide + erf + add + multiply + multiply"],
    ),
    "transposes round an activation": (
        "c = Conv(x, v); t = Transpose<perm=[0,2,3,1]>(c); s = Add(t, b); r = Relu(s);"
        "k = Transpose<perm=[0,3,1,2]>(r); y = Conv(k, w)",
        ["convolution_1x1 + add + maximum", "convolution_3x3"],
    ),
    "reshapes round a product": (
        "f = Reshape(x, rows); p = MatMul(f, m); k = Reshape(p, back); s = Add(k, row); y = Tanh(s)",
        ["matmul + add + tanh"],
    ),
    "a 1-D convolution's bias": (
        "f = Reshape(x, long); c = Conv(f, line, b); y = Relu(c)",
        ["convolution_1x3 + add + maximum"],
    ),
    "a transposed convolution's bias": (
        "c = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w, b); y = Relu(c)",
        ["convolution_2x2_spread + add + maximum"],
    ),
    "concat in place": (
        "a = Conv(x, v); c = Conv<pads=[1,1,1,1]>(x, w); y = Concat<axis=1>(a, c)",
        ["convolution_1x1", "convolution_3x3"],
    ),
    "a scale after a detector's head": (
        "c = Conv(x, v); t = Transpose<perm=[0,2,3,1]>(c); f = Reshape(t, rows); p = MatMul(x, m);"
        "k = Reshape(p, rows); j = Concat<axis=0>(f, k); y = Div(j, two)",
        ["convolution_1x1", "matmul"],
    ),
    "an activation after parts that have other readers": (
        "a = Conv(x, v); c = Conv(a, v); j = Concat<axis=1>(a, c); y = Tanh(j)",
        ["convolution_1x1", "convolution_1x1", "concat", "tanh"],
    ),
    "softmax": ("y = Softmax(x)", ["softmax_statistics", "subtract + exp + divide"]),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_rewritten_graph(name, backend):
    (body, layers), feeds = GRAPHS[name], {"x": normal(1, 4, 6, 8)}
    check_against_oracle(backend, body, feeds, CONSTANTS, opset=17)
    if backend == "gpu":
        with Worker(make_model(body, feeds, CONSTANTS, opset=17), "gpu") as worker:
            assert list(worker.start_manual_schedule(feeds)) == layers


@pytest.mark.parametrize(
    "body",
    [
        DEVIATION.format([-1]).replace("<axes=[-1]>(q)", "<axes=[-2]>(q)") + "s = Sqrt(e); y = Div(d, s)",
        DEVIATION.format([-1]).replace("Sub(x, u)", "Sub(u, x)") + "s = Sqrt(e); y = Div(d, s)",
        DEVIATION.format([-1]) + "y0 = Sqrt(e); y1 = Div(d, y0); y2 = Neg(u); y3 = Neg(r)",
        DEVIATION.format([-1]) + "s = Sqrt(e); f = Add(r, one); t = Sqrt(f); y0 = Div(d, s); y1 = Div(d, t)",
        "y0 = Conv(x, w, b); y1 = Mul(y0, two)",
        "a = Conv(x, w); y0 = Mul(a, two); y1 = Conv(x, w)",
        "t = Transpose<perm=[0,1,3,2]>(x); r = Relu(t); y0 = Transpose<perm=[0,1,3,2]>(r); y1 = Relu(x)",
    ],
)
def test_graphs_that_only_look_like_a_pattern_or_share_its_parts(body):
    check_against_oracle("cpu", body, {"x": normal(1, 4, 6, 8)}, CONSTANTS, opset=17)


def test_a_long_chain_of_joins():
    joins = ";".join(f"s{i} = Neg(x); c{i + 1} = Concat<axis=0>(c{i}, s{i})" for i in range(1100))
    check_against_oracle("cpu", f"c0 = Exp(x); {joins}; y = Relu(c1100)", {"x": floats(-2)})


def test_a_scale_that_would_overflow_the_weights_stays_out_of_them():
    constants = {"w": floats([1, 9], [1, -8]), "k": floats(1, 2e-38)}
    check_against_oracle("cpu", "p = MatMul(x, w); y = Div(p, k)", {"x": floats([1, 1])}, constants)


def test_products_that_broadcast_the_same_weights_in_different_ways():
    feeds = {"a": normal(3, 1, 1, 2, 4), "b": normal(1, 1, 3, 2, 4)}
    check_against_oracle("gpu", "y0 = MatMul(a, w); y1 = MatMul(b, w)", feeds, {"w": normal(1, 2, 1, 4, 3)})


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
@pytest.mark.parametrize("factors", [(2, 2), (1, 3), (4, 2)])
@pytest.mark.parametrize("size", [(3, 3), (5, 4)])
@pytest.mark.parametrize("pads", [(0, 0, 0, 0), (0, 1, 0, 1), (1, 1, 1, 1), (2, 0, 3, 2)])
def test_a_convolution_over_repeated_pixels(mode, factors, size, pads):
    body = f'u = {UPSAMPLE}(x, , scales); p = Pad<mode="{mode}">(u, pads); y = Conv(p, w)'
    constants = {
        "scales": floats(1, 1, *factors),
        "pads": ints(0, 0, *pads[:2], 0, 0, *pads[2:]),
        "w": normal(3, 2, *size),
    }
    check_against_oracle("cpu", body, {"x": normal(1, 2, 6, 5)}, constants)


@pytest.mark.parametrize("shape", [(3, 5), (2, 8), (2, 40_000), (33_001, 3)])
def test_softmax_and_norms_stay_right_far_from_zero(target, shape):
    x, axis = normal(*shape) + 3000, int(shape[1] >= shape[0])
    soft, plain = run_model(
        make_proto(
            f"y0 = Softmax<axis={axis}>(x); y1 = LayerNormalization<axis=0>(x, one)",
            {"x": x},
            {"one": np.ones(shape, "f4")},
        ),
        {"x": x},
        target,
    )
    exact = x.astype(float)
    weights = np.exp(exact - exact.max(axis, keepdims=True))
    np.testing.assert_allclose(soft, weights / weights.sum(axis, keepdims=True), rtol=1e-4)
    np.testing.assert_allclose(plain, (exact - exact.mean()) / np.sqrt(exact.var() + 1e-5), atol=2e-3)


def test_softmax_takes_masks(target):
    lowest = np.finfo("f4").min
    x = floats([-np.inf, -np.inf, 1, 1], [lowest] * 4, [lowest, 0, -np.inf, 1e30], [0, np.nan, 0, 0])
    expected = floats([0, 0, 0.5, 0.5], [0.25] * 4, [0, 0, 0, 1], [np.nan] * 4)
    assert_same(run_model(make_proto("y = Softmax(x)", {"x": x}), {"x": x}, target), [expected])


def test_a_transformer_as_it_is_exported(family):
    proto, feeds = networks.minilm(tokens=12, width=64, layers=1, words=50), {"x": np.arange(12)[None]}
    assert_same(run_model(proto, feeds, "gpu"), oracle(proto, feeds))
    with Worker(load_model(proto), "gpu") as worker:
        assert " + ".join(worker.start_manual_schedule(feeds)).split(" + ").count("statistics") == 3

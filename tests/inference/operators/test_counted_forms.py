"""Chains of operators on counted rows, lowered as for the GPU and computed with NumPy, so that there can be many."""

import re

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

from framefit.inference import load_model
from framefit.inference.base.steps import complete
from framefit.inference.compiler.tracing import trace
from framefit.inference.graph.movement import Gather
from framefit.inference.graph.value import in_order
from support import assert_same, check_against_oracle, ints, make_proto, normal, oracle, run_model

ROWS, CHAINS = 6, 40
CONSTANTS = {f"c{n}".replace("-", "m"): ints(n) for n in (-3, -2, -1, 0, 1, 2, 3, 4, 8)} | {
    "end": ints(2**63 - 1),
    "start": ints(1 - 2**63),
    "s0": np.int64(0),
    "s1": np.int64(1),
    "s2": np.int64(2),
    "sm1": np.int64(-1),
    "zero": np.float32(0),
    "fill": np.float32(-7),
    "block": normal(2, 4),
    "table": normal(64, 4),
}
# Each takes the rows `x`, of shape (n, 4), to the rows `y`. `n` is a vector of one length, and `m` is it as a scalar.
STEPS = {
    "first few": "y = Slice(x, c0, c3, c0)",
    "first": "y = Slice(x, c0, c1, c0)",
    "last few": "y = Slice(x, cm2, end, c0)",
    "inside": "y = Slice(x, c1, cm1, c0)",
    "every other": "y = Slice(x, c1, end, c0, c2)",
    "reversed": "y = Slice(x, cm1, start, c0, cm1)",
    "backwards by two": "y = Slice(x, c3, c0, c0, cm2)",
    "second half": "h = Div(n, c2); y = Slice(x, h, n, c0)",
    "as many of a table": "t = Slice(table, c0, n, c0); y = Add(t, x)",
    "before a block": "y = Concat<axis=0>(x, block)",
    "after a block": "y = Concat<axis=0>(block, x)",
    "joined": "y = Concat<axis=0>(x, block, other, x)",
    "no columns": "e = Slice(x, c4, end, c1); r = Range(s0, m, s1); g = Gather(e, r); y = Concat<axis=1>(x, g)",
    "padded": "p = Concat<axis=0>(c1, c0, c2, c0); y = Pad(x, p, fill)",
    "padded to eight": "d = Sub(c8, n); e = Max(d, c0); p = Concat<axis=0>(c0, c0, e, c0); y = Pad(x, p, fill)",
    "cut or padded": "d = Sub(c3, n); p = Concat<axis=0>(c0, c0, d, c0); y = Pad(x, p)",
    "padded in front": "d = Sub(c4, n); p = Concat<axis=0>(d, c0, c0, c0); y = Pad(x, p, fill)",
    "zeros after": "d = Sub(c8, n); e = Max(d, c0); s = Concat<axis=0>(e, c4); z = ConstantOfShape(s);"
    "y = Concat<axis=0>(x, z)",
    "tiled": "r = Concat<axis=0>(c2, c1); y = Tile(x, r)",
    "a block for each": "r = Concat<axis=0>(n, c1); y = Tile(block, r)",
    "expanded": "r = Gather(block, s0); s = Shape(x); e = Expand(r, s); y = Mul(e, x)",
    "flat and back": "f = Reshape(x, cm1); s = Concat<axis=0>(cm1, c4); y = Reshape(f, s)",
    "columns as rows": "t = Transpose(x); s = Concat<axis=0>(cm1, c4); y = Reshape(t, s)",
    "rows as columns": "s = Concat<axis=0>(c4, n); r = Reshape<allowzero=1>(x, s); y = Transpose(r)",
    "flattened": "u = Unsqueeze(x, c0); j = Concat<axis=0>(u, u); y = Flatten<axis=2>(j)",
    "numbered": "r = Range(m, s0, sm1); f = Cast<to=1>(r); u = Unsqueeze(f, c1); y = Add(x, u)",
    "from the end": "r = Range(s0, m, s2); i = Sub(sm1, r); y = Gather(x, i)",
    "by tuples": "r = Range(s0, m, s1); i = Sub(sm1, r); u = Unsqueeze(i, c1); y = GatherND(x, u)",
    "best": "k = Min(n, c3); v, i = TopK<axis=0>(x, k); g = GatherElements(x, i); y = Add(v, g)",
    "least by floats": "f = Cast<to=1>(n); h = Cast<to=1>(c2); l = Min(f, h); k = Cast<to=7>(l);"
    "y, i = TopK<axis=0, largest=0>(x, k)",
    "chosen k": "l = Less(n, c2); k = Where(l, n, c2); y, i = TopK<axis=0>(x, k)",
    "compressed": "c = Gather<axis=1>(x, s1); p = Greater(c, zero); y = Compress<axis=0>(x, p)",
    "masked twice": "c = Gather<axis=1>(x, s2); p = Less(c, zero); w = NonZero(p); t = Transpose(w);"
    "a = GatherND(x, t); b = Compress<axis=0>(x, p); y = Mul(a, b)",
    "tallied": "c = Gather<axis=1>(x, s0); p = Greater(c, zero); i = Cast<to=7>(p); k = ReduceSum(i);"
    "y = Slice(table, c0, k, c0)",
    "scattered": "r = Range(s0, m, s1); i = Sub(sm1, r); u = Unsqueeze(i, c1); y = ScatterND(table, u, x)",
    "scattered back": 'v, i = TopK<axis=0>(x, n); y = ScatterElements<reduction="add">(x, i, x)',
    "split": "h = Div(n, c3); r = Sub(n, h); s = Concat<axis=0>(h, r); a, b = Split(x, s); y = Concat<axis=0>(b, a)",
    "summed": "s = ReduceSum(x, c0); y = Concat<axis=0>(x, s)",
    "folded": "a = ReduceMax(x, c0); b = ReduceMin(x); c = ReduceMean(x, c0); d = ReduceL2(x); y = Sum(x, a, b, c, d)",
    "the mean": "y = ReduceMean(x, c0)",
    "the best row": "i = ArgMax<keepdims=1>(x); y = GatherElements(x, i)",
    "running": "c = CumSum<reverse=1>(x, s0); y = Softmax<axis=0>(c)",
    "sized": "s = Size(x); f = Cast<to=1>(s); y = Add(x, f)",
}
INVALID = (runtime_errors.Fail, runtime_errors.InvalidArgument, runtime_errors.RuntimeException)


def chain_of(names):
    nodes = ["flags = Greater(merit, zero); rest = Not(flags)"]
    nodes += ["x0 = Compress<axis=0>(data, flags); other = Compress<axis=0>(data, rest)"]
    for index, name in enumerate(names):
        text = f"shape = Shape(x); m = Gather(shape, s0); n = Unsqueeze(m, c0); {STEPS[name]}"
        own = {each.strip() for node in text.split(";") for each in node.split(" = ")[0].split(",")}
        renamed = {each: f"v{index}_{each}" for each in own} | {"x": f"x{index}", "y": f"x{index + 1}"}
        nodes.append(re.sub(r"\w+", lambda word, renamed=renamed: renamed.get(word[0], word[0]), text))
    nodes += [f"y0 = Identity(x{len(names)})", "y1 = Shape(y0)", "y2 = Transpose(y0)"]
    return make_proto(";".join(nodes), {"data": (ROWS, 4), "merit": (ROWS,)}, CONSTANTS)


def as_the_gpu_would(traced, feeds):
    arrays = dict(zip(traced.inputs, feeds.values(), strict=True))
    for value in in_order(traced.outputs, arrays):
        operands = [arrays[each] for each in value.inputs]
        if isinstance(value.primitive, Gather):
            extent = operands[0].shape[value.primitive.axis]
            operands[1] = np.clip(operands[1], -extent, extent - 1)
        arrays[value] = value.compute(*operands) if value.array is None else value.array
    results = [arrays[each] for each in traced.outputs]
    for index, (axis, count) in traced.counts.items():
        shape = [*results[index].shape[:axis], int(results[count]), *results[index].shape[axis + 1 :]]
        results[index] = results[index].ravel()[: np.prod(shape)].reshape(shape)
    return results[: len(traced.names)]


def compare(names, rng):
    """How many inputs were compared. ONNX Runtime refuses some, such as the best of no rows."""
    proto, compared = chain_of(names), 0
    traced = complete(trace(load_model(proto), [(ROWS, 4), (ROWS,)], {}))
    assert traced.tail.reasons == [], names
    for count in (0, 1, 2, 4, ROWS):
        feeds = {"data": rng.standard_normal((ROWS, 4), "f4"), "merit": count - rng.permutation(ROWS).astype("f4")}
        try:
            want = oracle(proto, feeds)
        except INVALID:
            continue
        try:
            assert_same(as_the_gpu_would(traced, feeds), want)
            if count < 2:
                assert_same(run_model(proto, feeds, "cpu"), want)
        except AssertionError as error:
            raise AssertionError(f"{names} on {count} rows") from error
        compared += 1
    return compared


@pytest.mark.parametrize("name", STEPS)
def test_each_step_needs_no_tail(name):
    assert compare([name], np.random.default_rng(0)) >= 4


def test_a_count_too_large_for_a_table_is_followed_by_its_bounds():
    body = (
        "p = Greater(x, zero); g = Compress(x, p); n = Shape(g); s = Concat<axis=0>(n, c1); r = Reshape(g, s);"
        "f = Slice(r, c0, c8, c0); m = Shape<end=1>(f); d = Sub(c8, m); w = Concat<axis=0>(c0, c0, d, c0);"
        "y0 = Pad(f, w); k = Min(n, c3); y1, i = TopK(g, k); y2 = Slice(g, cm2, end)"
    )
    x = normal(70_000)
    proto = make_proto(body, {"x": x}, CONSTANTS)
    traced = complete(trace(load_model(proto), [x.shape], {}))
    assert (traced.tail.reasons, list(traced.counts)) == ([], [1, 2])
    for feeds in {"x": x}, {"x": x - np.sort(x)[-2]}, {"x": x - 9}:
        assert_same(as_the_gpu_would(traced, feeds), oracle(proto, feeds))


def test_counted_rows_of_no_columns_can_be_an_output(backend):
    body = "c = Gather<axis=1>(x, s0); p = Greater(c, zero); g = Compress<axis=0>(x, p); y = Slice(g, c4, end, c1)"
    check_against_oracle(backend, body, {"x": normal(ROWS, 4)}, CONSTANTS)


def test_chains_of_steps_need_no_tail():
    rng = np.random.default_rng(1)
    assert sum(compare(rng.choice(list(STEPS), 3).tolist(), rng) for _ in range(CHAINS)) > 4 * CHAINS

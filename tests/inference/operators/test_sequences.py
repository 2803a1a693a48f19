"""Sequences inside a model, as exporters write Python's lists."""

import onnx
import pytest

from framefit.inference import FramefitWarning, ModelError, Worker, load_model
from support import assert_same, check_against_oracle, floats, ints, make_proto, normal, oracle, run_model

NUMBERS = {"zero": ints(0)[0], "one": ints(1)[0], "two": ints(2)[0], "last": ints(-1)[0], "sizes": ints(1, 0, 4)}
EDITS = {
    "unbind": "s = SplitToSequence<axis=1, keepdims=0>(x); y0 = SequenceAt(s, last); y1 = SequenceLength(s)",
    "a short last piece": "s = SplitToSequence<axis=-1>(x, two); y = SequenceAt(s, two)",
    "given sizes": "s = SplitToSequence<axis=1>(x, sizes); y0 = SequenceAt(s, one); y1 = SequenceAt(s, two)",
    "stack": "s = SplitToSequence(x); t = SequenceErase(s, one); y = ConcatFromSequence<axis=-1, new_axis=1>(t)",
    "append and pop": "e = SequenceEmpty(); n = Neg(x); m = Exp(x); a = SequenceInsert(e, x); b = SequenceInsert(a, n);"
    "c = SequenceInsert(b, m, last); d = SequenceErase(c); i = Identity(d); y0 = ConcatFromSequence<axis=0>(i);"
    "y1 = ConcatFromSequence<axis=1>(c)",
}


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 19]> g (float[3] x) => {text}')


@pytest.mark.parametrize("case", EDITS)
def test_making_and_editing(backend, case):
    check_against_oracle(backend, EDITS[case], {"x": normal(3, 5)}, NUMBERS)


GATHERING = """(float[N] y) {{
    most = Constant<value_int=4>() limit = Constant<value_float=9.0>() go = Constant<value=bool{{1}}>()
    start = SequenceConstruct(x, x)
    v, all = Loop(most, go, x, start) <body = b (int64 i, bool c, float[3] u, seq(float[3]) s)
        => (bool d, float[3] w, seq(float[3]) t) {{
        w = Add(u, u) t = SequenceInsert(s, w) size = ReduceL1<keepdims=0>(w) d = {} }}>
    y = ConcatFromSequence<axis=0>(all) }}"""
CONTROL = {
    "a loop that appends": GATHERING.format("Identity(c)"),
    "branches on data": """(float[6] y) {
        s = ReduceSum<keepdims=0>(x) zero = Constant<value_float=0.0>() c = Greater(s, zero) n = Neg(x)
        both = If(c) <then_branch = a () => (seq(float[3]) p) { p = SequenceConstruct(x, n) },
                      else_branch = b () => (seq(float[3]) q) { q = SequenceConstruct(n, n) }>
        y = ConcatFromSequence<axis=0>(both) }""",
    "map": """(float[9] y) { s = SplitToSequence(x)
        m = SequenceMap(s, x) <body = b (float[1] item, float[3] whole) => (float[3] p) { p = Mul(item, whole) }>
        y = ConcatFromSequence<axis=0>(m) }""",
}
INPUTS = (floats(1, -2, 3), floats(-0.1, -0.2, 0.1))


@pytest.mark.parametrize("case", CONTROL)
def test_control_flow_needs_no_fallback(backend, case):
    proto = parsed(CONTROL[case])
    for x in INPUTS:
        assert_same(run_model(proto, {"x": x}, backend), oracle(proto, {"x": x}))


@pytest.mark.parametrize(
    "text",
    [
        GATHERING.format("Less(size, limit)"),
        "(float[1] y) { s = SplitToSequence(x) i = ArgMax<keepdims=0>(x) y = SequenceAt(s, i) }",
    ],
)
def test_a_length_or_a_position_that_depends_on_data_is_a_declared_fallback(text):
    proto = parsed(text)
    for x in INPUTS:
        with pytest.warns(FramefitWarning, match="depends on data"):
            assert_same(run_model(proto, {"x": x}, "gpu", cpu_fallback=True), oracle(proto, {"x": x}))


def test_tensors_of_a_counted_length_keep_it(backend):
    body = "r = Relu(x); n = NonZero(r); s = SplitToSequence<keepdims=0>(n); y = SequenceAt(s, one)"
    check_against_oracle(backend, body, {"x": normal(3, 5)}, NUMBERS)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = SplitToSequence(x)", "output 'y' is a sequence of 2 tensors"),
        ("s = SplitToSequence(x); y = Relu(s)", "not a sequence of 2 tensors"),
        ("s = SplitToSequence(x); y = Cast<to=1>(s)", "not a sequence of 2 tensors"),
        ("y = SequenceLength(x)", "takes a sequence"),
        ("s = SplitToSequence(x); y = SequenceAt(s, two)", "position 2 is outside"),
        ("s = SplitToSequence(x, zero); y = SequenceLength(s)", "pieces of 0"),
        ("s = SequenceEmpty(); y = ConcatFromSequence<axis=0>(s)", "is empty"),
    ],
)
def test_misuse_is_refused(body, cause):
    with pytest.raises(ModelError, match=cause):
        run_model(make_proto(body, {"x": (2,)}, NUMBERS), {"x": normal(2)}, "cpu")


def test_an_output_that_is_a_sequence_is_refused_before_shapes_are_known():
    proto = parsed("(seq(float[1]) y) { y = SplitToSequence(x) }")
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    with pytest.raises(ModelError, match="the output 'y', which is a sequence"):
        Worker(load_model(proto), "cpu")

"""A model is data: whatever is in it, the outcome is a result or one of our errors."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from framefit.inference import FramefitError, ModelError, Worker, load_model
from framefit.inference.operators import scope
from support import ROOT, floats, ints, make_proto, no_display, normal, run_model, run_python

needs_caps = pytest.mark.skipif(sys.platform != "linux", reason="the caps on memory and time are Linux's")
REFUSALS = {
    "a tensor": "limit of 536,870,848 elements",
    "an input": "limit of 536,870,848 elements",
    "an expansion": "limit of 536,870,848 elements",
    "a constant": "limit of 536,870,848 elements",
    "a grown constant": "table of 20,000 × 20,000 entries",
    "a range": "table of 1,099,511,627,776 entries",
    "a resize": "table of 400,000,000",
    "padding": "limit of 536,870,848 elements",
    "many outputs": "limit of 8 GiB",
    "a long loop": "more than 100,000 times",
    "an endless loop": "more than 100,000 times",
    "loops in loops": "over 500,000 nodes",
    "a long recurrence": "over 500,000 nodes",
    "doubling functions": "over 500,000 nodes",
    "deep functions": "more than 64 deep",
}


def run_beside(name, *arguments):
    env = no_display() | {"OPENBLAS_NUM_THREADS": "1", "LP_NUM_THREADS": "2"}
    env["PYTHONPATH"] = ":".join(filter(None, [str(ROOT / "tests"), str(ROOT / "benchmarks"), env.get("PYTHONPATH")]))
    return run_python(Path(__file__).with_name(name), *arguments, env=env).stdout


@needs_caps
def test_too_much_is_refused_at_once():
    found = json.loads(run_beside("oversized.py"))
    assert set(found) == set(REFUSALS)
    assert {name: said for name, said in found.items() if not all(REFUSALS[name] in each for each in said)} == {}


def test_constants_that_add_up_to_too_much_are_refused(monkeypatch):
    monkeypatch.setattr(scope, "MOST_FOLDED_BYTES", 1 << 20)
    body = "c0 = ConstantOfShape(s);" + "".join(f"c{i + 1} = Cos(c{i});" for i in range(9)) + "y = Add(c9, x)"
    with pytest.raises(ModelError, match="constants that it works out"):
        Worker(load_model(make_proto(body, {"x": (1,)}, {"s": ints(1 << 16)})), "cpu")


@needs_caps
@pytest.mark.parametrize(("script", "count"), [("mutations.py", 1200), ("tflite_mutations.py", 40)])
def test_damaged_models_give_results_or_our_errors(script, count):
    printed = run_beside(script, 0, count)
    counts = re.fullmatch(r"(\d+) results and (\d+) refusals\n", printed)
    assert counts, printed
    assert min(map(int, counts.groups())) > count / 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Gather(x, x)", "'indices' takes integers, not float32"),
        ("y = Softmax(i)", "takes floats, not int64"),
        ("y = ScatterElements(i, i, x)", "one type"),
        ("y = LeakyRelu<alpha=[1.0, 2.0]>(x)", "'alpha' is FLOATS, and must be FLOAT"),
        ("y0, y1 = Split<num_outputs=1000000000>(x)", "num_outputs"),
        ("y = RMSNormalization<axis=7>(x, x)", "RMSNormalization"),
    ],
)
def test_a_node_that_breaks_its_schema_is_refused(body, message):
    with pytest.raises(ModelError, match=message):
        Worker(load_model(make_proto(body, {"x": floats(1, 2), "i": ints(0, 1)}, opset=23)), "cpu")


def test_names_never_become_shader_code_or_terminal_escapes(tmp_path):
    nasty = '*/ {{ 7 * 7 }} \x1b[2J\x9b\u202e\n#error "no"'
    proto = make_proto("c = Conv(x, w); y = Relu(c)", {"x": (1, 4, 2, 2)}, {"w": normal(4, 4, 1, 1)})
    plain = Worker(load_model(proto), "gpu")
    for each in (*proto.graph.input, *proto.graph.output, *proto.graph.initializer, *proto.graph.node):
        each.name += nasty
    for names in (names for node in proto.graph.node for names in (node.input, node.output)):
        names[:] = [name + nasty for name in names]
    onnx.save(proto, path := tmp_path / "\x1b[31m.onnx")
    worker = Worker(load_model(path), "gpu")
    sources = [[each.source for each in one._runner.program.plans[0].dispatches] for one in (plain, worker)]
    assert sources[0] == sources[1]

    texts = [worker.summary()]
    proto.graph.node[1].op_type, proto.graph.node[0].attribute.add(i=1).name = nasty, nasty
    for mistake in (lambda: worker.set_input("z", 1), lambda: Worker(load_model(proto)), worker.schedule):
        with pytest.raises(FramefitError) as caught:
            mistake()
        texts.append(str(caught.value))
    assert all(text.replace("\n", "").isprintable() and "\n#error" not in text for text in texts)


BAD = ints(-(2**31), -5, 4, 2**31 - 1)
INDEXED = {
    "Gather": ("Gather(inner, i)", BAD),
    "GatherElements": ("GatherElements(inner, i)", BAD.reshape(1, 4)),
    "GatherND": ("GatherND(inner, i)", BAD.reshape(2, 2)),
    "ScatterElements": ("ScatterElements(inner, i, ones)", BAD.reshape(1, 4)),
    "ScatterND": ("ScatterND(inner, i, inner)", BAD.reshape(4, 1)),
    "GridSample": (
        'GridSample<padding_mode="border", mode="nearest">(picture, i)',
        floats(np.inf, -1e30, 1e30, 3).reshape(1, 1, 2, 2),
    ),
}


@pytest.mark.parametrize("name", INDEXED)
def test_an_index_out_of_range_stays_inside_its_tensor(family, name):
    """The indexed tensor holds only ones, and its neighbours in memory only twos."""
    step, indices = INDEXED[name]
    body = (
        f"before = Add(x, x); inner = Abs(x); after = Add(x, x); picture = Reshape(inner, shape); y0 = {step};"
        "a = ReduceMin(before); b = ReduceMin(after); y1 = Mul(a, b); y2 = Max(before, after); y3 = ReduceMax(inner)"
    )
    feeds = {"x": np.ones((4, 4), "f4"), "i": indices}
    constants = {"shape": ints(1, 1, 4, 4), "ones": np.ones((1, 4), "f4")}
    results = run_model(make_proto(body, feeds, constants, opset=20), feeds, "gpu")
    assert [np.unique(each).tolist() for each in results] == [[1], [4], [2], [1]]

"""Lengths, branches and loops that depend on data, and random numbers."""

import tracemalloc

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

from framefit.inference import CommandBuffer, FramefitWarning, InputError, ModelError, Worker, load_model
from framefit.inference.operators import scope
from support import (
    assert_same,
    check_against_oracle,
    detections,
    detector,
    floats,
    held_thread,
    ints,
    make_model,
    make_proto,
    normal,
    oracle,
    record_device_work,
    run_model,
)


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 19, "own" : 1]> {text}')


@pytest.mark.parametrize(("most", "centred"), [(5, 0), (120, 1), (2**62, 0)])
def test_suppression_over_many_blocks_classes_and_pictures(backend, most, centred):
    rng = np.random.default_rng(1)
    boxes = np.concatenate([rng.random((2, 333, 2), "f4"), rng.random((2, 333, 2), "f4") * (0.2 if centred else 1)], 2)
    feeds = {"boxes": boxes, "scores": rng.random((2, 3, 333), "f4"), "iou": floats(0.3)}
    body = f"y = NonMaxSuppression<center_point_box={centred}>(boxes, scores, most, iou, least)"
    check_against_oracle(backend, body, feeds, {"most": ints(most), "least": floats(0.1)})


def test_a_detector_compiles_and_allocates_nothing_for_a_new_count(gpu, backend, monkeypatch):
    with Worker(load_model(detector()), backend, cpu_fallback=False) as worker:
        worker.schedule(detections(9)).peek_output().numpy()
        made, counts = record_device_work(gpu, monkeypatch), []
        for strong in (0, 1, 4, 200):
            result = worker.schedule(detections(strong)).peek_output().numpy()
            assert_same([result], oracle(detector(), detections(strong)))
            counts.append(len(result))
    assert (counts[:2], counts[-1], made) == ([0, 1], 10, [])


def test_a_count_on_its_way_never_makes_advance_wait(slow_fences):
    with Worker(load_model(detector()), "gpu") as worker:
        run = worker.start_manual_schedule(detections(1))
        assert not any(run.advance() for _ in range(3))
        slow_fences.open = True
        assert run.advance()
        assert worker.peek_output().shape == (1, 5)
        with pytest.raises(InputError, match="depends on data"):
            CommandBuffer().schedule_worker(worker)


@pytest.mark.parametrize("shape", [(1,), (7,), (3, 4, 5)])
def test_nonzero_and_what_follows_stay_on_the_gpu(backend, shape):
    body = "r = Relu(x); y0 = NonZero(r); t = Transpose(y0); g = GatherND(x, t); y1 = Sqrt(g)"
    for x in (normal(*shape), -np.ones(shape, "f4"), np.ones(shape, "f4")):
        check_against_oracle(backend, body, {"x": x})


@pytest.mark.parametrize(
    "across",
    [
        "ReduceSum(g)",
        "Shape(g)",
        "Softmax(g)",
        "Concat<axis=0>(g, x)",
        "Slice(g, zero, last)",
        "Gather(g, last)",
        "Tile(g, two)",
        "CumSum(g, zero)",
    ],
)
def test_work_across_a_counted_axis_needs_no_fallback(backend, across):
    constants = {"o": floats(0), "zero": ints(0), "last": ints(-1), "two": ints(2)}
    check_against_oracle(backend, f"p = Greater(x, o); g = Compress(x, p); y = {across}", {"x": normal(9)}, constants)


@pytest.mark.parametrize("across", ["MatMul(g, g)", "LpNormalization(g)", "Hardmax(g)", 'Pad<mode="edge">(g, ends)'])
def test_other_work_across_a_counted_axis_is_a_declared_fallback(backend, across):
    feeds = {"x": normal(9)}
    proto = make_proto(
        f"p = Greater(x, o); g = Compress(x, p); y0 = {across}; y1 = Neg(x)",
        feeds,
        {"o": floats(0), "ends": ints(1, 1)},
    )
    if backend == "cpu":
        return assert_same(run_model(proto, feeds, "cpu"), oracle(proto, feeds))
    with pytest.raises(ModelError, match=r"node 'y0' .* depends on data"):
        run_model(proto, feeds, "gpu")
    with pytest.warns(FramefitWarning, match="node 'y0'"):
        assert_same(run_model(proto, feeds, "gpu", cpu_fallback=True), oracle(proto, feeds))


@pytest.mark.parametrize(
    "node",
    ["Add(g, x)", "Expand(g, whole)", 'Resize<mode="linear">(g, , , whole)', "Slice(g, one, one, one)", "Pad(g, cut)"],
)
def test_the_most_that_a_counted_axis_could_hold_is_not_taken_for_its_length(node):
    feeds = {"x": normal(3, 2), "p": np.array([False, True, False])}
    constants = {"whole": ints(3, 2), "one": ints(1), "cut": ints(0, -2, 0, 1)}
    check_against_oracle("cpu", f"g = Compress<axis=0>(x, p); y = {node}", feeds, constants)


def test_no_detections_can_be_resized():
    check_against_oracle("cpu", "y = Resize(x, , , sizes)", {"x": normal(0, 1, 2, 2)}, {"sizes": ints(0, 1, 5, 5)})


CONTROL = {
    "if on data": """g (float[3] x) => (float[3] y) {
        s = ReduceSum<keepdims=0>(x) zero = Constant<value_float=0.0>() c = Greater(s, zero)
        y = If(c) <then_branch = a () => (float[3] p) { p = Exp(x) },
                   else_branch = b () => (float[3] q) { q = Neg(x) }> }""",
    "loop until": """g (float[3] x) => (float[3] y, float[N] z) {
        most = Constant<value_int=12>() limit = Constant<value_float=30.0>() go = Constant<value=bool{1}>()
        y, z = Loop(most, go, x) <body = b (int64 i, bool c, float[3] v) => (bool d, float[3] w, float s) {
            w = Add(v, v) s = ReduceL1<keepdims=0>(w) d = Less(s, limit) }> }""",
    "scan backwards": """g (float[3] x) => (float y, float[3] z) {
        start = Constant<value_float=1.0>()
        y, z = Scan(start, x) <num_scan_inputs=1, scan_input_directions=[1], scan_output_directions=[1],
            body = b (float v, float e) => (float w, float o) { w = Add(v, e) o = Mul(w, e) }> }""",
    "local functions": """g (float[3] x) => (float[3] y) { h = own.Twice(x) y = own.Twice<slope=0.5>(h) }
        <domain: "own", opset_import: ["" : 19, "own" : 1]> Twice <slope: float = 0.25> (a) => (b) {
            t = own.Once<k=@slope>(a) b = Add(t, a) }
        <domain: "own", opset_import: ["" : 19]> Once <k> (a) => (b) { b = LeakyRelu<alpha: float = @k>(a) }""",
}


@pytest.mark.parametrize("case", CONTROL)
def test_control_flow_needs_no_fallback(backend, case):
    proto = parsed(CONTROL[case])
    with Worker(load_model(proto), backend, cpu_fallback=False) as worker:
        for x in (floats(1, -2, 3), floats(-0.1, -0.2, 0.1), floats(0, 0, 0), floats(50, 0, 0)):
            worker.schedule(x)
            assert_same([worker.peek_output(each.name).numpy() for each in proto.graph.output], oracle(proto, {"x": x}))


def test_a_loop_with_no_bound_runs_on_the_thread():
    proto = parsed(CONTROL["loop until"].replace("Loop(most,", 'Loop("",'))
    with pytest.warns(FramefitWarning, match="Loop"):
        worker = Worker(load_model(proto), "gpu")
    x = floats(1e-6, 0, 0)
    assert_same([worker.schedule(x).peek_output(each).numpy() for each in "yz"], oracle(proto, {"x": x}))
    assert "CPU fallback: node 'y' (Loop" in worker.summary()


def test_a_fallback_holds_only_what_it_still_needs(monkeypatch):
    """As a speech decoder does, it makes far more than the limit in all."""
    monkeypatch.setattr(scope, "MOST_FOLDED_BYTES", 1 << 20)
    steps = "".join(f"c{i + 1} = Cos(c{i});" for i in range(40))
    feeds = {"x": normal(1 << 15)}
    proto = make_proto(f"c0, unused = Unique(x); {steps} y = Add(c40, c0)", feeds)
    tracemalloc.start()
    try:
        results, most = run_model(proto, feeds, "cpu"), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_same(results, oracle(proto, feeds))
    assert most < 30 * feeds["x"].nbytes


def test_data_is_never_folded_into_a_plan(gpu, monkeypatch):
    with Worker(load_model(parsed(CONTROL["if on data"])), "gpu") as worker:
        worker.schedule(floats(1, 2, 3))
        made = record_device_work(gpu, monkeypatch)
        worker.schedule(floats(-1, -2, -3))
        assert made == []


def test_unsupported_operators_are_found_in_branches_and_functions():
    for case, old in ("if on data", "Exp"), ("local functions", "LeakyRelu"):
        with pytest.raises(ModelError, match="'Frobnicate'"):
            Worker(load_model(parsed(CONTROL[case].replace(old, "Frobnicate"))))


def test_a_function_that_calls_itself_is_refused():
    with pytest.raises(ModelError, match="nested more than"):
        Worker(load_model(parsed(CONTROL["local functions"].replace("own.Once<k=@slope>", "own.Twice"))))


RANDOM = (
    "y0 = RandomUniformLike<low=2.0, high=4.0, seed=1.0>(x);"
    "y1 = RandomNormal<shape=[20000], mean=1.0, scale=3.0, seed=1.0>();"
    "y2 = Bernoulli<seed=1.0>(x); y3 = Multinomial<sample_size=20000, seed=2.0>(logits);"
    "y4, y5 = Dropout<seed=3>(x, ratio, yes)"
)


def test_random_numbers_have_their_distributions_and_a_seed_repeats_them():
    feeds = {"x": np.full(20000, 0.3, "f4"), "logits": np.log(floats(0.1, 0.6, 0.3))[None]}
    model, draws = make_model(RANDOM, feeds, {"ratio": np.float32(0.25), "yes": np.True_}), {}
    for backend in ("gpu", "cpu"):
        with Worker(model, backend, cpu_fallback=False) as worker:
            draws[backend] = [
                [worker.peek_output(i).numpy() for i in range(6)] for _ in range(2) if worker.schedule(feeds)
            ]
    (uniform, gauss, coins, picks, dropped, kept), later = draws["gpu"]
    assert 2 < uniform.min() < 2.01 < 3.99 < uniform.max() <= 4
    assert [uniform.mean(), gauss.mean(), gauss.std()] == pytest.approx([3, 1, 3], abs=0.06)
    assert [coins.mean(), kept.mean(), dropped.mean(), *np.bincount(picks[0]) / 20000] == pytest.approx(
        [0.3, 0.75, 0.3, 0.1, 0.6, 0.3], abs=0.012
    )
    assert np.abs(np.corrcoef([uniform, gauss, coins, later[0]]) - np.eye(4)).max() < 0.03
    assert_same(later[:3], draws["cpu"][1][:3], 1e-4)


def test_without_a_seed_workers_differ():
    first, second = (run_model(make_proto("y = RandomUniform<shape=[8]>()", {}), {}, "cpu")[0] for _ in range(2))
    assert (first != second).any()


def test_a_gpu_worker_does_not_wait_for_a_cpu_workers_output(monkeypatch):
    model = make_model("y = Neg(x)", {"x": (3,)})
    first, second = Worker(model, "cpu"), Worker(model, "gpu")
    with held_thread(monkeypatch):
        second.schedule(first.schedule(floats(1, 2, 3)).peek_output())
    assert_array_equal(second.peek_output().numpy(), [1, 2, 3])

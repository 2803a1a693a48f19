"""Preparing a worker for the largest shapes, and planning within a run."""

import itertools

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

from framefit.inference import InputError, ModelError, StateError, Tensor, Worker, load_model
from framefit.inference.runtime import programs
from framefit.inference.worker import runner_of
from support import assert_same, normal, oracle, record_device_work


def proto_of(text, **constants):
    proto = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 18]> g ' + text)
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in constants.items())
    return proto


DOUBLER = proto_of("(float[N,3] x) => (float[N,3] y) { y = Add(x, x) }")
PAIR = proto_of("(float[N,3] x, int64[N,1] k) => (float[N,3] y) { f = Cast<to=1>(k)  y = Mul(x, f) }")
DECODER = proto_of(
    """(float[1,2,1,4] x, float[1,2,P,4] keys) => (float[1,2,1,4] y, float[1,2,Q,4] all) {
    all = Concat<axis=2>(keys, x)  t = Transpose<perm=[0,1,3,2]>(all)  s = MatMul(x, t)  p = Softmax(s)
    y = MatMul(p, all) }"""
)


def result(worker, inputs):
    return worker.schedule(inputs).peek_output().numpy()


def test_a_cache_grows_with_no_planning_compiling_or_allocation(backend, gpu, monkeypatch):
    with Worker(load_model(DECODER), backend, cpu_fallback=False) as worker:
        worker.prepare_for_input({"keys": (1, 2, 9, 4)}, up_to=True)
        made = record_device_work(gpu, monkeypatch)
        for name in ("_exact", "_resizable"):
            monkeypatch.delattr(programs.ProgramCache, name)
        cache = keys = np.zeros((1, 2, 0, 4), "f4")
        for step in range(10):
            x = normal(1, 2, 1, 4, seed=step)
            y, keys = oracle(DECODER, {"x": x, "keys": keys})
            actual, cache = result(worker, {"x": x, "keys": cache}), worker.peek_output("all")
            assert_same([actual, cache.numpy()], [y, keys])
        assert made == []
        with pytest.raises(InputError, match=r"'keys' was given the shape \[1, 2, 10, 4\].*up to \[1, 2, 9, 4\]"):
            worker.schedule({"x": x, "keys": cache})


def test_a_small_run_dispatches_little(family, gpu, monkeypatch):
    proto = proto_of("(float[N,32] x) => (float[N,32] y) { m = MatMul(x, w)  y = Tanh(m) }", w=normal(32, 32))
    groups, dispatch = [], gpu.gl.dispatch
    monkeypatch.setattr(gpu.gl, "dispatch", lambda x, y, z: (groups.append(x), dispatch(x, y, z))[1])
    with Worker(load_model(proto), "gpu") as worker:
        worker.prepare_for_input((16_384, 32), up_to=True)
        counts = []
        for rows in (16_384, 300):
            groups.clear()
            run = worker.start_manual_schedule(x := normal(rows, 32))
            while not run.advance(ms=0.01):
                pass
            assert_same([worker.peek_output().numpy()], oracle(proto, {"x": x}))
            counts.append(sum(groups))
    assert 0 < counts[1] < counts[0] / 20


def test_other_shapes_can_be_prepared_beside_the_largest(backend):
    with Worker(load_model(DOUBLER), backend) as worker:
        worker.prepare_for_input((8, 3), up_to=True)
        worker.prepare_for_input((4, 3), up_to=True)
        worker.prepare_for_input((11, 3))
        for rows, room in (3, 4), (5, 8), (11, 11), (0, 4):
            assert_array_equal(result(worker, Tensor(x := normal(rows, 3), backend)), 2 * x)
            assert runner_of(worker).program.inputs[0].shape == (room, 3)


def test_axes_of_one_name_must_agree(backend):
    with Worker(load_model(PAIR), backend) as worker:
        worker.prepare_for_input({"x": (4, 3), "k": (4, 1)}, up_to=True)
        with pytest.raises(InputError, match=r"input 'k' has the length 1, and axis 0 \('N'\) of the input 'x' has 2"):
            worker.schedule({"x": normal(2, 3), "k": [[1]]})


def test_a_refused_input_leaves_the_unfinished_run_alone(gpu):
    with Worker(load_model(PAIR), "gpu") as worker:
        worker.prepare_for_input({"x": (4, 3), "k": (4, 1)}, up_to=True)
        run = worker.start_manual_schedule({"x": (x := normal(2, 3)), "k": [[2], [2]]})
        with pytest.raises(InputError, match="The input 'k' holds a number that does not fit"):
            worker.schedule({"x": normal(1, 3), "k": [[2**40]]})
        assert run.advance()
        assert_array_equal(worker.peek_output().numpy(), 2 * x)


def test_an_input_that_decides_a_shape_is_still_given_as_an_array(backend):
    proto = proto_of("(float[N,4] x, int64[3] to) => (float[A,B,C] y) { y = Reshape(x, to) }")
    with Worker(load_model(proto), backend) as worker:
        worker.prepare_for_input({"x": (5, 4), "to": np.array([0, 2, 2])}, up_to=True)
        for to in [-1, 2, 2], [-1, 1, 4]:
            assert_array_equal(result(worker, {"x": (x := normal(3, 4)), "to": to}), x.reshape(to))


def test_an_input_can_choose_a_branch(backend):
    proto = proto_of(
        """(float[N,3] x, bool[1] twice) => (float[M,3] y) { y = If(twice) <
        then_branch = a () => (float[M,3] p) { p = Concat<axis=0>(x, x) },
        else_branch = b () => (float[M,3] q) { q = Softmax<axis=0>(x) }> }"""
    )
    with Worker(load_model(proto), backend, cpu_fallback=False) as worker:
        for twice in np.array([[True], [False]]):
            worker.prepare_for_input({"x": (5, 3), "twice": twice}, up_to=True)
            feeds = {"x": normal(2, 3), "twice": twice}
            assert_same([result(worker, feeds)], oracle(proto, feeds))


def test_the_cpu_gives_outputs_that_are_inputs_or_constants():
    proto = proto_of(
        "(float[N] x) => (float[N] x, float[2] c, int64[1,M] y) { c = Neg(w)  y = NonZero(x) }", w=normal(2)
    )
    with Worker(load_model(proto), "cpu") as worker:
        worker.prepare_for_input((5,), up_to=True)
        worker.schedule(x := np.array([0, 3, 4], "f4"))
        assert_same([worker.peek_output(index).numpy() for index in range(3)], [x, -normal(2), np.array([[1, 2]])])


@pytest.fixture
def hurried(backend, monkeypatch):
    """A worker whose clock gains a millisecond whenever it is read."""
    with Worker(load_model(DOUBLER), backend) as worker:
        ticks = itertools.count()
        monkeypatch.setattr(runner_of(worker).meter, "_now", lambda: next(ticks) / 1000)
        yield worker


def test_planning_can_be_the_first_steps_of_a_run(hurried, gpu, monkeypatch):
    made, x = record_device_work(gpu, monkeypatch), normal(7, 3)
    run = hurried.start_manual_schedule(x, wait_for_plan=False)
    expected, x[...] = 2 * x, 0
    assert not run.advance(ms=1)
    assert (made, run.progress, runner_of(hurried).program) == ([], 0, None)
    with pytest.raises(StateError, match="not been submitted whole"):
        hurried.peek_output()
    while not run.advance(ms=1):
        pass
    assert_array_equal(hurried.peek_output().numpy(), expected)


def test_a_run_that_is_still_planning_can_be_dropped_or_overtaken_at_any_step(hurried):
    for steps in itertools.count():
        x = normal(20 + 4 * steps, 3)  # Whole quads, so that every size has the same kernel.
        run = hurried.start_manual_schedule(x, wait_for_plan=False)
        is_done = any(run.advance(ms=1) for _ in range(steps))
        if steps % 2:
            run.cancel()
            hurried.start_manual_schedule(x, wait_for_plan=False)
        hurried.prepare_for_input(x.shape)
        hurried.flush_schedule()
        assert_array_equal(hurried.peek_output().numpy(), 2 * x)
        if is_done:
            break
    assert steps > 3


def test_an_output_can_be_fed_to_a_run_that_has_no_plan_yet(backend):
    with Worker(load_model(DECODER), backend) as worker:
        x = normal(1, 2, 1, 4)
        cache = worker.schedule({"x": x, "keys": x}).peek_output("all")
        worker.start_manual_schedule({"keys": cache}, wait_for_plan=False)
        worker.flush_schedule(blocking=True)
        assert_array_equal(worker.peek_output("all").numpy(), x.repeat(3, 2))


def test_advance_raises_the_errors_of_planning(backend):
    proto = proto_of("(float[N] x) => (float[4] y) { y = Add(x, w) }", w=normal(4))
    with Worker(load_model(proto), backend) as worker:
        run = worker.start_manual_schedule(normal(3), wait_for_plan=False)
        with pytest.raises(ModelError, match="do not broadcast"):
            run.advance()
        assert_array_equal(result(worker, normal(4)), 2 * normal(4))


def test_an_output_is_copied_into_a_tensor_that_has_room(backend):
    with Worker(load_model(DOUBLER), backend) as worker:
        kept, x = Tensor.zeros((4, 3), backend=backend), normal(2, 3)
        assert worker.schedule(x).copy_output(into=kept) is kept
        with pytest.raises(InputError, match="into is a Tensor of the same type with room"):
            worker.schedule(normal(5, 3)).copy_output(into=kept)
    assert_array_equal(kept.numpy(), 2 * x)

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from framefit.inference import Backend, DeviceError, FramefitWarning, InputError, ModelError, StateError, Tensor, Worker
from framefit.inference.devices.choosing import _say_once
from framefit.inference.runtime import programs
from framefit.inference.tensors.tensor import memory_of
from support import (
    chain,
    doubler,
    floats,
    held_thread,
    ints,
    live_gl_objects,
    make_model,
    normal,
    record_device_work,
    summary_when_measured,
)

X = np.arange(6, dtype="f4").reshape(2, 3)
ZEROS = np.zeros((1, 4, 8, 8), "f4")


@pytest.fixture
def worker(backend):
    with Worker(doubler(), backend) as made:
        yield made


@pytest.fixture
def deep(backend):
    with Worker(chain(6), backend) as made:
        yield made


def test_backends_by_name_by_enum_and_by_auto(gpu, monkeypatch, caplog):
    assert [Worker(doubler(), each).backend for each in ("gpu", Backend.CPU, "auto")] == [
        Backend.GPU,
        Backend.CPU,
        Backend.GPU,
    ]
    with pytest.raises(InputError, match="'cuda' is not one of gpu, cpu, auto"):
        Worker(doubler(), "cuda")
    monkeypatch.setattr(gpu, "record", replace(gpu.record, version=410))
    _say_once.cache_clear()
    assert Worker(doubler()).backend is Worker(doubler()).backend is Backend.CPU
    assert caplog.text.count("Running on the CPU") == 1
    with pytest.raises(DeviceError, match=r"needs OpenGL 4\.3"):
        Worker(doubler(), "gpu")


def test_other_arguments_are_checked():
    with pytest.raises(InputError, match="precision"):
        Worker(doubler(), precision="int4")
    with pytest.raises(InputError, match="load_model"):
        Worker("net.onnx")


def test_workers_share_a_context_that_outlives_them(gpu):
    with Worker(doubler(), "gpu") as first:
        kept = first.schedule(X).copy_output()
    with Worker(doubler(), "gpu", context=gpu.context) as second:
        assert_array_equal(second.schedule(kept).peek_output().numpy(), 4 * X)
    assert kept.buffer.ctx is gpu.context


def test_several_inputs_and_outputs(backend):
    with Worker(make_model("y0 = Sub(a, b); y1 = Mul(a, b)", {"a": (2,), "b": (2,)}), backend) as worker:
        worker.set_input(floats(5, 7))
        with pytest.raises(InputError, match="no value for its input 'b'"):
            worker.schedule()
        worker.set_input("b", Tensor(floats(1, 2), backend))
        assert worker.schedule() is worker
        assert worker.peek_output().numpy().tolist() == [4, 5]
        worker.schedule({"b": [2, 3]})
        assert worker.peek_output("y1").numpy().tolist() == worker.peek_output(1).numpy().tolist() == [10, 21]
        assert worker.peek_output().backend == backend


@pytest.mark.parametrize("place", ["cpu", "gpu"])
def test_a_tensor_from_either_backend_is_an_input(worker, place):
    assert_array_equal(worker.schedule(Tensor(X, place)).peek_output().numpy(), 2 * X)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"z": X}, "no input 'z'. Its inputs are: 'x'"),
        (X.T, r"'x' float32\[2, 3\] was given the shape \[3, 2\]"),
        (X.astype("f8"), "holds float32, and was given float64"),
        (Tensor(X.astype("i4")), "a tensor of int32"),
        ("text", "booleans, integers or floats"),
    ],
)
def test_a_wrong_input_is_refused_and_harms_nothing(worker, inputs, message):
    before = worker.schedule(X).peek_output()
    with pytest.raises(InputError, match=message):
        worker.schedule(inputs)
    assert_array_equal(before.numpy(), 2 * X)
    assert_array_equal(worker.schedule().peek_output().numpy(), 2 * X)


def test_a_wrong_output_lists_the_right_ones(worker):
    with pytest.raises(StateError, match="no output yet"):
        worker.peek_output()
    for key in ("z", 1):
        with pytest.raises(InputError, match="Its outputs are: 'y'"):
            worker.schedule(X).peek_output(key)


def test_an_int64_that_does_not_fit_the_gpu_is_refused():
    model = make_model("y = Add(x, x)", {"x": ints(0)})
    with pytest.raises(InputError, match="input 'x' holds a number that does not fit"):
        Worker(model, "gpu").schedule(ints(2**40))
    assert Worker(model, "cpu").schedule(ints(2**40)).peek_output().numpy() == 2**41


def test_dynamic_shapes_and_ranks(backend):
    with Worker(doubler(None), backend) as worker:
        for shape in [(3,), (2, 5), (), (0, 4), (3,)]:
            assert_array_equal(worker.schedule(normal(*shape)).peek_output().numpy(), 2 * normal(*shape), strict=True)


def test_the_contents_of_an_input_can_decide_a_shape(backend):
    with Worker(make_model("r = Reshape(x, shape); y = Neg(r)", {"x": X, "shape": ints(0, 0)}), backend) as worker:
        with pytest.raises(InputError, match="contents of the input 'shape' decide a shape"):
            worker.prepare_for_input()
        worker.prepare_for_input({"shape": ints(3, 2)})
        for shape, x in ((3, 2), X), ((1, 6), X), ((3, 2), X + 1):
            assert_array_equal(
                worker.schedule({"x": x, "shape": ints(*shape)}).peek_output().numpy(), -x.reshape(shape)
            )


def test_old_shapes_are_dropped_but_prepared_ones_stay(gpu, monkeypatch):
    monkeypatch.setattr(programs, "_KEPT_PROGRAMS", 2)
    with Worker(doubler(("n",)), "gpu") as worker:
        worker.prepare_for_input((4,))
        counts = []
        for length in range(8, 48, 4):
            worker.schedule(normal(length))
            counts.append(live_gl_objects(gpu))
        assert counts[2] == counts[-1]
        made = record_device_work(gpu, monkeypatch)
        worker.schedule(normal(4))
        assert made == []


def test_after_preparing_a_run_compiles_and_allocates_nothing(gpu, monkeypatch):
    with Worker(chain(3, (1, 4, "h", "w")), "gpu") as worker:
        worker.prepare_for_input({"x": (1, 4, 8, 8)})
        made = record_device_work(gpu, monkeypatch)
        worker.schedule(ZEROS).flush_schedule(blocking=True)
        assert made == []
        worker.schedule(ZEROS[..., :5])
        assert "buffer" in made


def test_iterating_submits_a_layer_at_a_time(deep):
    run = deep.start_manual_schedule(ZEROS)
    progress = [deep.schedule_progress] + [deep.schedule_progress for _ in run]
    assert progress == pytest.approx(np.arange(7) / 6)
    assert_array_equal(deep.peek_output().numpy(), ZEROS + 6)
    assert run.advance(layers=1) is True


def test_advance_counts_layers(deep):
    run = deep.start_manual_schedule(ZEROS)
    assert [run.advance(layers=2), run.advance(ms=1e6, layers=3), run.advance(layers=1)] == [False, False, True]
    assert_array_equal(deep.peek_output().numpy(), ZEROS + 6)


def test_advance_always_submits_something_and_progress_never_falls():
    with Worker(chain(3, (1, 4, 64, 64)), "gpu") as worker:
        run, progress = worker.start_manual_schedule(np.zeros((1, 4, 64, 64), "f4")), [0.0]
        while not run.advance(ms=1e-9, layers=100):
            progress.append(worker.schedule_progress)
        assert 3 < len(progress) < 500
        assert progress == sorted(progress)
        assert worker.schedule_progress == 1
        assert (worker.peek_output().numpy() == 3).all()


@pytest.mark.parametrize("limits", [{"ms": 0}, {"ms": float("nan")}, {"ms": "4"}, {"layers": 0}, {"layers": 1.5}])
def test_senseless_limits_are_refused(worker, limits):
    with pytest.raises(InputError, match="above 0"):
        worker.start_manual_schedule(X).advance(**limits)


@pytest.mark.parametrize("blocking", [False, True])
def test_flush_submits_the_rest(deep, blocking):
    next(deep.start_manual_schedule(ZEROS))
    with pytest.raises(StateError, match="flush_schedule"):
        deep.peek_output()
    deep.flush_schedule(blocking)
    assert deep.schedule_progress == 1
    assert_array_equal(deep.peek_output().numpy(), ZEROS + 6)


@pytest.mark.parametrize("wrap", [np.array, Tensor, lambda array: Tensor(array, "gpu")], ids=["array", "cpu", "gpu"])
def test_a_run_sees_its_inputs_as_they_were(deep, wrap):
    x = wrap(ZEROS)
    deep.start_manual_schedule(x)
    x.upload(ZEROS + 100) if isinstance(x, Tensor) else x.fill(100)
    deep.flush_schedule()
    assert_array_equal(deep.peek_output().numpy(), ZEROS + 6)


def test_outputs_can_be_fed_back_even_crosswise(backend):
    with Worker(make_model("y0 = Identity(a); y1 = Add(a, b)", {"a": (1,), "b": (1,)}), backend) as worker:
        worker.schedule({"a": [1], "b": [0]})
        for _ in range(8):
            worker.schedule({"a": worker.peek_output(1), "b": worker.peek_output(0)})
        assert worker.peek_output(1).numpy() == 55


def test_a_new_run_or_cancel_ends_an_unfinished_one(deep):
    first = deep.start_manual_schedule(ZEROS)
    next(first)
    second = deep.start_manual_schedule(ZEROS)
    second.cancel()
    for call in (lambda: next(first), first.advance, lambda: next(second), deep.peek_output):
        with pytest.raises(StateError, match="cancelled"):
            call()
    assert_array_equal(deep.schedule(ZEROS + 1).peek_output().numpy(), ZEROS + 7)


def test_a_borrowed_output_never_shows_other_data(worker):
    borrowed = worker.schedule(X).peek_output()
    worker.start_manual_schedule(-X)
    for use in (borrowed.numpy, borrowed.take_ownership, borrowed.readback_request, lambda: borrowed.buffer):
        with pytest.raises(StateError, match="copy_output or take_ownership"):
            use()


def test_owned_outputs_and_requested_readbacks_outlive_runs_and_the_worker(worker):
    worker.schedule(X)
    kept = [worker.copy_output(), worker.peek_output().take_ownership(), worker.peek_output(prefetch=True)]
    future = worker.peek_output().readback_async()
    worker.schedule(-X).dispose()
    for result in (*(tensor.numpy() for tensor in kept), future.result()):
        assert_array_equal(result, 2 * X)


def test_disposing_a_borrowed_output_leaves_the_worker_its_own(worker):
    worker.schedule(X).peek_output().dispose()
    assert_array_equal(worker.peek_output().numpy(), 2 * X)


def test_an_owned_output_keeps_its_capacity(worker):
    tensor = worker.schedule(X).peek_output().reshape((2,)).take_ownership()
    tensor.upload(X)
    assert_array_equal(tensor.numpy(), X)


def test_summary(deep, backend, gpu):
    text = summary_when_measured(deep, ZEROS, 1 if gpu.blocks or backend == "cpu" else 50, layers=1)
    assert text.count("convolution_1x1 + add") == 6
    assert "6 layers" in text
    assert "ms measured" in text
    assert ("GPU memory" in text) == (backend == "gpu")


def test_dispose_frees_everything_and_twice_is_fine(gpu, backend):
    before = live_gl_objects(gpu)
    worker = Worker(chain(3), backend)
    worker.schedule(ZEROS).peek_output().numpy()
    run = worker.start_manual_schedule()
    worker.dispose()
    worker.dispose()
    assert live_gl_objects(gpu) == before
    for use in (worker.schedule, worker.peek_output, worker.summary, run.advance):
        with pytest.raises(StateError, match="disposed"):
            use()


def test_a_forgotten_worker_and_tensor_are_freed_on_the_gl_thread(gpu):
    before = live_gl_objects(gpu)
    forgotten = [Worker(chain(3), "gpu").schedule(ZEROS), Tensor(X, "gpu")]
    assert live_gl_objects(gpu) != before
    thread = threading.Thread(target=forgotten.clear)
    thread.start()
    thread.join()
    assert live_gl_objects(gpu) == before


def test_another_thread_is_refused(worker):
    with ThreadPoolExecutor(1) as pool, pytest.raises(StateError, match="one thread"):
        pool.submit(worker.schedule, X).result()


def test_the_cpu_backend_does_not_block(monkeypatch):
    with Worker(chain(6), "cpu") as worker:
        with held_thread(monkeypatch) as computed:
            assert worker.start_manual_schedule(ZEROS).advance(ms=0.001) is False
            assert worker.schedule_progress == 1
            first = worker.copy_output()
            second = worker.schedule(first).peek_output()
            assert (computed, first.is_readback_done(), second.is_readback_done()) == ([], False, False)
        assert_array_equal(second.numpy(), ZEROS + 12)
        assert first.is_readback_done()


@pytest.mark.parametrize("body", ["y = Neg(x)", "h = Neg(x); y = NonZero(h)", "h = Neg(x); y = Unique(h)"])
def test_on_the_cpu_a_budget_of_time_is_done_only_when_the_outputs_are(body, monkeypatch):
    with Worker(make_model(body, {"x": X}), "cpu") as worker:
        expected = worker.schedule(X).peek_output().numpy()
        with held_thread(monkeypatch):
            run = worker.start_manual_schedule(X)
            assert not any(run.advance(ms=1e6, layers=layers) for layers in (None, 100, None))
        while not run.advance(ms=1):
            pass
        assert memory_of(worker.peek_output()).is_at_hand()
        assert_array_equal(worker.peek_output().numpy(), expected)


def test_on_the_cpu_a_run_that_failed_is_done():
    with Worker(make_model("y = Gather(x, i)", {"x": X, "i": ints(0, 0)}), "cpu") as worker:
        run = worker.start_manual_schedule({"x": X, "i": ints(0, 9)})
        worker.flush_schedule()
        worker._runner.programs._thread.submit(int).result()
        assert run.advance(ms=1)
        with pytest.raises(InputError, match="Gather"):
            worker.peek_output().numpy()


def test_the_cpu_thread_does_only_the_layers_that_are_released(monkeypatch):
    with Worker(chain(6), "cpu") as worker:
        with held_thread(monkeypatch) as computed:
            worker.start_manual_schedule(ZEROS).advance(layers=2)
        worker._runner.programs._thread.submit(int).result()
        assert len(computed) == 2


def test_an_error_on_the_cpu_thread_reaches_the_reader():
    with Worker(make_model("y = Gather(x, i)", {"x": X, "i": ints(0, 0)}), "cpu") as worker:
        with pytest.raises(InputError, match=r"node 'y' \(Gather"):
            worker.schedule({"x": X, "i": ints(0, 9)}).peek_output().numpy()
        assert_array_equal(worker.schedule({"i": ints(1, 0)}).peek_output().numpy(), X[::-1])


class TestFallback:
    @pytest.fixture
    def model(self):
        """Its middle layer needs 64 bits."""
        return make_model(
            "a = Neg(x); t = Transpose(a); b = Gather(big, t); y = Greater(b, zero)",
            {"x": ints(0, 0, 0)},
            {"big": ints(2**40, -(2**40)), "zero": ints(0)},
        )

    def test_it_can_be_refused(self, model):
        with pytest.raises(ModelError, match=r"no GPU kernel.*node 'b' \(Gather"):
            Worker(model, "gpu", cpu_fallback=False)

    def test_it_warns_once_is_in_the_summary_and_never_makes_advance_wait(self, model, slow_fences, monkeypatch):
        with pytest.warns(FramefitWarning, match=r"run on the CPU. node 'b'") as warned:
            worker = Worker(model, "gpu")
            run = worker.start_manual_schedule(ints(0, -1, 0))
        assert len(warned) == 1
        assert "CPU fallback" in worker.summary()
        with held_thread(monkeypatch) as computed:
            assert not any(run.advance(ms=100) for _ in range(3))
            slow_fences.open = True
            assert not any(run.advance(ms=100) for _ in range(3))
            assert computed == []
        list(run)
        assert worker.peek_output().numpy().tolist() == [True, False, True]
        assert worker.schedule(ints(-1, 0, 0)).peek_output().numpy().tolist() == [False, True, True]

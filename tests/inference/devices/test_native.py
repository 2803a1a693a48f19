"""The CPU backend on ONNX Runtime. Here NumPy is the oracle."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest

from framefit.engine import MLComponent, load_scene
from framefit.inference import (
    CommandBuffer,
    DeviceError,
    FramefitWarning,
    InputError,
    StateError,
    Tensor,
    Worker,
    load_model,
    save_model,
)
from framefit.inference.devices.cpu import providers, sessions
from framefit.inference.model import saving
from framefit.inference.operators.registry import OPERATORS, Operator
from support import (
    assert_same,
    built,
    chain,
    detections,
    detector,
    floats,
    ints,
    make_model,
    make_proto,
    normal,
    run_python,
)

pytestmark = pytest.mark.usefixtures("native")

LARGE = (1, 4, 128, 128)  # Too much work for the caller's thread.


@pytest.fixture
def runs(monkeypatch):
    """Each run that ONNX Runtime starts: its thread, its number of threads, and its options."""
    seen, run = [], onnxruntime.InferenceSession.run

    def spy(session, names, feeds, options=None):
        threads = session.get_session_options().intra_op_num_threads
        seen.append(SimpleNamespace(thread=threading.current_thread(), threads=threads, options=options))
        return run(session, names, feeds, options)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", spy)
    return seen


@contextmanager
def held(monkeypatch):
    """A run stops just before ONNX Runtime. It gives an event that is set when one has got there."""
    gate, reached, run = threading.Event(), threading.Event(), sessions.Sessions.run
    monkeypatch.setattr(sessions.Sessions, "run", lambda *given: (reached.set(), gate.wait(30), run(*given))[2])
    try:
        yield reached
    finally:
        gate.set()


def results(worker, feeds):
    worker.schedule(feeds)
    return [worker.peek_output(index).numpy() for index in range(len(worker.model.outputs))]


def agree(model, feeds):
    """The first line of the summary, once the results have been found to be NumPy's."""
    with Worker(model, "cpu") as worker, Worker(model, "cpu", providers=()) as reference:
        for _ in range(2):
            assert_same(results(worker, feeds), results(reference, feeds))
        return worker.summary().splitlines()[0]


ON_NATIVE = f"the model on the CPU, with ONNX Runtime {onnxruntime.__version__} (CPUExecutionProvider)"


@pytest.mark.parametrize("shape", [(1, 4, 8, 8), LARGE])
def test_it_is_the_default_and_only_a_brief_model_uses_the_callers_thread(runs, shape):
    assert agree(chain(shape=shape), normal(*shape)) == ON_NATIVE
    assert [run.thread is threading.current_thread() for run in runs] == [shape != LARGE] * 2


def test_no_providers_is_numpy(runs):
    with Worker(chain(), "cpu", providers=()) as worker:
        assert results(worker, np.zeros((1, 4, 8, 8), "f4"))[0].min() == 6
        assert "with NumPy, because no providers" in worker.summary()
    assert not runs


def test_without_the_package_it_is_numpy_unless_a_provider_is_named(monkeypatch):
    monkeypatch.setattr(providers, "_package", lambda: "ONNX Runtime is not installed")
    assert agree(chain(), normal(1, 4, 8, 8)).endswith("NumPy, because ONNX Runtime is not installed")
    with pytest.raises(DeviceError, match=r"'CoreMLExecutionProvider' cannot be used, because .* not installed"):
        Worker(chain(), "cpu", providers=["CoreMLExecutionProvider"])


def test_a_release_that_holds_the_gil_is_used_only_when_asked_for(monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.20.1")
    assert "NumPy, because ONNX Runtime 1.20.1" in agree(chain(), normal(1, 4, 8, 8))
    with Worker(chain(), "cpu", providers=[("CPUExecutionProvider", {})]) as worker:
        assert "with ONNX Runtime 1.20.1" in worker.summary()


def test_wrong_providers_are_named():
    with pytest.raises(DeviceError, match=r"no provider 'Abacus'\. It has .*CPUExecutionProvider"):
        Worker(chain(), "cpu", providers=["Abacus"])
    for wrong in "CPUExecutionProvider", [3], 7:
        with pytest.raises(InputError, match="providers is a list of names"):
            Worker(chain(), "gpu", providers=wrong)
        with pytest.raises(InputError, match="providers is a list of names"):
            MLComponent(providers=wrong)


def test_a_provider_that_does_not_start_is_an_error(monkeypatch):
    monkeypatch.setattr(onnxruntime.InferenceSession, "get_providers", lambda session: [])
    with pytest.raises(DeviceError, match="could not start the provider 'CPUExecutionProvider'"):
        Worker(chain(), "cpu", providers=["CPUExecutionProvider"])


PICTURE, LOWEST = {"x": normal(1, 4, 8, 8)}, ints(-(2**63), 6)
SAME = 'auto_pad="SAME_UPPER"'
LEFT_TO_NUMPY = {
    "refuses the model": ("y = Conv(x, x)", {"x": normal(1, 1, 2, 2).astype("f8")}),
    "other random numbers": ("y = RandomNormalLike<seed=3.0>(x)", PICTURE),
    "(Dropout): ONNX Runtime would draw": ("y = Dropout<seed=3>(x, , on)", PICTURE, {"on": True}),
    "another mask": ("y, y1 = Dropout(x)", PICTURE, {}, 10),
    "'y' (Div): ONNX Runtime ends the process": ("y = Div(a, b)", {"a": LOWEST, "b": ints(-1, 2)}),
    "'y1' (Div)": ("n = NonZero(a); u = Unique(n); s = Sub(u, b); y1 = Div(a, s)", {"a": LOWEST}, {"b": ints(1, -1)}),
    "(ReduceSum): ONNX Runtime computes it in floats": ("y = ReduceSum(a)", {"a": ints(2**60, 1)}),
    "(Pow)": ("y = Pow(a, b)", {"a": ints(3)}, {"b": ints(39)}),
    "(AveragePool): ONNX Runtime pads": (f"y = AveragePool<kernel_shape=[2,2], dilations=[2,2], {SAME}>(x)", PICTURE),
    "(Conv): ONNX Runtime pads": (f"y = Conv<strides=[4,4], {SAME}>(x, w)", PICTURE, {"w": normal(8, 4, 1, 1)}),
    "ignores a scale": ("y = Resize(x, , s)", {"x": normal(1, 1, 6, 6)}, {"s": floats(1, 1, 1.1, 1.1)}),
    "masks its scores": ("y, , , y1 = Attention<is_causal=1>(x, x, x)", PICTURE, {}, 23),
    "must be real": ("y = DFT(x)", {"x": normal(1, 6, 1)}),
    "rounds its activations": (
        "y = com.microsoft.MatMulNBits<K=32, N=4, block_size=32, accuracy_level=4>(x, w, s)",
        {"x": normal(1, 32)},
        {"w": np.arange(64, dtype="u1").reshape(4, 1, 16), "s": floats(1, 2, 3, 4)},
    ),
    "an input held NaN": ("y = ArgMax(x)", {"x": floats(1, np.nan, 2)}),
}


@pytest.mark.parametrize("reason", LEFT_TO_NUMPY)
def test_what_onnx_runtime_would_get_wrong_runs_on_numpy(reason):
    body, feeds, *rest = LEFT_TO_NUMPY[reason]
    said = agree(make_model(body, feeds, *rest), feeds)
    assert "NumPy" in said and reason in said


KEPT = {
    "shape arithmetic": (
        "s = Shape(x); h = Div(s, two); p = ReduceProd(h); y = Pow(p, two)",
        PICTURE,
        {"two": ints(2)},
    ),
    "counting": ("m = IsNaN(x); n = Cast<to=7>(m); y = ReduceSum(n)", PICTURE),
    "floats after a count": ("m = Less(a, b); k = Compress(a, m); y = Div(k, k)", {"a": floats(1, 5), "b": floats(3)}),
    "an opset beyond its own": ("y = Relu(x)", PICTURE, {}, onnx.defs.onnx_opset_version()),
    "an unused mask": ("y, m = Dropout(x)", PICTURE, {}, 10),
    "a reciprocal of integers": ("r = Div(one, a); y = Mul(r, b)", {"b": ints(8, 9)}, {"one": ints(1), "a": ints(2)}),
    "contents that decide a shape": ("y = Reshape(x, s)", PICTURE | {"s": ints(4, -1)}),
}


@pytest.mark.parametrize("case", KEPT)
def test_ordinary_models_stay_on_onnx_runtime(case):
    body, feeds, *rest = KEPT[case]
    assert agree(make_model(body, feeds, *rest), feeds) == ON_NATIVE


def test_an_operator_of_ones_own_runs_on_numpy_with_a_warning_if_a_provider_was_named(monkeypatch):
    monkeypatch.setitem(OPERATORS, "Relu", Operator(lambda x: -x, OPERATORS["Relu"].signature))
    model = make_model("y = Relu(x)", {"x": (2,)})
    with pytest.warns(FramefitWarning, match="runs on NumPy, because .* an operator of your own"):
        worker = Worker(model, "cpu", providers=["CPUExecutionProvider"])
    assert results(worker, floats(1, -2))[0].tolist() == [-1, 2]


@pytest.mark.parametrize("rows", [3, 1 << 18])
def test_a_run_that_fails_gives_numpys_error_and_the_next_works(rows):
    model, messages = make_model("y = Gather(x, i)", {"x": (rows,), "i": np.zeros((1, 1), "i8")}), []
    for chosen in None, ():
        with Worker(model, "cpu", providers=chosen) as worker:
            with pytest.raises(InputError) as failure:
                results(worker, {"x": np.ones(rows, "f4"), "i": [[rows]]})
            messages.append(str(failure.value))
            assert results(worker, {"i": [[1]]})[0] == 1
    assert messages[0] == messages[1]


@pytest.mark.parametrize("strong", [0, 7])
def test_counted_outputs_have_their_true_length(strong):
    assert agree(load_model(detector()), detections(strong)) == ON_NATIVE


def test_weights_come_from_side_files_and_constant_nodes_and_wrong_declarations_are_ignored(tmp_path, monkeypatch):
    proto = make_proto(
        "h = MatMul(x, w); y = MatMul(h, v)", {"x": (2, 64)}, {"w": normal(64, 64), "spare": normal(999)}
    )
    value = onnx.numpy_helper.from_array(normal(64, 32))
    proto.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["v"], value=value))
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("h", onnx.TensorProto.INT64, [5]))
    monkeypatch.setattr(saving, "_LARGEST_SINGLE_FILE", 0)
    save_model(load_model(proto), tmp_path / "the model")
    assert agree(load_model(tmp_path / "the model"), normal(2, 64)) == ON_NATIVE


@pytest.mark.parametrize("most", [9, 1 << 16])
def test_one_session_serves_every_size_and_takes_its_own_output_back(runs, most):
    with Worker(make_model("y = Concat<axis=0>(x, row)", {"x": ("n", 2)}, {"row": normal(1, 2)}), "cpu") as worker:
        worker.prepare_for_input((most, 2), up_to=True)
        cache = np.zeros((0, 2), "f4")
        for _ in range(4):
            cache = worker.schedule(cache).peek_output()
        assert_same([cache.numpy()], [normal(1, 2).repeat(4, 0)])
        assert len(runs) == 4 and worker.summary().startswith(ON_NATIVE + "\n")
        with pytest.raises(InputError, match="was prepared for shapes up to"):
            worker.schedule(normal(most + 1, 2))


def test_layers_and_progress_are_numpys():
    def steps(chosen):
        with Worker(chain(shape=LARGE), "cpu", providers=chosen) as worker:
            run = worker.start_manual_schedule(normal(*LARGE))
            return [(label, run.progress) for label in run], worker.peek_output().numpy()

    (ours, result), (theirs, expected) = steps(None), steps(())
    assert ours == theirs and len(ours) == 6
    assert_same([result], [expected])


def test_a_run_sees_its_inputs_as_they_were_on_either_backend_and_in_a_replay():
    x = normal(*LARGE)
    with Worker(chain(shape=LARGE), "cpu") as worker, CommandBuffer() as commands:
        for tensor in Tensor(x, "gpu"), Tensor(x):
            worker.start_manual_schedule(tensor)
            tensor.upload(0 * x)
            worker.flush_schedule(blocking=True)
            assert_same([worker.peek_output().numpy()], [x + 6])
        commands.copy_tensor(commands.schedule_worker(worker, tensor).peek_output(), tensor)
        commands.execute()
        commands.execute()
        assert (tensor.numpy() == 12).all()


def test_a_budgeted_run_leaves_a_core_and_never_waits(runs, monkeypatch):
    monkeypatch.setattr(sessions, "usable_cores", lambda: 4)
    with Worker(chain(shape=LARGE), "cpu") as worker:
        with held(monkeypatch):
            run = worker.start_manual_schedule(normal(*LARGE))
            assert not run.advance(ms=1000)
        worker.peek_output().numpy()
        assert run.advance(ms=1)
        results(worker, None)
    assert [each.threads for each in runs] == [3, 4]


def test_a_run_that_nobody_wants_is_stopped_and_one_that_is_kept_is_not(runs, monkeypatch):
    x = normal(*LARGE)
    with Worker(chain(shape=LARGE), "cpu") as worker:
        with held(monkeypatch) as reached:
            worker.schedule(x)
            assert reached.wait(30)
            kept = worker.schedule(x + 1).copy_output()
            unfinished = worker.start_manual_schedule(x)
            worker.schedule(x + 2)
        assert_same([kept.numpy(), worker.peek_output().numpy()], [x + 7, x + 8])
        with pytest.raises(StateError, match="cancelled"):
            unfinished.advance()
        assert worker.summary().startswith(ON_NATIVE + "\n")
    assert [each.options.terminate for each in runs][:2] == [True, False] and len(runs) == 3


def test_a_component_loads_on_the_thread_leaves_a_core_and_is_in_the_report(app, runs, monkeypatch):
    monkeypatch.setattr(sessions, "usable_cores", lambda: 4)
    makers, make = [], onnxruntime.InferenceSession.__init__
    spy = lambda *given, **named: (makers.append(threading.current_thread()), make(*given, **named))[1]  # noqa: E731
    monkeypatch.setattr(onnxruntime.InferenceSession, "__init__", spy)
    ml = built(app, chain(shape=LARGE), backend="cpu")
    app.step()
    ml.get_input().data[...] = 1
    ml.run_immediate(True)
    assert (ml.get_output().data == 7).all()
    assert [each.threads for each in runs] == [3] and makers == [runs[0].thread] != [threading.current_thread()]
    assert app.profiler.report()["cpu_runtimes"] == [ON_NATIVE.partition("with ")[2]]


def test_a_scene_file_names_providers(app, tmp_path):
    lines = "[objects.{}.MLComponent]\nauto_build = false\nproviders = {}\n"
    (tmp_path / "scene.toml").write_text(
        "version = 1\n" + lines.format("a", "[]") + lines.format("b", '["Abacus", ["Slate", {k = "v"}]]')
    )
    load_scene(app, tmp_path / "scene.toml")
    assert [ml.providers for ml in app.scene.find_components(MLComponent)] == [(), ("Abacus", ("Slate", {"k": "v"}))]


def test_a_worker_can_be_disposed_as_python_exits():
    script = """
import atexit
from framefit.inference import FunctionalGraph, Worker
graph = FunctionalGraph()
worker = Worker(graph.compile(-graph.add_input("x", (1,))), "cpu", providers=["CPUExecutionProvider"])
atexit.register(lambda: print("disposed", worker.dispose()))
"""
    assert "disposed" in run_python("-c", script).stdout


def test_a_component_imports_it_once_both_settings_ask_for_it_in_any_order(monkeypatch):
    imports = []
    monkeypatch.setattr("framefit.engine.ml.component.default_runtime", lambda: imports.append(1))

    class Early(MLComponent):
        def __init__(self):
            self.backend = "cpu"
            super().__init__(backend="cpu", providers=[])

    ml = Early()
    assert not imports
    ml.providers = None
    assert imports

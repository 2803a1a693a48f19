"""Loading, failing, and changing a component in the middle of things."""

import moderngl
import numpy as np
import onnx
import pytest

from framefit.engine import (
    Budget,
    FrameTiming,
    InputPlaceholder,
    MLComponent,
    ModelState,
    OutputMode,
    OutputPlaceholder,
    Transformer,
)
from framefit.inference import InputError, ModelError, StateError, Tensor, Worker
from framefit.inference.devices.opengl.converter import Converter
from framefit.inference.devices.opengl.kernel_cache import KernelCache
from framefit.inference.devices.opengl.warming import settle_sampler
from support import (
    built,
    chain,
    doubler,
    ints,
    johnson_like,
    live_gl_objects,
    make_model,
    make_proto,
    normal,
    record_device_work,
    texture_of,
)


def add(app, *arguments, **settings):
    return app.scene.create_object("holder").add_component(MLComponent(*arguments, **settings))


def run_while_loading(app, ml):
    app.step()
    while ml.state is ModelState.LOADING:
        app.step()


def test_loading_is_spread_over_frames_with_one_compile_in_each_at_most(app, clock, tmp_path, monkeypatch):
    compile_shader, compiles, progress, finished = moderngl.Context.compute_shader, [], [], []

    def slow_compile(self, source):
        clock.seconds += 0.1
        compiles.append(app.time.frame)
        return compile_shader(self, source)

    def ticking():
        clock.seconds += 0.0001
        return clock.seconds

    monkeypatch.setattr(moderngl.Context, "compute_shader", slow_compile)
    monkeypatch.setattr(app._ml.budgets, "now", ticking)
    onnx.save(johnson_like(2), tmp_path / "net.onnx")
    ml = add(app, tmp_path / "net.onnx", budget=Budget(ms=4), placeholders=[InputPlaceholder("x", (12, 8, 3))])
    ml.on_loading_finished = lambda: finished.append((ml.state, ml.loading_progress))
    assert ml.state is ModelState.NOT_READY
    while not finished:
        app.step()
        progress.append(ml.loading_progress)
    assert finished == [(ModelState.IDLE, 1)]
    assert progress == sorted(progress)
    assert len(set(compiles)) == len(compiles) > 5
    others = [record.work_ms for frame, record in enumerate(app.profiler.recent(999), 1) if frame not in compiles]
    assert len(others) > 10
    assert max(others) < 4.5


def test_progress_on_the_cpu_shows_the_planning_that_takes_its_time(app, tmp_path, monkeypatch):
    clock, progress = iter(range(10**9)), []
    monkeypatch.setattr(app._ml.budgets, "now", lambda: next(clock) / 10_000)
    onnx.save(johnson_like(2), tmp_path / "net.onnx")
    placeholders = [InputPlaceholder("x", (12, 8, 3))]
    ml = add(app, tmp_path / "net.onnx", backend="cpu", budget=Budget(ms=4), placeholders=placeholders)
    while ml.loading_progress < 1:
        app.step()
        progress.append(ml.loading_progress)
    assert sum(0.25 < share < 0.85 for share in progress) > len(progress) / 4


@pytest.mark.parametrize("bare", [False, True])
def test_on_software_a_sampler_is_used_before_any_kernel_is_warmed_up(app, gpu, bare, monkeypatch):
    """Otherwise llvmpipe compiles each kernel again in the first run."""
    used, reader, get = [], Converter.reader, KernelCache.get
    monkeypatch.delitem(gpu._services, settle_sampler, raising=False)
    monkeypatch.setattr(Converter, "reader", lambda *given: (used.append("sampler"), reader(*given))[1])
    monkeypatch.setattr(KernelCache, "get", lambda *given: (used.append("kernel"), get(*given))[1])
    Worker(doubler(), "gpu").prepare_for_input() if bare else built(app, doubler(), backend="gpu")
    assert used[:2] == ["sampler", "kernel"]


@pytest.mark.parametrize("mode", OutputMode)
def test_after_loading_no_frame_compiles_or_allocates(app, gpu, backend, mode, monkeypatch):
    texture, transformer = texture_of(gpu, np.zeros((9, 9, 4)), "f1"), Transformer(stretch=False)
    output = OutputPlaceholder(mode=mode, transformer=transformer.inverse() if mode is OutputMode.TEXTURE else None)
    ml = built(app, chain(3), backend=backend, placeholders=[InputPlaceholder(transformer=transformer), output])
    made = record_device_work(gpu, monkeypatch)
    ml.get_input().texture = texture
    ml.run_scheduled(True, FrameTiming.UPDATE, FrameTiming.ON_RENDER)
    for angle in range(4):
        transformer.angle = angle
        app.step()
    assert (ml.output_frame, made) == (4, [])


def test_auto_build_off_and_placeholders_given_to_build(app):
    ml = add(app, doubler(("n",)), auto_build=False, placeholders=[InputPlaceholder("x", tensor_shape=(3,))])
    app.run(2)
    assert ml.state is ModelState.NOT_READY
    for given, shape in ([InputPlaceholder("x", tensor_shape=(5,))], (5,)), ([], (3,)):
        ml.build(given)
        with pytest.raises(StateError, match="LOADING"):
            ml.get_input("x")
        run_while_loading(app, ml)
        assert ml.get_output("y").data.shape == shape
    with pytest.raises(InputError, match=r"no output 'z'\. Its outputs are: 'y'"):
        ml.get_output("z")
    with pytest.raises(InputError, match="no model"):
        add(app).build()


@pytest.mark.parametrize(
    ("model", "placeholders", "message"),
    [
        ("missing.onnx", [], "missing.onnx cannot be read"),
        (make_proto("y = Frobnicate(x)", {"x": (1,)}), [], "Frobnicate"),
        (doubler((1, 3, "height", 8)), [], "the dynamic axis 'height'"),
        (doubler(), [InputPlaceholder("z")], "no input 'z'"),
        (doubler(), [InputPlaceholder("x"), InputPlaceholder()], "two placeholders"),
        (doubler((1, 3, 8, 8)), [InputPlaceholder("x", (9, 8, 3))], "9×8 with 3 channel"),
        (doubler((1, 3, 3, 3)), [InputPlaceholder("x", (3, 3, 3))], "channels first or last"),
        (doubler((1, 3, 8, 8)), [OutputPlaceholder("y", (9, 8, 3))], "9×8 with 3 channel"),
        (doubler(), [OutputPlaceholder("y", scale=2)], "need OutputMode.TEXTURE"),
        (doubler((9,)), [OutputPlaceholder("y", mode=OutputMode.TEXTURE)], "no picture"),
        (doubler(), [OutputPlaceholder(mode="texture", transformer=Transformer().inverse())], "none of the inputs has"),
    ],
)
def test_a_failed_load_reaches_its_callback_and_the_component_can_build_again(app, model, placeholders, message):
    ml, errors = add(app, model, placeholders=placeholders), []
    ml.on_loading_failed = errors.append
    run_while_loading(app, ml)
    assert (ml.state, len(errors)) == (ModelState.LOADING_ERROR, 1)
    with pytest.raises(StateError) as refusal:
        ml.run_immediate(True)
    assert str(refusal.value) == f"The model could not be loaded: {errors[0]}"
    assert isinstance(errors[0], ModelError | InputError)
    assert message in str(errors[0])
    ml.model, ml.placeholders = doubler(), []
    ml.build()
    run_while_loading(app, ml)
    assert (ml.state, ml.error) == (ModelState.IDLE, None)


def test_with_no_callback_a_failure_is_logged_once(app, caplog):
    add(app, "missing.onnx")
    app.run(5)
    assert caplog.text.count("'holder' could not load its model: missing.onnx") == 1


def test_a_placeholder_serves_one_component(app):
    shared = [InputPlaceholder("x")]
    first, second = built(app, doubler(), placeholders=shared), add(app, doubler(), placeholders=shared)
    second.wait_on_loading()
    assert "in use by another component" in str(second.error)
    assert first.get_input().data.shape == (2, 3)


def test_a_failed_run_reaches_its_callback_and_leaves_the_outputs(app, backend):
    ml, errors, tensor = built(app, doubler(), backend=backend, auto_run=True), [], Tensor(np.ones((2, 3), "f4"))
    ml.on_running_failed = errors.append
    ml.get_input().tensor = tensor
    app.step()
    tensor.dispose()
    app.run(3)
    assert [str(error) for error in errors] == ["The input 'x' has lost its source. This tensor has been disposed."]
    assert (ml.state, ml.is_recurring, ml.get_output().data.min()) == (ModelState.IDLE, False, 2)
    ml.get_input().tensor = None
    ml.run_immediate(True)
    assert not ml.get_output().data.any()


def test_a_failure_on_the_thread_publishes_nothing(app):
    ml, errors = (
        built(app, make_model("y0 = Neg(x); y1 = Gather(x, i)", {"x": (3,), "i": ints(0, 0)}), backend="cpu"),
        [],
    )
    ml.on_running_failed = errors.append
    ml.get_input("x").data[...] = 1
    ml.get_input("i").data[...] = 7
    ml.run_immediate(True)
    assert "Gather" in str(errors[0])
    assert not ml.get_output("y0").data.any()


def test_disabling_pauses_a_run(app):
    ml = built(app, chain(6), budget=Budget(layers=2))
    ml.run_scheduled(False, FrameTiming.UPDATE, FrameTiming.NONE)
    app.step()
    ml.enabled = False
    app.run(5)
    assert ml.state is ModelState.RUNNING
    ml.enabled = True
    app.run(2)
    ml.wait_on_running()
    assert (ml.get_output().data == 6).all()


def test_a_new_model_applies_at_the_next_build(app, backend):
    ml = built(app, chain(6), backend=backend, budget=Budget(layers=1))
    ml.run_immediate(False)
    ml.model = chain(2)
    ml.wait_on_running()
    assert (ml.get_output().data == 6).all()
    ml.run_immediate(False)
    ml.build()
    ml.wait_on_loading()
    ml.run_immediate(False)
    ml.wait_on_running()
    assert (ml.get_output().data == 2).all()


@pytest.mark.parametrize("mode", OutputMode)
def test_rebuilding_and_destroying_at_any_moment_leak_nothing(app, gpu, backend, mode, clock, monkeypatch):
    texture = texture_of(gpu, normal(5, 5, 4))
    monkeypatch.setattr(
        app._ml.budgets, "now", lambda: setattr(clock, "seconds", clock.seconds + 0.0005) or clock.seconds
    )

    def live_and_die(frames):
        source = InputPlaceholder(capture=True)
        source.texture = texture
        ml = add(
            app,
            chain(4),
            backend=backend,
            budget=Budget(layers=1),
            auto_run=True,
            placeholders=[source, OutputPlaceholder(mode=mode)],
        )
        for ending in (ml.build, ml.scene_object.destroy):
            app.run(frames)
            states.add(ml.state)
            ending()
        app.step()
        return ml

    states = set()
    live_and_die(20)
    before = live_gl_objects(gpu)
    kept = [live_and_die(frames) for frames in range(1, 16)]
    assert live_gl_objects(gpu) == before
    assert states >= {ModelState.LOADING, ModelState.RUNNING}
    assert {ml.state for ml in kept} == {ModelState.NOT_READY}


def test_a_callback_can_rebuild_or_start_the_next_run(app):
    ml, frames = built(app, doubler()), []

    def again():
        frames.append(app.time.frame)
        ml.run_immediate(True) if len(frames) < 3 else ml.build()

    ml.on_running_finished = again
    ml.run_immediate(True)
    app.run(6)
    assert frames == [1, 2, 3]


def test_a_failed_load_can_fall_back_to_another_model(app):
    ml = add(app, "missing.onnx")
    ml.on_loading_failed = lambda error: (setattr(ml, "model", doubler()), ml.build())
    ml.wait_on_loading()
    assert ml.get_output().data.shape == (2, 3)


@pytest.mark.parametrize("kind", ["texture", "tensor"])
def test_a_component_that_feeds_itself_can_be_rebuilt(app, kind):
    source, result = InputPlaceholder(), OutputPlaceholder(mode=kind)
    ml = add(app, placeholders=[source, result])
    ml.on_loading_finished = lambda: setattr(source, kind, getattr(result, kind))
    for side in (8, 6):
        ml.model = chain(1, (1, 4, side, side))
        ml.build()
        ml.wait_on_loading()
        ml.run_immediate(True)
        assert (ml.error, ml.output_frame) == (None, 0)


def test_a_run_started_by_a_callback_at_update_reports_at_the_next(app):
    first, second, frames = built(app, doubler()), built(app, doubler()), []
    first.on_running_finished = lambda: second.run_immediate(True)
    second.on_running_finished = lambda: frames.append(app.time.frame)
    first.run_immediate(True)
    app.run(3)
    assert frames == [2]


def test_the_frame_after_an_exception_is_whole(app):
    ml = built(app, doubler(), auto_run=True)
    ml.on_running_finished = lambda: 1 / (app.time.frame - 1)
    with pytest.raises(ZeroDivisionError):
        app.step()
    app.step()
    assert ml.output_frame == 2

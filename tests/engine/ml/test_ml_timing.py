"""Where in the frame runs start, end and report."""

import itertools
import warnings

import numpy as np
import pytest

from framefit.engine import (
    Budget,
    Camera,
    Component,
    FrameTiming,
    MLComponent,
    ModelState,
    OutputMode,
    OutputPlaceholder,
    RenderTarget,
)
from framefit.engine.ml.built import BuiltModel
from framefit.inference import FramefitWarning, InputError, StateError
from support import built, chain, doubler, held_thread

UPDATE, LATE_UPDATE, ON_RENDER, NONE = (FrameTiming[name] for name in ("UPDATE", "LATE_UPDATE", "ON_RENDER", "NONE"))
POINTS = [UPDATE, LATE_UPDATE, ON_RENDER]


class Witness(Component):
    """Counts the gaps between ML points. In each it writes that count to the input, and notes the output.

    So point `n` of the sequence UPDATE, LATE_UPDATE, ON_RENDER, UPDATE, ... captures the number `n`.
    """

    ml: MLComponent

    def awake(self):
        self.point, self.outputs, self.reports = 0, [], []
        self.ml.on_running_finished = lambda: self.reports.append((self.point, self.captured()))

    def captured(self):
        return int(self.ml.get_output().data[0, 0]) // 2 - 1

    def update(self):
        self.outputs.append(self.captured())
        self.point += 1
        self.ml.get_input().data[...] = self.point + 1

    late_update = on_render = update


@pytest.fixture
def witness(app, backend, monkeypatch):
    has_results = BuiltModel.has_results
    # So that how fast the thread or the GPU happens to be does not decide where a run is found to be done.
    monkeypatch.setattr(BuiltModel, "has_results", lambda self, wait: has_results(self, True))
    ml = built(app, doubler(), backend=backend)
    ml.get_input().data[...] = 1
    return ml.scene_object.add_component(Witness(ml=ml))


@pytest.mark.parametrize("recurring", [False, True])
@pytest.mark.parametrize(("start", "end"), list(itertools.product(POINTS, [*POINTS, NONE])))
def test_every_start_and_end_pair(app, witness, start, end, recurring):
    ml, first = witness.ml, POINTS.index(start)
    ml.run_scheduled(recurring, start, end)
    assert (ml.scheduled_start, ml.scheduled_end, ml.is_recurring, ml.state) == (start, end, recurring, ModelState.IDLE)
    app.run(4)

    length = 1 if end is NONE else (POINTS.index(end) - first) % 3
    runs = [(point + length, point) for point in range(first, 12 if recurring else 3, 3) if point + length < 12]
    assert witness.reports == runs
    assert witness.outputs == [max([-1] + [began for ended, began in runs if ended <= point]) for point in range(12)]
    assert ml.output_frame == runs[-1][1] // 3 + 1
    assert app.profiler.report()["runs_finished"] == len(runs)


@pytest.mark.parametrize("sync", [False, True])
def test_an_immediate_run_reports_at_the_next_update_point(app, witness, sync):
    def late_update(self):
        if app.time.frame == 1:
            witness.ml.run_immediate(sync)
            seen.append((witness.ml.state, witness.captured()))

    seen = []
    app.scene.create_object().add_component(type("Caller", (Component,), {"late_update": late_update})())
    app.run(3)
    assert seen == [(ModelState.IDLE, 2) if sync else (ModelState.RUNNING, -1)]
    assert witness.reports == [(3, 2)]
    assert witness.outputs[:4] == [-1, -1, 2, 2]


def test_a_run_with_a_deadline_goes_on_beside_the_scripts(app, monkeypatch):
    ml = built(app, doubler(), backend="cpu")
    ml.get_input().data[...] = 1
    ml.run_scheduled(False, ON_RENDER, UPDATE)
    with held_thread(monkeypatch):
        app.step()
        assert ml.state is ModelState.RUNNING
    app.step()
    assert (ml.get_output().data == 2).all()


def test_with_no_deadline_the_frame_only_polls_the_thread(app, monkeypatch):
    ml = built(app, chain(), backend="cpu", budget=Budget(ms=1))
    ml.run_scheduled(True, UPDATE, NONE)
    with held_thread(monkeypatch):
        app.run(5)
        assert (ml.state, ml.output_frame) == (ModelState.RUNNING, None)
    ml.wait_on_running()
    assert (ml.output_frame, ml.get_output().data.min()) == (1, 6)


@pytest.mark.parametrize("mode", OutputMode)
def test_only_a_data_output_waits_for_the_gpu(app, slow_fences, mode):
    ml = built(app, chain(), placeholders=[OutputPlaceholder(mode=mode)])
    ml.run_scheduled(False, UPDATE, NONE)
    app.run(3)
    assert ml.output_frame == (None if mode is OutputMode.DATA else 1)
    slow_fences.open = True
    app.step()
    assert ml.output_frame == 1


@pytest.mark.parametrize(("layers", "frames"), [(1, 6), (2, 3), (4, 2), (6, 1)])
def test_a_budget_of_layers(app, layers, frames):
    ml, finished = (
        built(app, chain(6), budget=Budget(layers=layers), placeholders=[OutputPlaceholder(mode="tensor")]),
        [],
    )
    ml.on_running_finished = lambda: finished.append(app.time.frame)
    ml.run_scheduled(True, UPDATE, NONE)
    app.run(12)
    assert finished == list(range(frames, 13, frames))


def test_a_deadline_outranks_the_budget_with_one_warning(app):
    ml = built(app, chain(6), budget=Budget(layers=1))
    ml.run_scheduled(True, UPDATE, LATE_UPDATE)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        app.run(3)
    assert [each.category for each in warned] == [FramefitWarning]
    assert ml.output_frame == 3


@pytest.mark.parametrize(("budget", "end"), [(None, ON_RENDER), (Budget(ms=4), NONE)])
def test_auto_run(app, budget, end):
    ml = built(app, doubler(), budget=budget, auto_run=True)
    assert (ml.is_recurring, ml.scheduled_start, ml.scheduled_end) == (True, ON_RENDER, end)


@pytest.mark.parametrize(("order", "sees"), [(-1, 0), (0, 0.2), (4, 0.2), (5, 0.4), (None, 0.4)])
def test_on_render_falls_after_the_cameras_of_a_lower_or_equal_order(app, order, sees):
    target = RenderTarget((8, 8))
    for camera_order, level in (5, 0.4), (0, 0.2):
        app.scene.create_object().add_component(
            Camera(target=target, render_order=camera_order, background=(level,) * 3)
        )
    ml = built(app, doubler((1, 3, 8, 8)), render_order=order, auto_run=True)
    ml.get_input().texture = target.texture
    app.step()
    np.testing.assert_allclose(ml.get_output().data, 2 * sees, atol=1e-6)


@pytest.mark.parametrize(("ending", "reports"), [("stop", 1), ("cancel", 0)])
def test_stop_and_cancel(app, backend, ending, reports):
    ml, finished = built(app, chain(6), backend=backend, budget=Budget(layers=2)), []
    ml.on_running_finished = lambda: finished.append(1)
    ml.run_scheduled(True, UPDATE, NONE)
    app.step()
    getattr(ml, ending)()
    ml.wait_on_running()
    app.run(8)
    assert (len(finished), ml.is_recurring, ml.state) == (reports, False, ModelState.IDLE)
    assert ml.get_output().data.max() == 6 * reports


def test_run_calls_at_the_wrong_time_raise(app):
    ml = app.scene.create_object().add_component(MLComponent(chain(), budget=Budget(layers=1), auto_build=False))
    for step, message in (
        (ml.build, "NOT_READY"),
        (lambda: (ml.wait_on_loading(), ml.run_immediate(False)), "LOADING"),
        (int, "in flight"),
    ):
        for call in (lambda: ml.run_immediate(False), lambda: ml.run_scheduled(True, UPDATE, NONE)):
            with pytest.raises(StateError, match=message):
                call()
        step()
    with pytest.raises(InputError, match="start is not NONE"):
        ml.run_scheduled(True, NONE, UPDATE)

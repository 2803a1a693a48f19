"""What following compiles, draws and is charged."""

import logging

import numpy as np
import pytest

from following_rig import HEIGHT, SIZE, WIDTH, Rig, square, view, write
from framefit.engine import (
    ArraySource,
    Budget,
    Component,
    FrameTiming,
    RenderTarget,
    Transformer,
)
from framefit.engine.following.flow import Flow
from framefit.engine.following.passes import Passes
from framefit.inference.base.steps import idle_until
from support import live_gl_objects, record_device_work, texture_of


def test_followers_share_a_sources_flow_and_find_it_only_for_new_pictures(app, monkeypatch):
    source = app.scene.create_object().add_component(ArraySource())
    source.push(view())
    rigs = [Rig(app, source.texture) for _ in range(2)]
    for rig in rigs:
        rig.run(view(1))
    steps, step = [], Flow.step
    monkeypatch.setattr(Flow, "step", lambda *arguments: steps.append(1) or step(*arguments))
    for frame in 1, 2, 3:
        source.push(view(0, frame))
        app.run(2)
    assert len(steps) == 3
    for rig in rigs:
        assert np.abs(rig.shown - view(1, 3))[4:-4, 4:-8].mean() < 4


def test_it_can_be_turned_off_and_then_does_nothing(app, video, monkeypatch):
    rig = Rig(app, video)
    rig.run(view(1))
    video.extra(2)
    rig.output.follow = False
    app.step()
    assert np.array_equal(rig.shown, view(1))
    with monkeypatch.context() as patch:
        patch.setattr(Passes, "work", None)
        rig.run(view(2))
        video.extra(2)
    assert np.array_equal(rig.shown, view(2))
    rig.output.follow = "seen"
    write(video, view())
    rig.run(view(1))
    video.extra(2)
    assert np.abs(rig.shown - view(1, 2))[4:-4, 4:-8].mean() < 4


@pytest.mark.parametrize("by_camera", [False, True])
def test_after_loading_it_compiles_nothing_and_it_leaves_nothing_behind(app, gpu, video, stage, monkeypatch, by_camera):
    def session():
        rig = Rig(app, stage.texture if by_camera else video, {"follow": True})
        with monkeypatch.context() as patch:
            made = record_device_work(gpu, patch)
            for _ in range(2):
                rig.run(view(1))
                square(app).transform.position.x += 0.1
                video.extra(1)
        rig.ml.destroy()
        app.step()
        return made

    assert "program" not in session()
    before = live_gl_objects(gpu)
    session()
    assert live_gl_objects(gpu) == before


def test_following_that_is_turned_on_late_is_compiled_before_the_next_paced_run(app, video, monkeypatch):
    def helpers(gpu, rehearsal):
        yield from idle_until(lambda: is_compiled)

    rig, is_compiled = Rig(app, video, budget=Budget(ms=4), follow=False), False
    monkeypatch.setattr("framefit.engine.ml.following.warm_up", helpers)
    rig.output.follow, rig.ml.auto_run = "seen", True
    with monkeypatch.context() as patch:
        patch.setattr(Passes, "work", None)
        app.run(5)
    assert (rig.ml.output_frame, rig.ml.error) == (None, None)
    is_compiled = True
    rig.ml.get_input("paint").data[...] = 1
    app.run(4)
    rig.ml.wait_on_running()
    assert rig.shown.min() == 255


def test_what_a_transformer_needs_is_compiled_while_loading(app, gpu, video, monkeypatch):
    monkeypatch.setattr(gpu.service(Passes), "_shaders", {})
    rig = Rig(app, video, {"transformer": Transformer(angle=10)})
    made = record_device_work(gpu, monkeypatch)
    rig.run(view(1))
    video.extra(2)
    assert "program" not in made


def test_a_change_of_source_compiles_nothing(app, gpu, video, stage, monkeypatch):
    monkeypatch.setattr(gpu.service(Passes), "_shaders", {})
    stage.target = RenderTarget((WIDTH + 4, HEIGHT))  # One of the same size would carry on as the same source.
    rig = Rig(app, video)
    made = record_device_work(gpu, monkeypatch)
    for texture in stage.texture, video:
        rig.run(view(1))
        rig.seen.texture = texture
        app.run(2)
    assert "program" not in made


def slow_passes(monkeypatch, clock, seconds):
    """Each frame's flow then takes that long."""
    step = Flow.step

    def slowly(*arguments):
        yield from step(*arguments)
        clock.seconds += seconds

    monkeypatch.setattr(Flow, "step", slowly)


@pytest.mark.parametrize("start", [FrameTiming.UPDATE, FrameTiming.ON_RENDER])
@pytest.mark.parametrize(("following", "left"), [(3, 5), (20, 2)])
def test_it_is_charged_to_the_budget_and_shown(app, video, clock, monkeypatch, caplog, start, following, left):
    rig = Rig(app, video, budget=Budget(ms=8))
    rig.run(view(1))
    slow_passes(monkeypatch, clock, following / 1000)
    granted = []
    monkeypatch.setattr("framefit.engine.ml.stages.Running.advance", lambda *given: granted.append(given[2]))
    monkeypatch.setattr("framefit.engine.ml.budgeting._FRAMES_TO_WARN", 2)
    rig.ml.run_scheduled(True, start, FrameTiming.NONE)
    with caplog.at_level(logging.WARNING):
        app.run(4)
    assert granted[-1] == pytest.approx(left / 1000)
    assert caplog.text.count("goes over its budget of 8 ms") == (following > 8)
    spans = [each for each in app.profiler.trace()["traceEvents"] if each["name"] == "object (following)"]
    assert spans[-1]["dur"] == pytest.approx(1000 * following)


def test_moving_boxes_is_charged_and_shown_as_following(app, video, clock, monkeypatch):
    def slowly(mark, boxes):
        clock.seconds += 0.007
        return boxes

    rig = Rig(app, video, {"follow": True}, follow=False, budget=Budget(ms=12))
    rig.run(view())
    video.extra(1)
    granted = []
    monkeypatch.setattr("framefit.engine.ml.stages.Running.advance", lambda *given: granted.append(given[2]))
    rig.ml.run_scheduled(True, FrameTiming.ON_RENDER, FrameTiming.NONE)
    monkeypatch.setattr("framefit.engine.following.flow.FlowMark.boxes", slowly)

    class Boxes(Component):
        def on_render(self):
            rig.seen.follow_boxes([0.2, 0.2, 0.6, 0.6])

    app.scene.create_object().add_component(Boxes())
    app.run(5)
    assert granted[-2:] == pytest.approx([0.005] * 2)
    spans = [each for each in app.profiler.trace()["traceEvents"] if each["name"] == "object (following)"]
    assert max(each["dur"] for each in spans) == pytest.approx(7000)


@pytest.mark.parametrize(
    ("own", "shared", "game_ms"),
    [(Budget(ms=1), None, 0), (Budget.auto(), None, 20), (None, Budget(ms=1), 0), (None, Budget(ms=8), 0)],
)
@pytest.mark.parametrize(("followers", "running"), [(1, 1), (2, 1), (3, 3)])
def test_a_model_gets_its_turns_however_long_following_takes(
    app, gpu, clock, monkeypatch, own, shared, game_ms, followers, running
):
    class Game(Component):
        def update(self):
            clock.seconds += game_ms / 1000

    rigs = [Rig(app, texture_of(gpu, view(), "f1"), budget=own) for _ in range(followers)]
    for rig in rigs:
        rig.run(view(1))
    app.ml_budget = shared
    app.scene.create_object().add_component(Game())
    slow_passes(monkeypatch, clock, 0.02)
    app.run(2)
    start = app.time.frame
    for rig in rigs[:running]:
        rig.start(view(2))
    app.run(30)
    assert [rig.ml.output_frame >= start for rig in rigs[:running]] == [True] * running


@pytest.mark.parametrize("backend", ["auto", "cpu"])
def test_the_survey_for_boxes_keeps_to_the_budget(app, stage, clock, monkeypatch, backend):
    def slow_work(passes, action, *rest):
        def slowly():
            action()
            clock.seconds += 0.003
            frames.append(app.time.frame)

        return work(passes, slowly, *rest)

    rig = Rig(app, stage.texture, {"follow": True}, backend=backend, follow=False, budget=Budget(ms=2))
    frames, work = [], Passes.work
    monkeypatch.setattr(Passes, "work", slow_work)
    rig.ml.run_scheduled(False, FrameTiming.ON_RENDER, FrameTiming.NONE)
    app.step()
    square(app).transform.position.x = 2
    app.run(10)
    assert len(set(frames)) == len(frames) == 3  # The small picture, the survey, and reading that.
    rig.ml.wait_on_running()
    app.run(2)
    box = np.array([36, 18, 60, 42]) / (2 * SIZE)
    np.testing.assert_allclose(rig.seen.follow_boxes(box) * (2 * SIZE), [48, 18, 72, 42], atol=1)

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from framefit.engine import App, Camera, Component
from framefit.inference import InputError, StateError, Tensor
from support import live_gl_objects

HOOKS = "awake on_enable start fixed_update update late_update on_render_image on_render on_disable on_destroy"


def recorder(log, **inputs):
    hooks = {name: lambda self, *arguments, name=name: log.append(name) for name in HOOKS.split()}
    return type("Recorder", (Component,), hooks)(**inputs)


def add(app, component):
    return app.scene.create_object().add_component(component)


def test_the_order_of_a_frame(app, clock, monkeypatch):
    log = []
    app.step()
    monkeypatch.setattr(
        app._ml, "reach", lambda point, before_order=None: before_order is None and log.append(point.name)
    )
    monkeypatch.setattr(app._pipeline._renderer, "draw", lambda *arguments: log.append("camera"))
    app.overlay.visible = True
    monkeypatch.setattr(app._overlay_view, "draw", lambda *arguments: log.append("overlay"))
    monkeypatch.setattr(app._window, "present", lambda: log.append("present"))
    script = add(app, recorder(log))
    script.start_coroutine(log.append("coroutine") for _ in range(2))
    add(app, Camera())
    add(app, type("Doomed", (Component,), {"on_destroy": lambda self: log.append("destroyed")})()).destroy()
    clock.seconds += 0.045
    app.step()
    assert " ".join(log) == (
        "awake on_enable coroutine start UPDATE fixed_update fixed_update update coroutine LATE_UPDATE late_update "
        "destroyed camera ON_RENDER on_render_image on_render overlay present"
    )


def test_a_disabled_component_waits_to_start(app):
    log = []
    script = add(app, recorder(log, enabled=False))
    app.step()
    script.enabled = True
    app.step()
    script.enabled = False
    app.step()
    app.close()
    assert " ".join(log) == "awake on_enable start update late_update on_render_image on_render on_disable on_destroy"


def test_adding_and_destroying_in_the_middle_of_a_frame(app):
    log = []
    parent = app.scene.create_object("parent")
    app.scene.create_object("child", parent=parent).add_component(recorder(log))

    class Meddler(Component):
        def update(self):
            parent.destroy()
            parent.destroy()
            parent.add_component(recorder(late))

    late = []
    parent.add_component(Meddler())
    app.step()
    app.step()
    assert log[-4:] == ["update", "late_update", "on_disable", "on_destroy"]
    assert late == ["awake", "on_enable", "on_disable", "on_destroy"]
    assert app.scene.find_object("child") is None
    with pytest.raises(StateError, match="destroyed"):
        parent.add_component(Component())


def test_script_inputs_time_and_transforms(app, clock):
    class Spin(Component):
        speed: float = 30.0

        def update(self):
            self.transform.rotate(y=self.speed * self.time.delta)

    spin = add(app, Spin(speed=900))
    child = app.scene.create_object(parent=spin.scene_object, position=(1, 0, 0))
    app.step()
    clock.seconds += 0.1
    app.step()
    assert (app.time.frame, app.time.elapsed) == (2, 0.1)
    assert tuple(child.transform.world_position) == pytest.approx((0, 0, -1), abs=1e-6)
    assert spin.scene_object.get_component(Spin) is spin
    with pytest.raises(InputError, match=r"no input 'sped'\. Did you mean 'speed'"):
        Spin(sped=1)


def test_a_stall_is_not_caught_up_without_end(app, clock):
    log = []
    add(app, recorder(log))
    app.step()
    clock.seconds += 60
    app.step()
    assert log.count("fixed_update") == 12


def test_run_holds_the_rate_and_reports_work_apart_from_waiting(app, clock):
    costs = iter([0.004] * 50 + [0.03] + [0.004] * 50)
    add(
        app,
        type("Busy", (Component,), {"update": lambda self: setattr(clock, "seconds", clock.seconds + next(costs))})(),
    )
    app.fps = 100
    app.run(1)
    app.profiler.reset()
    app.run(100)
    report = app.profiler.report()
    assert report["frames"] == 100
    assert (report["frame_ms"]["p50"], report["frame_ms"]["max"], report["work_ms"]["p50"]) == (10, 30, 4)
    assert min(record.frame_ms for record in app.profiler.recent(100)) == pytest.approx(10)


def test_quit_ends_run(app):
    add(app, type("Quitter", (Component,), {"update": lambda self: self.time.frame == 3 and self.app.quit()})())
    app.run()
    assert (app.time.frame, app.is_running) == (3, False)


def test_a_component_awaits_a_readback(app, slow_fences):
    seen = []

    async def fetch():
        seen.append(await Tensor(np.arange(3), "gpu").readback_async())

    add(app, Component()).start_coroutine(fetch())
    app.run(3)
    assert seen == []
    slow_fences.open = True
    app.step()
    assert seen[0].tolist() == [0, 1, 2]


def test_input_changes_between_frames_and_keeps_a_quick_tap(app):
    app.input.press("space")
    app.input.press("a")
    app.input.release("a")
    assert not app.input.is_held("space")
    app.step()
    assert (app.input.was_pressed("a"), app.input.was_released("a"), app.input.is_held("a")) == (True, True, False)
    app.step()
    assert (app.input.is_held("space"), app.input.was_pressed("space")) == (True, False)
    with pytest.raises(InputError, match="no key or button 'Space'"):
        app.input.is_held("Space")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"window": "qt"}, "pygame, glfw, headless"),
        ({"size": (0, 4)}, "size"),
        ({"fps": -1}, "rate"),
        ({"on_error": "log"}, "show"),
    ],
)
def test_wrong_settings_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        App(**{"window": "headless"} | arguments)


def test_a_closed_app_says_so(app):
    app.close()
    with pytest.raises(StateError, match="closed"):
        app.step()
    for call in (app.scene.create_object, app.run, app.capture_frame, lambda: setattr(app, "size", (8, 8))):
        with pytest.raises(StateError, match="closed"):
            call()


def test_another_thread_may_only_quit_and_inject_input(app):
    script = add(app, Component())
    refused = [
        app.step,
        app.run,
        app.close,
        app.scene.create_object,
        lambda: script.scene_object.add_component(Component()),
        lambda: script.start_coroutine(iter(())),
        lambda: setattr(script, "enabled", False),
        lambda: setattr(script.scene_object, "enabled", False),
    ]
    with ThreadPoolExecutor(1) as thread:
        for call in refused:
            with pytest.raises(StateError, match="one thread"):
                thread.submit(call).result()
        thread.submit(app.input.press, "a").result()
        thread.submit(app.quit).result()
    app.step()
    assert (app.input.was_pressed("a"), app.is_running, script.is_active) == (True, False, True)
    assert app.scene.find_components(Component) == [script]


def test_execution_order_by_class_by_keyword_and_later(app):
    log = []

    class Named(Component):
        name: str = ""

        def start(self):
            log.append(self.name.upper())

        def update(self):
            log.append(self.name)

    class Early(Named):
        execution_order = -1

    scripts = [Named(name="a", execution_order=1), Named(name="b"), Early(name="c"), Named(name="d")]
    for script in scripts:
        add(app, script)
    app.step()
    scripts[2].execution_order = 5
    app.step()
    assert "".join(log) == "CBDAcbdabdac"


def test_a_script_may_give_its_own_attributes_any_likely_name(app):
    log = []
    script = add(app, recorder(log))
    for name in ("_started", "_active", "_enabled", "_live", "_failed", "_object", "error", "time", "input"):
        setattr(script, name, None)
    app.run(2)
    assert log.count("update") == 2


def test_equal_dataclass_scripts_are_still_two_scripts(app):
    @dataclass
    class Count(Component):
        total: int = 0

        def update(self):
            self.total += 1

    first, second = add(app, Count()), add(app, Count())
    second.destroy()
    app.run(3)
    assert (first.total, second.total) == (3, 1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"LateUpdate": lambda self: None}, "Name it late_update"),
        ({"__eq__": lambda self, other: True}, "only to itself"),
        ({"execution_order": "first"}, "is a number"),
    ],
)
def test_a_script_that_could_not_work_is_refused_where_it_is_defined(body, message):
    with pytest.raises(InputError, match=message):
        type("Script", (Component,), body)


def test_scale_slows_the_fixed_steps_and_delta_is_the_step_inside_them(app, clock):
    seen = []

    class Stepper(Component):
        def fixed_update(self):
            seen.append(self.time.delta)

    add(app, Stepper())
    app.time.scale = 0.5
    app.step()
    clock.seconds += 0.1
    app.step()
    time = app.time
    assert seen == [0.02, 0.02]
    assert (time.delta, time.unscaled_delta, time.elapsed, time.unscaled_elapsed) == (0.05, 0.1, 0.05, 0.1)
    assert time.fixed_fraction == pytest.approx(0.5)


@pytest.mark.parametrize(("name", "value"), [("scale", -1), ("scale", np.nan), ("fixed_delta", 0), ("max_delta", "1")])
def test_a_wrong_time_setting_is_refused_where_it_is_made(app, name, value):
    with pytest.raises(InputError, match=name):
        setattr(app.time, name, value)


def test_the_wheel_text_files_and_movement_last_one_frame(app):
    events = app.input
    for x in (10, 14, 19):
        events.move_mouse(x, 5)
        events.scroll(0, 1)
        events.type_text("é")
    events.drop_file("a.png")
    events.press("left")
    app.step()
    assert (events.mouse_delta, events.mouse_wheel, events.text) == ((9, 0), (0, 3), "ééé")
    assert (events.dropped_files, events.axis("left", "right")) == ((Path("a.png"),), -1)
    app.step()
    assert (events.mouse_delta, events.mouse_wheel, events.text, events.dropped_files) == ((0, 0), (0, 0), "", ())
    assert events.mouse_position == (19, 5)


def test_a_headless_window_is_resized_between_frames_and_leaks_nothing(app, gpu):
    add(app, Camera(background="red"))
    app.capture_frame()
    before = live_gl_objects(gpu)
    for size in ((100, 30), (7, 9)):
        app.size = size
        assert app.size != size
        frame = app.capture_frame()
        assert frame.shape == (*size[::-1], 3) and (frame == (255, 0, 0)).all()
    assert live_gl_objects(gpu) == before


def test_with_vsync_presenting_is_waiting_and_the_screen_sets_the_target(app, clock, monkeypatch):
    app.fps, app._window.vsync, app._window.refresh_rate = 0, True, 25
    monkeypatch.setattr(app._window, "present", lambda: setattr(clock, "seconds", clock.seconds + 0.04))
    app.run(5)
    report = app.profiler.report()
    assert (report["frame_ms"]["max"], report["work_ms"]["max"], report["missed_frames"]) == (40, 0, 0)

"""What an exception in a script does."""

import inspect
import json

import numpy as np
import pytest

from framefit.engine import Camera, Component, FrameTiming, MLComponent, ModelState
from framefit.inference import ModelError, Tensor
from support import built, doubler

HOOKS = ["awake", "on_enable", "start", "fixed_update", "update", "late_update", "on_render_image", "on_render"]


def fail():
    json.loads("{")  # The deepest call is in a library, and the script's own line is the one to show.


FAILING_LINE = inspect.getsourcelines(fail)[1] + 1


class Counter(Component):
    updates = 0

    def update(self):
        self.updates += 1


def faulty(hook):
    def method(self, *arguments):
        self.calls += 1
        if not self.mended:
            fail()

    return type("Faulty", (Counter,), {hook: method, "calls": 0, "mended": False})


def add(app, component):
    return app.scene.create_object().add_component(component)


@pytest.fixture
def app(app):
    app.on_error, app.size, app.fps = "show", (480, 120), 50
    return app


@pytest.fixture
def shown(app, monkeypatch):
    """The texts that the next frame draws."""

    def texts():
        drawn, real = [], app.draw.text
        with monkeypatch.context() as patch:
            patch.setattr(app.draw, "text", lambda text, *a, **k: (drawn.append(text), real(text, *a, **k)))
            app._error_panel._laid_out_for = None
            app.step()
        return drawn

    return texts


@pytest.mark.parametrize("hook", HOOKS)
def test_it_is_shown_logged_once_and_stops_only_its_script(app, clock, caplog, shown, hook):
    add(app, Camera(background="blue"))
    script, bystander = add(app, faulty(hook)()), add(app, Counter())
    app.run(5)
    assert (script.calls, bystander.updates, script.is_active) == (1, 5, False)
    assert isinstance(app.scene.errors[script], json.JSONDecodeError)
    (record,) = caplog.records
    assert f"{__file__}, line {FAILING_LINE}: JSONDecodeError" in record.getMessage()
    heading, source, message, *_ = shown()
    assert heading == f"test_script_errors.py, line {FAILING_LINE}   Faulty has stopped"
    assert source.startswith('json.loads("{")') and message.startswith("JSONDecodeError: Expecting")
    frame = app.capture_frame()
    assert (frame[0, 0].tolist(), frame[-15, 11].tolist()) == ([0, 0, 255], [255, 128, 149])

    script.mended = True
    script.clear_error()
    clock.seconds += 0.02
    app.step()
    assert script.calls == (1 if hook == "on_enable" else 2)
    assert (app.scene.errors, shown(), script.is_active) == ({}, [], True)


def test_many_instances_with_one_fault_are_one_message(app, caplog, shown):
    kind = faulty("update")
    scripts = [add(app, kind()) for _ in range(50)]
    app.step()
    assert (len(caplog.records), len(app.scene.errors)) == (1, 50)
    assert shown()[0].endswith("(50 of them)")
    for script in scripts:
        script.destroy()
    assert shown() == []


def test_a_failed_async_start_begins_again_when_it_is_cleared(app):
    class Slow(Counter):
        starts = 0

        async def start(self):
            self.starts += 1
            await self.wait_frames(2)
            if self.starts == 1:
                fail()

    script = add(app, Slow())
    app.run(6)
    assert (script.updates, list(app.scene.errors)) == (3, [script])
    script.clear_error()
    app.run(6)
    assert (script.starts, script.updates, app.scene.errors) == (2, 9, {})


def test_a_callback_stops_the_script_that_gave_it(app, caplog, slow_fences):
    class Giver(Counter):
        way: str = ""

        def start(self):
            if self.way == "readback":
                Tensor([1], "gpu").readback_async().add_done_callback(lambda readback: self.finished())
                return
            self.ml = built(self.app, doubler(), backend="cpu")
            self.ml.on_running_finished = self.finished if self.way == "method" else lambda: self.finished()
            self.ml.run_scheduled(True, FrameTiming.UPDATE, FrameTiming.UPDATE)

        def finished(self):
            raise KeyError(self.way)

    givers = [add(app, Giver(way=way)) for way in ("method", "lambda", "readback")]
    app.step()
    slow_fences.open = True
    app.run(3)
    assert (list(app.scene.errors), len(caplog.records)) == (givers, 3)
    assert [giver.ml.output_frame for giver in givers[:2]] == [4, 4]


def test_a_failure_callback_that_raises_its_error_ends_the_run(app):
    def throw(error):
        raise error

    ml = add(app, MLComponent(b"no model"))
    ml.on_loading_failed = throw
    with pytest.raises(ModelError):
        app.run(5)
    assert ml.state is ModelState.LOADING_ERROR


@pytest.mark.parametrize("message", ["", "\x1b[31m\n\n\t", "word " * 5000, "x" * 5000, "日本語\n" * 99])
def test_any_message_fits_the_panel(app, shown, message):
    app._errors.show("key", ValueError(message))
    texts = shown()
    assert 1 <= len(texts) <= 4 and all(text.isprintable() for text in texts)
    assert not app.capture_frame()[:, -10:].any()


def test_an_exception_that_cannot_be_printed_is_still_shown(app, shown):
    app._errors.show("key", type("Mute", (Exception,), {"__str__": None})())
    assert shown()[0].startswith("Mute: ")


def test_ctrl_c_is_not_a_scripts_fault(app):
    class Interrupted(Component):
        def update(self):
            raise KeyboardInterrupt

    add(app, Interrupted())
    with pytest.raises(KeyboardInterrupt):
        app.step()


@pytest.mark.parametrize("hook", HOOKS[2:])
def test_by_default_it_is_raised_and_the_app_can_go_on(app, caplog, hook):
    app.on_error = "raise"
    script = add(app, faulty(hook)())
    add(app, Camera(background="blue"))
    with pytest.raises(json.JSONDecodeError):
        app.run(3)
    script.destroy()
    script.mended = True
    np.testing.assert_array_equal(app.capture_frame()[0, 0], (0, 0, 255))
    assert (caplog.records, app.scene.errors) == ([], {})


def test_a_component_whose_awake_raises_is_not_added(app):
    app.on_error = "raise"
    with pytest.raises(json.JSONDecodeError):
        add(app, faulty("awake")())
    assert app.scene.find_components(Component) == []

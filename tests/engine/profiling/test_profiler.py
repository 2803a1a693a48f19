"""The profiler's figures, its trace and its overlay. Scripts and work groups move the fake clock."""

import gc
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from framefit.engine import App, Budget, Camera, Component, FrameTiming, OutputPlaceholder
from framefit.engine.ml.built import BuiltModel
from framefit.engine.overlay.figures import script_costs
from framefit.engine.overlay.graph import COLORS
from framefit.engine.overlay.pages import BACKGROUND
from framefit.engine.overlay.panel import Panel
from framefit.engine.profiling import recorder, timeline
from framefit.engine.rendering.color import rgba
from framefit.inference import InputError, Tensor, Worker
from framefit.inference.devices.opengl.memory import GpuMemory
from framefit.inference.runtime.job import Job
from framefit.inference.runtime.runner import Runner
from support import built, chain, doubler


@pytest.fixture
def sleeper(app, clock):
    """Adds a script that sleeps in a hook: so many milliseconds, or a function of the frame's number."""

    def add(ms, hook="update", name="Sleeper"):
        def sleep(self):
            clock.seconds += (ms(self.time.frame) if callable(ms) else ms) / 1000

        return app.scene.create_object().add_component(type(name, (Component,), {hook: sleep})())

    return add


@pytest.fixture
def model(app, clock, gpu, monkeypatch):
    """Three layers of 1 ms each, one a frame."""
    frames = set()

    def dispatch(*groups):
        clock.seconds += 0.001 * (app.time.frame not in frames)
        frames.add(app.time.frame)

    monkeypatch.setattr(gpu.gl, "dispatch", dispatch)
    ml = built(app, chain(3, (1, 4, 2, 2)), placeholders=[OutputPlaceholder(mode="tensor")], budget=Budget(layers=1))
    ml.run_scheduled(True, FrameTiming.UPDATE, FrameTiming.NONE)
    return ml


def overlay_text(app):
    """What the overlay says once it has been laid out again, with a bar between one text and the next."""
    app._overlay_view.page = None
    app.step()
    return "|".join(text.args[0] for text in app._overlay_view.page.panel._texts)


def tracks(app):
    events = json.loads(json.dumps(app.profiler.trace(), allow_nan=False))["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    found = {name: [e for e in events if e["ph"] == "X" and e["tid"] == tid] for tid, name in names.items()}
    for spans in found.values():  # Perfetto drops a span that only partly covers another of its track.
        ends = []
        for span in sorted(spans, key=lambda span: (span["ts"], -span["dur"])):
            ends = [end for end in ends if end > span["ts"]]
            assert span["ts"] >= 0 and all(span["ts"] + span["dur"] <= end for end in ends), span
            ends.append(span["ts"] + span["dur"])
    return found


def named(spans, name):
    return [span for span in spans if span["name"] == name]


def color(name):
    return np.round(255 * np.array(rgba(COLORS.get(name, name))[:3])).tolist()


@pytest.mark.parametrize(
    ("hook", "phase"), [("update", "Update"), ("late_update", "LateUpdate"), ("on_render", "OnRender")]
)
def test_a_script_that_sleeps_5_ms_shows_as_5_ms_under_its_name_and_phase(app, sleeper, hook, phase):
    sleeper(1, name="Before")
    sleeper(5, hook)
    sleeper(2, hook, name="After")
    app.overlay.mode = "full"
    app.run(10)
    spans = named(tracks(app)["CPU"], f"Sleeper.{hook}")
    assert [(span["dur"], span["args"]["phase"]) for span in spans] == [(5000, phase)] * 10
    assert f"|Sleeper.{hook}|{phase}|5.00|5.00|After.{hook}|{phase}|2.00|2.00|" in overlay_text(app)


def test_on_the_real_clock_it_agrees_with_the_scripts_own_watch():
    watched = []

    class Sleeper(Component):
        def update(self):
            start = time.perf_counter()
            time.sleep(0.005)
            watched.append(1e6 * (time.perf_counter() - start))

    with App("headless", (64, 48)) as app:
        app.scene.create_object().add_component(Sleeper())
        app.run(15)
        extra = np.subtract([span["dur"] for span in named(tracks(app)["CPU"], "Sleeper.update")], watched)
    assert -1.5 < extra.min() < 500


def test_the_figures_of_a_run_with_hitches(app, sleeper):
    sleeper(lambda frame: {50: 50, 120: 30, 180: 12}.get(frame, 4))
    app.fps, app.overlay.mode = 100, "full"
    app.run(1)
    app.profiler.reset()
    app.run(200)
    report = app.profiler.report()
    assert (report["missed_frames"], report["fps_1_percent_low"]) == (3, 25)
    assert report["fps"] == pytest.approx(200 / 2.062, abs=0.001)
    assert "|p50|10.0 ms|p99|12.0 ms|worst|50.0 ms|missed|3 of 201|1% low|32.6 fps|" in overlay_text(app)


def test_scopes_nest_and_those_that_cannot_are_set_aside(app, clock):
    class Planner(Component):
        async def start(self):
            with self.app.profiler.scope("long"):
                await self.wait_frames(2)

        def update(self):
            with self.app.profiler.scope("plan"):
                clock.seconds += 0.001
                step()

    @app.profiler.scope("step")
    def step():
        clock.seconds += 0.002

    app.scene.create_object().add_component(Planner())
    step()
    app.run(3)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(step).result()
    app.step()
    cpu = tracks(app)["CPU"]
    assert [[span["dur"] for span in named(cpu, name)] for name in ("plan", "step")] == [[3000] * 4, [2000] * 5]
    loose = [(event["name"], event["ph"]) for event in app.profiler.trace()["traceEvents"] if "id" in event]
    assert loose == [("long", "b"), ("long", "e"), ("step", "b"), ("step", "e")]


def test_garbage_collection_is_timed_and_a_closed_app_stops_listening(app, clock):
    class Slow:
        def __del__(self):
            clock.seconds += 0.003

    class Litterer(Component):
        def update(self):
            cycle = [Slow()]
            cycle.append(cycle)
            del cycle
            gc.collect(0)

    app.scene.create_object().add_component(Litterer())
    app.overlay.mode = "full"
    gc.disable()
    try:
        app.run(3)
        assert "|Garbage collection|3.00|3.00|" in overlay_text(app)
    finally:
        gc.enable()
    assert named(tracks(app)["CPU"], "Garbage collection 0")[0]["dur"] == 3000
    app.close()
    assert app._recorder._on_gc not in gc.callbacks


def test_a_models_runs_in_the_trace_and_the_overlay(app, model):
    app.fps, app.overlay.mode = 100, "full"
    app.run(120)
    text = overlay_text(app)
    assert "|uses 1.00 ms, budget 1 layers|latency 21.0 ms, 2 frames|33." in text
    assert len(re.findall(r"convolution[^|]*\|1\.00 ms", text)) == 3
    assert re.search(r"Device memory: models [1-9]|models 0\.[1-9]", text)
    model.cancel()
    app.step()
    found = tracks(app)
    runs = [tuple(run["args"].values()) for run in found["ML runs: object"]]
    assert runs[:2] + runs[-1:] == [("finished", 1, 3), ("finished", 4, 6), ("cancelled", 121, 122)]
    assert [span["dur"] for span in named(found["Device"], "object")] == [1000] * 121


def test_a_scripts_own_worker_counts_as_inference(app, backend):
    class Direct(Component):
        def update(self):
            worker.schedule(np.ones((1, 4, 8, 8), "f4"))

    with Worker(chain(2), backend) as worker:
        app.scene.create_object().add_component(Direct())
        app.run(12)
    report = app.profiler.report()
    assert report["backend"] == backend and report["inference_ms"]["p50"] > 0
    assert len(named(tracks(app)["CPU"], "Workers")) == 12


def slowed(monkeypatch, clock, owner, name, ms):
    real = getattr(owner, name)

    def slow(*arguments, **keywords):
        clock.seconds += ms / 1000
        return real(*arguments, **keywords)

    monkeypatch.setattr(owner, name, slow)


def own_ms(app):
    return {cost.name: round(cost.mean_ms, 6) for cost in script_costs(app._recorder.latest(3)) if cost.mean_ms > 1e-6}


def test_a_script_is_not_blamed_for_the_model_and_the_readback_that_it_calls(app, clock, gpu, monkeypatch):
    def arrived(readback):
        clock.seconds += 0.0005

    class Enemy(Component):
        def update(self):
            clock.seconds += 0.001
            output = worker.schedule(Tensor(np.ones((2, 3), "f4"))).peek_output()
            with self.app.profiler.scope("decide"):
                clock.seconds += 0.002
                output.numpy()
            done = Tensor([1.0]).readback_async()
            done.add_done_callback(arrived)

    with Worker(doubler(), "gpu") as worker:
        worker.prepare_for_input()
        slowed(monkeypatch, clock, Runner, "memories", 3)
        slowed(monkeypatch, clock, Job, "_perform_commands", 4)
        slowed(monkeypatch, clock, GpuMemory, "fetch", 5)
        app.scene.create_object().add_component(Enemy())
        app.run(4)
    assert {name.rpartition("_calls.")[2]: ms for name, ms in own_ms(app).items()} == {
        "Enemy.update": 1,
        "decide": 2,
        "Preparing a model, called by Enemy.update": 3,
        "Workers, called by Enemy.update": 4,
        "Readback, called by decide": 5,
        "arrived": 0.5,
    }
    row = app._recorder.rows(1)[0]
    assert (row[timeline.Column.UPDATE], row[timeline.Column.MODELS]) == pytest.approx((3.5, 12))


def test_a_repeated_brief_run_counts_as_a_workers_too(app, clock, monkeypatch):
    class Enemy(Component):
        def update(self):
            worker.schedule(np.ones((2, 3), "f4"))

    with Worker(doubler(), "gpu") as worker:
        app.scene.create_object().add_component(Enemy())
        app.run(1)
        slowed(monkeypatch, clock, worker._runner._repeat, "shortcut", 4)
        app.run(3)
    assert [(name.partition(",")[0], ms) for name, ms in own_ms(app).items()] == [("Workers", 4)]


def test_a_script_that_waits_for_a_component_is_not_blamed_for_it(app, backend, clock, monkeypatch):
    class Impatient(Component):
        def update(self):
            clock.seconds += 0.001
            ml.run_immediate(True)

    ml = built(app, doubler(), backend=backend)
    slowed(monkeypatch, clock, BuiltModel, "has_results", 6)
    app.scene.create_object().add_component(Impatient())
    app.run(4)
    assert own_ms(app) == {"Impatient.update": 1, "object, called by Impatient.update": 6}


def test_a_worker_between_frames_has_a_row_in_the_overlay_while_it_is_used(app, backend, clock, monkeypatch):
    shown, text = [], Panel.text
    monkeypatch.setattr(Panel, "text", lambda self, *a, **k: (shown.append(a[0]), text(self, *a, **k))[1])

    def rows():
        shown.clear()
        app.overlay.mode = "full"
        app.step()
        app.overlay.mode = "off"
        return {"Workers", f"on the {backend.upper()}"} & set(shown)

    app.step()
    with Worker(chain(2), backend) as worker:
        worker.schedule(np.ones((1, 4, 8, 8), "f4"))
    app.step()
    assert len(rows()) == 2
    app.run(60)
    assert not rows()


def test_two_models_on_objects_of_one_name_have_a_track_each(app):
    for _ in range(2):
        built(app, chain(1)).run_immediate(True)
    app.step()
    assert list(tracks(app)) == ["CPU", "Device", "ML runs: object", "ML runs: object 2"]


def test_the_graph_stacks_the_phases_under_the_target_line(app, sleeper, model):
    for ms, hook in (2, "update"), (3, "late_update"), (2, "on_render"):
        sleeper(ms, hook)
    app.size, app.fps, app.overlay.mode = (320, 180), 1000 / 16, "compact"
    app.run(5)
    bar = app.capture_frame()[87:39:-1, 256].tolist()  # Two pixels a millisecond, from the bottom.
    expected = {0: "models", 3: "update", 7: "late update", 10: "late update", 14: "render", 20: "idle", 40: "empty"}
    assert {height: bar[height] for height in expected} == {height: color(name) for height, name in expected.items()}
    assert color("device") in bar[5:7] and color("target") in bar[31:33]


def test_f3_f4_and_picking_a_frame(app, sleeper, model):
    def tap(name):
        app.input.press(name)
        app.input.release(name)
        app.run(1)

    sleeper(lambda frame: 40 * (frame == 7))
    app.run(20)
    assert [(tap("f3"), app.overlay.mode)[1] for _ in range(5)] == ["compact", "full", "off", "compact", "full"]
    tap("f4")
    app.run(300)
    assert app.overlay.picked_frame == 7
    text = overlay_text(app)
    assert "|Frame 7:  41.00 ms, of which work 41.00 ms|missed|" in text
    assert "|Sleeper.update 40.00|" in text and "|from frame 7, finished in 9|" in text
    tap("period")
    assert (app.overlay.picked_frame, app.input.was_pressed("period")) == (8, False)
    app.input.move_mouse(499 - 2 * 10, 100)
    tap("mouse_left")
    assert (app.overlay.picked_frame, app.input.was_pressed("mouse_left")) == (15, False)
    with pytest.raises(InputError, match="from 1 to 25"):
        app.overlay.pause(26)
    tap("f4")
    assert app.overlay.picked_frame is None


@pytest.mark.parametrize(("size", "scale"), [((960, 540), 1), ((3840, 2160), 3)])
def test_the_overlay_scales_fits_and_is_the_same_over_any_scene(app, sleeper, size, scale):
    for index in range(9):
        sleeper(1, name=f"Script{index}")
    for _ in range(5):
        built(app, chain(1), auto_run=True)
    camera = app.scene.create_object().add_component(Camera())
    app.run(3)
    app.size = size
    app.overlay.pause()
    panels = []
    for camera.background in ("black", "white"):
        frame = app.capture_frame()
        left, top, width, height = app._overlay_view.page.panel.pixels(*app._overlay_view.page.area)
        panels.append(frame[top : top + height, left : left + width])
    assert panels[0].shape == (height, 500 * scale, 3) and top + height < size[1]
    np.testing.assert_array_equal(*panels)
    assert panels[0][0, 0].tolist() == color(BACKGROUND)
    lit_rows = (panels[0][: 28 * scale, : 90 * scale] > 200).any(axis=(1, 2))
    assert lit_rows.sum() >= 12 * scale
    app.overlay.resume()
    assert "1 more models" in overlay_text(app) and sum(app._overlay_view.page.area[1::2]) < 540


def test_on_hardware_it_never_waits_and_takes_device_times_when_they_come(app, gpu, monkeypatch):
    stamps, arrived = [], False
    monkeypatch.setattr(gpu, "blocks", False)
    monkeypatch.setattr(gpu.context, "finish", lambda: pytest.fail("It waited."))
    monkeypatch.setattr(app._window, "present", lambda: None)
    monkeypatch.setattr(gpu.gl, "write_timestamp", lambda query: query == gpu.timers._trailer or stamps.append(query))
    monkeypatch.setattr(gpu.gl, "read_timestamp", lambda query: 2_000_000 * stamps.index(query) if arrived else None)
    app.overlay.mode = "full"
    app.run(100)
    assert len(stamps) == 128 and not any(record.drawing_ms for record in app.profiler.recent(100))
    arrived = True
    app.step()
    assert [record.drawing_ms for record in app.profiler.recent(101)[:3]] == [4, 4, 4]
    assert [span["dur"] for span in named(tracks(app)["Device"], "Drawing")] == [2000] * 32


def test_memory_is_bounded_and_the_trace_says_what_it_dropped(clock, monkeypatch):
    monkeypatch.setattr(recorder, "_KEPT_FRAMES", 300)
    monkeypatch.setattr(timeline, "MOST_SPANS_A_FRAME", 50)
    with App("headless", (8, 8), clock=clock) as app:

        def kept(frames):
            app.run(frames)
            return len(named(tracks(app)["CPU"], "Frame"))

        assert kept(250) == 240
        app.profiler.start_trace()
        assert (kept(40), kept(40)) == (280, 300)
        assert (app.profiler.report()["frames"], app.profiler.report()["frames_measured"]) == (330, 300)
        monkeypatch.setattr(recorder, "_KEPT_SPANS", 600)
        for _ in range(80):
            with app.profiler.scope("tight loop"):
                pass
        assert kept(1) < 100
        other = app.profiler.trace()["otherData"]
        assert other["dropped_spans"] >= 30 and other["dropped_frames"] > 230
        app.profiler.reset()
        assert (kept(0), kept(2)) == (0, 2)

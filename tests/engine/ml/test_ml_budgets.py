"""Budgets in the frame loop. Each work group moves the fake clock."""

import gc
import math
import re

import numpy as np
import pytest

from framefit.engine import Budget, Component, FrameTiming, MLComponent, OutputPlaceholder
from framefit.engine.ml.driver import ModelDriver
from framefit.engine.ml.inputs import InputPort
from framefit.engine.ml.outputs import DataPort
from framefit.engine.overlay.figures import describe_memory
from framefit.inference import InputError
from framefit.inference.embedding import Weights
from framefit.inference.runtime.queue_meter import QueueMeter
from support import built, chain, make_model, normal

GROUP_SECONDS = 5e-5


@pytest.fixture
def start(app, clock, gpu, monkeypatch):
    """Starts a component that runs again and again, and counts its results."""
    monkeypatch.setattr(app._ml.budgets.meter, "_CORES", 2)
    monkeypatch.setattr(
        gpu.gl, "dispatch", lambda groups, y, z: setattr(clock, "seconds", clock.seconds + groups * GROUP_SECONDS)
    )

    def start_one(layers=8, side=176, point=FrameTiming.UPDATE, mode="tensor", **settings):
        ml = built(app, chain(layers, (1, 4, side, side)), placeholders=[OutputPlaceholder(mode=mode)], **settings)
        ml.results = []
        ml.on_running_finished = lambda: ml.results.append(app.time.frame)
        ml.run_scheduled(True, point, FrameTiming.NONE)
        return ml

    return start_one


def play(app, frames):
    """Each frame's inference, in milliseconds."""
    app.run(frames)
    return np.array([record.inference_ms for record in app.profiler.recent(frames)])


def test_a_budget_cuts_inside_layers_and_applies_at_once(app, start):
    ml = start(layers=1, side=640, budget=Budget(ms=2))
    play(app, 150)
    for ms in (2, 5):
        ml.budget = Budget(ms=ms)
        used = play(app, 100)
        assert used.max() <= 1.06 * ms
        assert used.mean() >= 0.9 * ms
    assert len(ml.results) >= 3


def test_capturing_and_publishing_count_against_the_budget(app, clock, start, monkeypatch):
    for owner, name in (InputPort, "capture"), (DataPort, "publish"):
        real = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda self, real=real: (setattr(clock, "seconds", clock.seconds + 0.002), real(self))[1]
        )
    ml = start(mode="data", budget=Budget(ms=5))
    play(app, 30)
    for ms in np.arange(4.5, 7, 0.25):
        ml.budget = Budget(ms=ms)
        assert play(app, 25).max() <= ms + 0.15
    assert max(record.work_ms for record in app.profiler.recent(25)) <= 6.9


def test_a_shared_budget_goes_by_priority_and_starves_nobody(app, start):
    app.ml_budget = Budget(ms=4)
    points = [FrameTiming.ON_RENDER, FrameTiming.UPDATE, FrameTiming.UPDATE, FrameTiming.LATE_UPDATE]
    components = [
        start(layers=2, side=64, priority=priority, point=point)
        for priority, point in zip([9, 5, 0, -3], points, strict=True)
    ]
    play(app, 30)
    used = play(app, 400)
    assert used.max() <= 4.3
    assert used.mean() >= 3.4
    high, middle, *low = (len(ml.results) for ml in components)
    assert high > 2 * middle > 3 * max(low)
    assert min(low) >= 3


def test_equals_share_equally_and_what_one_leaves_another_uses(app, start):
    app.ml_budget = Budget(ms=6)
    first, second, tiny = start(), start(), start(layers=1, side=4, priority=5, point=FrameTiming.ON_RENDER)
    play(app, 30)
    assert play(app, 200).mean() >= 4.8
    assert abs(len(first.results) - len(second.results)) <= 2
    assert len(tiny.results) >= 225


def test_a_components_own_budget_caps_its_share(app, start):
    app.ml_budget = Budget(ms=8)
    start(budget=Budget(ms=2))
    play(app, 30)
    assert play(app, 30).max() <= 2.15


def test_one_shared_layer_a_frame_goes_round(app, start):
    app.ml_budget = Budget(layers=1)
    components = [start(layers=2, side=4) for _ in range(3)]
    app.run(61)
    assert [len(ml.results) for ml in components] == pytest.approx([10] * 3, abs=1)


@pytest.mark.parametrize("point", [FrameTiming.UPDATE, FrameTiming.ON_RENDER])
def test_auto_fills_the_frame_and_backs_off_at_once(app, clock, start, point):
    class Game(Component):
        seconds = 0.003

        def update(self):
            clock.seconds += self.seconds

    game = app.scene.create_object().add_component(Game())
    for _ in range(2):
        start(side=352, point=point, budget=Budget.auto())
    play(app, 60)
    assert play(app, 30).mean() > 10
    game.seconds = 0.011
    assert 2 < play(app, 30)[1:].mean() < 4
    # A model that runs before the game cannot know of the first heavy frame.
    late = [record.work_ms > 1000 / 60 for record in app.profiler.recent(60)]
    assert sum(late) == (point is FrameTiming.UPDATE)
    game.seconds = 0.003
    assert play(app, 60)[-20:].mean() > 10


@pytest.mark.parametrize("has_timestamps", [True, False])
def test_auto_leaves_room_for_the_games_drawing_on_a_queue(app, clock, start, gpu, monkeypatch, has_timestamps):
    """Drawing takes the GPU 10 ms a frame and the CPU none. Presenting waits for the first refresh after the GPU."""
    queue = SimulatedQueue(clock, has_timestamps)
    monkeypatch.setattr(gpu.gl, "dispatch", lambda groups, y, z: queue.add(groups * GROUP_SECONDS))
    monkeypatch.setattr(gpu, "blocks", False)
    app._ml.budgets.meter = QueueMeter(gpu, queue.now, queue)
    start(side=352, budget=Budget.auto())
    monkeypatch.setattr(app._recorder._drawing, "_timers", queue)
    monkeypatch.setattr(app._window, "vsync", True)
    monkeypatch.setattr(app._window, "present", queue.present)
    app.scene.create_object().add_component(type("Game", (Component,), {"on_render": lambda *_: queue.add(0.01)})())
    app.fps = 0
    play(app, 100)
    used = play(app, 300)[:-5]
    assert np.mean([record.frame_ms for record in app.profiler.recent(300)]) < (16.7 if has_timestamps else 16.8)
    assert used.mean() > 3.5


class SimulatedQueue:
    def __init__(self, clock, has_timestamps):
        self.clock, self.busy_until, self.ticks = clock, 0.0, 1e9 * has_timestamps
        self.flush = self.pause = self.drop_fence = lambda *_: None

    def now(self):
        self.clock.seconds += 2e-6
        return self.clock.seconds

    def add(self, seconds):
        self.busy_until = self.fence() + seconds

    def present(self):
        self.clock.seconds = math.ceil(self.fence() * 60 + 1e-6) / 60

    def fence(self):
        return max(self.busy_until, self.clock.seconds)

    def fence_passed(self, fence):
        return self.clock.seconds >= fence

    stamp = fence

    def read(self, stamps):
        return [round(each * self.ticks) for each in stamps] if self.fence_passed(stamps[-1]) else None


def test_auto_still_creeps_on_beside_a_game_that_is_always_late(app, clock, start):
    app.scene.create_object().add_component(
        type("Game", (Component,), {"update": lambda self: clock.wait_until(clock.seconds + 0.03)})()
    )
    ml = start(layers=1, side=16, budget=Budget.auto())
    assert play(app, 40)[5:].max() < 0.4
    assert ml.results


def test_auto_with_a_most(app, start):
    start(budget=Budget.auto(max_ms=3))
    assert 2.8 < play(app, 60)[30:].max() <= 3.15


@pytest.mark.parametrize("is_shared", [False, True])
def test_auto_gives_its_least_however_heavy_the_game_is(app, clock, start, is_shared):
    game = type("Game", (Component,), {"update": lambda self: clock.wait_until(clock.seconds + 0.03)})()
    app.scene.create_object().add_component(game)
    app.ml_budget = Budget.auto(min_ms=3) if is_shared else None
    start(budget=None if is_shared else Budget.auto(min_ms=3))
    used = play(app, 60)[30:]
    assert 2.6 < used.mean() <= used.max() <= 3.2
    game.enabled = False
    assert play(app, 60)[-10:].mean() > 8


@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"ms": -1},
        {"layers": 0},
        {"ms": 2, "min_ms": 1},
        {"is_auto": True, "min_ms": math.nan},
        {"is_auto": True, "ms": 2, "min_ms": 3},
    ],
)
def test_senseless_budgets_are_refused(limits):
    with pytest.raises(InputError):
        Budget(**limits)


@pytest.mark.parametrize("name", ["budget", "priority", "render_order"])
def test_a_wrong_setting_is_refused_where_it_is_made(name):
    with pytest.raises(InputError, match=name):
        setattr(MLComponent(), name, "4")


@pytest.fixture
def crowd(app, clock, monkeypatch):
    """Adds components on one 4 ms budget. Each capture takes 0.3 ms."""
    capture = InputPort.capture
    monkeypatch.setattr(InputPort, "capture", lambda self: (clock.wait_until(clock.seconds + 0.0003), capture(self))[1])
    app.ml_budget, model = Budget(ms=4), chain(1, (1, 4, 2, 2))
    return lambda count: [built(app, model, auto_run=True) for _ in range(count)]


def test_a_crowd_takes_turns_and_pays_for_being_visited(app, clock, crowd, monkeypatch):
    components, visit = crowd(40), ModelDriver.note_reports_due
    monkeypatch.setattr(
        ModelDriver, "note_reports_due", lambda self: (clock.wait_until(clock.seconds + 5e-5), visit(self))
    )
    app.run(20)
    work = [record.work_ms for record in app.profiler.recent(16)]
    assert 3.3 < min(work) <= max(work) < 4.1
    assert min(ml.output_frame for ml in components) > 10


def test_sharing_looks_at_each_component_a_fixed_number_of_times(app, crowd, monkeypatch):
    looks, counts, is_active = [], [], Component.is_active.fget
    monkeypatch.setattr(MLComponent, "is_active", property(lambda self: (looks.append(1), is_active(self))[1]))
    for _ in range(2):
        crowd(15)
        app.step()
        looks.clear()
        app.step()
        counts.append(len(looks))
    assert 0 < counts[1] <= 2 * counts[0]


@pytest.mark.parametrize("count", [10, 30])
def test_bookkeeping_comes_out_of_the_budget_and_the_last_to_be_asked_do_not_starve(
    app, clock, crowd, monkeypatch, count
):
    """Ten would fit in the budget with their captures alone."""
    components = crowd(count)
    start = ModelDriver.launch
    monkeypatch.setattr(ModelDriver, "launch", lambda *a, **k: (clock.wait_until(clock.seconds + 3e-4), start(*a, **k)))
    app.run(30)
    assert max(record.work_ms for record in app.profiler.recent(16)) < 4.6
    assert min(ml.output_frame or 0 for ml in components) > 15


def test_ten_components_hold_one_models_weights_and_the_overlay_says_so(app, gpu):
    model = make_model("y = MatMul(x, w)", {"x": (1, 512)}, {"w": normal(512, 512, seed=77)})
    gc.collect()
    before, components = gpu.service(Weights).bytes, [built(app, model, backend="gpu") for _ in range(10)]
    assert gpu.service(Weights).bytes - before == 4 * 512 * 512
    assert float(re.search(r"models ([\d.]+) MiB", describe_memory(gpu, components))[1]) < 1.2 + before / 2**20


def test_a_new_priority_or_render_order_applies_at_once(app):
    first, second = components = [built(app, chain(1), auto_run=True) for _ in range(2)]
    order = []
    for ml in components:
        ml.on_running_finished = lambda ml=ml: order.append(ml)
    app.step()
    second.priority = 1
    app.step()
    first.render_order = 0
    app.step()
    assert order == [first, second, second, first, first, second]


@pytest.mark.parametrize("budget", [Budget(ms=4), Budget.auto(min_ms=4)], ids=["fixed", "least"])
def test_a_pool_divides_one_budget_between_its_components(app, start, budget):
    app.fps = 1000  # No time is spare.
    pair, owner = [start(budget=budget) for _ in range(2)], object()
    app._ml.budgets.pools |= dict.fromkeys(pair, owner)
    play(app, 50)
    used = play(app, 100)
    assert used.max() <= 1.15 * 4 and used.mean() >= 0.8 * 4
    assert len(pair[0].results) >= 3 and abs(len(pair[0].results) - len(pair[1].results)) <= 1

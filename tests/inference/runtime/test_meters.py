"""The millisecond budget, against simulated devices."""

import itertools
import math
import random
from dataclasses import replace

import numpy as np
import pytest

from framefit.inference import Worker
from framefit.inference.devices.commands import Cost, LayerStart, Work
from framefit.inference.devices.cpu.device import CPU
from framefit.inference.devices.opengl.affinity import choose_cores
from framefit.inference.devices.opengl.probing import measure_queue
from framefit.inference.devices.timing import intervals
from framefit.inference.runtime.job import Job
from framefit.inference.runtime.meters import ClockMeter
from framefit.inference.runtime.queue_meter import QueueMeter, make_meter
from support import chain, summary_when_measured

BUDGET = 0.005
FRAME = 1 / 60
# Work groups, seconds for a wave of them, and how wrong the first guess is. Some layers span frames; some are tiny.
LAYERS = [(7200, 9e-5, 1), (64, 1e-5, 9), (3600, 2e-4, 0.4), (8, 6e-6, 30), (14400, 6e-5, 2), (1800, 3e-4, 0.3)] * 3
WAVE = 64


class SimulatedGpu:
    """Work runs after it is submitted, in waves. It stands in for the timers too."""

    def __init__(self, zero_timers=False, seed=0, stamps_bracket=True, bits=64, drawing=0.0):
        self.time = self.busy_until = 0.0
        self.frame, self.slowness, self.zero_timers = 0, 1.0, zero_timers
        self.used, self.longest_slice = [], 0.0
        self.stamps_bracket, self.bits, self.drawing = stamps_bracket, bits, drawing
        self.unflushed = self.most_unflushed = 0.0
        self.random = random.Random(seed)
        self.meter = QueueMeter(CPU, self.now, self)
        self.tasks = []
        for groups, seconds, error in LAYERS:
            work = Work(
                lambda first, count, s=seconds: self.execute(count, s), Cost(seconds / WAVE * 2e12 / error), groups
            )
            self.tasks += [LayerStart("layer"), work]
        self.run, self.runs_finished, self.host_seconds = None, 0, []

    def now(self):
        self.time += 1e-6
        return self.time

    def execute(self, count, wave_seconds):
        seconds = (math.ceil(count / WAVE) * wave_seconds + 4e-6) * self.slowness * self.random.uniform(0.98, 1.02)
        self.busy_until = max(self.busy_until, self.time) + seconds
        self.used[-1] += seconds
        self.longest_slice = max(self.longest_slice, seconds)
        self.unflushed += seconds
        self.most_unflushed = max(self.most_unflushed, self.unflushed)

    def stamp(self):
        # On Intel's Mesa driver stamps are in another queue than dispatches. They differ, but tell nothing.
        seconds = max(self.busy_until, self.time) if self.stamps_bracket else self.time
        return self.frame, 0 if self.zero_timers else round(seconds * 1e9) % 2**self.bits

    def read(self, stamps):
        return [time for _, time in stamps] if self.frame >= stamps[-1][0] + 3 else None

    def fence(self):
        return max(self.busy_until, self.time)

    def fence_passed(self, fence):
        return self.time >= fence

    def drop_fence(self, fence):
        pass

    def pause(self):
        pass

    def flush(self):
        self.unflushed = 0.0

    def play(self, frames, budget=BUDGET):
        """Each frame's device time over the budget, leaving out the frames in which a run ran out of work."""
        ratios = []
        for _ in range(frames):
            self.frame += 1
            self.time = start = max(self.frame * FRAME, self.busy_until, self.time)
            self.busy_until = start + self.drawing
            self.used.append(0.0)
            self.run = self.run or Job(self.tasks, len(LAYERS), self.meter, lambda: None)
            if self.run.drive(budget):
                self.run, self.runs_finished = None, self.runs_finished + 1
            else:
                ratios.append(self.used[-1] / budget)
            self.host_seconds.append(self.time - start)
        return np.array(ratios)

    def learn(self):
        while not self.runs_finished:
            self.play(1)


def assert_holds(ratios):
    assert np.percentile(ratios, 99) <= 1.1
    assert ratios.mean() >= 0.8


@pytest.mark.parametrize("budget", [0.003, 0.005, 0.008])
def test_timestamps_three_frames_late_hold_the_budget_without_waiting(budget):
    gpu = SimulatedGpu()
    gpu.learn()
    assert_holds(gpu.play(600, budget))
    assert max(gpu.host_seconds) < 0.0002


def test_the_learning_run_errs_on_the_small_side():
    gpu = SimulatedGpu()
    gpu.learn()
    assert np.percentile(gpu.used, 90) <= 1.1 * BUDGET


@pytest.mark.parametrize("moment", [5, 40, 100, 107, 113])
def test_a_clock_that_drops_sixfold_and_recovers(moment):
    gpu = SimulatedGpu()
    gpu.play(moment)
    gpu.slowness = 6
    gpu.play(4)  # Nothing can be known for three frames.
    gpu.learn()
    slow = gpu.play(300)
    assert np.percentile(slow, 99) <= 1.15  # One wave of the slowest layer is now 0.36 of the budget.
    assert slow.mean() >= 0.8
    gpu.slowness = 1
    assert gpu.play(12).max() <= 1.1
    assert_holds(gpu.play(400))


def test_timers_that_read_zero_give_way_to_fences():
    gpu = SimulatedGpu(zero_timers=True)
    gpu.learn()
    assert gpu.meter.uses_fences
    gpu.play(100)
    assert_holds(gpu.play(400))
    gpu.slowness = 3
    gpu.play(20)
    assert np.percentile(gpu.play(200), 95) <= 1.2
    assert max(gpu.host_seconds) <= 1.01 * BUDGET


@pytest.mark.parametrize("drawing", [0, 0.006])
@pytest.mark.parametrize("timers", [{}, {"stamps_bracket": False}, {"zero_timers": True}, {"bits": 36}], ids=str)
def test_the_budget_holds_whatever_the_timestamps_and_with_drawing_queued_first(timers, drawing):
    gpu = SimulatedGpu(drawing=drawing, **timers)
    gpu.frame = round(2**36 / 1e9 / FRAME) - 300
    ratios = gpu.play(900)
    assert np.percentile(ratios, 95) <= 1.3
    assert ratios[100:].mean() >= 0.7
    assert gpu.runs_finished >= 25
    assert gpu.meter.uses_fences == (timers.keys() <= {"stamps_bracket", "zero_timers"} and bool(timers))


def test_a_counter_that_wraps_inside_a_slice_gives_its_true_time():
    assert intervals([2**36 - 1000, 3000, 5000]) == [4e-6, 2e-6]
    gpu = SimulatedGpu(bits=36)
    gpu.play(100)
    gpu.time = 2**36 / 1e9 - BUDGET / 2
    assert gpu.play(20).max() <= 1.1
    assert gpu.meter.stopwatch.wrapped_at_bits == 36


def test_timestamps_that_go_bad_while_running_give_way_to_fences():
    gpu = SimulatedGpu()
    gpu.play(200)
    gpu.stamps_bracket = False
    assert np.percentile(gpu.play(300), 99) <= 1.3
    assert gpu.meter.uses_fences


def test_hundreds_of_tiny_layers_share_timestamps_and_follow_the_clock():
    gpu, stamps = SimulatedGpu(), []
    gpu.tasks = [Work(lambda first, count: gpu.execute(count, 3e-5), Cost(1e5), 8) for _ in range(900)]
    stamp = gpu.stamp
    gpu.stamp = lambda: (stamps.append(0), stamp())[1]
    gpu.play(100)
    stamps.clear()
    ratios = gpu.play(300)
    assert ratios.max() <= 1.1 and ratios.mean() >= 0.7
    assert len(stamps) < 10 * 300
    gpu.slowness = 2
    gpu.play(15)
    assert np.percentile(gpu.play(900), 95) <= 1.1
    assert 1 < gpu.meter._estimator.slowness < 4


def test_a_machine_too_busy_to_watch_on_is_not_watched_for_ever():
    gpu = SimulatedGpu(drawing=0.006)
    gpu.pause = lambda: setattr(gpu, "time", gpu.time + 0.002)
    gpu.play(200)
    gpu.meter.stopwatch._is_doubted = True
    gpu.play(100)
    assert max(gpu.host_seconds[-100:]) > 0.006
    assert max(gpu.host_seconds[-50:]) < 0.0002
    assert not gpu.meter.uses_fences


def test_a_stall_in_one_small_layer_says_nothing_about_the_others():
    gpu = SimulatedGpu()
    gpu.play(200)
    stalls = [0, 0, 0, 0.1]
    small = Work(lambda first, count: gpu.execute(count, 1e-5 + stalls.pop(0)), Cost(1e3))
    for _ in range(4):
        Job([small], 1, gpu.meter).drive()
        gpu.frame += 12
    assert gpu.play(4).mean() >= 0.8


def test_a_true_leap_in_speed_does_not_discredit_timestamps():
    gpu = SimulatedGpu()
    gpu.slowness = 8
    gpu.play(400)
    gpu.slowness = 1
    gpu.play(60)
    assert_holds(gpu.play(200))
    assert not gpu.meter.uses_fences
    assert max(gpu.host_seconds[-200:]) < 0.0002


@pytest.mark.parametrize("timers", [{}, {"stamps_bracket": False}], ids=str)
def test_many_long_layers_are_flushed_long_before_a_watchdog_barks(timers):
    gpu = SimulatedGpu(**timers)
    gpu.tasks = [Work(lambda first, count: gpu.execute(count, 0.002), Cost(3e6), 10 * WAVE) for _ in range(200)]
    gpu.play(8, math.inf)
    assert gpu.most_unflushed < 0.2


@pytest.mark.parametrize(
    ("blocks", "timers", "fault"),
    [
        (False, {}, None),
        (True, {}, None),
        (False, {"bits": 36}, None),
        (False, {"stamps_bracket": False}, "0% of the time"),
        (False, {"zero_timers": True}, "0% of the time"),
        (False, {"never": True}, "had not come"),
    ],
)
def test_the_probe_tells_what_a_queue_does(blocks, timers, fault):
    gpu = SimulatedGpu(**{name: value for name, value in timers.items() if name != "never"})
    gpu.time, gpu.used = 2**36 / 1e9 - 0.03, [0.0]
    gpu.read = lambda stamps: None if "never" in timers else [time for _, time in stamps]

    def dispatch(groups, turns):
        gpu.execute(groups, turns * 2e-8)
        gpu.time = max(gpu.time, gpu.busy_until * blocks)

    traits = measure_queue(dispatch, gpu, 64, gpu.now, lambda seconds: setattr(gpu, "time", gpu.time + seconds))
    assert traits.blocks == blocks
    assert traits.timestamp_fault is None if fault is None else fault in traits.timestamp_fault
    if fault is None and not blocks:
        assert traits.parallel_groups == pytest.approx(WAVE, rel=0.15)


@pytest.mark.parametrize("blocks", [False, True])
def test_a_busy_machine_does_not_mislead_the_probe(blocks):
    def probed(seed):
        gpu, noise = SimulatedGpu(), random.Random(seed)
        gpu.used, gpu.read, fence_passed = [0.0], lambda stamps: [time for _, time in stamps], gpu.fence_passed

        def dispatch(groups, turns):
            gpu.execute(groups, turns * 2e-8)
            gpu.time = max(gpu.time, gpu.busy_until * blocks) + noise.choice([0, 0, 0, 0.004])
            # Even a device that blocks leaves its fence to a thread, which waits for a core.
            gpu.signalled = gpu.time + noise.choice([0, 0.004, 0.008])

        gpu.fence_passed = lambda fence: fence_passed(fence) and gpu.time >= gpu.signalled
        return measure_queue(dispatch, gpu, 64, gpu.now, lambda seconds: setattr(gpu, "time", gpu.time + seconds))

    assert [probed(seed).blocks for seed in range(40)] == [blocks] * 40


def test_the_meter_goes_by_what_was_measured_and_not_by_the_name(gpu, monkeypatch):
    for name, blocks in itertools.product(["llvmpipe", "Some GPU"], [True, False]):
        monkeypatch.setattr(gpu, "record", replace(gpu.record, renderer=name))
        monkeypatch.setattr(gpu, "blocks", blocks)
        assert type(make_meter(gpu)) is (ClockMeter if blocks else QueueMeter)


def test_an_unbudgeted_run_goes_in_pieces_far_below_a_watchdog():
    gpu = SimulatedGpu()
    gpu.slowness = 300
    gpu.play(6, math.inf)
    gpu.longest_slice = 0
    gpu.play(3, math.inf)
    assert gpu.longest_slice < 0.2


def test_a_blocking_device_whose_speed_varies_twofold(clock):
    noise, speed = random.Random(1), [1.0]

    def execute(count, seconds):
        clock.seconds += 2e-5 + count * seconds * speed[0]

    meter, ratios = ClockMeter(CPU, clock.now), []
    tasks = [
        Work(lambda first, count, s=s: execute(count, s), Cost(1e4), units)
        for units, s in [(900, 2e-5), (4000, 1e-6), (2000, 4e-5)]
    ]
    for _ in range(12):
        run, done = Job(tasks, 3, meter, lambda: None), False
        while not done:
            speed[0], start = noise.uniform(1, 2), clock.seconds
            done = run.drive(BUDGET)
            ratios += [] if done else [(clock.seconds - start) / BUDGET]
    assert np.percentile(ratios, 95) <= 1.1
    assert np.mean(ratios) >= 0.9


def test_a_stall_in_a_first_measurement_is_soon_forgotten(clock):
    stalls = [0.2]

    def execute(first, count):
        clock.seconds += count * 1e-5 + (stalls.pop() if stalls else 0)

    run = Job([Work(execute, Cost(1e4), 9000)], 1, ClockMeter(CPU, clock.now), lambda: None)
    run.drive(BUDGET)
    start = clock.seconds
    run.drive(BUDGET)
    assert clock.seconds - start > 0.9 * BUDGET


def test_real_timestamps_teach_the_queue_meter(gpu, prompt_fences, monkeypatch):
    monkeypatch.setattr(gpu, "blocks", False)
    with Worker(chain(3, (1, 4, 64, 64)), "gpu") as worker:
        worker._runner.meter = make_meter(gpu)
        assert "ms measured" in summary_when_measured(worker, np.zeros((1, 4, 64, 64), "f4"), 50, ms=0.05)
        assert (worker.peek_output().numpy() == 3).all()


def test_only_threads_that_are_plainly_the_renderers_are_pinned():
    names = {1: "python", 2: "python", 5: "llvmpipe-0", 6: "llvmpipe-1", 7: "python", 8: "python", 9: "python:disk$0"}
    assert choose_cores(names, {1}, {2, 3}) == {5: 2, 6: 3, 7: 2, 8: 3}
    assert choose_cores(names, {1, 8}, {2, 3}) == {}
    assert choose_cores(names, {1}, {0, 1, 2, 3}) == {}
    assert choose_cores({1: "python", 5: "llvmpipe-0", 6: "llvmpipe-1"}, {1}, {0, 1}) == {}

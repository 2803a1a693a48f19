"""Pacing on imitated systems, whose sleeps run long in different ways."""

from types import SimpleNamespace

import numpy as np
import pytest

from framefit.engine import Clock
from framefit.engine.core import clock
from framefit.engine.core.clock import Pacer

PERIOD, TICK = 1 / 60, 1e-5


class System(Clock):
    """Time passes only by sleeping, by working, and by a tick at each reading."""

    def __init__(self, monkeypatch, overrun):
        self.seconds = self.slept = 0.0
        self.overrun, self.pacer = overrun, Pacer(self)
        monkeypatch.setattr(clock, "time", SimpleNamespace(sleep=self.sleep))
        self.pacer.wait(PERIOD)

    def now(self):
        self.seconds += TICK
        return self.seconds

    def sleep(self, seconds):
        seconds += self.overrun(seconds)
        self.seconds += seconds
        self.slept += seconds

    def play(self, frames, work=0.002):
        """How late each frame ended, and how long it spun, in milliseconds."""
        found = []
        for _ in range(frames):
            self.seconds += work
            start, self.slept = self.seconds, 0.0
            self.pacer.wait(PERIOD)
            found.append((self.seconds - self.pacer._deadline, self.seconds - start - self.slept))
        return 1000 * np.array(found).T


@pytest.mark.parametrize(
    ("overrun", "most_spin"),
    [
        pytest.param(lambda seconds: 0.00005, 0.6, id="a precise timer"),
        pytest.param(lambda seconds: min(seconds / 8, 0.001), 0.6, id="macOS"),
        pytest.param(lambda seconds: min(seconds / 4, 0.005), 1.5, id="macOS in latency tier 1"),
    ],
)
def test_frames_end_on_time_with_little_spinning(overrun, most_spin, monkeypatch):
    system = System(monkeypatch, overrun)
    system.play(4)
    late, spun = system.play(200)
    assert 0 <= late.min() <= late.max() < 0.05
    assert spun.max() < most_spin


def test_nearly_all_frames_end_on_time_where_the_overrun_varies(monkeypatch):
    random = np.random.default_rng(0)
    late, spun = System(monkeypatch, lambda seconds: random.uniform(0, 0.002)).play(300)
    assert (late > 0.05).mean() < 0.05
    assert spun.mean() < 1.5


def test_the_odd_stall_causes_no_spinning(monkeypatch):
    overruns = iter(([0.008] + [0] * 9) * 10)
    _, spun = System(monkeypatch, lambda seconds: next(overruns)).play(100)
    assert spun.max() < 0.6


@pytest.mark.parametrize("work", [0.002, 0.014], ids=["long waits", "waits shorter than the margin"])
def test_spinning_is_bounded_on_a_busy_system_and_ends_when_it_calms(work, monkeypatch):
    system = System(monkeypatch, lambda seconds: 0.008)
    assert system.play(50)[1].max() < 4.6
    system.overrun = lambda seconds: 0
    assert system.play(50, work)[1][16:].max() < 0.6

"""Fitting work to a number of milliseconds, and learning what it costs."""

import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from framefit.inference.base.steps import taking_turn
from framefit.inference.devices.commands import Cost, Work
from framefit.inference.devices.device import Backend, Device

Report = Callable[[float], None]

# Even with no budget, one slice stays far below the two seconds after which a driver resets the GPU.
LONGEST_SLICE = 0.05


class _Workers(threading.local):
    # This is a profiler's. It is entered around each batch that has no report of its own, and gives it one.
    observer: Callable[[Backend], AbstractContextManager[Report]] | None = None
    runtimes: set[str] | None = None  # Also a profiler's. It gains what computes each run of the CPU backend.


WORKERS = _Workers()


class Meter(ABC):
    """Hands out one batch of time after another. All times are in seconds."""

    def __init__(self, device: Device, now: Callable[[], float]) -> None:
        self._device = device
        self._now = now
        self._budget = math.inf
        self._start = 0.0
        self._is_empty = True
        self.spent = self.spent_on_host = 0.0  # By the last batch.

    @contextmanager
    def batch(self, seconds: float = math.inf, report: Report | None = None) -> Iterator[None]:
        """`report` gets the batch's device time when that is known, which may be some frames later."""
        if report is None and WORKERS.observer is not None:
            with WORKERS.observer(self._device.backend) as observed, self.batch(seconds, observed):
                yield
            return
        with self._device.submitting():
            self._budget, self._start, self._is_empty = seconds, self._now(), True
            self._open()
            try:
                yield
            finally:
                self.spent = self._close(report)
                self.spent_on_host = self._now() - self._start

    def perform(self, work: Work, first: int) -> int:
        """Submit as much as fits, from the unit `first`, and return how much that was. A batch is never empty."""
        left = work.units - first
        known = work.cost.seconds is not None and self._budget == math.inf
        if work.urgent or (known and left * self.seconds(work.cost) < LONGEST_SLICE):
            count = left
        else:
            count = min(left, self._units_that_fit(work.cost, left))
        if count:
            self._submit(work, first, count)
            self._is_empty = False
        return count

    def take_steps(self, steps: Iterator[object]) -> bool:
        """Do steps of the host's own work, at least one, while the clock allows. True once there are no more."""
        before = self._now()
        with taking_turn(paced=self._budget < math.inf) as turn:
            for _ in steps:
                self._is_empty, now = False, self._now()
                # The next step may well take as long as the last.
                if turn.is_waiting or now - self._start + (now - before) >= self._budget:
                    return False
                before = now
        return True

    def has_room(self, cost: Cost) -> bool:
        return self._units_that_fit(cost, 1) > 0

    def fits_in_a_batch(self, cost: Cost, units: int) -> bool:
        """Whether so much work would fit in the whole budget of the batch that is open."""
        return units * self.seconds(cost) <= self._budget

    def collect(self) -> None:  # noqa: B027
        """Take in the measurements that have arrived."""

    @abstractmethod
    def seconds(self, cost: Cost) -> float:
        """What a unit would take now."""

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _units_that_fit(self, cost: Cost, left: int) -> int: ...

    @abstractmethod
    def _submit(self, work: Work, first: int, count: int) -> None: ...

    @abstractmethod
    def _close(self, report: Report | None) -> float: ...


class ClockMeter(Meter):
    """For work that is done by the time it has been flushed, as on a software renderer.

    Speed there varies twofold from one moment to the next, so it sends small slices and watches the clock.
    """

    _FIRST_GUESS = 5e9  # Operations a second.
    _SLICE, _SMALLEST_SLICE = 0.00075, 0.0002
    _CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    def seconds(self, cost: Cost) -> float:
        return cost.seconds or cost.effort / self._FIRST_GUESS

    def _open(self) -> None:
        pass

    def _units_that_fit(self, cost: Cost, left: int) -> int:
        each = self.seconds(cost)
        if self._budget == math.inf:
            return max(self._CORES, int(LONGEST_SLICE / each))
        remaining = self._budget - (self._now() - self._start)
        if not self._is_empty and remaining < max(each * min(left, self._CORES), self._SMALLEST_SLICE / 2):
            return 0
        count = int(min(self._SLICE, remaining, max(remaining / 2, self._SMALLEST_SLICE)) / each)
        # Work groups are shared evenly among the cores, so a part of a round takes as long as a whole one.
        return left if count >= left else max(self._CORES, count - count % self._CORES)

    def _submit(self, work: Work, first: int, count: int) -> None:
        start = self._now()
        work.submit(first, count)
        self._device.finish()  # Drawing is deferred even there, and some drivers hold work back until a flush.
        each, expected = (self._now() - start) / count or 1e-12, work.cost.seconds
        if expected is None or each < expected / 2:
            work.cost.seconds = each  # Noise only ever adds time, so it was the old figure that was wrong.
        else:
            if each > 3 * expected + 1e-6:  # One stall of the machine should not shrink the next many slices.
                each = 3 * expected + 1e-6
            weight = 0.4 if count == work.units else 0.4 * min(1, each * count / self._SLICE + 0.1)
            work.cost.seconds = expected + weight * (each - expected)

    def _close(self, report: Report | None) -> float:
        spent = self._now() - self._start
        if report is not None:
            report(spent)
        return spent

"""Fitting work to a number of milliseconds, and learning what it costs."""

import math
import os
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import pairwise

from framefit.inference.gpu.context import Gpu
from framefit.inference.gpu.timers import DeviceTimers
from framefit.inference.runtime.tasks import Cost, Work

Report = Callable[[float], None]

# Even with no budget, one slice stays far below the two seconds after which a driver resets the GPU.
_LONGEST_SLICE = 0.05


class Meter(ABC):
    """Hands out one batch of time after another. All times are in seconds."""

    def __init__(self, gpu: Gpu | None, now: Callable[[], float]) -> None:
        self._gpu = gpu
        self._now = now
        self._budget = math.inf
        self._start = 0.0
        self._is_empty = True
        self.spent = 0.0  # By the last batch.

    @contextmanager
    def batch(self, seconds: float = math.inf, report: Report | None = None) -> Iterator[None]:
        """`report` gets the batch's device time when that is known, which may be some frames later."""
        gpu = self._gpu
        if gpu is not None:
            gpu.activate()
            if gpu.blocks:  # The host's queued drawing would otherwise be done, and timed, inside our first slice.
                gpu.submit_queued()
        self._budget, self._start, self._is_empty = seconds, self._now(), True
        self._open()
        try:
            with gpu.gl.host_state() if gpu else nullcontext():
                yield
        finally:
            self.spent = self._close(report)
        if gpu is not None:
            gpu.check("during a run")

    def perform(self, work: Work, first: int) -> int:
        """Submit as much as fits, from the unit `first`, and return how much that was. A batch is never empty."""
        left = work.units - first
        count = left if work.urgent else min(left, self._units_that_fit(work.cost, left))
        if count:
            self._submit(work, first, count)
            self._is_empty = False
        return count

    def has_room(self, cost: Cost) -> bool:
        return self._units_that_fit(cost, 1) > 0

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
    """For work that is done when its call returns, as on a software renderer.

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
            return max(self._CORES, int(_LONGEST_SLICE / each))
        remaining = self._budget - (self._now() - self._start)
        if not self._is_empty and remaining < max(each * min(left, self._CORES), self._SMALLEST_SLICE / 2):
            return 0
        count = int(min(self._SLICE, remaining, max(remaining / 2, self._SMALLEST_SLICE)) / each)
        # Work groups are shared evenly among the cores, so a part of a round takes as long as a whole one.
        return left if count >= left else max(self._CORES, count - count % self._CORES)

    def _submit(self, work: Work, first: int, count: int) -> None:
        start = self._now()
        work.submit(first, count)
        took, expected = self._now() - start, work.cost.seconds
        # One stall of the machine should not shrink the next many slices.
        each = took / count if expected is None else min(took / count, 3 * expected + 1e-6)
        work.cost.learn(each, 0.4 if count == work.units else 0.4 * min(1, each * count / self._SLICE + 0.1))

    def _close(self, report: Report | None) -> float:
        spent = self._now() - self._start
        if report is not None:
            report(spent)
        return spent


@dataclass(slots=True)
class _Slice:
    cost: Cost
    count: int
    share: float  # Of its work's units.
    host_seconds: float


@dataclass(slots=True)
class _Batch:
    marks: list[int] = field(default_factory=list)  # One before the slices, and one after each or after all.
    slices: list[_Slice] = field(default_factory=list)
    predicted: float = 0.0
    report: Report | None = None


class QueueMeter(Meter):
    """For hardware, where work runs later. It predicts each slice, and corrects itself from timestamps.

    A cost is kept as it would be at `_slowness` 1. A change of the GPU's clock moves only that one factor, so
    layers that have not run since are predicted right too.
    """

    _AIM = 0.96
    _FEWEST_UNITS = 4
    _UNBUDGETED_SAMPLING = 8  # With no budget, only one batch in so many has a timestamp after every slice.
    _WATCHED_ONE_IN = 4

    def __init__(self, gpu: Gpu | None, now: Callable[[], float], timers: DeviceTimers) -> None:
        super().__init__(gpu, now)
        self._timers = timers
        self._slowness = 1.0
        self._caution = 1.0  # The recent worst of measured over predicted, which comes from part-filled waves.
        self._seconds_an_operation = 1 / 100e9  # A slow integrated GPU, until there is a measurement.
        self._batches = 0
        self._zero_readings = 0
        self._batch = _Batch()
        self._unread: deque[_Batch] = deque()
        self._marks_slices = self._unsure = True

    @property
    def uses_fences(self) -> bool:
        return self._zero_readings >= 3

    def seconds(self, cost: Cost) -> float:
        return self._slowness * (cost.seconds or cost.effort * self._seconds_an_operation)

    def collect(self) -> None:
        while self._unread and (times := self._timers.read(self._unread[0].marks)) is not None:
            batch = self._unread.popleft()
            if times[-1] == times[0]:
                self._zero_readings += times[0] == 0 or batch.predicted > 1e-3
            elif len(times) == len(batch.slices) + 1:
                self._learn(batch, [(end - start) / 1e9 for start, end in pairwise(times)])
            if batch.report is not None:
                batch.report((times[-1] - times[0]) / 1e9 or batch.predicted)

    def _open(self) -> None:
        self.collect()
        self._batch = _Batch()
        self._batches += 1
        if self.uses_fences:
            self._marks_slices = self._budget < math.inf and (self._unsure or self._batches % self._WATCHED_ONE_IN == 0)
        else:
            self._marks_slices = self._budget < math.inf or self._batches % self._UNBUDGETED_SAMPLING == 0

    def _spent(self) -> float:
        return max(self._batch.predicted, self._now() - self._start)

    def _units_that_fit(self, cost: Cost, left: int) -> int:
        each = self.seconds(cost)
        if self._budget == math.inf:
            return max(self._FEWEST_UNITS, int(_LONGEST_SLICE / each))
        remaining = self._budget * self._AIM / self._caution - self._spent()
        if left * each <= remaining and left * each <= _LONGEST_SLICE:
            return left
        # A sliver of a layer fills too little of the GPU to be worth its time.
        if not self._is_empty and remaining < max(0.05 * self._budget, self._FEWEST_UNITS * each):
            return 0
        return max(self._FEWEST_UNITS, int(min(remaining, _LONGEST_SLICE) / each))

    def _submit(self, work: Work, first: int, count: int) -> None:
        batch, mark = self._batch, self._timers.fence if self.uses_fences else self._timers.stamp
        if not batch.slices:
            self._marks_slices |= work.cost.seconds is None and not self.uses_fences
            if self._marks_slices or not self.uses_fences:
                batch.marks.append(mark())
        start = self._now()
        work.submit(first, count)
        predicted = count * self.seconds(work.cost)
        batch.slices.append(_Slice(work.cost, count, count / work.units, self._now() - start))
        batch.predicted += predicted
        if self._marks_slices:
            batch.marks.append(mark())
        if predicted > _LONGEST_SLICE / 2:
            self._timers.flush()

    def _close(self, report: Report | None) -> float:
        batch, spent = self._batch, self._spent()
        if not batch.slices:
            return spent
        if not self.uses_fences:
            batch.report = report
            batch.marks += [] if self._marks_slices else [self._timers.stamp()]
            self._unread.append(batch)
        self._timers.flush()
        if self.uses_fences:
            self._watch(batch)
            if report is not None:
                report(batch.predicted)
        return spent

    def _watch(self, batch: _Batch) -> None:
        """A fence tells only whether it has passed, so poll them against the clock, but never beyond the budget."""
        times: list[float] = []
        deadline = self._start + self._budget
        while len(times) < len(batch.marks) and (now := self._now()) < deadline:
            if self._timers.fence_passed(batch.marks[len(times)]):
                times.append(now)
        for fence in batch.marks:
            self._timers.drop_fence(fence)
        durations = [end - start for start, end in pairwise(times)]
        if times and len(durations) < len(batch.slices):
            # The slice still running has taken at least this long. Guess higher: too little is soon put right.
            late, so_far = batch.slices[len(durations)], deadline - times[-1]
            if so_far > late.count * self.seconds(late.cost):
                durations.append(2 * so_far)
        if batch.marks:
            self._unsure = len(times) < len(batch.marks) or any(each.cost.seconds is None for each in batch.slices)
            self._learn(batch, durations)

    def _learn(self, batch: _Batch, durations: list[float]) -> None:
        measured = [(each, max(took, each.host_seconds)) for each, took in zip(batch.slices, durations, strict=False)]
        known = [(each.count * each.cost.seconds, took) for each, took in measured if each.cost.seconds is not None]
        slowness = self._slowness
        if known and sum(took for _, took in known) > 0.25 * sum(took for _, took in measured):
            slowness = sum(took for _, took in known) / sum(expected for expected, _ in known)
            self._slowness = max(slowness, (slowness + self._slowness) / 2)
        if len(known) == len(batch.slices):
            overrun = sum(took for _, took in known) / batch.predicted
            self._caution = max(min(overrun, 1.15), 1 + 0.97 * (self._caution - 1))
        if new := [(each.count * each.cost.effort, took) for each, took in measured if each.cost.seconds is None]:
            # Twice what was seen: another kernel may be less efficient.
            seen = 2 * sum(took for _, took in new) / slowness / sum(effort for effort, _ in new)
            self._seconds_an_operation = max(seen, self._seconds_an_operation / 8)
        for each, took in measured:
            weight = max(0.5 * each.share, min(0.5, took / max(sum(durations), took, 1e-9)))
            each.cost.learn(took / slowness / each.count, weight)


def make_meter(gpu: Gpu | None, now: Callable[[], float] = time.perf_counter) -> Meter:
    return ClockMeter(gpu, now) if gpu is None or gpu.blocks else QueueMeter(gpu, now, gpu.service(DeviceTimers))

"""The meter for hardware, where work runs after its call has returned."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from framefit.inference.gpu.context import Gpu
from framefit.inference.gpu.timers import DeviceTimers
from framefit.inference.runtime.estimator import Estimator, Sample
from framefit.inference.runtime.meters import LONGEST_SLICE, ClockMeter, Meter, Report
from framefit.inference.runtime.tasks import Cost, Work


@dataclass(slots=True)
class _Batch:
    marks: list[int] = field(default_factory=list)  # One before the slices, and one after each or after all.
    slices: list[Sample] = field(default_factory=list)  # Each with the time that its calls took on the host.
    predicted: float = 0.0
    budget: float = math.inf
    report: Report | None = None


class QueueMeter(Meter):
    """Predicts each slice, and corrects itself from timestamps."""

    _AIM = 0.96
    _FEWEST_UNITS = 4
    _UNBUDGETED_SAMPLING = 16  # With no budget, only one batch in so many has a timestamp after every slice.
    _WATCHED_ONE_IN = 4

    def __init__(self, gpu: Gpu | None, now: Callable[[], float], timers: DeviceTimers) -> None:
        super().__init__(gpu, now)
        self._timers = timers
        self._estimator = Estimator()
        self._caution = 1.0  # The recent worst of measured over predicted, which comes from part-filled waves.
        self._batches = 0
        self._zero_readings = 0
        self._batch = _Batch()
        self._unread: deque[_Batch] = deque()
        self._marks_slices = True
        self._overran = False

    @property
    def uses_fences(self) -> bool:
        return self._zero_readings >= 3

    def seconds(self, cost: Cost) -> float:
        return self._estimator.seconds(cost)

    def collect(self) -> None:
        while self._unread and (times := self._timers.read(self._unread[0].marks)) is not None:
            batch = self._unread.popleft()
            if times[-1] == times[0]:
                self._zero_readings += times[0] == 0 or batch.predicted > 1e-3
            elif len(times) == len(batch.slices) + 1:
                self._learn(batch, [(end - start) / 1e9 for start, end in pairwise(times)])
            if batch.report is not None:
                batch.report((times[-1] - times[0]) / 1e9 or batch.predicted)

    def perform(self, work: Work, first: int) -> int:
        """Most runs with no budget need nothing recorded of a slice, and that would cost more than its GL calls."""
        batch, left = self._batch, work.units - first
        predicted = left * self._estimator.seconds(work.cost)
        # After two slices, the batch's two timestamps cannot be mistaken for those of one.
        if self._marks_slices or len(batch.slices) < 2 or predicted > LONGEST_SLICE / 2:
            return super().perform(work, first)
        work.submit(first, left)
        batch.predicted += predicted
        return left

    def _open(self) -> None:
        self.collect()
        self._batch = _Batch(budget=self._budget)
        self._batches += 1
        sampled = self._batches % self._UNBUDGETED_SAMPLING == 0 and not self.uses_fences
        self._marks_slices = self._budget < math.inf or sampled

    def _spent(self) -> float:
        return max(self._batch.predicted, self._now() - self._start)

    def _units_that_fit(self, cost: Cost, left: int) -> int:
        each = self.seconds(cost)
        if self._budget == math.inf:
            return max(self._FEWEST_UNITS, int(LONGEST_SLICE / each))
        remaining = self._budget * self._AIM / self._caution - self._spent()
        if left * each <= remaining and left * each <= LONGEST_SLICE:
            return left
        # A sliver of a layer fills too little of the GPU to be worth its time.
        if not self._is_empty and remaining < max(0.05 * self._budget, self._FEWEST_UNITS * each):
            return 0
        return max(self._FEWEST_UNITS, int(min(remaining, LONGEST_SLICE) / each))

    def _submit(self, work: Work, first: int, count: int) -> None:
        batch, mark = self._batch, self._timers.fence if self.uses_fences else self._timers.stamp
        if not batch.slices:
            self._marks_slices |= work.cost.seconds is None and not self.uses_fences
            if self._marks_slices or not self.uses_fences:
                batch.marks.append(mark())
        start = self._now()
        work.submit(first, count)
        predicted = count * self.seconds(work.cost)
        batch.slices.append(Sample(work.cost, count, count == work.units, self._now() - start))
        batch.predicted += predicted
        if self._marks_slices:
            batch.marks.append(mark())
        if predicted > LONGEST_SLICE / 2:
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
        """A fence tells only whether it has passed, so poll them against the clock, but never beyond the budget.

        That keeps the CPU busy, so once the costs are known only some batches are watched.
        """
        times: list[float] = []
        deadline = self._start + self._budget
        settled = all(self._estimator.is_sure(each.cost) for each in batch.slices) and not self._overran
        if settled and self._batches % self._WATCHED_ONE_IN:
            deadline = self._start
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
                durations.append(1.5 * so_far)
        self._overran = 0 < len(times) < len(batch.marks)
        self._learn(batch, durations)

    def _learn(self, batch: _Batch, durations: list[float]) -> None:
        samples = batch.slices[: len(durations)]
        for sample, seconds in zip(samples, durations, strict=True):
            sample.seconds = max(sample.seconds, seconds, 1e-7)
        overrun = sum(sample.seconds for sample in samples) / batch.predicted
        # A larger one is a change of clock, or a first guess, which the estimator puts right.
        if overrun < 1.25 and batch.predicted > 0.5 * batch.budget:
            self._caution = max(min(overrun, 1.12), 1 + 0.995 * (self._caution - 1))
        self._estimator.learn(samples)


def make_meter(gpu: Gpu | None, now: Callable[[], float] = time.perf_counter) -> Meter:
    return ClockMeter(gpu, now) if gpu is None or gpu.blocks else QueueMeter(gpu, now, gpu.service(DeviceTimers))

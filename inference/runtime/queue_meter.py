"""The meter for a device with a queue, where work runs after its call has returned."""

import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from framefit.inference.gpu.context import Gpu
from framefit.inference.gpu.probing import QueueTraits
from framefit.inference.gpu.timers import DeviceTimers
from framefit.inference.runtime.estimator import Estimator, Sample
from framefit.inference.runtime.meters import LONGEST_SLICE, ClockMeter, Meter, Report
from framefit.inference.runtime.stopwatch import Batch, Stopwatch
from framefit.inference.runtime.tasks import Cost, Work

_AIM = 0.96
_FEWEST_UNITS = 4
_SLACK, _MOST_CAUTION = 1.03, 1.4
_FLUSH_EVERY = LONGEST_SLICE / 2  # A watchdog counts from one flush to the next.
_TINY = 0.0001  # Under a budget, shorter dispatches share their timestamps, which cost more than their own calls.
_RESTS = 24  # After so many times in company, a cost is timed alone again.
_TRUSTED_READINGS = 2


class QueueMeter(Meter):
    """Predicts each slice, and corrects itself from what its stopwatch finds later."""

    def __init__(
        self, gpu: Gpu | None, now: Callable[[], float], timers: DeviceTimers, traits: QueueTraits | None = None
    ) -> None:
        super().__init__(gpu, now)
        traits = traits or QueueTraits()
        self.stopwatch = Stopwatch(timers, now, traits.timestamp_fault)
        self._fewest = min(_FEWEST_UNITS, round(traits.parallel_groups))
        self._flush = timers.flush
        self._estimator = Estimator(traits)
        self._overruns: deque[float] = deque([1.0] * 100, 100)  # Measured over predicted, for full batches.
        self._caution = 1.0
        self._batch = Batch(0, math.inf)
        self._samples: list[Sample] = []  # One for each span, with the time that its calls took on the host.
        self._pooled: list[Cost] = []  # The span that is still open.
        self._span_start = self._limit = self._pool_below = self._flush_at = 0.0
        self._submitting = 0.0  # The host's time inside this batch's slices, which their predictions cover.
        self._closing = 0.0  # What it takes the host to end a batch.

    @property
    def uses_fences(self) -> bool:
        return self.stopwatch.fault is not None

    def seconds(self, cost: Cost) -> float:
        return self._estimator.seconds(cost) * self.stopwatch.alarm

    def collect(self) -> None:
        self.stopwatch.collect()

    def perform(self, work: Work, first: int) -> int:
        """Most dispatches of a small model take this short way, which records next to nothing."""
        cost, batch = work.cost, self._batch
        if cost.rest and not first and self._samples and self.stopwatch.alarm == 1:
            predicted = work.units * cost.seconds * self._estimator.slowness  # type: ignore[operator]
            total = batch.predicted + predicted
            if predicted < self._pool_below and total < self._flush_at and self._spent() + predicted < self._limit:
                work.submit(0, work.units)
                cost.rest -= 1
                batch.predicted = total
                self._pooled.append(cost)
                return work.units
        return super().perform(work, first)

    def _open(self) -> None:
        self.collect()
        self._batch, self._samples, self._pooled = Batch(self._start, self._budget), [], []
        self.stopwatch.begin(self._batch)
        self._limit = (self._budget * _AIM - self._closing) / self._caution
        self._pool_below = _TINY if self._budget < math.inf else _FLUSH_EVERY
        self._span_start, self._submitting, self._flush_at = 0.0, 0.0, _FLUSH_EVERY

    def _spent(self) -> float:
        """The device starts only when the host has flushed, so a frame that waits for it pays for both."""
        return self._now() - self._start + max(0.0, self._batch.predicted - self._submitting)

    def _units_that_fit(self, cost: Cost, left: int) -> int:
        each = self.seconds(cost)
        if self._budget == math.inf:
            return max(self._fewest, int(LONGEST_SLICE / each))
        remaining = self._limit - self._spent()
        if left * each <= min(remaining, LONGEST_SLICE):
            return left
        # A sliver of a layer fills too little of the GPU to be worth its time.
        if not self._is_empty and remaining < max(0.05 * self._budget, self._fewest * each):
            return 0
        return max(self._fewest, int(min(remaining, LONGEST_SLICE) / each))

    def _submit(self, work: Work, first: int, count: int) -> None:
        batch, cost, stopwatch = self._batch, work.cost, self.stopwatch
        self._close_pool()
        if cost.readings < _TRUSTED_READINGS:
            batch.is_guessed = True
        else:
            cost.rest = _RESTS
        if not self._samples:
            stopwatch.mark(batch)
        start = self._now()
        work.submit(first, count)
        predicted = count * self.seconds(cost)
        self._samples.append(Sample(cost, count, count == work.units, self._now() - start))
        self._submitting += self._samples[-1].seconds
        batch.predicted = self._span_start = batch.predicted + predicted
        stopwatch.mark(batch)
        if batch.predicted >= self._flush_at:
            self._flush()
            self._flush_at = batch.predicted + _FLUSH_EVERY

    def _close_pool(self) -> None:
        batch = self._batch
        if self._pooled:
            predicted = batch.predicted - self._span_start
            self._samples.append(self._estimator.pooled(self._pooled, predicted))
            self.stopwatch.mark(batch)
            self._pooled = []

    def _close(self, report: Report | None) -> float:
        batch, spent = self._batch, self._spent()
        if self._samples:
            start = self._now()
            self._close_pool()
            batch.report, batch.learn = report, partial(self._learn, batch, self._samples)
            self.stopwatch.end(batch)
            if batch.watched_seconds is None:
                self._closing += 0.2 * (min(self._now() - start, 0.1 * self._budget, 0.001) - self._closing)
        return spent

    def _learn(self, batch: Batch, samples: list[Sample], durations: list[float]) -> None:
        if not (samples := samples[: len(durations)]):
            return
        for sample, seconds in zip(samples, durations, strict=True):
            sample.seconds = max(sample.seconds, seconds, 1e-7)
        # As it would be predicted now, so that a change of clock counts once, however late the timestamps are.
        predicted = sum(sample.count * self._estimator.seconds(sample.cost) for sample in samples)
        if predicted > 0.4 * batch.budget and not batch.is_guessed:
            self._note_overrun(sum(sample.seconds for sample in samples) / predicted)
        self._estimator.learn(samples)

    def _note_overrun(self, overrun: float) -> None:
        """Aim lower on a device whose times scatter. The worst few may be changes of clock."""
        self._overruns.append(overrun)
        self._caution = min(max(1.0, sorted(self._overruns)[-6] / _SLACK), _MOST_CAUTION)


def make_meter(gpu: Gpu | None, now: Callable[[], float] = time.perf_counter) -> Meter:
    if gpu is None or gpu.blocks:
        return ClockMeter(gpu, now)
    return QueueMeter(gpu, now, gpu.timers, gpu.queue)

"""The meter for a device with a queue, where work runs after its call has returned."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from framefit.inference.devices.commands import Cost, Work
from framefit.inference.devices.device import Device
from framefit.inference.devices.timing import QueueTraits, Timers
from framefit.inference.runtime.estimator import Estimator, Sample
from framefit.inference.runtime.meters import LONGEST_SLICE, ClockMeter, Meter, Report
from framefit.inference.runtime.stopwatch import Batch, Stopwatch

_AIM = 0.96
_FEWEST_UNITS = 4
_SLACK, _MOST_CAUTION = 1.03, 1.4
_FLUSH_EVERY = LONGEST_SLICE / 2  # A watchdog counts from one flush to the next.
_TINY = 0.0001  # Under a budget, shorter dispatches share their timestamps, which cost more than their own calls.
_RESTS = 100  # After so many times in company, a cost is timed alone again.
_TRUSTED_READINGS = 2
_LONGEST_COLLECTING = 0.0003


@dataclass(slots=True)
class _Pool(Sample):
    """A span of small dispatches, for whose sum `cost` stands in."""

    members: list[Cost]


class QueueMeter(Meter):
    """Predicts each slice, and corrects itself from what its stopwatch finds later."""

    def __init__(
        self, device: Device, now: Callable[[], float], timers: Timers, traits: QueueTraits | None = None
    ) -> None:
        super().__init__(device, now)
        traits = traits or QueueTraits()
        self.stopwatch = Stopwatch(timers, now, traits.timestamp_fault)
        self._fewest = min(_FEWEST_UNITS, round(traits.parallel_groups))
        self._flush, self._round_trip = timers.flush, traits.round_trip
        self._estimator = Estimator(traits)
        self._overruns: deque[float] = deque([1.0] * 100, 100)  # Measured over predicted, for full batches.
        self._caution = 1.0
        self._batch = Batch(0, math.inf)
        self._samples: list[Sample] = []  # One for each span, with the time that its calls took on the host.
        self._pooled: list[Cost] = []  # The span that is still open. Its seconds, like costs, leave out the slowness.
        self._pooled_seconds = self._pool_room = self._pool_below = self._pool_opened = 0.0
        self._limit = self._flush_at = 0.0
        self._is_marked = False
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
        cost = work.cost
        if cost.rest and not first:
            seconds = work.units * cost.seconds  # type: ignore[operator]
            if seconds < self._pool_below and (total := self._pooled_seconds + seconds) < self._pool_room:
                work.submit(0, work.units)
                cost.rest -= 1
                self._pooled_seconds = total
                self._pooled.append(cost)
                return work.units
        self._close_pool()
        if not self._is_marked:
            self._mark()
            return self.perform(work, first)
        return super().perform(work, first)

    def has_room(self, cost: Cost) -> bool:
        self._close_pool()
        return super().has_room(cost)

    def _open(self) -> None:
        self.collect()
        # Reading timestamps can wait for the driver to get through the game's drawing, which is not our time.
        self._start = max(self._start, self._now() - _LONGEST_COLLECTING)
        self._batch, self._samples = Batch(self._start, self._budget), []
        self.stopwatch.begin(self._batch)
        overhead = self._closing + min(self._round_trip, 0.1 * self._budget)
        self._limit = (self._budget * _AIM - overhead) / self._caution
        self._pool_below = (_TINY if self._budget < math.inf else _FLUSH_EVERY) / self._estimator.slowness
        self._pool_room, self._is_marked, self._flush_at = 0.0, False, _FLUSH_EVERY

    def _spent(self) -> float:
        """The device starts only when the host has flushed, so a frame that waits for it pays for both."""
        return self._now() - self._start + max(0.0, self._batch.predicted - self._batch.submitting)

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
        cost = work.cost
        if cost.readings < _TRUSTED_READINGS:
            self._batch.is_guessed = True
        else:
            cost.rest = _RESTS
        start = self._now()
        work.submit(first, count)
        self._end_span(Sample(cost, count, count == work.units, self._now() - start))

    def _close_pool(self) -> None:
        if self._pooled:
            sample = _Pool(Cost(0, self._pooled_seconds), 1, True, self._now() - self._pool_opened, self._pooled)
            self._pooled, self._pooled_seconds, self._is_empty = [], 0.0, False
            self._end_span(sample)

    def _end_span(self, sample: Sample) -> None:
        batch = self._batch
        self._samples.append(sample)
        batch.submitting += sample.seconds
        batch.predicted += sample.count * self.seconds(sample.cost)
        self._mark()

    def _mark(self) -> None:
        batch, self._is_marked = self._batch, True
        self.stopwatch.mark(batch)
        if batch.predicted >= self._flush_at:
            self._flush()
            self._flush_at = batch.predicted + _FLUSH_EVERY
        room = min(self._limit - self._spent(), _FLUSH_EVERY)
        self._pool_room = room / self._estimator.slowness if self.stopwatch.alarm == 1 else 0.0
        self._pool_opened = self._now()

    def _close(self, report: Report | None) -> float:
        self._close_pool()
        batch, spent = self._batch, self._spent()
        if self._samples:
            start = self._now()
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
        for pool in samples:
            # A pool is quicker than its members alone, so it teaches nothing. A slow one has them timed again.
            if isinstance(pool, _Pool) and pool.seconds > 1.2 * self._estimator.seconds(pool.cost):
                for member in pool.members:
                    member.rest = 0
        if alone := [sample for sample in samples if not isinstance(sample, _Pool)]:
            self._estimator.learn(alone)

    def _note_overrun(self, overrun: float) -> None:
        """Aim lower on a device whose times scatter. The worst few may be changes of clock."""
        self._overruns.append(overrun)
        self._caution = min(max(1.0, sorted(self._overruns)[-6] / _SLACK), _MOST_CAUTION)


def make_meter(device: Device, now: Callable[[], float] = time.perf_counter) -> Meter:
    if device.blocks:
        return ClockMeter(device, now)
    return QueueMeter(device, now, device.timers, device.queue)

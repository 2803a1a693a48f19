"""Finding out what queued work took: from timestamps while fences bear them out, and from fences otherwise."""

import logging
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from framefit.inference.devices.timing import Timers, intervals, wrap_bits
from framefit.inference.runtime.meters import Report

_log = logging.getLogger("framefit")

_VERDICTS = 3  # Comparisons in a row that settle whether timestamps are right.
_MOST_HEARINGS = 8  # Watched batches, after which timestamps that nothing has spoken against are believed.
# Batches after an acquittal in which only a gross surprise raises doubt again. Each acquittal doubles them.
_GRACE, _LONGEST_GRACE = 30, 2000
_MOST_UNREAD = 512
_MOST_ALARM = 1024
_SHORTEST_COMPARED = 0.001  # Below this, the cost of fences themselves hides the truth.
_LONGEST_WAIT = 0.25  # For a batch with no budget.
_LONGEST_DRAWING = 0.05  # To wait for, when it is queued ahead of a batch.
_WATCHED_ONE_IN, _WATCHED_BEHIND_DRAWING_ONE_IN = 4, 32


@dataclass(slots=True)
class Batch:
    """The work of one call, in spans that lie between marks. Times are in seconds."""

    start: float
    budget: float
    predicted: float = 0.0
    submitting: float = 0.0  # The host's time inside its spans, which the prediction covers too.
    is_guessed: bool = False  # Some cost in it is hardly known.
    report: Report | None = None
    learn: Callable[[list[float]], None] | None = None  # Takes the times of the first spans, or of all.
    stamps: list[int] = field(default_factory=list)
    fences: list[int] = field(default_factory=list)
    is_watched: bool = False
    watched_seconds: float | None = None
    watched_spans: list[float] = field(default_factory=list)
    blind_seconds: float = 0.0  # The longest pause in watching it, when the system ran something else.
    number: int = 0


class Stopwatch:
    """Every batch ends in a fence, which checks its timestamps without waiting.

    Timestamps that look wrong are doubted: the next batches are also watched, by polling fences against the clock.
    If the two disagree, fences take over for good. Watching keeps the CPU busy, so it is rationed.
    """

    def __init__(self, timers: Timers, now: Callable[[], float], fault: str | None = None) -> None:
        self.fault = fault  # Why timestamps are not used.
        self.lateness = 0  # Batches from the latest one's submission to its timestamps.
        self.alarm = 1.0  # How much slower than it seemed the device is taken to be, until a whole batch is timed.
        self.wrapped_at_bits: int | None = None
        self._timers, self._now = timers, now
        self._unread: deque[Batch] = deque()
        self._is_doubted = self._is_behind_drawing = False
        self._agreements = self._disagreements = self._hearings = 0
        self._grace = _GRACE // 2
        self._batches = 0
        self._last_watched = self._acquitted = -_GRACE

    def begin(self, batch: Batch) -> None:
        self._batches += 1
        batch.number = self._batches
        if self.fault is not None or self._is_doubted:
            pause = _WATCHED_BEHIND_DRAWING_ONE_IN if self._is_behind_drawing else _WATCHED_ONE_IN
            is_due = self.alarm > 1 or batch.number - self._last_watched >= pause
            batch.is_watched = self._is_doubted or (is_due and batch.budget < math.inf)

    def mark(self, batch: Batch) -> None:
        if self.fault is None:
            batch.stamps.append(self._timers.stamp())
        if batch.is_watched or self.fault is not None:
            batch.fences.append(self._timers.fence())

    def end(self, batch: Batch) -> None:
        if not batch.fences:
            batch.fences.append(self._timers.fence())
        self._timers.flush()
        if batch.is_watched or ((batch.is_guessed or self.alarm > 1) and self.fault is not None):
            self._watch(batch)
        if batch.stamps:
            self._unread.append(batch)
        else:
            self._retire(batch, None)

    def collect(self) -> None:
        """Take in the timestamps that have come."""
        while self._unread:
            batch = self._unread[0]
            times = self._timers.read(batch.stamps)
            if times is None and self.fault is None:
                if len(self._unread) <= _MOST_UNREAD or not self._is_done(batch):
                    return
                self._give_up("timestamps stopped coming")
            self._unread.popleft()
            self._retire(batch, self._take(batch, times) if times and self.fault is None else None)

    def _retire(self, batch: Batch, seconds: float | None) -> None:
        self._drop_fences(batch)
        batch.learn = None
        if batch.report is not None:
            batch.report(max(batch.predicted, batch.watched_seconds or 0) if seconds is None else seconds)

    def _take(self, batch: Batch, times: list[int]) -> float | None:
        """Learn from a batch's timestamps and return their total, if they can be believed."""
        self.lateness = self._batches - batch.number
        durations = intervals(times)
        total = sum(durations)
        if times[-1] == 0 or total > 1.1 * (self._now() - batch.start) + _SHORTEST_COMPARED:
            self._disagree("timestamps gave more time than had passed" if times[-1] else "timestamps read zero")
            return None
        if times[-1] < times[0]:
            self.wrapped_at_bits = wrap_bits(times[0])
        if batch.is_watched:  # Either kind of reading can come too early, so the longer one counts.
            if batch.learn is not None and batch.watched_seconds is not None:
                batch.learn(durations if total > batch.watched_seconds else batch.watched_spans)
            return self._compare(total, batch)
        if batch.predicted > _SHORTEST_COMPARED / 10:
            if self._is_doubted or self._is_suspect(batch, total):
                self._is_doubted = True
                return None
            self._disagreements = 0
        if batch.learn is not None:
            batch.learn(durations)
        return total

    def _is_suspect(self, batch: Batch, total: float) -> bool:
        """Too good to be true, or over while its fence says that the work is not."""
        in_grace = batch.number - self._acquitted < self._grace
        speedup = 200 if batch.is_guessed else 20 if in_grace else 2.5
        if batch.predicted > max(speedup * max(total, batch.submitting), _SHORTEST_COMPARED):
            return True
        return not in_grace and not self._is_done(batch)

    def _is_done(self, batch: Batch) -> bool:
        return not batch.fences or self._timers.fence_passed(batch.fences[-1])

    def _compare(self, stamped: float, batch: Batch) -> float | None:
        watched = batch.watched_seconds
        self._hearings += 1
        if watched is None or batch.blind_seconds > max(watched / 4, _SHORTEST_COMPARED / 2):
            if self._is_doubted and self._hearings >= _MOST_HEARINGS and not self._disagreements:
                self._acquit()
            return None
        if watched > max(2 * stamped, _SHORTEST_COMPARED):
            self._disagree(f"timestamps gave {stamped / watched:.0%} of the time that fences did")
            return None
        if self._is_doubted and (watched > _SHORTEST_COMPARED or not self._disagreements):
            self._agreements, self._disagreements = self._agreements + 1, 0
            if self._agreements >= _VERDICTS:
                self._acquit()
        return stamped

    def _acquit(self) -> None:
        self._is_doubted, self._agreements, self._hearings, self.alarm = False, 0, 0, 1.0
        self._acquitted, self._grace = self._batches, min(2 * self._grace, _LONGEST_GRACE)

    def _disagree(self, how: str) -> None:
        self._is_doubted = True
        self._agreements, self._disagreements = 0, self._disagreements + 1
        if self._disagreements >= _VERDICTS:
            self._give_up(how)

    def _give_up(self, fault: str) -> None:
        self.fault, self._is_doubted = fault, False
        _log.info("Budgets are now timed by fences, because %s.", fault)

    def _watch(self, batch: Batch) -> None:
        """Poll for as long as the budget, counted from when the device reaches the batch."""
        began = polled = self._now()
        times: list[float] = []
        deadline = began + _LONGEST_DRAWING
        while len(times) < len(batch.fences):
            now = self._now()
            batch.blind_seconds, polled = max(batch.blind_seconds if times else 0, now - polled), now
            if self._timers.fence_passed(batch.fences[len(times)]):
                if not times:
                    deadline = batch.start + min(batch.budget, _LONGEST_WAIT) + now - began
                times.append(now)
            elif now < deadline:
                self._timers.pause()
            else:
                break
        self._last_watched = batch.number
        self._is_behind_drawing = not times or times[0] - began > 0.25 * batch.budget
        is_cut_short = len(times) < len(batch.fences)
        self._drop_fences(batch)
        if not times:
            return
        durations = [end - start for start, end in pairwise(times)]
        batch.watched_seconds = (now if is_cut_short else times[-1]) - times[0]
        # Of a batch that outlasted the watch, it is known only that it was too long. So the next is made to fit.
        overran = is_cut_short and batch.watched_seconds > batch.predicted
        self.alarm = min(2 * self.alarm, _MOST_ALARM) if overran else 1.0
        batch.watched_spans = durations
        if batch.learn is not None and (not batch.stamps or batch.watched_seconds > batch.predicted / 2):
            batch.learn(durations)
            batch.learn = None

    def _drop_fences(self, batch: Batch) -> None:
        while batch.fences:
            self._timers.drop_fence(batch.fences.pop())

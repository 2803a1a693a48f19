"""The device's time for drawing."""

from collections import deque
from collections.abc import Callable

from framefit.inference.embedding import Gpu, Report, intervals

_MOST_UNREAD = 64


class DrawingTimer:
    """Times stretches of drawing. On a queue it reads timestamps when they have arrived, and never waits for them."""

    def __init__(self, gpu: Gpu, now: Callable[[], float]) -> None:
        self._gpu, self._now = gpu, now
        self._timers = gpu.timers
        self._unread: deque[tuple[list[int], Report]] = deque()
        self._report: Report | None = None
        self._stamp: int | None = None
        self._start = 0.0

    @property
    def is_running(self) -> bool:
        return self._report is not None

    def start(self, report: Report) -> None:
        self._report, self._start = report, self._now()
        self._stamp = None if self._gpu.blocks or len(self._unread) >= _MOST_UNREAD else self._timers.stamp()

    def stop(self) -> None:
        report, self._report = self._report, None
        if report is None:
            return
        if self._gpu.blocks:  # Such a device is this CPU, and it draws when it is told to finish.
            self._gpu.submit_queued()
            report(self._now() - self._start)
        elif self._stamp is not None:
            self._unread.append(([self._stamp, self._timers.stamp()], report))

    def collect(self) -> None:
        while self._unread and (times := self._timers.read(self._unread[0][0])) is not None:
            self._unread.popleft()[1](intervals(times)[0])

"""Time as scripts see it, and the pacing of frames."""

import math
import time
from dataclasses import dataclass

from framefit.inference.errors import InputError


class Clock:
    """The real clock, in seconds. Give an `App` a subclass to drive its time yourself."""

    # A sleep can run long, so the last of a wait is spent spinning.
    _SPIN_SECONDS = 0.0005

    def now(self) -> float:
        return time.perf_counter()

    def wait_until(self, moment: float) -> None:
        if (seconds := moment - self.now() - self._SPIN_SECONDS) > 0:
            time.sleep(seconds)
        while self.now() < moment:
            pass


@dataclass
class Time:
    """The current frame's time, in seconds. Scripts may set `scale`, `fixed_delta` and `max_delta`."""

    frame: int = 0  # The first frame is 1.
    delta: float = 0.0
    elapsed: float = 0.0
    unscaled_delta: float = 0.0
    scale: float = 1.0
    fixed_delta: float = 1 / 50
    max_delta: float = 0.25  # A longer frame counts as this long, which caps the fixed steps that catch up.
    _unstepped: float = 0.0

    def _begin_frame(self, seconds: float) -> int:
        """Move on by one frame, and return how many fixed steps are due."""
        if self.fixed_delta <= 0 or self.scale < 0:
            raise InputError(f"Time needs fixed_delta > 0 and scale >= 0, not {self.fixed_delta} and {self.scale}.")
        self.frame += 1
        self.unscaled_delta = seconds
        self.delta = min(seconds, self.max_delta) * self.scale
        self.elapsed += self.delta
        self._unstepped += self.delta
        steps = int(self._unstepped / self.fixed_delta + 1e-9)
        self._unstepped -= steps * self.fixed_delta
        return steps


class Pacer:
    """Holds a frame rate with deadlines, so that small errors do not add up."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._deadline = -math.inf

    def wait(self, period: float) -> None:
        now = self._clock.now()
        # A late frame starts the schedule again: catching up would show as a burst of short frames.
        self._deadline = max(self._deadline + period, now)
        self._clock.wait_until(self._deadline)

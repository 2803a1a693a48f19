"""Time as scripts see it, and the pacing of frames."""

import math
import time
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

from framefit.engine.core.spelling import suggestion
from framefit.inference import InputError

_SETTINGS = ("scale", "fixed_delta", "max_delta")

_MOST_FIXED_STEPS = 1_000_000  # In one frame.
_LEAST_SPIN_SECONDS = 0.0005
_MOST_OVERSLEEP_SECONDS = 0.004  # Any more is a stall, and spinning for it would starve other threads.
_SLEEPS_REMEMBERED = 16


class Clock:
    """The real clock. To drive an app's time yourself, as in a test, give `App` a subclass with both methods."""

    now = staticmethod(time.perf_counter)  # With no call in between: the profiler reads it for every script.
    """Give the time in seconds, from any starting point."""

    def wait_until(self, moment: float) -> None:
        """Return when `now` has reached `moment`.

        A sleep can run long, so it is cut short by as much as recent ones overran, and the rest is spun. To save power,
        macOS lets a sleep overrun by an eighth or a quarter of its length.
        """
        if (spare := moment - (start := self.now()) - _LEAST_SPIN_SECONDS) > 0:
            # The upper quartile, which leaves out the odd stall.
            usual = sorted(self._oversleeps)[len(self._oversleeps) * 3 // 4]
            overslept = 0.0  # A wait with no sleep counts as this, so that sleeping is soon tried again.
            if (seconds := spare - usual) > 0:
                time.sleep(seconds)
                overslept = self.now() - start - seconds
            self._oversleeps.append(min(max(overslept, 0.0), _MOST_OVERSLEEP_SECONDS))
        while self.now() < moment:
            pass

    @cached_property
    def _oversleeps(self) -> deque[float]:
        """Made at its first use, since a subclass need not call `__init__`."""
        return deque([0.0] * _SLEEPS_REMEMBERED, _SLEEPS_REMEMBERED)


@dataclass
class Time:
    """The time of the current frame, in seconds. You get it as `app.time`, or as `self.time` in a component."""

    frame: int = 0
    """The number of this frame. The first is 1."""
    delta: float = 0.0
    """The time since the last frame, times `scale`. Inside `fixed_update` it equals `fixed_delta`."""
    elapsed: float = 0.0
    """The sum of every frame's `delta` so far."""
    unscaled_delta: float = 0.0
    """The real time since the last frame, which ignores `scale` and `max_delta`."""
    unscaled_elapsed: float = 0.0
    """The real time since the first frame."""
    scale: float = 1.0
    """How fast the game's time goes. Set it to 0 to pause."""
    fixed_delta: float = 1 / 50
    """The time between two calls of `fixed_update`. You can set it."""
    max_delta: float = 0.25
    """A longer frame counts as this long, which caps the fixed steps that catch up. You can set it."""
    _unstepped: float = 0.0

    def __setattr__(self, name: str, value: float) -> None:
        if name not in self.__dataclass_fields__:
            raise InputError(f"time has no {name!r}.{suggestion(name, _SETTINGS)}")
        if name in _SETTINGS:
            check_seconds(f"time.{name}", value)
            if not value and name != "scale":
                raise InputError(f"time.{name} is above 0. To pause, set time.scale to 0.")
        super().__setattr__(name, value)

    @property
    def fixed_fraction(self) -> float:
        """How far this frame is from the last fixed step to the next, for smoothing what those steps move."""
        return min(max(self._unstepped / self.fixed_delta, 0.0), 1.0)

    def _begin_frame(self, seconds: float) -> int:
        """Move on by one frame, and return how many fixed steps are due."""
        self.frame += 1
        self.unscaled_delta = seconds
        self.unscaled_elapsed += seconds
        delta = min(seconds, self.max_delta) * self.scale
        if delta > _MOST_FIXED_STEPS * self.fixed_delta:
            raise InputError(
                f"With time.scale {self.scale} and time.fixed_delta {self.fixed_delta}, "
                f"this frame would take over {_MOST_FIXED_STEPS:,} fixed steps."
            )
        self.delta = delta
        self.elapsed += self.delta
        self._unstepped += self.delta
        steps = int(self._unstepped / self.fixed_delta + 1e-9)
        self._unstepped -= steps * self.fixed_delta
        return steps


advance_time = Time._begin_frame  # noqa: SLF001  Only the app moves time on.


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


def check_seconds(what: str, value: float) -> float:
    if not (isinstance(value, Real) and 0 <= value < math.inf):
        raise InputError(f"{what} is a finite number from 0 up, not {value!r}.")
    return value

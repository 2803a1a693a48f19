"""The One Euro filter of Casiez, Roussel and Vogel (2012)."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from framefit.engine.core.checks import checked_array, checked_number
from framefit.inference import InputError

Floats = NDArray[np.float64]


class OneEuroFilter:
    """Steadies values that are at rest, and keeps up with those that move. Each element is filtered by itself.

    Call it with an array and the seconds since the last call. Its cutoff, in hertz, is `min_cutoff` plus `beta` times
    the speed, which is itself filtered at `speed_cutoff`. Lower `min_cutoff` until a still object stops shaking, and
    then raise `beta` until a moving one stops lagging.
    """

    def __init__(self, min_cutoff: float = 1.0, beta: float = 0.0, speed_cutoff: float = 1.0) -> None:
        self.min_cutoff, self.beta, self.speed_cutoff = min_cutoff, beta, speed_cutoff
        self._check()
        self.reset()

    def reset(self) -> None:
        """Forget the past. The next values pass unchanged, and may have another shape."""
        self._last: tuple[Floats, Floats] | None = None  # The values and their speeds.

    def __call__(self, values: ArrayLike, seconds: float, scale: float = 1.0) -> Floats:
        """Filter new values, `seconds` after the last ones. @public

        Speed is counted in units of `scale`, such as an object's width, a second. An element that is not finite passes
        through, and starts afresh with its next value.
        """
        self._check()
        new = checked_array("A filter's values", values, np.float64)
        if checked_number("A filter's seconds", seconds) < 0 or checked_number("A filter's scale", scale) <= 0:
            raise InputError(f"A filter takes seconds from 0 up and a scale above 0, not {seconds} and {scale}.")
        old, speed = self._last or (new, np.zeros_like(new))
        if old.shape != new.shape:
            raise InputError(f"This filter has had values of shape {old.shape}, and now {new.shape}. Reset it first.")
        is_known = np.isfinite(old) & np.isfinite(new)
        step = np.subtract(new, old, out=np.zeros_like(new), where=is_known)
        if seconds:
            speed = np.where(is_known, speed + _share(self.speed_cutoff, seconds) * (step / seconds - speed), 0)
        moved = old + _share(self.min_cutoff + self.beta * np.abs(speed) / scale, seconds) * step
        self._last = np.where(is_known, moved, new), speed
        return self._last[0].copy()

    def _check(self) -> None:
        for name in ("min_cutoff", "speed_cutoff"):
            if checked_number(f"A filter's {name}", value := getattr(self, name)) <= 0:
                raise InputError(f"A filter's {name} is above 0, not {value}.")
        if checked_number("A filter's beta", self.beta) < 0:
            raise InputError(f"A filter's beta is 0 or more, not {self.beta}.")


def _share(cutoff: float | Floats, seconds: float) -> float | Floats:
    """How much of the way to a new value a low-pass filter goes in that time."""
    angle = math.tau * cutoff * seconds
    return angle / (1 + angle)

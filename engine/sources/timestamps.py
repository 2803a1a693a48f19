"""From the time stamps that files really have to times that start at zero and never go back."""

_JITTER_SECONDS = 0.1  # A longer step back is a new clock, as where two recordings were joined.
_GAP_SECONDS = 10.0  # So is a longer gap, in a broadcast. In other files it is a picture that stands still.


class Timestamps:
    def __init__(self) -> None:
        self._start = self._end = 0.0  # Of the frame before.
        self._stamp: float | None = None
        self._offset: float | None = None

    def place(self, stamp: float | None, period: float, following: float | None, can_jump: bool) -> float:
        """When a frame is due. `following` is the stamp of the next, which tells a stray stamp from a new clock."""
        if stamp is None or stamp == self._stamp or self._is_stray(stamp, following):
            seconds = self._end
        else:
            seconds = self._end if self._offset is None else stamp + self._offset
            if seconds < self._start - _JITTER_SECONDS or (can_jump and seconds > self._end + _GAP_SECONDS):
                seconds = self._end
            self._stamp, self._offset = stamp, seconds - stamp
        self._start = max(seconds, self._start)
        self._end = self._start + period
        return self._start

    def _is_stray(self, stamp: float, following: float | None) -> bool:
        if self._stamp is None or following is None or following <= self._stamp:
            return False
        return not self._stamp - _JITTER_SECONDS <= stamp <= following + _JITTER_SECONDS

"""What to expect of a frame's time, from the frames before: for sharing a budget, for following, and to spare."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager


class Upkeep:
    """The seconds that a frame spends on visiting its claimants. `now` stands still while a claimant is charged."""

    _LEARNING = 0.2

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._since: float | None = None
        self._counted = self._at_last_grant = 0.0
        self._usual_rest = 0.0  # This comes after a frame's last grant, so it has to be foreseen.

    @contextmanager
    def counting(self, is_on: bool) -> Iterator[None]:
        was_on = self._since is not None
        self._switch(is_on)
        try:
            yield
        finally:
            self._switch(was_on)

    def expected(self) -> float:
        """It gives the whole frame's, if the next grant were the last."""
        return self._so_far() + self._usual_rest

    def note_grant(self) -> None:
        self._at_last_grant = self._so_far()

    def end_frame(self) -> None:
        # A stall of the machine says nothing about the next frame, so one frame counts for at most two.
        rest = min(self._counted - self._at_last_grant, 2 * self._usual_rest + 0.0005)
        self._usual_rest += self._LEARNING * (rest - self._usual_rest)
        self._counted = self._at_last_grant = 0.0

    def _so_far(self) -> float:
        return self._counted + (0.0 if self._since is None else max(0.0, self._now() - self._since))

    def _switch(self, is_on: bool) -> None:
        self._counted, self._since = self._so_far(), self._now() if is_on else None


class FollowingTime:
    """The seconds that one claimant spends on following its source."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.spent = self._last = 0.0
        self.on_places = self._last_on_places = 0.0  # The part of that in which scripts moved points and boxes.
        self.frames_over = 0  # In a row, in which it took more than a budget has for it.

    @property
    def due(self) -> float:
        """What this frame will come to. Scripts move their points and boxes after the model has had its turn."""
        return self.spent + max(0.0, self._last_on_places - self.on_places)

    def end_frame(self) -> float:
        """It gives what to expect of the next frame. A video may move in every other one only."""
        self._last_on_places, self.on_places = self.on_places, 0.0
        foreseen, self._last, self.spent = max(self.spent, self._last), self.spent, 0.0
        return foreseen


class SpareTime:
    """What `Budget.auto` may use: the frame's period, less the game's work on the CPU and GPU, in seconds."""

    _USABLE = 0.88  # The rest is for what varies from frame to frame.
    _LEAST = 0.00025  # So that a model still creeps on beside a game that misses every frame by itself.
    _RECOVERY = 0.1
    _BACK_OFF, _CREEP_BACK = 0.1, 0.0003  # Shares of the period, for each frame that is missed and each that is not.

    def __init__(self) -> None:
        self._game: float | None = None
        self._unseen = 0.0
        self._usual_arrival: dict[Hashable, float] = {}

    def at(self, point: Hashable, game_so_far: float, period: float) -> float:
        """A game that reaches this point later than in the last frame is already heavier, and counts at once."""
        delay = max(0.0, game_so_far - self._usual_arrival.get(point, game_so_far))
        self._usual_arrival[point] = game_so_far
        game = period / 2 if self._game is None else self._game
        return max(self._LEAST, self._USABLE * period - max(game + delay, game_so_far) - self._unseen)

    def note_pace(self, missed_unexplained: bool, period: float) -> None:
        """A frame that is missed though the CPU was in time shows work on the GPU that no timer saw."""
        step = self._BACK_OFF if missed_unexplained else -self._CREEP_BACK
        self._unseen = min(max(0.0, self._unseen + step * period), period)

    def end_frame(self, game: float, period: float) -> None:
        game = min(game, period)  # A long stall says no more than a short one, and would take longer to forget.
        self._game = game if self._game is None else max(game, self._game + self._RECOVERY * (game - self._game))

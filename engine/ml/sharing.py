"""Dividing one amount a frame among several claimants, and working out what a frame has to spare."""

from collections.abc import Hashable, Mapping

_LOWEST_WEIGHT = 1 / 16


class Quota:
    """Each step down in priority gets a quarter as much, down to a sixteenth. What one leaves, the next can use.

    A share too small to be worth submitting is saved up over several frames, so nobody starves.
    """

    def __init__(self, smallest_grant: float) -> None:
        self._smallest = smallest_grant
        self._credit: dict[Hashable, float] = {}
        self._needs: dict[Hashable, float] = {}
        self._idle_frames: dict[Hashable, int] = {}
        self._shares: dict[Hashable, float] | None = None
        self._used = 0.0

    def grant(self, who: Hashable, total: float, priorities: Mapping[Hashable, float]) -> float:
        """What `who` may use now. `priorities` has everyone who will want some of `total` in this frame."""
        if self._shares is None:
            self._shares = self._divide(total, priorities)
        left, own = total - self._used, self._shares.pop(who, 0.0)
        granted = max(min(own, left), left - sum(self._shares.values()))
        return granted if granted >= min(self._smallest, total / 2) - 1e-12 else 0.0

    def charge(self, who: Hashable, amount: float) -> None:
        self._used += amount
        if who in self._credit and amount > 0:
            self._credit[who], self._idle_frames[who] = max(0.0, self._credit[who] - amount), 0

    def note_need(self, who: Hashable, amount: float | None) -> None:
        """A whole run fitted in `amount`, so more would be wasted. None lifts that."""
        if amount is None:
            self._needs.pop(who, None)
        else:
            self._needs[who] = 1.5 * amount + self._smallest

    def end_frame(self) -> None:
        self._shares, self._used = None, 0.0

    def _divide(self, total: float, priorities: Mapping[Hashable, float]) -> dict[Hashable, float]:
        ranks = sorted(set(priorities.values()), reverse=True)
        weights = {who: max(0.25 ** ranks.index(priority), _LOWEST_WEIGHT) for who, priority in priorities.items()}
        earned: dict[Hashable, float] = {}
        for who in sorted(weights, key=lambda who: self._needs.get(who, total) / weights[who]):
            rest = sum(weight for other, weight in weights.items() if other not in earned)
            earned[who] = min(self._needs.get(who, total), (total - sum(earned.values())) * weights[who] / rest)
        self._credit = {who: min(total, self._credit.get(who, 0.0) + amount) for who, amount in earned.items()}
        self._idle_frames = {who: self._idle_frames.get(who, 0) + 1 for who in weights}
        self._needs = {who: need for who, need in self._needs.items() if who in weights}
        shares, left, smallest = {}, total, min(self._smallest, total)
        for who in sorted(weights, key=lambda who: (-self._idle_frames[who], weights[who])):
            share = min(self._credit[who], max(earned[who], smallest), left)
            if share >= smallest - 1e-12:
                shares[who] = share
                left -= share
        return shares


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

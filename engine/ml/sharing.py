"""Dividing one amount a frame among several claimants."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from operator import attrgetter

MOST_SET_ASIDE = 0.75  # All claimants together lose no more of a total to following, or their models would never end.
_LOWEST_WEIGHT = 1 / 16
_PATIENCE = 4  # After so many frames with no work, the first in turn has its share even if nothing is left.

Priorities = Callable[[], Mapping[Hashable, float]]


@dataclass(slots=True)
class _Claim:
    who: Hashable
    weight: float = 1.0
    need: float | None = None  # It can use no more than this in a frame.
    modesty: float = 0.0  # This is its need for its weight. The least is served first, so others get what it leaves.
    earned: float = 0.0  # In this frame.
    credit: float = 0.0
    turn: int = 0  # It falls in each frame without work, and the lowest goes first.


class Quota:
    """Each step down in priority gets a quarter as much, down to a sixteenth. What one leaves, the next can use.

    A share too small to be worth submitting is saved up over several frames, so nobody starves.
    """

    def __init__(self, smallest_grant: float) -> None:
        self._smallest = smallest_grant
        self._claims: dict[Hashable, _Claim] = {}
        self._shares: dict[Hashable, float] | None = None
        self._used = self._promised = self._all_aside = 0.0
        self._aside: dict[Hashable, float] = {}
        self._most_overdue: Hashable = None
        self.is_shared = False  # It has several claimants.
        self.is_crowded = False  # It has more claimants than smallest grants, so they take turns.

    def offer(self, who: Hashable, total: float, priorities: Priorities) -> float:
        """What `who` could use now. `priorities` gives all who want some of `total`, and is called once a frame."""
        total -= min(self._all_aside, MOST_SET_ASIDE * total)
        if self._shares is None:
            self._shares = self._divide(total, priorities())
            self._promised = sum(self._shares.values())
        left, own = total - self._used, self._shares.get(who, 0.0)
        offered = max(self._within_reach(who, own, left), left - (self._promised - own))
        return offered if offered >= min(self._smallest, total / 2) - 1e-12 else 0.0

    def grant(self, who: Hashable, total: float, priorities: Priorities) -> float:
        """The offer, which is then no longer kept for `who`."""
        granted = self.offer(who, total, priorities)
        self._promised -= self._shares.pop(who, 0.0) if self._shares else 0.0
        return granted

    def has_share(self, who: Hashable) -> bool:
        return self._shares is None or who in self._shares

    def charge(self, who: Hashable, amount: float) -> None:
        self._used += amount
        if (claim := self._claims.get(who)) is not None and amount > 0:
            claim.credit, claim.turn = max(0.0, claim.credit - amount), 0

    def set_aside(self, who: Hashable, amount: float) -> None:
        """That much of this frame goes to following for `who`, in place of what was foreseen."""
        self._all_aside += amount - self._aside.get(who, 0.0)
        self._aside[who] = amount

    def note_need(self, who: Hashable, amount: float | None) -> None:
        """A whole run fitted in `amount`, so more would be wasted. None lifts that."""
        self._claims.setdefault(who, _Claim(who)).need = None if amount is None else 1.5 * amount + self._smallest

    def end_frame(self) -> None:
        self._shares, self._used, self._all_aside = None, 0.0, 0.0
        self._aside.clear()

    def _within_reach(self, who: Hashable, own: float, left: float) -> float:
        """How much of its share it can have. Those who are asked last would otherwise pay for every overrun."""
        if not (own and self._shares):
            return min(0.0, left)
        turn = self._claims[who].turn
        if who is self._most_overdue:
            return own
        return min(own, left - sum(share for other, share in self._shares.items() if self._claims[other].turn < turn))

    def _divide(self, total: float, priorities: Mapping[Hashable, float]) -> dict[Hashable, float]:
        self.is_shared = len(priorities) > 1
        self.is_crowded = len(priorities) > max(1, total / self._smallest)
        ranks = {priority: rank for rank, priority in enumerate(sorted(set(priorities.values()), reverse=True))}
        weights = {priority: max(0.25**rank, _LOWEST_WEIGHT) for priority, rank in ranks.items()}
        known, self._claims, rest = self._claims, {}, 0.0
        for who, priority in priorities.items():
            claim = self._claims[who] = known.get(who) or _Claim(who)
            claim.weight = weights[priority]
            claim.modesty = (total if claim.need is None else claim.need) / claim.weight
            claim.turn -= 1
            rest += claim.weight
        left = total
        for claim in sorted(self._claims.values(), key=attrgetter("modesty")):
            earned = left * claim.weight / rest
            claim.earned = earned = earned if claim.need is None or earned < claim.need else claim.need
            claim.credit = total if claim.credit + earned > total else claim.credit + earned
            left, rest = left - earned, rest - claim.weight
        shares, left, smallest = {}, total, min(self._smallest, total)
        for claim in sorted(self._claims.values(), key=attrgetter("turn", "weight")):
            share = min(claim.credit, max(claim.earned, smallest), left)
            if share >= smallest - 1e-12:
                shares[claim.who] = share
                left -= share
                if left < smallest - 1e-12:
                    break
        first = next(iter(shares), None)
        self._most_overdue = first if self.is_shared and shares and self._claims[first].turn < -_PATIENCE else None
        return shares

"""How much of a frame a model may have."""

import math
from dataclasses import dataclass, field
from numbers import Real

from framefit.inference import InputError
from framefit.inference.embedding import check_limits, checked_flag


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Says how much of each frame a model may have, as in `Budget(ms=4)` or `Budget.auto()`.

    With both `ms` and `layers`, a frame's work stops at whichever limit comes first.
    """

    ms: float | None = None
    """The milliseconds that it may have in each frame. For an automatic budget, this is the most."""
    layers: int | None = None
    """The number of fused layers that it may run in each frame, whatever they cost."""
    is_auto: bool = field(default=False)
    """Whether it takes what the game leaves of each frame. `auto` makes such a budget."""
    min_ms: float | None = None
    """The least that an automatic budget gives."""

    def __post_init__(self) -> None:
        check_limits(self.ms, self.layers)
        checked_flag("is_auto", self.is_auto)
        if self.ms is None and self.layers is None and not self.is_auto:
            raise InputError("A budget needs ms or layers. For no limit, use None instead of a budget.")
        if self.min_ms is not None:
            if not (isinstance(self.min_ms, Real) and 0 <= self.min_ms < math.inf):
                raise InputError(f"min_ms is a number from 0 up, not {self.min_ms!r}.")
            if not self.is_auto:
                raise InputError("min_ms needs an automatic budget: Budget.auto(min_ms=), or is_auto = true in a file.")
            if self.ms is not None and self.min_ms > self.ms:
                raise InputError(f"min_ms is {self.min_ms}, which is more than the most, {self.ms} ms.")

    @classmethod
    def auto(cls, max_ms: float | None = None, *, min_ms: float | None = None) -> "Budget":
        """Make a budget that takes what the game leaves of each frame, up to `max_ms`.

        All the components that have such a budget share that time. Runs and loading get at least `min_ms`, even if the
        frame then misses its deadline.
        """
        return cls(ms=max_ms, is_auto=True, min_ms=min_ms)


def checked_budget(budget: Budget | None) -> Budget | None:
    if not isinstance(budget, Budget | None):
        raise InputError(f"A budget is a Budget, such as Budget(ms=4), or None. It cannot be {budget!r}.")
    return budget

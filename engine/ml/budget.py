"""How much of a frame a model may have."""

import math
from dataclasses import dataclass, field
from numbers import Real

from framefit.inference import InputError
from framefit.inference.embedding import check_limits, checked_flag


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Milliseconds a frame, or layers a frame, or whichever of the two ends first."""

    ms: float | None = None
    layers: int | None = None
    is_auto: bool = field(default=False)
    min_ms: float | None = None  # An automatic budget gives at least this.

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
        """Whatever the frame has left before its deadline, shared by all the components that ask for it.

        Runs and loading get at least `min_ms`, even if the frame then misses its deadline.
        """
        return cls(ms=max_ms, is_auto=True, min_ms=min_ms)


def checked_budget(budget: Budget | None) -> Budget | None:
    if not isinstance(budget, Budget | None):
        raise InputError(f"A budget is a Budget, such as Budget(ms=4), or None. It cannot be {budget!r}.")
    return budget

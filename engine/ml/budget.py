"""How much of a frame a model may have."""

from dataclasses import dataclass, field

from framefit.inference import InputError
from framefit.inference.embedding import check_limits, checked_flag


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Milliseconds a frame, or layers a frame, or whichever of the two ends first."""

    ms: float | None = None
    layers: int | None = None
    is_auto: bool = field(default=False)

    def __post_init__(self) -> None:
        check_limits(self.ms, self.layers)
        checked_flag("is_auto", self.is_auto)
        if self.ms is None and self.layers is None and not self.is_auto:
            raise InputError("A budget needs ms or layers. For no limit, use None instead of a budget.")

    @classmethod
    def auto(cls, max_ms: float | None = None) -> "Budget":
        """Whatever the frame has left before its deadline, shared by all the components that ask for it."""
        return cls(ms=max_ms, is_auto=True)


def checked_budget(budget: Budget | None) -> Budget | None:
    if not isinstance(budget, Budget | None):
        raise InputError(f"A budget is a Budget, such as Budget(ms=4), or None. It cannot be {budget!r}.")
    return budget

"""A run is a sequence of these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from framefit.inference.compiler.plan import Dispatch

TRANSFER_ELEMENTS = 1 << 14


class Pending(Protocol):
    """A value on its way, from the GPU or from a thread."""

    def done(self) -> bool: ...

    def result(self) -> Any: ...


@dataclass(eq=False, slots=True)
class Cost:
    """What one unit of some work takes. It outlives runs, and a meter keeps it current."""

    effort: float  # In operations, for the first guess.
    seconds: float | None = None
    doubt: float = 0.0  # The variance of its logarithm, for the estimator.
    readings: int = 0  # How often a queue's meter has timed it alone.
    rest: int = 0  # How many more times that meter may time it along with its neighbours.


@dataclass(eq=False, slots=True)
class Work:
    """Something that takes a frame's time, in units that can be done in any number of slices."""

    submit: Callable[[int, int], object]  # From this unit, this many.
    cost: Cost
    units: int = 1
    urgent: bool = False  # Done even over the budget: capturing an input cannot wait.
    dispatch: Dispatch | None = None  # Set if the units are its work groups.


@dataclass(eq=False, slots=True)
class Reservation:
    """Keeps room in this frame's budget for something that is done later in the frame."""

    cost: Cost


@dataclass(eq=False, slots=True)
class Dependency:
    pending: Pending
    is_input: bool = False  # Nothing has started until it comes.


@dataclass(eq=False, slots=True)
class LayerStart:
    label: str


@dataclass(eq=False, slots=True)
class Handover:
    """Gives a whole run to a thread. `start` is told whether the run has had a limit of time or layers."""

    start: Callable[[bool], object]


# A plain call takes no time worth counting.
Command = Work | Reservation | Dependency | LayerStart | Handover | Callable[[], object]


def transfer_cost() -> Cost:
    """For `Memory.receive`, which may go in units of `TRANSFER_ELEMENTS`."""
    return Cost(8 * TRANSFER_ELEMENTS)


def whole(action: Callable[[], object], cost: Cost, urgent: bool = False) -> Work:
    """Work that cannot be cut."""
    return Work(lambda first, count: action(), cost, urgent=urgent)

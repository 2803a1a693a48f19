"""Long work as a generator of short steps, so that a frame loop can spread it out."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from framefit.inference.base.collector import Uncounted

T = TypeVar("T")

# Yields the share that is done, from 0 to 1, after each step.
Steps = Generator[float, None, T]

_BATCH = 128  # Nodes, values or layers. A light pass over so many takes a millisecond or less.


@dataclass
class Turn:
    """One frame's share of some steps."""

    is_waiting: bool = False  # The last step found nothing to do, so the next belongs in a later frame.


_turn: ContextVar[Turn | None] = ContextVar("turn", default=None)
_uncounted = Uncounted()


@contextmanager
def taking_turn(paced: bool = True) -> Iterator[Turn]:
    """Steps that are taken in a paced turn may hand work to a helper. All others do their work themselves."""
    turn = Turn()
    token = _turn.set(turn if paced else None)
    try:
        with _uncounted.allocating() if paced else nullcontext():
            yield turn
    finally:
        _turn.reset(token)


def is_paced() -> bool:
    """Whether the current step is a frame's. It can change from one step to the next."""
    return _turn.get() is not None


def idle_until(done: Callable[[], bool], share: float = 0.0) -> Steps[None]:
    """Let frames pass until something is done. This ends at once for a caller that blocks, which so never spins."""
    while (turn := _turn.get()) is not None and not done():
        turn.is_waiting = True
        yield share


def end_turn(share: float = 0.0) -> Steps[None]:
    """Leave the rest to a later frame, after a step whose cost the clock did not see."""
    if (turn := _turn.get()) is not None:
        turn.is_waiting = True
        yield share


def complete(steps: Steps[T]) -> T:
    """Do all the steps now."""
    token = _turn.set(None)
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        _turn.reset(token)


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    """For a pass over a whole model, which takes a step for each batch."""
    rest = iter(items)
    while batch := list(islice(rest, _BATCH)):
        yield batch


def gathered(items: Iterable[T], share: float = 0.0) -> Steps[list[T]]:
    """`list(items)` in steps. It counts what comes out, so `items` should leave little out."""
    found = []
    for batch in batches(items):
        found += batch
        yield share
    return found


def portion(steps: Steps[T], start: float, end: float) -> Steps[T]:
    """The same steps, as the part of a larger job that lies between two shares."""
    while True:
        try:
            share = next(steps)
        except StopIteration as stop:
            result: T = stop.value
            return result
        yield start + share * (end - start)

"""Long work as a generator of short steps, so that a frame loop can spread it out."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

# Yields the share that is done, from 0 to 1, after each step.
Steps = Generator[float, None, T]


def complete(steps: Steps[T]) -> T:
    """Do all the steps now."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            result: T = stop.value
            return result


def portion(steps: Steps[T], start: float, end: float) -> Steps[T]:
    """The same steps, as the part of a larger job that lies between two shares."""
    while True:
        try:
            share = next(steps)
        except StopIteration as stop:
            result: T = stop.value
            return result
        yield start + share * (end - start)

"""What is recorded about one frame."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Kind = Literal["phase", "script", "scope", "model", "readback", "gc", "drawing"]
Outcome = Literal["running", "finished", "cancelled", "failed"]
# A name, a kind, and a start and an end in seconds.
Span = tuple[str, Kind, float, float]
T = TypeVar("T")

MOST_SPANS_A_FRAME = 10_000


class Column(IntEnum):
    """A frame's row of figures. Times are in milliseconds."""

    FRAME = 0  # From the last present to this one.
    WORK = 1  # The same, without the wait for the frame rate.
    INFERENCE = 2  # On the device.
    RUNS_FINISHED = 3
    DRAWING = 4  # On the device.
    UPDATE = 5  # The CPU's time in each phase, without the models'.
    LATE_UPDATE = 6
    RENDER = 7
    MODELS = 8  # Waiting for readbacks is part of it.
    GC = 9  # Also counted in whichever phase it interrupted.
    MISSED = 10  # 1 or 0.


@dataclass(slots=True, eq=False)
class ModelRun:
    """One run of an ML component, from capturing its inputs to publishing its outputs."""

    label: str
    start: float
    first_frame: int
    end: float = 0.0
    last_frame: int | None = None  # None while it is in flight.
    outcome: Outcome = "running"


@dataclass(slots=True, eq=False)
class Timeline:
    """Everything from one present to the next."""

    number: int
    start: float
    row: NDArray[np.float64]  # A view of the profiler's table, so that late device times reach both.
    end: float = 0.0
    # The spans of the app's thread, four fields each. Thousands of tuples a frame would keep the collector busy.
    fields: list[Any] = field(default_factory=list)
    device: list[Span] = field(default_factory=list)  # Each starts where it was submitted, and lasts as measured.
    aside: list[Span] = field(default_factory=list)  # Those that crossed frames, or were on another thread.
    runs: list[ModelRun] = field(default_factory=list)  # All that were in flight in some part of it.
    dropped: int = 0
    kept_size: int = 0  # What it counts for against the limit on memory.

    def add(self, items: list[T], item: T) -> None:
        if len(items) < MOST_SPANS_A_FRAME:
            items.append(item)
        else:
            self.dropped += 1

    def trim(self) -> None:
        """Drop the spans that are over the limit, except for the phases."""
        if len(self.fields) > 4 * MOST_SPANS_A_FRAME:
            extra = _in_fours(self.fields[4 * MOST_SPANS_A_FRAME :])
            phases = [span for span in extra if span[1] == "phase"]
            self.fields[4 * MOST_SPANS_A_FRAME :] = [part for span in phases for part in span]
            self.dropped += len(extra) - len(phases)

    @property
    def spans(self) -> list[Span]:
        """In the order that they ended. They nest."""
        return _in_fours(self.fields)

    def nested(self) -> list[tuple[Span, list[Span]]]:
        """Each span with those that it lies inside, outermost first."""
        found: list[tuple[Span, list[Span]]] = []
        around: list[Span] = []
        for span in reversed(self.spans):  # They were added as they ended, so now each comes before its contents.
            while around and (span[1] == "phase" or span[2] < around[-1][2] or span[3] <= around[-1][2]):
                around.pop()
            found.append((span, around.copy()))
            around.append(span)
        return found


def _in_fours(fields: list[Any]) -> list[Span]:
    each = iter(fields)
    return list(zip(each, each, each, each, strict=True))


def queued(spans: list[Span], free_at: float) -> list[Span]:
    """Device spans laid one after another, since the device does one thing at a time."""
    placed: list[Span] = []
    for name, kind, start, end in sorted(spans, key=lambda span: span[2]):
        begin = max(start, free_at)
        free_at = begin + end - start
        placed.append((name, kind, begin, free_at))
    return placed

"""What a device with a queue offers for timing its work."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

_NARROWEST_COUNTER = 30  # Bits. OpenGL allows none narrower.


@dataclass(frozen=True)
class QueueTraits:
    """What was seen of a device's queue. Times are in seconds. The defaults are those of a slow integrated GPU."""

    blocks: bool = False  # Work is done by the time that a dispatch and a flush have returned.
    evidence: str = ""
    timestamp_fault: str | None = None  # Why its timestamps cannot time a dispatch.
    lateness: float = 0.0  # From a fence's passing until the timestamp before it can be read.
    counter_bits: int = 64  # As declared. A meter notices a counter that wraps sooner.
    operations_a_second: float = 100e9
    parallel_groups: float = 48  # So many work groups take about as long as one.
    empty_dispatch: float = 3e-6
    round_trip: float = 0.0  # For an idle device to start on a batch, and for the news of its end to come back.


class Timers(Protocol):
    """Timestamps and fences. Nothing here waits for the device."""

    def flush(self) -> None: ...
    def stamp(self) -> int: ...
    def read(self, stamps: list[int]) -> list[int] | None: ...
    def fence(self) -> int: ...
    def fence_passed(self, fence: int, /) -> bool: ...
    def drop_fence(self, fence: int, /) -> None: ...
    def pause(self) -> None: ...


def intervals(times: list[int]) -> list[float]:
    """The seconds from each timestamp to the next."""
    return [(end - start + (end < start) * (1 << wrap_bits(start))) / 1e9 for start, end in pairwise(times)]


def wrap_bits(last_time: int) -> int:
    """A counter's width, from its last reading before a wrap. Some drivers declare 64 bits and wrap at 36."""
    return max(last_time.bit_length(), _NARROWEST_COUNTER)

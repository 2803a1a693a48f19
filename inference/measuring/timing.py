"""Timing work on a device whose speed keeps changing."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from framefit.inference.devices.opengl.context import Gpu

K = TypeVar("K")

_SHORTEST_TIMING = 0.002  # Waiting for a GPU takes some tens of microseconds, which must be small beside this.


def keep_busy(work: Callable[[], object], seconds: float) -> None:
    """A GPU's clock takes a second or two of load to come up."""
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        work()


def alternate(
    contenders: Mapping[K, Callable[[], object]],
    rounds: int,
    pause: float = 0,
    pick: Callable[[list[float]], float] = statistics.median,
) -> dict[K, float]:
    """Seconds. They take turns, so that a change in the machine's speed falls on all alike."""
    times: dict[K, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            if pause:
                time.sleep(pause)
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: pick(each) for name, each in times.items()}


def device_seconds(gpu: Gpu, submitters: Mapping[K, Callable[[], object]], rounds: int) -> dict[K, float]:
    """The best times of calls that only submit work, since other programs only add. Short ones are repeated."""

    def repeated(name: K, count: int) -> Callable[[], None]:
        def work() -> None:
            for _ in range(count):
                submitters[name]()
            gpu.context.finish()

        return work

    with gpu.gl.host_state():
        once = alternate({name: repeated(name, 1) for name in submitters}, 1)
        counts = {name: math.ceil(_SHORTEST_TIMING / max(seconds, 1e-5)) for name, seconds in once.items()}
        times = alternate({name: repeated(name, count) for name, count in counts.items()}, rounds, pick=min)
    return {name: seconds / counts[name] for name, seconds in times.items()}

"""Keeping a software renderer's worker threads on separate cores.

Mesa wakes them for every slice of work. After an idle spell Linux tends to queue them all on one core, and a slice
is over before it spreads them out, so a budgeted model gets a core's worth of work from two.
"""

import os
import sys
import threading
from collections.abc import Mapping, Set
from pathlib import Path


def spread_renderer_threads() -> None:
    """It touches only this process, and only threads that the driver made. FRAMEFIT_PIN_THREADS=0 turns it off."""
    if sys.platform != "linux" or os.environ.get("FRAMEFIT_PIN_THREADS") == "0":
        return
    try:
        names = {int(task.name): (task / "comm").read_text().strip() for task in Path("/proc/self/task").iterdir()}
        ours = {thread.native_id for thread in threading.enumerate()}
        for thread, core in choose_cores(names, ours, os.sched_getaffinity(0)).items():
            os.sched_setaffinity(thread, {core})
    except OSError:
        pass  # A thread ended meanwhile, or a sandbox forbids it. That costs only speed.


def choose_cores(names: Mapping[int, str], python_threads: Set[int | None], cores: Set[int]) -> dict[int, int]:
    """Mesa starts a thread a core for drawing, named llvmpipe-N, and straight after them as many, unnamed, for compute.

    Where the threads are not just so, they are left alone.
    """
    threads, count = sorted(names), len(cores)
    chosen: dict[int, int] = {}
    for first in (index for index, thread in enumerate(threads) if names[thread] == "llvmpipe-0"):
        drawing, computing = threads[first : first + count], threads[first + count : first + 2 * count]
        named = [names[thread] for thread in drawing] == [f"llvmpipe-{index}" for index in range(count)]
        unnamed = len({names[thread] for thread in computing}) == 1 and not names[computing[0]].startswith("llvmpipe")
        if count > 1 and named and unnamed and len(computing) == count and python_threads.isdisjoint(computing):
            chosen.update(zip(drawing + computing, sorted(cores) * 2, strict=True))
    return chosen

"""A long run that makes and drops everything over and over, and fails if GL objects or memory pile up.

It also fails if a part of it stops doing its work. It needs Linux, and PyAV for its video.
"""

import argparse
import ctypes
import gc
import itertools
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from churn import COUNTS_OF_EVERY_ROUND, Churn
from framefit.engine import App, Clock
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.finding import headless_gpu
from measuring import resident_mb

MOST_GROWTH_MB = 10
_SHORTEST_ROUND, _MOST_ROUNDS = 400, 100
_M_TRIM_THRESHOLD = -1  # This is from glibc's malloc.h.
_NAMED_KINDS = (
    "Buffer",
    "Texture",
    "Framebuffer",
    "Renderbuffer",
    "VertexArray",
    "Program",
    "Shader",
    "Query",
    "Sampler",
)


class HurriedClock(Clock):
    """It skips the waits, so scripts, videos and file watches see 60 frames a second while the loop runs flat out."""

    skipped = 0.0

    def now(self) -> float:
        return time.perf_counter() + self.skipped

    def wait_until(self, moment: float) -> None:
        self.skipped += max(0.0, moment - self.now())


class Census:
    """Asks the driver which GL objects exist. Make it before anything that sets a fence."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._highest = gpu, 0
        self._fences: set[int] = set()  # They are addresses, which cannot be counted through.
        set_fence = gpu.gl.fence

        def fence() -> int:
            self._fences.add(handle := set_fence())
            return handle

        gpu.gl.fence = fence

    def count(self) -> Counter[str]:
        gc.collect()
        self._gpu.activate()
        counts = Counter(Sync=sum(map(self._test("Sync", ctypes.c_void_p), self._fences)))
        # A driver may never use a name again. No kind is made more often than these two.
        for newest in self._gpu.context.buffer(reserve=4), self._gpu.context.texture((1, 1), 4):
            self._highest = max(self._highest, newest.glo)
            newest.release()
        for kind in _NAMED_KINDS:
            counts[kind] = sum(map(self._test(kind, ctypes.c_uint), range(1, 2 * self._highest + 4096)))
        counts["Query"] -= len(self._gpu.timers._spare_queries)  # The busiest frame sets this pool.
        return counts

    def _test(self, kind: str, argument: type):
        address = self._gpu.context.mglo._context.load_opengl_function(f"glIs{kind}")
        return ctypes.PYFUNCTYPE(ctypes.c_ubyte, argument)(address)


def keep_heaps_short() -> None:
    """`malloc_trim` leaves the free end of each thread's heap, which glibc lets grow to twice its largest block."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_TRIM_THRESHOLD, 128 * 1024)  # This is the default, but setting it stops it from growing.


def memory_in_use() -> float:
    """In MB. Free memory goes back to the system first, where the C library can do that. How much is free varies."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    return resident_mb()


def soak(frames: int, folder: Path) -> list[str]:
    """It returns what went wrong. The first tenth of the frames, and one round at least, is the warm-up."""
    keep_heaps_short()
    gpu, start = headless_gpu(), time.monotonic()
    census = Census(gpu)
    print(f"{gpu.record.renderer}\n{'frame':>8} {'MB':>7}", flush=True)
    with App("headless", clock=HurriedClock()) as app:
        churn, memory, counts, idle = Churn(app, folder), [], [], dict[str, int]()
        for number in itertools.count(1):
            before = churn.done.copy()
            churn.play_round(max(_SHORTEST_ROUND, frames // _MOST_ROUNDS))
            frame = app.time.frame
            idle = {what: number for what in COUNTS_OF_EVERY_ROUND if churn.done[what] == before[what]} | idle
            if frame >= min(frames, frames / 10 * (len(memory) + 1)):
                memory.append(memory_in_use())
                print(f"{frame:>8} {memory[-1]:>7.1f}", flush=True)
                if not counts or frame >= frames:
                    churn.rest()
                    counts.append(census.count())
            if len(counts) == 2:
                break
        print(f"{app.time.frame} frames in {time.monotonic() - start:.0f} s, {time.process_time():.0f} s of CPU time:")
        print("\n".join(f"{count:>8} {what}" for what, count in sorted(churn.done.items())))

    (first, last), growth = counts, memory[-1] - memory[0]
    print("GL objects after warm-up and at the end:", ", ".join(f"{kind} {first[kind]} {last[kind]}" for kind in last))
    print(f"After warm-up, memory grew by {growth:.1f} MB.")
    faults = [f"{kind} objects rose by {more}." for kind, more in (last - first).items()]
    faults += [f"Round {number} had no {what}." for what, number in idle.items()]
    if growth >= MOST_GROWTH_MB:
        faults.append(f"Memory grew by {MOST_GROWTH_MB} MB or more.")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000, help="rounded up to whole rounds, and two at least")
    with tempfile.TemporaryDirectory() as folder:
        faults = soak(parser.parse_args().frames, Path(folder))
    if faults:
        sys.exit("\n".join(faults))
    print("Nothing piles up.")


if __name__ == "__main__":
    main()

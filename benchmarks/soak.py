"""A long run that makes and drops everything over and over, and fails if GL objects or memory pile up.

It needs Linux, and PyAV for its video.
"""

import argparse
import ctypes
import gc
import mmap
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from churn import Churn

from framefit.engine import App, Clock
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.finding import headless_gpu

MOST_GROWTH_MB = 10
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


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6


def soak(frames: int, folder: Path) -> list[str]:
    """It returns what went wrong. The first tenth of the frames, and one round at least, is the warm-up."""
    gpu, start = headless_gpu(), time.monotonic()
    census = Census(gpu)
    print(f"{gpu.record.renderer}\n{'frame':>8} {'MB':>7} ", *census.count(), flush=True)
    with App("headless", clock=HurriedClock()) as app:
        churn, samples = Churn(app, folder), []
        while app.time.frame < frames or len(samples) < 2:
            churn.play_round()
            if app.time.frame >= min(frames, frames / 10 * (len(samples) + 1)):
                samples.append((counts := census.count(), memory := resident_mb()))
                columns = (f"{count:>{len(kind)}}" for kind, count in counts.items())
                print(f"{app.time.frame:>8} {memory:>7.1f} ", *columns, flush=True)
        print(f"{app.time.frame} frames in {time.monotonic() - start:.0f} s, {time.process_time():.0f} s of CPU time:")
        print("\n".join(f"{count:>8} {what}" for what, count in sorted(churn.done.items())))

    (first_counts, first_memory), (last_counts, last_memory) = samples[0], samples[-1]
    print(f"After warm-up, memory grew by {last_memory - first_memory:.1f} MB.")
    faults = [f"{kind} objects rose by {more}." for kind, more in (last_counts - first_counts).items()]
    if last_memory - first_memory >= MOST_GROWTH_MB:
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

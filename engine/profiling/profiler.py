"""What each frame cost."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefit.engine.profiling.recorder import Recorder
from framefit.engine.profiling.timeline import Column
from framefit.engine.profiling.trace import chrome_trace
from framefit.inference import InputError


@dataclass(frozen=True, slots=True)
class FrameRecord:
    """What one frame cost, from `Profiler.recent`. On hardware the device's times arrive a few frames late."""

    frame_ms: float
    """The milliseconds from presenting the frame before to presenting this one."""
    work_ms: float
    """The same as `frame_ms`, without the wait for the frame rate."""
    inference_ms: float
    """The milliseconds that the device spent on models."""
    runs_finished: int
    """How many runs of ML components ended in this frame."""
    drawing_ms: float
    """The milliseconds that the device spent on drawing."""


class Profiler:
    """Measures what each frame costs. You get it as `app.profiler`, and it is always on."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.reset()

    def reset(self) -> None:
        """Start the report and the trace again from here."""
        self._first = self._recorder.count
        self._recorder.runs_finished = self._recorder.missed = 0

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """Time a block, or as a decorator a function, under its own name in the overlay and the trace."""
        if not isinstance(name, str):
            raise InputError(f"A scope's name is a string, not {name!r}.")
        recorder = self._recorder
        timeline, phase, start = recorder.timeline, recorder.phase, recorder.now()
        try:
            yield
        finally:
            recorder.add(name, "scope", start, nests=recorder.timeline is timeline and recorder.phase == phase)

    def recent(self, count: int) -> list[FrameRecord]:
        """List the last `count` frames since `reset`, oldest first."""
        if not (isinstance(count, Real) and count >= 0 and (count == math.inf or isinstance(count, Integral))):
            raise InputError(f"count is a whole number of frames from 0 up, not {count!r}.")
        rows = self._recorder.rows(min(count, self._recorder.count - self._first))[:, : Column.DRAWING + 1].tolist()
        return [FrameRecord(frame, work, model, int(runs), drawing) for frame, work, model, runs, drawing in rows]

    def report(self) -> dict[str, Any]:
        """Sum up the frames since `reset`, in a dictionary that is ready for JSON.

        "work_ms", "frame_ms" and "inference_ms" each have "p50", "p95", "p99" and "max". These cover as many of the
        last frames as "frames_measured" says.
        """
        recorder = self._recorder
        rows = recorder.rows(recorder.count - self._first)
        fps, low = frame_rates(rows[:, Column.FRAME])
        report: dict[str, Any] = {
            "version": 1,
            "renderer": recorder.renderer,
            "backend": "+".join(sorted(recorder.backends)) or None,
            "cpu_runtimes": sorted(recorder.runtimes),
            "frames": recorder.count - self._first,
            "frames_measured": len(rows),
            "runs_finished": recorder.runs_finished,
            "missed_frames": recorder.missed,
            "fps": fps and round(fps, 3),
            "fps_1_percent_low": low and round(low, 3),
        }
        for column in (Column.FRAME, Column.WORK, Column.INFERENCE, Column.DRAWING, Column.GC):
            figures = np.percentile(rows[:, column], [50, 95, 99, 100]).round(3).tolist() if len(rows) else [None] * 4
            report[f"{column.name.lower()}_ms"] = dict(zip(("p50", "p95", "p99", "max"), figures, strict=True))
        return report

    def start_trace(self) -> None:
        """Keep the timelines of up to 36,000 frames from now on, instead of 240."""
        self._recorder.is_tracing = True

    def trace(self) -> dict[str, Any]:
        """Give the timelines that were kept since `reset`, in Chrome's trace format and ready for JSON."""
        wanted = self._recorder.count - self._first
        timelines = self._recorder.latest(wanted)
        return chrome_trace(timelines, {"renderer": self._recorder.renderer, "dropped_frames": wanted - len(timelines)})


def frame_rates(frame_ms: NDArray[np.float64]) -> tuple[float, float] | tuple[None, None]:
    """Frames a second, and the 1% low: the rate of the slowest hundredth of the frames, taken together."""
    if not frame_ms.any():
        return None, None
    slowest = np.sort(frame_ms)[-math.ceil(len(frame_ms) / 100) :]
    return 1000 / float(frame_ms.mean()), 1000 / float(slowest.mean())

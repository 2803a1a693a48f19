"""What each frame cost."""

import gc
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefit.engine.profiling.drawing_timer import DrawingTimer
from framefit.engine.profiling.timeline import Column, Kind, ModelRun, Outcome, Timeline
from framefit.engine.profiling.trace import chrome_trace
from framefit.inference import InputError
from framefit.inference.embedding import Gpu, Report, make_meter

KEPT_TIMELINES = 240
_KEPT_FRAMES = 36_000  # Ten minutes at 60 frames a second.
_KEPT_SPANS = 300_000
_MISSED_AFTER = 1.5  # Periods from one present to the next.
_PHASE_COLUMNS = {"Update": Column.UPDATE, "LateUpdate": Column.LATE_UPDATE, "OnRender": Column.RENDER}
_DRAWING_PHASES = {"OnRender": "Drawing", "Overlay": "Drawing the overlay"}


@dataclass(frozen=True, slots=True)
class FrameRecord:
    """One frame, in milliseconds. On hardware the device times arrive a few frames late."""

    frame_ms: float  # From the last present to this one.
    work_ms: float  # The same, without the wait for the frame rate.
    inference_ms: float  # Device time.
    runs_finished: int
    drawing_ms: float  # Device time.


class Profiler:
    """`app.profiler`. It keeps a row of figures for each frame, and the whole timeline of the latest ones."""

    def __init__(self, gpu: Gpu, now: Callable[[], float]) -> None:
        self._renderer = gpu.record.renderer
        self._now = now
        self._thread = threading.get_ident()
        self._drawing = DrawingTimer(gpu, now)
        self._workers_meter = gpu.service(make_meter)  # The one that all GPU workers share.
        self._backends: set[str] = set()
        self._table = np.zeros((_KEPT_FRAMES + 1, len(Column)))  # A ring, with a row for the frame under way.
        self._count = 0
        self._timelines: deque[Timeline] = deque()
        self._kept_timelines, self._spans_kept = KEPT_TIMELINES, 0
        self._timeline = Timeline(1, now(), self._table[0])
        self._in_flight: list[ModelRun] = []
        self._phase: str | None = None
        self._phase_start = self._models_in_phase = self._gc_start = 0.0
        self.reset()
        gc.callbacks.append(self._on_gc)

    def reset(self) -> None:
        """Start the report and the trace again from here."""
        self._first = self._count
        self._runs_finished = self._missed = 0

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """Time a block, or as a decorator a function, under its own name in the overlay and the trace."""
        if not isinstance(name, str):
            raise InputError(f"A scope's name is a string, not {name!r}.")
        timeline, start = self._timeline, self._now()
        phase = self._phase
        try:
            yield
        finally:
            self._add(name, "scope", start, nests=self._timeline is timeline and self._phase == phase)

    def recent(self, count: int) -> list[FrameRecord]:
        """The last frames since `reset`, oldest first."""
        rows = self._rows(min(count, self._count - self._first))[:, : Column.DRAWING + 1].tolist()
        return [FrameRecord(frame, work, model, int(runs), drawing) for frame, work, model, runs, drawing in rows]

    def report(self) -> dict[str, Any]:
        """The frames since `reset`, ready for JSON. The percentiles cover the last `frames_measured` of them."""
        rows = self._rows(self._count - self._first)
        fps, low = frame_rates(rows[:, Column.FRAME])
        report: dict[str, Any] = {
            "version": 1,
            "renderer": self._renderer,
            "backend": "+".join(sorted(self._backends)) or None,
            "frames": self._count - self._first,
            "frames_measured": len(rows),
            "runs_finished": self._runs_finished,
            "missed_frames": self._missed,
            "fps": fps and round(fps, 3),
            "fps_1_percent_low": low and round(low, 3),
        }
        for column in (Column.FRAME, Column.WORK, Column.INFERENCE, Column.DRAWING, Column.GC):
            figures = np.percentile(rows[:, column], [50, 95, 99, 100]).round(3).tolist() if len(rows) else [None] * 4
            report[f"{column.name.lower()}_ms"] = dict(zip(("p50", "p95", "p99", "max"), figures, strict=True))
        return report

    def start_trace(self) -> None:
        """Keep the timelines of up to 36,000 frames from now on, instead of 240."""
        self._kept_timelines = _KEPT_FRAMES

    def trace(self) -> dict[str, Any]:
        """The timelines kept since `reset`, in Chrome's trace format and ready for JSON."""
        wanted = self._count - self._first
        timelines = self._latest(wanted)
        return chrome_trace(timelines, {"renderer": self._renderer, "dropped_frames": wanted - len(timelines)})

    def _rows(self, count: int) -> NDArray[np.float64]:
        """A copy of the last frames' figures."""
        first = self._count - min(count, self._count, _KEPT_FRAMES)
        return self._table[np.arange(first, self._count) % len(self._table)]

    def _latest(self, count: int) -> list[Timeline]:
        return list(islice(reversed(self._timelines), count))[::-1]

    def _add(self, name: str, kind: Kind, start: float, nests: bool = True) -> None:
        """Record something that ends now."""
        timeline = self._timeline
        if nests and threading.get_ident() == self._thread:
            timeline.fields += name, kind, start, self._now()
            timeline.trim()
        else:
            timeline.add(timeline.aside, (name, kind, start, self._now()))

    def _begin_frame(self, now: float) -> None:
        if not self._count:  # Setting the scene up is no part of the first frame.
            self._timeline.start = now
        self._phase, self._phase_start, self._models_in_phase = "Input", now, 0.0
        self._workers_meter.observer = self._worker_batch

    def _enter(self, phase: str | None) -> float:
        """End one phase and begin the next. It returns the time."""
        self._drawing.stop()
        now, timeline = self._now(), self._timeline
        if self._phase is not None:
            timeline.fields += self._phase, "phase", self._phase_start, now
            if self._phase in _PHASE_COLUMNS:
                timeline.row[_PHASE_COLUMNS[self._phase]] += 1000 * (now - self._phase_start - self._models_in_phase)
        self._phase, self._phase_start, self._models_in_phase = phase, now, 0.0
        if phase in _DRAWING_PHASES:
            self._start_drawing()
        return now

    def _start_drawing(self) -> None:
        self._drawing.start(self._device_reporter(_DRAWING_PHASES[str(self._phase)], "drawing"))

    @contextmanager
    def _model_work(self, label: str) -> Iterator[Report]:
        """Around the CPU's work for a model. It gives the function that takes the device's time."""
        was_drawing = self._drawing.is_running
        self._drawing.stop()
        start = self._now()
        try:
            yield self._device_reporter(label, "model")
        finally:
            seconds = self._now() - start
            self._add(label, "model", start)
            self._timeline.row[Column.MODELS] += 1000 * seconds
            self._models_in_phase += seconds
            if was_drawing:
                self._start_drawing()

    def _worker_batch(self) -> AbstractContextManager[Report]:
        self._backends.add("gpu")
        return self._model_work("Workers")

    def _device_reporter(self, name: str, kind: Kind) -> Report:
        """Adds device time to this frame, whenever the measurement arrives."""
        timeline, start = self._timeline, self._now()

        def report(seconds: float) -> None:
            timeline.row[Column.INFERENCE if kind == "model" else Column.DRAWING] += 1000 * seconds
            if seconds:
                timeline.add(timeline.device, (name, kind, start, start + seconds))

        return report

    def _begin_run(self, label: str) -> ModelRun:
        run = ModelRun(label, self._now(), self._timeline.number)
        self._timeline.add(self._timeline.runs, run)
        self._in_flight.append(run)
        return run

    def _end_run(self, run: ModelRun, outcome: Outcome) -> None:
        run.end, run.last_frame, run.outcome = self._now(), self._timeline.number, outcome
        self._in_flight.remove(run)
        self._timeline.row[Column.RUNS_FINISHED] += outcome == "finished"

    def _end_frame(self, work_seconds: float, period: float) -> None:
        timeline = self._timeline
        timeline.end = now = self._enter(None)
        seconds = now - timeline.start
        missed = work_seconds > period + 1e-9 or seconds > _MISSED_AFTER * period
        row = timeline.row
        row[Column.FRAME], row[Column.WORK], row[Column.MISSED] = 1000 * seconds, 1000 * work_seconds, missed
        self._runs_finished += int(row[Column.RUNS_FINISHED])
        self._missed += missed
        self._count += 1
        row = self._table[self._count % len(self._table)]
        row.fill(0)
        self._timeline = Timeline(timeline.number + 1, now, row, runs=self._in_flight.copy())
        self._keep(timeline)
        self._drawing.collect()
        self._workers_meter.observer = None
        self._workers_meter.collect()

    def _keep(self, timeline: Timeline) -> None:
        timeline.kept_size = len(timeline.fields) // 4 + len(timeline.aside) + len(timeline.runs)
        self._timelines.append(timeline)
        self._spans_kept += timeline.kept_size
        while len(self._timelines) > self._kept_timelines or self._spans_kept > _KEPT_SPANS:
            self._spans_kept -= self._timelines.popleft().kept_size

    def _on_gc(self, event: str, details: dict[str, int]) -> None:
        if event == "start":
            self._gc_start = self._now()
        elif self._count or self._phase is not None:
            self._timeline.row[Column.GC] += 1000 * (self._now() - self._gc_start)
            self._add(f"Garbage collection {details['generation']}", "gc", self._gc_start)

    def _close(self) -> None:
        self._drawing.collect()
        gc.callbacks.remove(self._on_gc)


def frame_rates(frame_ms: NDArray[np.float64]) -> tuple[float, float] | tuple[None, None]:
    """Frames a second, and the 1% low: the rate of the slowest hundredth of the frames, taken together."""
    if not frame_ms.any():
        return None, None
    slowest = np.sort(frame_ms)[-math.ceil(len(frame_ms) / 100) :]
    return 1000 / float(frame_ms.mean()), 1000 / float(slowest.mean())

"""Recording what each frame costs. `Profiler` and the overlay read it."""

import gc
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from framefit.engine.profiling.drawing_timer import DrawingTimer
from framefit.engine.profiling.timeline import Column, Kind, ModelRun, Outcome, Timeline
from framefit.inference import Backend
from framefit.inference.embedding import CALLS, WORKERS, Activity, Gpu, Report, make_meter

KEPT_TIMELINES = 240
WORKERS_LABEL = "Workers"
FOLLOWING = " (following)"  # It comes after the label of a model.
_KEPT_FRAMES = 36_000  # Ten minutes at 60 frames a second.
_KEPT_SPANS = 300_000
_MISSED_AFTER = 1.5  # Periods from one present to the next.
_PHASE_COLUMNS = {"Update": Column.UPDATE, "LateUpdate": Column.LATE_UPDATE, "OnRender": Column.RENDER}
_DRAWING_PHASES = {"OnRender": "Drawing", "Overlay": "Drawing the overlay"}


class Recorder:
    def __init__(self, gpu: Gpu, now: Callable[[], float]) -> None:
        self.renderer = gpu.record.renderer
        self.now = now
        self._thread = threading.get_ident()
        self._drawing = DrawingTimer(gpu, now)
        self._workers_meter = gpu.service(make_meter)  # The one that all GPU workers share.
        self.backends: set[str] = set()
        self.runtimes: set[str] = set()  # What has computed runs of the CPU backend.
        self.workers_seen: dict[Backend, int] = {}  # This has the last frame in which scripts used each backend.
        self._table = np.zeros((_KEPT_FRAMES + 1, len(Column)))  # A ring, with a row for the frame under way.
        self.count = self.runs_finished = self.missed = 0
        self._timelines: deque[Timeline] = deque()
        self.is_tracing, self._spans_kept = False, 0
        self.timeline = Timeline(1, now(), self._table[0])
        self._in_flight: list[ModelRun] = []
        self.phase: str | None = None
        self._phase_start = self._models_in_phase = self._gc_start = 0.0
        self._is_in_model = False
        gc.callbacks.append(self._on_gc)

    def rows(self, count: int) -> NDArray[np.float64]:
        """A copy of the last frames' figures."""
        first = self.count - min(count, self.count, _KEPT_FRAMES)
        return self._table[np.arange(first, self.count) % len(self._table)]

    def latest(self, count: int) -> list[Timeline]:
        return list(islice(reversed(self._timelines), count))[::-1]

    def add(self, name: str, kind: Kind, start: float, nests: bool = True) -> None:
        """Record something that ends now."""
        timeline = self.timeline
        if nests and threading.get_ident() == self._thread:
            timeline.fields += name, kind, start, self.now()
            timeline.trim()
        else:
            timeline.add(timeline.aside, (name, kind, start, self.now()))

    def begin_frame(self, now: float) -> None:
        if not self.count:  # Setting the scene up is no part of the first frame.
            self.timeline.start = now
        self.phase, self._phase_start, self._models_in_phase = "Input", now, 0.0
        WORKERS.observer = self._worker_batch  # It stays, for a script that runs its workers between frames.
        WORKERS.runtimes, CALLS.observer = self.runtimes, self._library_call

    def enter(self, phase: str | None) -> float:
        """End one phase and begin the next. It returns the time."""
        self._drawing.stop()
        now, timeline = self.now(), self.timeline
        if self.phase is not None:
            timeline.fields += self.phase, "phase", self._phase_start, now
            if self.phase in _PHASE_COLUMNS:
                timeline.row[_PHASE_COLUMNS[self.phase]] += 1000 * (now - self._phase_start - self._models_in_phase)
        self.phase, self._phase_start, self._models_in_phase = phase, now, 0.0
        if phase in _DRAWING_PHASES:
            self._start_drawing()
        return now

    def _start_drawing(self) -> None:
        self._drawing.start(self._device_reporter(_DRAWING_PHASES[str(self.phase)], "drawing"))

    @contextmanager
    def model_work(self, label: str, kind: Kind = "model") -> Iterator[Report]:
        """Around the CPU's work for a model. It gives the function that takes the device's time.

        Where one such block is inside another, the outer one owns the CPU's time.
        """
        if self._is_in_model:
            yield self._device_reporter(label, "model")
            return
        was_drawing = self._drawing.is_running
        self._drawing.stop()
        start, self._is_in_model = self.now(), True
        try:
            yield self._device_reporter(label, "model")
        finally:
            seconds, self._is_in_model = self.now() - start, False
            self.add(label, kind, start)
            self.timeline.row[Column.MODELS] += 1000 * seconds
            self._models_in_phase += seconds
            if was_drawing:
                self._start_drawing()

    def _worker_batch(self, backend: Backend) -> AbstractContextManager[Report]:
        self.backends.add(str(backend))
        self.workers_seen[backend] = self.timeline.number
        return self.model_work(WORKERS_LABEL)

    def _library_call(self, name: str, activity: Activity) -> AbstractContextManager[object]:
        return self._callback(name) if activity == "script" else self.model_work(name, activity)

    @contextmanager
    def _callback(self, name: str) -> Iterator[None]:
        start = self.now()
        try:
            yield
        finally:
            self.add(name, "script", start)

    def _device_reporter(self, name: str, kind: Kind) -> Report:
        """Adds device time to this frame, whenever the measurement arrives."""
        timeline, start = self.timeline, self.now()

        def report(seconds: float) -> None:
            timeline.row[Column.INFERENCE if kind == "model" else Column.DRAWING] += 1000 * seconds
            if seconds:
                timeline.add(timeline.device, (name, kind, start, start + seconds))

        return report

    def begin_run(self, label: str) -> ModelRun:
        run = ModelRun(label, self.now(), self.timeline.number)
        self.timeline.add(self.timeline.runs, run)
        self._in_flight.append(run)
        return run

    def end_run(self, run: ModelRun, outcome: Outcome) -> None:
        run.end, run.last_frame, run.outcome = self.now(), self.timeline.number, outcome
        self._in_flight.remove(run)
        self.timeline.row[Column.RUNS_FINISHED] += outcome == "finished"

    def end_frame(self, work_seconds: float, period: float) -> None:
        timeline = self.timeline
        timeline.end = now = self.enter(None)
        seconds = now - timeline.start
        missed = work_seconds > period + 1e-9 or seconds > _MISSED_AFTER * period
        row = timeline.row
        row[Column.FRAME], row[Column.WORK], row[Column.MISSED] = 1000 * seconds, 1000 * work_seconds, missed
        self.runs_finished += int(row[Column.RUNS_FINISHED])
        self.missed += missed
        self.count += 1
        row = self._table[self.count % len(self._table)]
        row.fill(0)
        self.timeline = Timeline(timeline.number + 1, now, row, runs=self._in_flight.copy())
        self._keep(timeline)
        self._drawing.collect()
        self._workers_meter.collect()

    def _keep(self, timeline: Timeline) -> None:
        timeline.kept_size = len(timeline.fields) // 4 + len(timeline.aside) + len(timeline.runs)
        self._timelines.append(timeline)
        self._spans_kept += timeline.kept_size
        most = _KEPT_FRAMES if self.is_tracing else KEPT_TIMELINES
        while len(self._timelines) > most or self._spans_kept > _KEPT_SPANS:
            self._spans_kept -= self._timelines.popleft().kept_size

    def _on_gc(self, event: str, details: dict[str, int]) -> None:
        if event == "start":
            self._gc_start = self.now()
        elif self.count or self.phase is not None:
            self.timeline.row[Column.GC] += 1000 * (self.now() - self._gc_start)
            self.add(f"Garbage collection {details['generation']}", "gc", self._gc_start)

    def close(self) -> None:
        if WORKERS.observer == self._worker_batch:
            WORKERS.observer = WORKERS.runtimes = CALLS.observer = None
        self._drawing.collect()
        gc.callbacks.remove(self._on_gc)

"""One run of a model, advanced a piece at a time."""

import math
from collections.abc import Callable, Iterable
from enum import Enum, auto
from itertools import chain
from numbers import Integral, Real
from typing import Self

from framefit.inference.base.errors import InputError, StateError
from framefit.inference.devices.commands import Command, Dependency, LayerStart, Reservation, Work
from framefit.inference.runtime.meters import Meter, Report
from framefit.inference.runtime.readback import poll_readbacks


class Blocking(Enum):
    """Whether to wait for a value that is on its way."""

    NEVER = auto()
    FOR_INPUTS = auto()
    ALWAYS = auto()


def check_limits(ms: float | None, layers: int | None) -> None:
    if ms is not None and not (isinstance(ms, Real) and ms > 0):
        raise InputError(f"ms must be a number above 0, not {ms!r}.")
    if layers is not None and not (isinstance(layers, Integral) and layers > 0):
        raise InputError(f"layers must be a whole number above 0, not {layers!r}.")


class Run:
    """From `Worker.start_manual_schedule`. Iterating submits a layer at a time, and gives each one's description."""

    def __init__(self, tasks: Iterable[Command], layers: int, meter: Meter, on_cancel: Callable[[], object]) -> None:
        self._tasks = iter(tasks)
        self._layer_count = layers
        self._meter = meter
        self._on_cancel = on_cancel
        self._task: Command | None = None  # The one that the last call stopped at.
        self._first_unit = 0
        self._layers_started = self._layers_touched = 0
        self._label = ""
        self._inside_layer = self._finished = False
        self._progress = 0.0
        self._ended_because: str | None = None

    @property
    def progress(self) -> float:
        """0 at the start, and 1 when all is submitted."""
        return 1.0 if self._finished else self._progress

    def advance(self, ms: float | None = None, layers: int | None = None) -> bool:
        """Submit about `ms` of device time or `layers` layers, whichever ends first. True once all is submitted.

        It never waits: it returns False while a value that it needs is on its way. With no limit it submits all.
        """
        check_limits(ms, layers)
        poll_readbacks()
        return self._drive(math.inf if ms is None else ms / 1000, math.inf if layers is None else layers)

    def cancel(self) -> None:
        """Drop what is not yet submitted. A finished run stays as it is."""
        self._end("This run was cancelled.")

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        self._drive(layers=1, blocking=Blocking.ALWAYS)
        if not self._layers_touched:
            raise StopIteration
        return self._label

    def _end(self, because: str) -> None:
        if not self._finished and self._ended_because is None:
            self._ended_because, self._tasks, self._task = because, iter(()), None
            self._on_cancel()

    def _drive(
        self,
        seconds: float = math.inf,
        layers: float = math.inf,
        blocking: Blocking = Blocking.NEVER,
        report: Report | None = None,
    ) -> bool:
        if self._ended_because is not None:
            raise StateError(self._ended_because)
        self._layers_touched = 0
        if not self._finished:
            with self._meter.batch(seconds, report):
                try:
                    self._finished = self._perform_tasks(layers, blocking)
                except BaseException:
                    self._end("This run failed, and cannot go on.")
                    raise
        return self._finished

    def _perform_tasks(self, layers: float, blocking: Blocking) -> bool:
        perform, done, self._first_unit = self._meter.perform, self._first_unit, 0
        self._layers_touched = int(self._inside_layer)
        for task in chain([self._task], self._tasks) if self._task else self._tasks:
            if isinstance(task, Work):
                while done < task.units:
                    if not (count := perform(task, done)):
                        self._first_unit = done
                        return self._pause(task, done / task.units)
                    done += count
                done = 0
            elif isinstance(task, LayerStart):
                self._inside_layer = self._layers_touched < layers
                if not self._inside_layer:
                    return self._pause(task, 1)
                self._layers_started += 1
                self._layers_touched += 1
                self._label = task.label
            elif isinstance(task, Dependency):
                if blocking is Blocking.ALWAYS or (blocking is Blocking.FOR_INPUTS and task.is_input):
                    task.pending.result()
                elif not task.pending.done():
                    return self._pause(task, 0)
            elif isinstance(task, Reservation):
                if not self._meter.has_room(task.cost):
                    return self._pause(task, 0)
            else:
                task()
        self._task = None
        return True

    def _pause(self, task: Command, share_of_layer: float) -> bool:
        self._task = task
        share = (self._layers_started - 1 + share_of_layer) / max(1, self._layer_count)
        self._progress = min(max(self._progress, share), 0.999)
        return False

"""A sequence of commands, done a piece at a time within a meter's limits."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain

from framefit.inference.base.errors import StateError
from framefit.inference.devices.commands import Command, Dependency, Handover, LayerStart, Pending, Reservation, Work
from framefit.inference.runtime.meters import Meter, Report


class Blocking(Enum):
    """Whether to wait for a value that is on its way."""

    NEVER = auto()
    FOR_INPUTS = auto()
    ALWAYS = auto()


@dataclass(frozen=True)
class Loading:
    """Planning and compiling. They take the host's time, so the clock measures them and no cost is learned."""

    steps: Iterator[object]


class Job:
    def __init__(
        self,
        commands: Iterable[Command | Loading],
        layers: int,
        meter: Meter,
        on_cancel: Callable[[], object] = bool,
        is_computing: Callable[[], bool] = bool,
    ) -> None:
        self.is_computing = is_computing  # Whether a thread is still at work on what was submitted.
        self._commands = iter(commands)
        self.layer_count = layers
        self._meter = meter
        self._on_cancel = on_cancel
        self._command: Command | Loading | None = None  # The one that the last call stopped at.
        self._first_unit = 0
        self._layers_started = self.layers_touched = 0
        self.label = ""
        self._inside_layer = self._finished = self._is_budgeted = False
        self._progress = 0.0
        self.ended_because: str | None = None

    @property
    def progress(self) -> float:
        """0 at the start, and 1 when all is submitted."""
        return 1.0 if self._finished else self._progress

    @property
    def awaited(self) -> Pending | None:
        """The value that the last call stopped for. It is None if that call ran out of time, or came to the end."""
        return self._command.pending if isinstance(self._command, Dependency) else None

    def cancel(self, because: str = "This run was cancelled.") -> None:
        if not self._finished and self.ended_because is None:
            self.ended_because, self._commands, self._command = because, iter(()), None
            self._on_cancel()

    def drive(
        self,
        seconds: float = math.inf,
        layers: float = math.inf,
        blocking: Blocking = Blocking.NEVER,
        report: Report | None = None,
    ) -> bool:
        if self.ended_because is not None:
            raise StateError(self.ended_because)
        self.layers_touched = 0
        if not self._finished:
            self._is_budgeted = self._is_budgeted or seconds < math.inf or layers < math.inf
            with self._meter.batch(seconds, report):
                try:
                    self._finished = self._perform_commands(layers, blocking)
                except BaseException:
                    self.cancel("This run failed, and cannot go on.")
                    raise
        return self._finished

    def _perform_commands(self, layers: float, blocking: Blocking) -> bool:
        perform, done, self._first_unit = self._meter.perform, self._first_unit, 0
        self.layers_touched = int(self._inside_layer)
        for command in chain([self._command], self._commands) if self._command else self._commands:
            if isinstance(command, Work):
                while done < command.units:
                    if not (count := perform(command, done)):
                        self._first_unit = done
                        return self._pause(command, done / command.units)
                    done += count
                done = 0
            elif isinstance(command, LayerStart):
                self._inside_layer = self.layers_touched < layers
                if not self._inside_layer:
                    return self._pause(command, 1)
                self._layers_started += 1
                self.layers_touched += 1
                self.label = command.label
            elif isinstance(command, Dependency):
                if blocking is Blocking.ALWAYS or (blocking is Blocking.FOR_INPUTS and command.is_input):
                    command.pending.result()
                elif not command.pending.done():
                    return self._pause(command, 0)
            elif isinstance(command, Handover):
                command.start(self._is_budgeted)
            elif isinstance(command, Reservation):
                if not self._meter.has_room(command.cost):
                    return self._pause(command, 0)
            elif isinstance(command, Loading):
                if not self._meter.take_steps(command.steps):
                    return self._pause(command, 0)
            else:
                command()
        self._command = None
        return True

    def _pause(self, command: Command | Loading, share_of_layer: float) -> bool:
        self._command = command
        share = (self._layers_started - 1 + share_of_layer) / max(1, self.layer_count)
        self._progress = min(max(self._progress, share), 0.999)
        return False

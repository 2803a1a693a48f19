"""The interface of a device: memory, readback, programs and timers. A new device implements what is abstract here."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self, TypeVar

import numpy as np

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import StateError
from framefit.inference.base.steps import Steps
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.plan import Plan, PlannedLayer
from framefit.inference.compiler.tracing import Trace
from framefit.inference.devices.commands import Command, Cost, Dependency, whole
from framefit.inference.devices.timing import QueueTraits, Timers
from framefit.inference.graph.value import Value

T = TypeVar("T")


class Backend(StrEnum):
    """Where a model runs, or where a tensor is kept. The names also work as strings in lower case."""

    GPU = "gpu"
    """OpenGL's compute shaders, which need version 4.3."""
    CPU = "cpu"
    """ONNX Runtime if it is installed, and otherwise NumPy."""
    AUTO = "auto"
    """The GPU with OpenGL 4.3 or newer, and otherwise the CPU."""


class Device(ABC):
    backend: Backend
    title: str  # As in "the model runs on ...".
    context: Any = None  # The graphics context that its memory belongs to, if there is one.
    computes_with_numpy = (
        False  # Then a layer that only NumPy can do is no fallback, and a branch is cheap to wait for.
    )
    blocks = True  # Work is done by the time that it has been submitted. A device with a queue also has these two:
    queue: QueueTraits
    timers: Timers
    is_closed = False

    @abstractmethod
    def allocate(self, capacity: int, dtype: np.dtype[Any]) -> Memory: ...

    @abstractmethod
    def plan(self, name: str, traced: Trace, halves: bool, thread: Executor) -> Steps[Program]:
        """`thread` is for whatever must not hold up a frame."""

    def takes_halves(self) -> bool:
        """Whether `precision="float16"` goes ahead without a warning. A device may still hold floats."""
        return True

    def self_test(self, halves: bool) -> Steps[None]:
        """Raise DeviceError if its answers cannot be trusted."""
        yield from ()

    def activate(self) -> None:  # noqa: B027
        """Raise if it cannot be used now. Every entry point calls this first."""

    def submitting(self) -> AbstractContextManager[object]:
        """Entered around each batch of commands."""
        return nullcontext()

    def finish(self) -> None:  # noqa: B027
        """Wait for all that has been submitted."""

    def service(self, make: Callable[[Self], T]) -> T:
        """A helper that its users may share, such as a meter."""
        return make(self)

    def can_read(self, memory: Memory) -> bool:
        return self.context is None or memory.device.context in (None, self.context)


class Reading(ABC):
    """A copy of some memory as it was, on its way to NumPy. It outlives that memory."""

    future: Future[Array] | None = None  # Set if another thread may wait for it. That array must not be written to.

    @abstractmethod
    def done(self) -> bool: ...

    @abstractmethod
    def result(self, into: Array | None = None) -> Array:
        """It waits if it must. The array is the caller's own."""


class Memory(ABC):
    """Flat elements on a device."""

    arriving: Future[Array] | None = None  # The contents, while a thread is still making them.
    _mirror: Memory | None = None

    def __init__(self, device: Device, capacity: int) -> None:
        self.device, self.capacity = device, capacity

    @abstractmethod
    def write(self, array: Array) -> None: ...

    @abstractmethod
    def read(self, shape: Shape, dtype: np.dtype[Any]) -> Reading:
        """It never waits."""

    def fetch(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """It waits, and gives a copy."""
        return self.read(shape, dtype).result()

    def peek(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """It waits, and may give the memory's own array."""
        return self.fetch(shape, dtype)

    def copy_from(self, source: Memory, shape: Shape, dtype: np.dtype[Any]) -> None:
        self.write(source.peek(shape, dtype))

    def receive(self, result: Future[Array], cost: Cost) -> Iterator[Command]:
        """Take a thread's result, with no wait and within a budget."""
        yield Dependency(result)
        yield whole(lambda: self.write(result.result()), cost)

    def in_place(self, shape: Shape) -> Array:
        raise StateError(
            "A GPU tensor cannot be indexed. Read it with numpy(), readback_and_clone(), readback_request() or "
            "readback_async(), and write it with upload()."
        )

    def is_at_hand(self) -> bool:
        """Whether `peek` would neither wait nor transfer."""
        return False

    def settle(self) -> None:  # noqa: B027
        """Wait for what is arriving, and hold it as flat elements."""

    def reserve_reading(self) -> None:  # noqa: B027
        """Allocate now what the first `read` would."""

    def on(self, device: Device, dtype: np.dtype[Any]) -> Memory:
        """Itself, or its mirror on another device. A mirror is kept, so that vertex arrays made from it stay valid."""
        if device is self.device:
            return self
        if self._mirror is None or self._mirror.device is not device:
            self._mirror = device.allocate(self.capacity, dtype)
        return self._mirror

    def refresh_mirror(self, shape: Shape, dtype: np.dtype[Any]) -> None:
        if self._mirror is not None and not self._mirror.device.is_closed:
            self._mirror.device.activate()
            self._mirror.copy_from(self, shape, dtype)

    def free(self) -> None:
        if self._mirror is not None:
            self._mirror.free()
        self.arriving = self._mirror = None


@dataclass
class Started:
    """A run whose inputs have been captured."""

    commands: Iterable[Command]
    outputs: list[Memory]
    described: list[Value]  # The outputs' shapes and types. Open ones, and their memory, are set by the last commands.
    cancel: Callable[[], object] = bool


Launch = Callable[[Sequence[Memory]], Started]

# Submits a whole run on some arrays, and leaves it no commands. It may give None, and then has changed nothing.
Shortcut = Callable[[Sequence[Array]], Started | None]
Edit = Callable[[Iterable[Command]], Iterable[Command]]


@dataclass(frozen=True)
class LayerReport:
    layer: Layer
    kernels: str
    seconds: float | None


class Program(ABC):
    """A model made ready for one set of input shapes."""

    def __init__(self, inputs: Sequence[Value], outputs: Sequence[Value], layer_count: int) -> None:
        self.inputs, self.outputs, self.layer_count = inputs, outputs, layer_count
        self.plans: list[Plan] = []
        self.memories: dict[Value, Memory] = {}  # Those that it keeps for its inputs and outputs, if it keeps any.
        self.open_outputs: set[int] = set()  # Those whose shape depends on data.
        self.fallbacks: list[str] = []  # Why each layer that is left to NumPy is.
        self.tail_reasons: list[str] = []
        self.runtime: str | None = None  # On the CPU backend, what computes it, as in "it runs with ...".
        self.run_seconds: float | None = None  # Of the latest run, where its layers cannot be timed one by one.

    @abstractmethod
    def start(self, inputs: Sequence[Memory]) -> Started:
        """Capture the inputs. If they are refused, the last run's outputs stay as they were."""

    @abstractmethod
    def report(self, seconds: Callable[[Cost], float]) -> list[LayerReport]: ...

    def make_room(self, values: Sequence[Value], capacity: int) -> None:  # noqa: B027
        """Before `load`: any memory that it keeps for these inputs and outputs is to hold so many elements."""

    def load(self) -> Steps[None]:
        """Allocate, compile and warm up, so that no run has to."""
        yield from ()

    def bind(self, own: Mapping[Value, Memory]) -> Launch:
        """Like `start`, but it may work straight in the given memory of some inputs and outputs."""
        return self.start

    def shortcut(self, arrays: Sequence[Array], edit: Edit = iter) -> Shortcut | None:
        """For arrays like those of the latest run. Only a program too brief for a budget to matter has one.

        Any inputs after them stay as they were. A program that wraps this one may `edit` its commands.
        """
        return None

    def layer_runners(self) -> dict[PlannedLayer, Callable[[], None]]:
        """For timing: a call for each layer that can be run alone."""
        return {}

    def free(self) -> None:
        for memory in self.memories.values():
            memory.free()

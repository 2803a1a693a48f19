"""Layers in NumPy, on a thread: the CPU backend, and the fallback for a layer with no GPU kernel."""

import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from itertools import chain

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import FramefitError, InputError, StateError
from framefit.inference.base.limits import check_memory
from framefit.inference.base.steps import Steps, batches, gathered
from framefit.inference.compiler.fusion import Layer
from framefit.inference.devices.commands import Command, Cost, Dependency, LayerStart, whole
from framefit.inference.devices.cpu.memory import fail_results
from framefit.inference.devices.device import Memory, Reading
from framefit.inference.graph.movement import VIEWS
from framefit.inference.graph.value import Value

HostData = Array | Future[Array]


class HostStage:
    def __init__(self, name: str, outputs: Sequence[Value], thread: Executor) -> None:
        self.name = name
        self.outputs = outputs
        self.thread = thread
        self.seconds: dict[Layer, float] = {}
        self.download_costs: dict[Value, Cost] = {}
        self.steps: dict[Layer, list[Value]] = {}
        self.last_user: dict[Value, Value] = {}
        self.inputs: list[Value] = []
        self.labels: list[str] = []  # Of the steps.

    def arrange(self, layers: Sequence[Layer]) -> Steps[None]:
        """A view costs nothing, so it goes with the layer after it, or at the end with the last."""
        waiting: list[Value] = []
        for layer in layers:
            waiting += layer.values
            if not layer.is_view or (layer is layers[-1] and not self.steps):
                self.steps[layer], waiting = waiting, []
            yield 0
        if waiting:
            self.steps[next(reversed(self.steps))] += waiting
        self.labels = yield from gathered(layer.label for layer in self.steps)
        values = [value for step in self.steps.values() for value in step]
        made = set(values)
        for batch in batches(values):
            self.last_user |= {each: value for value in batch for each in value.inputs if each not in self.outputs}
            self.inputs += (each for value in batch for each in value.inputs if each not in made and each.array is None)
            yield 0
        self.inputs = list(dict.fromkeys(self.inputs))
        sizes: dict[Value, int] = {}
        alive = 0
        for value in values:
            sizes[value] = 0 if isinstance(value.primitive, VIEWS) else value.size * value.dtype.itemsize
            alive += sizes[value]
            check_memory(self.name, "its activations", alive)
            alive -= sum(sizes.get(each, 0) for each in set(value.inputs) if self.last_user.get(each) is value)
            yield 0


class HostRun:
    """The thread computes layers as they are released. It stops early if nobody holds a result any more."""

    def __init__(self, stage: HostStage, results: Sequence[Future[Array]]) -> None:
        self._stage = stage
        self._steps = list(stage.steps.items())
        self._results = [weakref.ref(result) for result in results]
        self._arrays: dict[Value, HostData] = {}
        self._lock = threading.Lock()
        self._released = self._done = 0
        self._is_working = self._cancelled = False

    def commands(self, inputs: Mapping[Value, Memory]) -> Iterator[Command]:
        """It reads the inputs now. The thread can wait for another thread, but only ours can take a download."""
        commands: list[Command] = []
        for value, memory in inputs.items():
            reading = memory.read(value.shape, value.dtype)
            if reading.future is not None:
                self._arrays[value] = reading.future
            else:
                cost = self._stage.download_costs.setdefault(value, Cost(value.size + 1))
                commands += Dependency(reading, is_input=True), whole(partial(self._take, value, reading), cost)
        return chain(commands, self._releases())

    def _releases(self) -> Iterator[Command]:
        for label in self._stage.labels:
            yield LayerStart(label)
            yield self._release
        if not self._steps:
            yield self._deliver

    def _take(self, value: Value, reading: Reading) -> None:
        self._arrays[value] = reading.result()

    def cancel(self) -> None:
        self._cancelled = True

    def _release(self) -> None:
        with self._lock:
            self._released += 1
            start, self._is_working = not self._is_working, True
        if start:
            self._stage.thread.submit(self._work)

    def _work(self) -> None:
        try:
            while self._done < len(self._steps):
                with self._lock:
                    if self._done == self._released:
                        self._is_working = False
                        return
                if self._cancelled or not any(result() for result in self._results):
                    raise StateError("The run that was to make this was cancelled.")
                self._compute(*self._steps[self._done])
                self._done += 1
            self._deliver()
        except Exception as error:
            fail_results(self._results, error)
            self._arrays.clear()

    def _compute(self, layer: Layer, values: list[Value]) -> None:
        start = time.perf_counter()
        for value in values:
            try:
                self._arrays[value] = value.compute(*map(self._array, value.inputs))
            except FramefitError:
                raise
            except (IndexError, ValueError, MemoryError) as error:
                raise InputError(f"{self._stage.name}: {value.origin} failed on this input: {error}.") from error
            for operand in value.inputs:
                if self._stage.last_user.get(operand) is value:
                    self._arrays.pop(operand, None)
        self._stage.seconds[layer] = time.perf_counter() - start

    def _deliver(self) -> None:
        for reference, value in zip(self._results, self._stage.outputs, strict=True):
            if (result := reference()) is not None:
                result.set_result(self._array(value))
        self._arrays.clear()

    def _array(self, value: Value) -> Array:
        data = self._arrays[value] if value.array is None else value.array
        return data.result() if isinstance(data, Future) else data

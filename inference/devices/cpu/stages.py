"""Layers in NumPy, on a thread: the CPU backend, and the fallback for a layer with no GPU kernel."""

import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future
from functools import partial

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import FramefitError, InputError, StateError
from framefit.inference.base.limits import check_memory
from framefit.inference.compiler.fusion import Layer
from framefit.inference.devices.commands import Command, Cost, Dependency, LayerStart, whole
from framefit.inference.devices.device import Memory, Reading
from framefit.inference.graph.movement import VIEWS
from framefit.inference.graph.value import Value

HostData = Array | Future[Array]


class HostStage:
    def __init__(self, name: str, layers: Sequence[Layer], outputs: Sequence[Value], thread: Executor) -> None:
        self.name = name
        self.outputs = outputs
        self.thread = thread
        self.seconds: dict[Layer, float] = {}
        self.download_costs: dict[Value, Cost] = {}
        # A view costs nothing, so it goes with the layer after it, or at the end with the last.
        self.steps: dict[Layer, list[Value]] = {}
        waiting: list[Value] = []
        for layer in layers:
            waiting += layer.values
            if not layer.is_view or (layer is layers[-1] and not self.steps):
                self.steps[layer], waiting = waiting, []
        if waiting:
            self.steps[next(reversed(self.steps))] += waiting
        values = [value for step in self.steps.values() for value in step]
        made = set(values)
        self.last_user = {operand: value for value in values for operand in value.inputs if operand not in outputs}
        self.inputs = list(dict.fromkeys(o for v in values for o in v.inputs if o not in made and o.array is None))
        sizes = {value: value.size * value.dtype.itemsize for value in values if not isinstance(value.primitive, VIEWS)}
        alive = 0
        for value in values:
            alive += sizes.get(value, 0)
            check_memory(name, "its activations", alive)
            alive -= sum(sizes.get(each, 0) for each in set(value.inputs) if self.last_user.get(each) is value)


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

    def commands(self, inputs: Mapping[Value, Memory]) -> list[Command]:
        """It reads the inputs now. The thread can wait for another thread, but only ours can take a download."""
        commands: list[Command] = []
        for value, memory in inputs.items():
            reading = memory.read(value.shape, value.dtype)
            if reading.future is not None:
                self._arrays[value] = reading.future
            else:
                cost = self._stage.download_costs.setdefault(value, Cost(value.size + 1))
                commands += Dependency(reading, is_input=True), whole(partial(self._take, value, reading), cost)
        layers: list[Command] = [each for layer, _ in self._steps for each in (LayerStart(layer.label), self._release)]
        return commands + (layers or [self._deliver])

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
            for reference in self._results:
                if (result := reference()) is not None and not result.done():
                    result.set_exception(error)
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

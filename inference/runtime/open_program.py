"""A program with something that is settled only as it runs: a length, a branch, or random numbers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.steps import Steps
from framefit.inference.compiler.plan import PlannedLayer
from framefit.inference.compiler.tracing import Trace
from framefit.inference.devices.commands import Command, Cost, Dependency, LayerStart, transfer_cost, whole
from framefit.inference.devices.cpu.device import as_memory
from framefit.inference.devices.cpu.memory import finished
from framefit.inference.devices.device import Device, Launch, LayerReport, Memory, Program, Reading, Started
from framefit.inference.graph.value import Value

TAIL_LABEL = "the nodes that depend on data"


class OpenProgram(Program):
    """Runs the traced head, reads its counts back, and gives any tail to the thread. A run never waits for these."""

    def __init__(self, head: Program, traced: Trace, device: Device, thread: Executor) -> None:
        model = traced.tail.model
        self._places = {name: index for index, name in enumerate(traced.names)}
        outputs = [
            head.outputs[self._places[info.name]]
            if info.name in self._places
            else Value((0,), info.dtype or np.dtype("f4"))
            for info in model.outputs
        ]
        super().__init__(head.inputs[: len(model.inputs)], outputs, head.layer_count + bool(traced.tail.nodes))
        self.plans, self.memories, self.tail_reasons = head.plans, head.memories, head.tail_reasons
        self._names = [info.name for info in model.outputs]
        self.open_outputs = {
            i for i, name in enumerate(self._names) if self._places.get(name) in (None, *traced.counts)
        }
        self._head, self._traced, self._device, self._thread = head, traced, device, thread
        self._runs = 0
        self._uploaded: dict[object, Memory] = {}
        self._costs = [(Cost(100), Cost(4 * value.size + 100)) for value in head.outputs]
        self._upload_cost = transfer_cost()

    def load(self) -> Steps[None]:
        yield from self._head.load()
        for index, value in enumerate(self._head.outputs):
            if value in self.memories and (self._traced.tail.nodes or index >= len(self._places)):
                self.memories[value].reserve_reading()

    def start(self, inputs: Sequence[Memory]) -> Started:
        return self._start(self._head.start, inputs)

    def bind(self, own: Mapping[Value, Memory]) -> Launch:
        return partial(self._start, self._head.bind(own))

    def report(self, seconds: Callable[[Cost], float]) -> list[LayerReport]:
        return self._head.report(seconds)

    def layer_runners(self) -> dict[PlannedLayer, Callable[[], None]]:
        return self._head.layer_runners()

    def free(self) -> None:
        self._head.free()
        while self._uploaded:
            self._uploaded.popitem()[1].free()

    def _start(self, launch: Launch, inputs: Sequence[Memory]) -> Started:
        number = np.array(self._runs % 2**32, np.uint32)
        head = launch([*inputs, as_memory(number)][: len(self._head.inputs)])
        self._runs += 1
        outputs = [head.outputs[self._places[n]] if n in self._places else as_memory(number) for n in self._names]
        started = Started((), outputs, list(self.outputs), head.cancel)
        started.commands = self._commands(head, outputs, started.described, number)
        return started

    def _commands(
        self, head: Started, outputs: list[Memory], described: list[Value], number: Array
    ) -> Iterator[Command]:
        yield from head.commands
        found: dict[int, Array] = {}
        yield from self._fetch(head, [count for _, count in self._traced.counts.values()], found)
        for index, (axis, count) in self._traced.counts.items():
            shape, memory = head.described[index].shape, head.outputs[index]
            head.described[index] = Value(
                (*shape[:axis], int(found[count]), *shape[axis + 1 :]), head.described[index].dtype
            )
            memory.settle()  # A thread's array has the full shape.
        for index, name in enumerate(self._names):
            if name in self._places:
                described[index] = head.described[self._places[name]]
        if not self._traced.tail.nodes:
            return

        yield from self._fetch(head, range(len(self._places)), found)
        yield LayerStart(TAIL_LABEL)
        job = self._thread.submit(
            self._traced.tail.compute, {name: found[i] for name, i in self._places.items()}, number
        )
        yield Dependency(job)
        for index, name in enumerate(self._names):
            if name not in self._places:
                array = job.result()[name]
                described[index], outputs[index] = Value(array.shape, array.dtype), self._room_for(name, array)
                yield from outputs[index].receive(finished(array), self._upload_cost)

    def _fetch(self, head: Started, indices: Sequence[int], found: dict[int, Array]) -> Iterator[Command]:
        pending: dict[int, Reading] = {}

        def request(index: int) -> None:
            pending[index] = head.outputs[index].read(head.described[index].shape, head.described[index].dtype)

        def take(index: int) -> None:
            found[index] = pending.pop(index).result()

        yield from (whole(partial(request, index), self._costs[index][0]) for index in indices)
        for index in indices:
            yield Dependency(pending[index])
            yield whole(partial(take, index), self._costs[index][1])

    def _room_for(self, name: str, array: Array) -> Memory:
        key = name, array.dtype
        if key not in self._uploaded or self._uploaded[key].capacity < array.size:
            self._uploaded[key] = self._device.allocate(max(4096, 2 * array.size), array.dtype)
            self._uploaded[key].reserve_reading()
        return self._uploaded[key]


def opened(head: Program, traced: Trace, device: Device, thread: Executor) -> Program:
    """The head itself, if nothing is left to settle."""
    is_open = traced.counts or traced.tail.nodes or len(traced.inputs) > len(traced.tail.model.inputs)
    return OpenProgram(head, traced, device, thread) if is_open else head

"""A program with something that is settled only as it runs: a length, a branch, or random numbers."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.steps import Steps
from framefit.inference.compiler.plan import PlannedLayer
from framefit.inference.compiler.tracing import Trace
from framefit.inference.devices.commands import Command, Cost, Dependency, LayerStart, whole
from framefit.inference.devices.cpu.memory import HostMemory, Memory, Snapshot, snapshot
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.memory import DeviceMemory
from framefit.inference.devices.opengl.program import LayerReport, Program, Started, upload, upload_cost
from framefit.inference.graph.value import Value
from framefit.inference.runtime.meters import Meter


class OpenProgram(Program):
    """Runs the traced head, reads its counts back, and gives any tail to the thread. A run never waits for these."""

    def __init__(self, head: Program, traced: Trace, gpu: Gpu | None, thread: ThreadPoolExecutor) -> None:
        model = traced.tail.model
        self._places = {name: index for index, name in enumerate(traced.names)}
        outputs = [
            head.outputs[self._places[info.name]]
            if info.name in self._places
            else Value((0,), info.dtype or np.dtype("f4"))
            for info in model.outputs
        ]
        super().__init__(head.inputs[: len(model.inputs)], outputs, head.layer_count + bool(traced.tail.nodes))
        self.plans, self.buffers, self.tail_reasons = head.plans, head.buffers, traced.tail.reasons
        self._names = [info.name for info in model.outputs]
        self.open_outputs = {
            i for i, name in enumerate(self._names) if self._places.get(name) in (None, *traced.counts)
        }
        self._head, self._traced, self._gpu, self._thread = head, traced, gpu, thread
        self._runs = 0
        self._uploaded: dict[str, DeviceMemory] = {}
        self._costs = [(Cost(100), Cost(4 * value.size + 100)) for value in head.outputs]
        self._upload_cost = upload_cost()

    def load(self) -> Steps[None]:
        yield from self._head.load()
        for index, value in enumerate(self._head.outputs):
            if value in self.buffers and (self._traced.tail.nodes or index >= len(self._places)):
                self.buffers[value].reserve_staging()
        self.is_loaded = True

    def start(self, inputs: Sequence[Memory | Array]) -> Started:
        number = np.array(self._runs % 2**32, np.uint32)
        head = self._head.start([*inputs, number][: len(self._head.inputs)])
        self._runs += 1
        outputs = [
            head.outputs[self._places[name]] if name in self._places else HostMemory(0, np.dtype("f4"))
            for name in self._names
        ]
        started = Started((), outputs, list(self.outputs), head.cancel)
        started.tasks = self._tasks(head, outputs, started.described, number)
        return started

    def report(self, meter: Meter) -> list[LayerReport]:
        return self._head.report(meter)

    def layer_runners(self) -> dict[PlannedLayer, Callable[[], None]]:
        return self._head.layer_runners()

    def free(self) -> None:
        self._head.free()
        while self._uploaded:
            self._uploaded.popitem()[1].free()
        self.is_loaded = False

    def _tasks(self, head: Started, outputs: list[Memory], described: list[Value], number: Array) -> Iterator[Command]:
        yield from head.tasks
        found: dict[int, Array] = {}
        yield from self._fetch(head, [count for _, count in self._traced.counts.values()], found)
        for index, (axis, count) in self._traced.counts.items():
            shape, memory = head.described[index].shape, head.outputs[index]
            head.described[index] = Value(
                (*shape[:axis], int(found[count]), *shape[axis + 1 :]), head.described[index].dtype
            )
            if isinstance(memory, HostMemory):
                memory.elements()  # The thread's array has the full shape, so take it as flat elements.
        for index, name in enumerate(self._names):
            if name in self._places:
                described[index] = head.described[self._places[name]]
        if not self._traced.tail.nodes:
            return

        yield from self._fetch(head, range(len(self._places)), found)
        yield LayerStart("the nodes that depend on data")
        job = self._thread.submit(
            self._traced.tail.compute, {name: found[i] for name, i in self._places.items()}, number
        )
        yield Dependency(job)
        for index, name in enumerate(self._names):
            if name not in self._places:
                array = job.result()[name]
                result: Future[Array] = Future()
                result.set_result(array)
                described[index] = Value(array.shape, array.dtype)
                if self._gpu is None:
                    outputs[index] = HostMemory(array.size, array.dtype, result)
                else:
                    outputs[index] = memory = self._room_for(name, array.size, self._gpu)
                    yield from upload(memory, result, self._upload_cost)

    def _fetch(self, head: Started, indices: Sequence[int], found: dict[int, Array]) -> Iterator[Command]:
        pending: dict[int, Snapshot] = {}

        def request(index: int) -> None:
            pending[index] = snapshot(head.outputs[index], head.described[index].shape, head.described[index].dtype)

        def take(index: int) -> None:
            found[index] = pending.pop(index).result()

        yield from (whole(partial(request, index), self._costs[index][0]) for index in indices)
        for index in indices:
            yield Dependency(pending[index])
            yield whole(partial(take, index), self._costs[index][1])

    def _room_for(self, name: str, size: int, gpu: Gpu) -> DeviceMemory:
        if name not in self._uploaded or self._uploaded[name].capacity < size:
            self._uploaded[name] = DeviceMemory(gpu, max(4096, 2 * size))
            self._uploaded[name].reserve_staging()
        return self._uploaded[name]

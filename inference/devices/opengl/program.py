"""A model made ready for one set of input shapes, on either backend."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.limits import MOST_ELEMENTS, check_memory
from framefit.inference.base.steps import Steps, portion
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.narrowing import check_clear_of_pole, for_device
from framefit.inference.compiler.plan import Plan, PlannedLayer
from framefit.inference.compiler.staging import Fallback, GpuPart
from framefit.inference.compiler.views import ELEMENT_BYTES, Role, Storage
from framefit.inference.devices.commands import Command, Cost, Dependency, Work, whole
from framefit.inference.devices.cpu.memory import HostMemory, Memory, Snapshot, copy_into, snapshot
from framefit.inference.devices.cpu.stages import HostRun, HostStage
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.executor import LoadedPlan
from framefit.inference.devices.opengl.memory import DeviceMemory, Download
from framefit.inference.devices.opengl.warming import settle_sampler
from framefit.inference.graph.value import Elementwise, Value
from framefit.inference.runtime.meters import Meter

_UPLOAD_ELEMENTS = 1 << 14
_POLES = {Elementwise("log"): 0, Elementwise("log1p"): -1}


@dataclass
class Started:
    """A run whose inputs have been captured."""

    tasks: Iterable[Command]
    outputs: list[Memory]
    described: list[Value]  # The outputs' shapes and types. Open ones, and their memory, are set by the last tasks.
    cancel: Callable[[], object]


@dataclass(frozen=True)
class LayerReport:
    layer: Layer
    kernels: str
    seconds: float | None


class Program(ABC):
    def __init__(self, inputs: Sequence[Value], outputs: Sequence[Value], layer_count: int) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.layer_count = layer_count
        self.plans: list[Plan] = []
        self.buffers: dict[Value, DeviceMemory] = {}
        self.open_outputs: set[int] = set()  # Those whose shape depends on data.
        self.tail_reasons: list[str] = []
        self.is_loaded = False

    @abstractmethod
    def load(self) -> Steps[None]:
        """Allocate, compile and warm up, so that no run has to."""

    @abstractmethod
    def start(self, inputs: Sequence[Memory | Array]) -> Started: ...

    @abstractmethod
    def report(self, meter: Meter) -> list[LayerReport]: ...

    @abstractmethod
    def free(self) -> None: ...

    def layer_runners(self) -> dict[PlannedLayer, Callable[[], None]]:
        """For timing: a call for each layer that is on the GPU."""
        return {}


class CpuProgram(Program):
    def __init__(self, inputs: Sequence[Value], stage: HostStage) -> None:
        super().__init__(inputs, stage.outputs, len(stage.steps))
        self._stage = stage
        self._download_costs = [Cost(value.size + 1) for value in inputs]

    def load(self) -> Steps[None]:
        self.is_loaded = True
        yield 1

    def start(self, inputs: Sequence[Memory | Array]) -> Started:
        captured = [snapshot(data, value.shape, value.dtype) for value, data in zip(self.inputs, inputs, strict=True)]
        results: list[Future[Array]] = [Future() for _ in self.outputs]
        run = HostRun(self._stage, results)
        tasks = [*_feeding(run, self.inputs, captured, self._download_costs), *run.tasks()]
        outputs: list[Memory] = [
            HostMemory(v.size, v.dtype, each) for v, each in zip(self.outputs, results, strict=True)
        ]
        return Started(tasks, outputs, list(self.outputs), run.cancel)

    def report(self, meter: Meter) -> list[LayerReport]:
        return [LayerReport(layer, "NumPy", self._stage.seconds.get(layer)) for layer in self._stage.steps]

    def free(self) -> None:
        """Arrays go when their last user does."""


def _feeding(
    run: HostRun, values: Sequence[Value], captured: Sequence[Snapshot], costs: Sequence[Cost]
) -> Iterator[Command]:
    """The thread can wait for another thread's result, but only the GL thread can take a download."""
    for value, data, cost in zip(values, captured, costs, strict=True):
        if isinstance(data, Future):
            run.feed({value: data})
        else:
            yield Dependency(data, is_input=True)
            yield whole(lambda value=value, data=data: run.feed({value: data.result()}), cost)  # type: ignore[misc]


def upload(memory: DeviceMemory, result: Future[Array], cost: Cost) -> Iterator[Command]:
    """Wait for an array from the thread, and send it to the GPU in slices."""
    yield Dependency(result)
    array = result.result()
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat

    def submit(first: int, count: int) -> None:
        start = first * _UPLOAD_ELEMENTS
        memory.write(for_device(flat[start : start + count * _UPLOAD_ELEMENTS], "A result from the CPU"), start)

    yield Work(submit, cost, -(-array.size // _UPLOAD_ELEMENTS))


def upload_cost() -> Cost:
    return Cost(8 * _UPLOAD_ELEMENTS)


class _FallbackStage:
    def __init__(self, name: str, part: Fallback, thread: ThreadPoolExecutor) -> None:
        self.part = part
        self.host = HostStage(name, [part.layer], [part.layer.output], thread)
        self._download_costs = [Cost(value.size + 1) for value in self.host.inputs]
        self._upload_cost = upload_cost()

    def tasks(self, buffers: Mapping[Value, DeviceMemory]) -> Iterator[Command]:
        result: Future[Array] = Future()
        run = HostRun(self.host, [result])
        downloads = [Download(buffers[value], value.shape, value.dtype) for value in self.host.inputs]
        yield from _feeding(run, self.host.inputs, downloads, self._download_costs)
        yield from run.tasks()
        yield from upload(buffers[self.part.layer.output], result, self._upload_cost)


class GpuProgram(Program):
    """Plans, with a fallback between them wherever a layer has no kernel. Each value that crosses has a buffer."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        parts: Sequence[GpuPart | Fallback],
        gpu: Gpu,
        thread: ThreadPoolExecutor,
    ) -> None:
        super().__init__(inputs, outputs, sum(len(p.plan.layers) if isinstance(p, GpuPart) else 1 for p in parts))
        self.plans = [part.plan for part in parts if isinstance(part, GpuPart)]
        self._gpu = gpu
        self._crossing = list(dict.fromkeys((*inputs, *(value for part in parts for value in part.outputs), *outputs)))
        held = {Role.SCRATCH: "activations", Role.CONSTANT: "weights"}
        sizes = [(what, plan.bytes_for(role)) for plan in self.plans for role, what in held.items()]
        for what, size in sizes:
            check_memory(name, f"its {what}", size, ELEMENT_BYTES * MOST_ELEMENTS)
        total = sum(size for _, size in sizes) + ELEMENT_BYTES * sum(value.size for value in self._crossing)
        check_memory(name, "all its tensors", total)
        self._upload_cost = upload_cost()
        values = (value for plan in self.plans for planned in plan.layers for value in planned.layer.values)
        self._poles = [
            (v.inputs[0], _POLES[v.primitive])
            for v in values
            if v.dtype == np.float64 and isinstance(v.primitive, Elementwise) and v.primitive in _POLES
        ]
        self._stages = [
            (part, LoadedPlan(gpu, part.plan) if isinstance(part, GpuPart) else _FallbackStage(name, part, thread))
            for part in parts
        ]
        self._tasks: Callable[[], Iterator[Command]] = lambda: iter(())

    def load(self) -> Steps[None]:
        self._gpu.service(settle_sampler)  # Once for each context.
        yield 0
        for value in self._crossing:
            self.buffers[value] = DeviceMemory(self._gpu, value.size)
            yield 0
        for index, (part, stage) in enumerate(self._stages):
            if isinstance(stage, LoadedPlan):
                share = (index / len(self._stages), (index + 1) / len(self._stages))
                yield from portion(stage.load(_by_storage(part, self.buffers)), *share)
            else:
                for value in stage.host.inputs:
                    self.buffers[value].reserve_staging()
        self._tasks = self.bind({})
        self.is_loaded = True

    def bind(self, own: Mapping[Value, DeviceMemory]) -> Callable[[], Iterator[Command]]:
        """A source of runs that use the given buffers for some inputs and outputs, and share all else."""
        buffers = {**self.buffers, **own}
        stages = [s.tasks(_by_storage(part, buffers)) if isinstance(s, LoadedPlan) else s for part, s in self._stages]

        def tasks() -> Iterator[Command]:
            for stage in stages:
                yield from stage if isinstance(stage, list) else stage.tasks(buffers)

        return tasks

    def layer_runners(self) -> dict[PlannedLayer, Callable[[], None]]:
        plans = [
            (stage, _by_storage(part, self.buffers)) for part, stage in self._stages if isinstance(stage, LoadedPlan)
        ]
        return {planned: run for stage, buffers in plans for planned, run in stage.layer_runners(buffers).items()}

    def capture(self, inputs: Mapping[Value, Memory | Array]) -> None:
        # Whatever can be refused is converted first, so that a refusal leaves the last run as it was.
        for value, pole in self._poles:
            if not isinstance(data := inputs.get(value), DeviceMemory | None):
                check_clear_of_pole(_array_of(data, value), pole, _named(value))
        ready = {v: _on_its_way(data, v) for v, data in inputs.items()}
        for value, data in ready.items():
            copy_into(self.buffers[value], data, value.shape, value.dtype)

    def start(self, inputs: Sequence[Memory | Array]) -> Started:
        given = dict(zip(self.inputs, inputs, strict=True))
        # What the CPU backend has yet to compute is uploaded when it comes.
        late = {
            v: data.pending for v, data in given.items() if isinstance(data, HostMemory) and data.pending is not None
        }
        self.capture({value: data for value, data in given.items() if value not in late})
        uploads = (upload(self.buffers[value], pending, self._upload_cost) for value, pending in late.items())
        return Started(
            itertools.chain(*uploads, self._tasks()),
            [self.buffers[value] for value in self.outputs],
            list(self.outputs),
            lambda: None,
        )

    def report(self, meter: Meter) -> list[LayerReport]:
        meter.collect()
        rows = []
        for _, stage in self._stages:
            if isinstance(stage, _FallbackStage):
                layer = stage.part.layer
                rows.append(LayerReport(layer, f"CPU fallback: {stage.part.reason}", stage.host.seconds.get(layer)))
                continue
            for planned in stage.plan.layers:
                costs = [(stage.costs[each], each.groups) for each in planned.dispatches]
                measured = all(cost.seconds is not None for cost, _ in costs)
                seconds = sum(meter.seconds(cost) * groups for cost, groups in costs) if measured else None
                rows.append(
                    LayerReport(planned.layer, ", ".join(each.template for each in planned.dispatches), seconds)
                )
        return rows

    def free(self) -> None:
        for memory in self.buffers.values():
            memory.free()
        for _, stage in self._stages:
            if isinstance(stage, LoadedPlan):
                stage.free()
        self.is_loaded = False


def _on_its_way(data: Memory | Array, value: Value) -> DeviceMemory | Array:
    return data if isinstance(data, DeviceMemory) else for_device(_array_of(data, value), _named(value))


def _array_of(data: HostMemory | Array, value: Value) -> Array:
    return data.elements()[: value.size] if isinstance(data, HostMemory) else data


def _named(value: Value) -> str:
    return value.origin[:1].upper() + value.origin[1:]


def _by_storage(part: GpuPart | Fallback, buffers: Mapping[Value, DeviceMemory]) -> dict[Storage, DeviceMemory]:
    assert isinstance(part, GpuPart)
    pairs = zip((*part.plan.inputs, *part.plan.outputs), (*part.inputs, *part.outputs), strict=True)
    return {storage: buffers[value] for storage, value in pairs}

"""A model made ready on the GPU for one set of input shapes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from itertools import chain, product
from typing import Any, cast

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.limits import MOST_ELEMENTS, check_memory
from framefit.inference.base.steps import Steps, batches, complete, portion
from framefit.inference.compiler.narrowing import check_clear_of_pole, for_device
from framefit.inference.compiler.plan import PlannedLayer
from framefit.inference.compiler.staging import Fallback, GpuPart
from framefit.inference.compiler.views import ELEMENT_BYTES, Role
from framefit.inference.devices.commands import Command, Cost, LayerStart, Work, transfer_cost
from framefit.inference.devices.cpu.stages import HostRun, HostStage
from framefit.inference.devices.device import Edit, Launch, LayerReport, Memory, Program, Shortcut, Started
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.executor import LoadedPlan
from framefit.inference.devices.opengl.memory import GpuMemory
from framefit.inference.graph.value import Elementwise, Value

_BRIEF_DISPATCHES, _BRIEF_EFFORT = 2, 4e6  # A run within both takes well under a millisecond.
_POLES = {Elementwise("log"): 0, Elementwise("log1p"): -1}


class _FallbackStage:
    """A layer with no kernel, with the same methods as a loaded plan."""

    def __init__(self, name: str, part: Fallback, thread: Executor) -> None:
        self._part, self._upload_cost = part, transfer_cost()
        self._host = HostStage(name, [part.layer.output], thread)
        complete(self._host.arrange([part.layer]))

    def load(self, memories: Mapping[Value, Memory]) -> Steps[None]:
        for value in self._host.inputs:
            memories[value].reserve_reading()
        yield 1

    def bind(self, memories: Mapping[Value, Memory]) -> Steps[Callable[[], Iterable[Command]]]:
        def commands() -> Iterator[Command]:
            result: Future[Array] = Future()
            yield from HostRun(self._host, [result]).commands({value: memories[value] for value in self._host.inputs})
            yield from memories[self._part.layer.output].receive(result, self._upload_cost)

        yield 1
        return commands

    def report(self, seconds: Callable[[Cost], float]) -> list[LayerReport]:
        layer = self._part.layer
        return [LayerReport(layer, f"CPU fallback: {self._part.reason}", self._host.seconds.get(layer))]


class GpuProgram(Program):
    """Plans, with a fallback between them wherever a layer has no kernel. Each value that crosses has a buffer."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        parts: Sequence[GpuPart | Fallback],
        gpu: Gpu,
        thread: Executor,
    ) -> None:
        super().__init__(inputs, outputs, sum(len(p.plan.layers) if isinstance(p, GpuPart) else 1 for p in parts))
        self.plans = [part.plan for part in parts if isinstance(part, GpuPart)]
        self.fallbacks = [f"{part.layer.origin}: {part.reason}" for part in parts if isinstance(part, Fallback)]
        self._gpu = gpu
        self._crossing = list(dict.fromkeys((*inputs, *(value for part in parts for value in part.outputs), *outputs)))
        self._upload_cost = transfer_cost()
        self._capacities = {value: value.size for value in self._crossing}
        self._poles: list[tuple[Value, int]] = []
        self._stages = [
            LoadedPlan(gpu, p) if isinstance(p, GpuPart) else _FallbackStage(name, p, thread) for p in parts
        ]
        self._loaded_plans = [stage for stage in self._stages if isinstance(stage, LoadedPlan)]
        self._bound: list[Callable[[], Iterable[Command]]] = []

    def check(self, name: str) -> Steps[None]:
        """Refuse a program that is too large, and find the inputs that float32 must keep clear of a pole."""
        held, total = {Role.SCRATCH: "activations", Role.CONSTANT: "weights"}, 0
        for plan, role in product(self.plans, held):
            yield 1
            total += (size := plan.bytes_for(role))
            check_memory(name, f"its {held[role]}", size, ELEMENT_BYTES * MOST_ELEMENTS)
        check_memory(name, "all its tensors", total + ELEMENT_BYTES * sum(value.size for value in self._crossing))
        for batch in batches(value for plan in self.plans for planned in plan.layers for value in planned.layer.values):
            yield 1
            self._poles += [
                (v.inputs[0], _POLES[v.primitive])
                for v in batch
                if v.dtype == np.float64 and isinstance(v.primitive, Elementwise) and v.primitive in _POLES
            ]

    def make_room(self, values: Sequence[Value], capacity: int) -> None:
        self._capacities |= {value: max(capacity, self._capacities[value]) for value in values}

    def load(self) -> Steps[None]:
        for value, capacity in self._capacities.items():
            self.memories[value] = GpuMemory(self._gpu, capacity)
            yield 0
        for index, stage in enumerate(self._stages):
            yield from portion(stage.load(self.memories), index / len(self._stages), (index + 1) / len(self._stages))
        self._bound = yield from portion(self._binding(self.memories), 1, 1)

    def start(self, inputs: Sequence[Memory]) -> Started:
        return self._start(self.memories, self._bound, inputs)

    def bind(self, own: Mapping[Value, Memory]) -> Launch:
        memories = self.memories | {value: memory for value, memory in own.items() if memory.device is self._gpu}
        return partial(self._start, memories, complete(self._binding(memories)))

    def shortcut(self, arrays: Sequence[Array], edit: Edit = iter) -> Shortcut | None:
        if self.layer_count > _BRIEF_DISPATCHES:
            return None
        dispatches = [each for plan in self.plans for each in plan.dispatches]
        is_brief = len(dispatches) <= _BRIEF_DISPATCHES and sum(each.effort for each in dispatches) <= _BRIEF_EFFORT
        is_as_stored = all(each.size and each.itemsize == ELEMENT_BYTES for each in arrays)
        if self.fallbacks or not (is_brief and is_as_stored):
            return None
        gpu, inputs = self._gpu, [cast(GpuMemory, self.memories[value]) for value in self.inputs[: len(arrays)]]
        outputs, described = [self.memories[value] for value in self.outputs], list(self.outputs)
        commands = [each for stage in self._bound for each in edit(stage()) if not isinstance(each, LayerStart)]
        calls: list[Any] = [
            partial(each.submit, 0, each.units) if isinstance(each, Work) else each for each in commands
        ]

        def run(given: Sequence[Array]) -> Started:
            for memory, array in zip(inputs, given, strict=True):
                memory.make_visible()
                memory.buffer.write(np.ascontiguousarray(array))
            with gpu.gl.host_state():
                for call in calls:
                    call()
            gpu.submit_queued()
            gpu.check("during a run")
            return Started((), outputs, described)

        return run

    def report(self, seconds: Callable[[Cost], float]) -> list[LayerReport]:
        return [row for stage in self._stages for row in stage.report(seconds)]

    def layer_runners(self) -> dict[PlannedLayer, Callable[[], None]]:
        return dict(pair for stage in self._loaded_plans for pair in stage.layer_runners(self.memories).items())

    def free(self) -> None:
        for stage in self._loaded_plans:
            stage.free()
        super().free()

    def _binding(self, memories: Mapping[Value, Memory]) -> Steps[list[Callable[[], Iterable[Command]]]]:
        bound: list[Callable[[], Iterable[Command]]] = []
        for stage in self._stages:
            bound.append((yield from stage.bind(memories)))
        return bound

    def _start(
        self, memories: Mapping[Value, Memory], stages: list[Callable[[], Iterable[Command]]], inputs: Sequence[Memory]
    ) -> Started:
        given = dict(zip(self.inputs, inputs, strict=True))
        # Whatever can be refused is converted first. What a thread has yet to compute is uploaded when it comes.
        arrays = {
            value: self._narrowed(value, source.peek(value.shape, value.dtype))
            for value, source in given.items()
            if source.device is not self._gpu and source.arriving is None
        }
        uploads = []
        for value, source in given.items():
            if value in arrays:
                memories[value].write(arrays[value])
            elif source.arriving is None:
                memories[value].copy_from(source, value.shape, value.dtype)
            else:
                uploads.append(memories[value].receive(source.arriving, self._upload_cost))
        commands = chain(*uploads, *(stage() for stage in stages))
        return Started(commands, [memories[value] for value in self.outputs], list(self.outputs))

    def _narrowed(self, value: Value, array: Array) -> Array:
        name = value.origin[:1].upper() + value.origin[1:]
        for operand, pole in self._poles:
            if operand is value:
                check_clear_of_pole(array, pole, name)
        return for_device(array, name)

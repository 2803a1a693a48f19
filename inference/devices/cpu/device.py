"""The CPU as a device. Its layers run on a thread, so submitting them costs a frame nothing."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.steps import Steps
from framefit.inference.compiler.tracing import Trace
from framefit.inference.devices.commands import Cost
from framefit.inference.devices.cpu.memory import HostMemory
from framefit.inference.devices.cpu.stages import HostRun, HostStage
from framefit.inference.devices.device import Backend, Device, LayerReport, Memory, Program, Started
from framefit.inference.graph.value import Value


class Cpu(Device):
    backend, title, computes_with_numpy = Backend.CPU, "the CPU", True

    def allocate(self, capacity: int, dtype: np.dtype[Any]) -> Memory:
        return HostMemory(self, capacity, dtype)

    def plan(self, name: str, traced: Trace, halves: bool, thread: Executor) -> Steps[Program]:
        stage = HostStage(name, traced.outputs, thread)
        yield from stage.arrange(traced.layers)
        return CpuProgram(traced.inputs, stage)


CPU = Cpu()


def as_memory(array: Array) -> Memory:
    """The array itself, for a device to copy from."""
    return HostMemory(CPU, array.size, array.dtype, array)


def arriving_memory(array: Future[Array], value: Value) -> Memory:
    """The same for an array that is still to come."""
    return HostMemory(CPU, value.size, value.dtype, array)


class CpuProgram(Program):
    def __init__(self, inputs: Sequence[Value], stage: HostStage) -> None:
        super().__init__(inputs, stage.outputs, len(stage.steps))
        self._stage = stage

    def start(self, inputs: Sequence[Memory]) -> Started:
        results: list[Future[Array]] = [Future() for _ in self.outputs]
        run = HostRun(self._stage, results)
        commands = run.commands(dict(zip(self.inputs, inputs, strict=True)))
        outputs = [HostMemory(CPU, v.size, v.dtype, each) for v, each in zip(self.outputs, results, strict=True)]
        return Started(commands, [*outputs], list(self.outputs), run.cancel)

    def report(self, seconds: Callable[[Cost], float]) -> list[LayerReport]:
        return [LayerReport(layer, "NumPy", self._stage.seconds.get(layer)) for layer in self._stage.steps]

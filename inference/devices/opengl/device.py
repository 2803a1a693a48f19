"""An OpenGL context as a device."""

from concurrent.futures import Executor
from typing import Any

import numpy as np

from framefit.inference.base.steps import Steps
from framefit.inference.compiler.staging import plan_parts
from framefit.inference.compiler.tracing import Trace
from framefit.inference.devices.device import Memory, Program
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.memory import GpuMemory
from framefit.inference.devices.opengl.program import GpuProgram
from framefit.inference.devices.opengl.self_test import SelfTest
from framefit.inference.devices.opengl.warming import settle_helpers, start_helpers


class OpenGlDevice(Gpu):
    """The part that is built on this package's other modules. They know it only as a `Gpu`."""

    def allocate(self, capacity: int, dtype: np.dtype[Any]) -> Memory:
        return GpuMemory(self, capacity)

    def plan(self, name: str, traced: Trace, halves: bool, thread: Executor) -> Steps[Program]:
        yield from settle_helpers(self)
        parts = yield from plan_parts(traced.layers, traced.outputs, self.record, halves)
        program = GpuProgram(name, traced.inputs, traced.outputs, parts, self, thread)
        yield from program.check(name)
        return program

    def takes_halves(self) -> bool:
        return self.record.gains_from_halves

    def self_test(self, halves: bool) -> Steps[None]:
        start_helpers(self)  # They start up while the model is planned.
        yield 0
        yield from self.service(SelfTest).choose_kernels(halves and self.takes_halves())

"""The programs of one model on one backend, by input shapes."""

import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor

import moderngl

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import FramefitWarning, InputError, ModelError, printable
from framefit.inference.base.steps import Steps, complete, portion
from framefit.inference.compiler.staging import Fallback, plan_parts
from framefit.inference.compiler.support import check_supported
from framefit.inference.compiler.tracing import NeedsInputs, Trace, trace
from framefit.inference.devices.choosing import Backend, choose_gpu
from framefit.inference.devices.cpu.stages import HostStage
from framefit.inference.devices.opengl.program import CpuProgram, GpuProgram, Program
from framefit.inference.devices.opengl.self_test import SelfTest
from framefit.inference.model.model import Model
from framefit.inference.runtime.open_program import OpenProgram

_KEPT_PROGRAMS = 8

# Gives the contents of an input, by index. It is called only for those that decide a shape.
Contents = Callable[[int], Array]


class ProgramCache:
    def __init__(
        self, model: Model, backend: Backend | str, context: moderngl.Context | None, precision: str, cpu_fallback: bool
    ) -> None:
        if not isinstance(model, Model):
            raise InputError(f"A worker needs a Model from load_model, not a {type(model).__name__}.")
        if precision not in ("float32", "float16"):
            raise InputError(f"The precision {precision!r} is not one of float32, float16.")
        check_supported(model)
        self.model = model
        self._halves = halves = precision == "float16"
        self.gpu = choose_gpu(backend, context, lambda gpu: complete(gpu.service(SelfTest).choose_kernels(halves)))
        self.backend = Backend.CPU if self.gpu is None else Backend.GPU
        self.pinned: set[Program] = set()  # Never dropped to make room.
        self._cpu_fallback = cpu_fallback
        self._thread = ThreadPoolExecutor(1, "framefit")  # It starts with its first job.
        self._programs: OrderedDict[Hashable, Program] = OrderedDict()
        self._shape_inputs: list[int] = []
        self._warned: set[str] = set()

    def planned(self, shapes: Sequence[Shape], contents: Contents) -> Steps[Program]:
        while True:
            known = {index: contents(index) for index in self._shape_inputs}
            key = (*shapes, *(array.tobytes() for array in known.values()))
            if key in self._programs:
                self._programs.move_to_end(key)
                return self._programs[key]
            try:
                traced = yield from portion(
                    trace(
                        self.model, shapes, {i: a.copy() for i, a in known.items()}, self.gpu is not None, self._halves
                    ),
                    0,
                    0.4,
                )
            except NeedsInputs as need:
                self._shape_inputs += need.indices
            else:
                self._programs[key] = yield from portion(self._plan(traced), 0.4, 1)
                return self._programs[key]

    def loaded(self, shapes: Sequence[Shape], contents: Contents) -> Steps[Program]:
        program = yield from portion(self.planned(shapes, contents), 0, 0.15)
        if not program.is_loaded:
            try:
                yield from portion(program.load(), 0.15, 1)
            except BaseException:
                program.free()
                raise
        return program

    def trim(self) -> None:
        """Drop the programs that were used longest ago. The newest always stays."""
        for key in [key for key, program in self._programs.items() if program not in self.pinned][:-_KEPT_PROGRAMS]:
            self._programs.pop(key).free()

    def free(self) -> None:
        while self._programs:
            self._programs.popitem()[1].free()
        self.pinned.clear()
        self._thread.shutdown(wait=False)

    def _plan(self, traced: Trace) -> Steps[Program]:
        name = self.model.name
        head: Program
        if self.gpu is None:
            head = CpuProgram(traced.inputs, HostStage(name, traced.layers, traced.outputs, self._thread))
        else:
            parts = yield from plan_parts(traced.layers, traced.outputs, self.gpu.device, self._halves)
            reasons = [f"{part.layer.origin}: {part.reason}" for part in parts if isinstance(part, Fallback)]
            self._allow_fallback([*dict.fromkeys(reasons), *traced.tail.reasons])
            head = GpuProgram(name, traced.inputs, traced.outputs, parts, self.gpu, self._thread)
        is_open = traced.counts or traced.tail.nodes or len(traced.inputs) > len(self.model.inputs)
        return OpenProgram(head, traced, self.gpu, self._thread) if is_open else head

    def _allow_fallback(self, reasons: list[str]) -> None:
        name = self.model.name
        if reasons and not self._cpu_fallback:
            raise ModelError(f"{name} has layers with no GPU kernel, and cpu_fallback is off. {'; '.join(reasons)}.")
        new = {
            reason.partition("): ")[0]: reason for reason in reasons if reason.partition("): ")[0] not in self._warned
        }
        if new:
            self._warned.update(new)
            warnings.warn(
                f"{printable(name)}: these layers run on the CPU. {'; '.join(new.values())}.",
                FramefitWarning,
                stacklevel=2,
            )

"""The programs of one model on one device, by input shapes."""

import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import FramefitWarning, ModelError, printable
from framefit.inference.base.steps import Steps, portion
from framefit.inference.compiler.largest import Largest
from framefit.inference.compiler.sized_tracing import trace_sized
from framefit.inference.compiler.tracing import NeedsInputs, Trace, trace
from framefit.inference.devices.cpu.providers import Providers, choose_runtime
from framefit.inference.devices.device import Device, Program
from framefit.inference.model.model import Model
from framefit.inference.runtime.native_planning import CpuPlanner
from framefit.inference.runtime.open_program import opened
from framefit.inference.runtime.padded_program import PaddedProgram

_KEPT_PROGRAMS = 8

# Gives the contents of an input, by index. It is called only for those that decide a shape.
Contents = Callable[[int], Array]


def _key(shapes: Sequence[Shape] | Largest, known: dict[int, Array]) -> Hashable:
    contents = ((array.shape, array.tobytes()) for array in known.values())
    return (shapes if isinstance(shapes, Largest) else tuple(shapes), *contents)


class ProgramCache:
    def __init__(
        self,
        model: Model,
        device: Device,
        halves: bool,
        cpu_fallback: bool,
        providers: Providers | None,
        spares_a_core: bool,
    ) -> None:
        self.pinned: set[Program] = set()  # Never dropped to make room.
        self._model, self._device, self._cpu_fallback = model, device, cpu_fallback
        self._halves = halves
        self._thread = ThreadPoolExecutor(1, "framefit")  # It starts with its first job.
        self._cpu: CpuPlanner | None = None
        if device.computes_with_numpy:
            self._cpu = CpuPlanner(model, choose_runtime(providers), self._thread, spares_a_core)
        self._programs: OrderedDict[Hashable, Program] = OrderedDict()
        self._loaded: set[Program] = set()
        self._loading: dict[Program, Steps[None]] = {}
        self._shape_inputs: list[int] = []
        self._warned: set[str] = set()

    def planned(self, shapes: Sequence[Shape] | Largest, contents: Contents) -> Steps[Program]:
        """For the largest shapes, the program is `Resizable`."""
        while True:
            known = {index: contents(index).copy() for index in self._shape_inputs}
            key = _key(shapes, known)
            if key in self._programs:
                self._programs.move_to_end(key)
                return self._programs[key]
            try:
                making = self._resizable(shapes, known) if isinstance(shapes, Largest) else self._exact(shapes, known)
                program = yield from making
            except NeedsInputs as need:
                self._shape_inputs += need.indices
            else:
                self._programs.setdefault(key, program)

    def ready(self, shapes: Sequence[Shape] | Largest, contents: Contents) -> Program | None:
        """The program, if it has been loaded."""
        program = self._programs.get(_key(shapes, {index: contents(index) for index in self._shape_inputs}))
        return program if program in self._loaded else None

    def loaded(self, shapes: Sequence[Shape] | Largest, contents: Contents) -> Steps[Program]:
        """Loading that one caller leaves unfinished is taken up by the next."""
        program = yield from portion(self.planned(shapes, contents), 0, 0.15)
        while program not in self._loaded:
            steps = self._loading.pop(program, None) or program.load()
            try:
                share = next(steps, None)
            except BaseException:
                program.free()
                raise
            if share is None:
                self._loaded.add(program)
            else:
                self._loading[program] = steps
                yield 0.15 + 0.85 * share
        return program

    def trim(self) -> None:
        """Drop the programs that were used longest ago. The newest always stays."""
        for key in [key for key, program in self._programs.items() if program not in self.pinned][:-_KEPT_PROGRAMS]:
            self._drop(key)

    def free(self) -> None:
        for key in list(self._programs):
            self._drop(key)
        self.pinned.clear()
        if self._cpu is not None:
            self._cpu.free()
        self._thread.shutdown(wait=False)

    def _drop(self, key: Hashable) -> None:
        self._loaded.discard(self._programs[key])
        if (steps := self._loading.pop(self._programs[key], None)) is not None:
            steps.close()
        self._programs.pop(key).free()

    def _exact(self, shapes: Sequence[Shape], known: dict[int, Array]) -> Steps[Program]:
        if self._cpu is not None:
            return (yield from self._cpu.exact(shapes, known, self._halves))
        traced = yield from portion(trace(self._model, shapes, known, True, self._halves), 0, 0.4)
        return (yield from portion(self._plan(traced), 0.4, 1))

    def _resizable(self, largest: Largest, known: dict[int, Array]) -> Steps[Program]:
        if self._cpu is not None:
            return (yield from self._cpu.resizable(largest))
        traced = yield from portion(trace_sized(largest, known, self._halves), 0, 0.4)
        head = yield from portion(self._device.plan(self._model.name, traced.trace, self._halves, self._thread), 0.4, 1)
        self._allow_fallback([*dict.fromkeys(head.fallbacks)])
        return PaddedProgram(head, traced, largest)

    def _plan(self, traced: Trace) -> Steps[Program]:
        head = yield from self._device.plan(self._model.name, traced, self._halves, self._thread)
        head.tail_reasons = traced.tail.reasons
        self._allow_fallback([*dict.fromkeys(head.fallbacks), *head.tail_reasons])
        return opened(head, traced, self._device, self._thread)

    def _allow_fallback(self, reasons: list[str]) -> None:
        name = self._model.name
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

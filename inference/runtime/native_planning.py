"""Deciding, for one model on the CPU backend, between ONNX Runtime and NumPy."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any, TypeVar

import onnx

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import DeviceError, FramefitWarning, ModelError, printable
from framefit.inference.base.steps import Steps, gathered, idle_until, portion
from framefit.inference.compiler.largest import Largest
from framefit.inference.compiler.tracing import NeedsInputs, Trace, trace, whole_as_tail
from framefit.inference.devices.cpu.device import CPU
from framefit.inference.devices.cpu.exporting import exporting
from framefit.inference.devices.cpu.providers import NativeRuntime
from framefit.inference.devices.cpu.screening import Screen
from framefit.inference.devices.cpu.sessions import Sessions, cause_of
from framefit.inference.devices.device import Program
from framefit.inference.model.model import Model, contents_of
from framefit.inference.runtime.direct_program import DirectProgram
from framefit.inference.runtime.native_program import Native, NativeProgram, ResizableNativeProgram
from framefit.inference.runtime.open_program import TAIL_LABEL, opened

T = TypeVar("T")

# A model within both of these takes about 0.1 ms at most. Storing an element counts as ten operations.
_BRIEF_OPERATIONS, _BRIEF_NODES = 1 << 20, 64


class _Here(Executor):
    """Does each job at once, on the caller's thread."""

    def submit(self, job: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        future: Future[T] = Future()
        try:
            future.set_result(job(*arguments, **keywords))
        except Exception as error:
            future.set_exception(error)
        return future


class CpuPlanner:
    """Every model is lowered as for NumPy first. So its errors are the same, and no damaged one reaches native code."""

    def __init__(self, model: Model, runtime: NativeRuntime | str, thread: Executor, spares_a_core: bool) -> None:
        self._model, self._runtime, self._thread, self._spares_a_core = model, runtime, thread, spares_a_core
        self._opening: tuple[Native, Future[None]] | None = None
        self._has_warned = False

    def exact(self, shapes: Sequence[Shape], known: dict[int, Array], halves: bool) -> Steps[Program]:
        screen = Screen(self._model, shapes_vary=False)
        watch = None if isinstance(self._runtime, str) else screen.see
        traced = yield from portion(trace(self._model, shapes, known, False, halves, watch), 0, 0.4)
        native = yield from portion(self._native(screen, traced.tail.nodes), 0.4, 0.7)
        thread = self._thread if isinstance(native, str) else _Here()
        head = yield from portion(CPU.plan(self._model.name, traced, halves, thread), 0.7, 1)
        program = opened(head, traced, CPU, thread)
        if isinstance(native, str):
            return self._on_numpy(program, native)
        labels = yield from gathered((each.layer.label for each in head.report(lambda cost: 0)), 1)
        return NativeProgram(program, labels + [TAIL_LABEL] * bool(traced.tail.nodes), native, self._is_brief(traced))

    def resizable(self, largest: Largest) -> Steps[Program]:
        tail = yield from portion(whole_as_tail(self._model), 0, 0.3)
        if isinstance(self._runtime, str):
            return self._on_numpy(DirectProgram(tail, largest, self._thread), self._runtime)
        screen, is_brief = Screen(self._model, shapes_vary=True), False
        try:
            traced = yield from portion(trace(self._model, largest.shapes, {}, False, False, screen.see), 0.3, 0.7)
            unlowered, is_brief = traced.tail.nodes, self._is_brief(traced)
        except NeedsInputs:
            unlowered = tail.nodes
        except ModelError as error:  # Smaller shapes may suit it, and with NumPy errors come from the run.
            reason = f"its largest shapes do not suit it: {str(error).rstrip('.')}"
            return self._on_numpy(DirectProgram(tail, largest, self._thread), reason)
        native = yield from portion(self._native(screen, unlowered), 0.7, 1)
        if isinstance(native, str):
            return self._on_numpy(DirectProgram(tail, largest, self._thread), native)
        return ResizableNativeProgram(DirectProgram(tail, largest, _Here()), ["every node"], native, is_brief)

    def free(self) -> None:
        if self._opening is not None:
            with suppress(RuntimeError):  # Once Python has begun to exit, the thread takes no more jobs.
                self._thread.submit(self._opening[0].sessions.free)  # After whatever may still be using them.
        self._opening = None

    def _native(self, screen: Screen, unlowered: Sequence[onnx.NodeProto]) -> Steps[Native | str]:
        """Or why NumPy must do it. Programs of all shapes share the sessions."""
        if isinstance(self._runtime, str):
            return self._runtime
        if fault := (yield from screen.finish(unlowered)):
            return fault
        if self._opening is None:
            sessions = Sessions(self._runtime, (yield from exporting(self._model)))
            native = Native(self._model, sessions, self._thread, self._spares_a_core)
            self._opening = native, self._thread.submit(sessions.open, self._spares_a_core)
        native, opening = self._opening
        yield from idle_until(opening.done)
        if isinstance(error := opening.exception(), DeviceError):
            raise error
        return native if error is None else f"ONNX Runtime refuses the model: {cause_of(error)}"

    def _on_numpy(self, program: Program, reason: str) -> Program:
        program.runtime = printable(f"NumPy, because {reason}")
        if isinstance(self._runtime, NativeRuntime) and self._runtime.is_asked_for and not self._has_warned:
            self._has_warned = True
            message = f"{printable(self._model.name)} runs on {program.runtime}."
            warnings.warn(message, FramefitWarning, stacklevel=2)
        return program

    def _is_brief(self, traced: Trace) -> bool:
        on_cpu = not isinstance(self._runtime, str) and list(self._runtime.providers) == ["CPUExecutionProvider"]
        nodes = len(contents_of(self._model).proto.graph.node)
        if not on_cpu or traced.tail.nodes or traced.counts or max(nodes, len(traced.layers)) > _BRIEF_NODES:
            return False
        stored = sum(value.size for value in traced.inputs) + sum(layer.output.size for layer in traced.layers)
        return sum(layer.operations for layer in traced.layers) + 10 * stored <= _BRIEF_OPERATIONS

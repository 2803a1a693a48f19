"""Programs that ONNX Runtime computes. Each has a NumPy program behind it, for the runs that ONNX Runtime cannot do."""

import math
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import StateError
from framefit.inference.devices.commands import Command, Cost, Dependency, Handover, LayerStart, whole
from framefit.inference.devices.cpu.device import CPU, arriving_memory, as_memory
from framefit.inference.devices.cpu.memory import fail_results, finished
from framefit.inference.devices.cpu.sessions import Sessions, cause_of
from framefit.inference.devices.device import Edit, LayerReport, Memory, Program, Reading, Shortcut, Started
from framefit.inference.graph.value import Value
from framefit.inference.model.model import Model
from framefit.inference.runtime.job import Blocking, Job
from framefit.inference.runtime.meters import ClockMeter
from framefit.inference.runtime.resizable import Resizable


@dataclass(frozen=True)
class Native:
    """What the programs of one model share."""

    model: Model
    sessions: Sessions
    thread: Executor
    spares_a_core: bool  # Even in a run with no budget.


class _Stop:
    """Tells a run that its results are no longer wanted."""

    def __init__(self) -> None:
        self.is_set = False
        self.options: Any = None

    def set(self, *ignored: object) -> None:
        self.is_set = True
        if self.options is not None:
            self.options.terminate = True

    def check(self) -> None:
        if self.is_set:
            raise StateError("The run that was to make this was cancelled.")


class NativeProgram(Program):
    """It has the layers of `reference`, so budgets and progress are NumPy's. The whole model runs after the last.

    `reference` must do its work on the thread that drives it. A model that `is_brief` takes less time than handing
    it to the thread would, so the caller's thread computes it.
    """

    def __init__(self, reference: Program, labels: Sequence[str], native: Native, is_brief: bool) -> None:
        super().__init__(reference.inputs, reference.outputs, reference.layer_count)
        self.open_outputs, self.runtime = reference.open_outputs, str(native.sessions.runtime)
        self._reference, self._native, self._is_brief = reference, native, is_brief
        self._layers = [LayerStart(label) for label in labels]
        self._shapes = [value.shape for value in self.inputs]
        self._input_names = [info.name for info in native.model.inputs]
        self._output_names = [info.name for info in native.model.outputs]
        self._download_costs = [Cost(value.size + 1) for value in self.inputs]

    def start(self, inputs: Sequence[Memory]) -> Started:
        return self._start(self._shapes, inputs)

    def shortcut(self, arrays: Sequence[Array], edit: Edit = iter) -> Shortcut | None:
        return self._at_once if self._is_brief else None

    def report(self, seconds: Callable[[Cost], float]) -> list[LayerReport]:
        return [LayerReport(each.layer, "ONNX Runtime", None) for each in self._reference.report(seconds)]

    def free(self) -> None:
        self._reference.free()

    def _at_once(self, arrays: Sequence[Array], is_budgeted: bool = False) -> Started | None:
        spares = is_budgeted or self._native.spares_a_core
        if not self._native.sessions.is_open(spares) or (results := self._natively(arrays, spares, None)) is None:
            return None
        described = list(self.outputs)
        for index in self.open_outputs:
            described[index] = Value(results[index].shape, results[index].dtype)
        return Started((), [as_memory(each) for each in results], described)

    def _start(self, shapes: Sequence[Shape], inputs: Sequence[Memory]) -> Started:
        given: list[Any] = []  # Arrays, or until they come their futures or readings.
        downloads: list[Command] = []
        for index, (value, shape, memory) in enumerate(zip(self.inputs, shapes, inputs, strict=True)):
            if memory.arriving is None and memory.is_at_hand():
                given.append(memory.peek(shape, value.dtype).copy())
                continue
            reading = memory.read(shape, value.dtype)
            given.append(reading.future)
            if reading.future is None:  # The thread can wait for another thread, but only ours can take a download.
                take = whole(partial(_take, given, index, reading), self._download_costs[index])
                downloads += Dependency(reading, is_input=True), take
        stop = _Stop()
        # The commands refer to these lists and not to `Started`, so dropping a run frees its results at once.
        outputs: list[Memory] = [_NOTHING] * len(self.outputs)
        described, awaited = list(self.outputs), list[Future[Array]]()
        handover = Handover(partial(self._hand_over, shapes, given, outputs, described, awaited, stop))
        commands = [*downloads, *self._layers, handover]
        is_open = bool(self.open_outputs)
        return Started(
            _settling(commands, awaited, outputs, described) if is_open else commands, outputs, described, stop.set
        )

    def _hand_over(
        self,
        shapes: Sequence[Shape],
        given: list[Any],
        outputs: list[Memory],
        described: list[Value],
        awaited: list[Future[Array]],
        stop: _Stop,
        is_budgeted: bool,
    ) -> None:
        is_here = self._is_brief and not any(isinstance(x, Future) and (not x.done() or x.exception()) for x in given)
        if is_here and (done := self._at_once(_arrays(given, shapes), is_budgeted)) is not None:
            outputs[:], described[:] = done.outputs, done.described
            return
        spares = is_budgeted or self._native.spares_a_core
        results: list[Future[Array]] = [Future() for _ in self.outputs]
        outputs[:] = map(arriving_memory, results, self.outputs)
        awaited += results if self.open_outputs else ()
        references: list[weakref.ref[Future[Array]]] = []
        references += (weakref.ref(each, partial(_stop_if_unwanted, references, stop)) for each in results)
        self._native.thread.submit(self._work, shapes, given, spares, references, stop)

    def _work(
        self,
        shapes: Sequence[Shape],
        given: list[Any],
        spares: bool,
        references: list[weakref.ref[Future[Array]]],
        stop: _Stop,
    ) -> None:
        try:
            stop.options = self._native.sessions.runtime.package.RunOptions()
            arrays = _arrays(given, shapes)
            stop.check()
            results = self._natively(arrays, spares, stop) or self._with_numpy(arrays, stop)
            for reference, array in zip(references, results, strict=True):
                if (result := reference()) is not None:
                    result.set_result(array)
        except Exception as error:
            fail_results(references, error)
        finally:
            references.clear()

    def _natively(self, arrays: Sequence[Array], spares: bool, stop: _Stop | None) -> list[Array] | None:
        """None if NumPy must do this run, and so give its own results or its own error."""
        # Its pooling, ordering and clipping treat these numbers in their own way.
        for each in arrays:
            if each.dtype.kind == "f" and np.count_nonzero(np.isfinite(each)) < each.size:
                self._leave_to_numpy("an input held NaN or infinity")
                return None
        feeds = dict(zip(self._input_names, arrays, strict=True))
        try:
            self._native.sessions.open(spares)
            start = time.perf_counter()
            results = self._native.sessions.run(self._output_names, feeds, spares, stop and stop.options)
            self.run_seconds = time.perf_counter() - start
        except Exception as error:  # Its errors have no base class of their own.
            if stop is not None:
                stop.check()
            self._leave_to_numpy(f"ONNX Runtime failed: {cause_of(error)}")
            return None
        for index, (array, value) in enumerate(zip(results, self.outputs, strict=True)):
            is_closed = index not in self.open_outputs
            if not isinstance(array, np.ndarray) or (
                is_closed and (array.shape, array.dtype) != (value.shape, value.dtype)
            ):
                self._leave_to_numpy(f"ONNX Runtime gave {self._output_names[index]!r} another shape or type")
                return None
        return results

    def _leave_to_numpy(self, reason: str) -> None:
        self.runtime = f"{self._native.sessions.runtime}, and NumPy for a run in which {reason}"

    def _with_numpy(self, arrays: list[Array], stop: _Stop) -> list[Array]:
        memories, reference = [as_memory(each) for each in arrays], self._reference
        shapes = [each.shape for each in arrays]
        started = (
            reference.start_at(shapes, memories) if isinstance(reference, Resizable) else reference.start(memories)
        )
        job = Job(started.commands, reference.layer_count, ClockMeter(CPU, time.perf_counter))
        while not job.drive(layers=1, blocking=Blocking.ALWAYS):
            stop.check()
        return [
            memory.fetch(value.shape, value.dtype).reshape(value.shape)
            for memory, value in zip(started.outputs, started.described, strict=True)
        ]


class ResizableNativeProgram(NativeProgram, Resizable):
    def __init__(self, reference: Resizable, labels: Sequence[str], native: Native, is_brief: bool) -> None:
        super().__init__(reference, labels, native, is_brief)
        self.largest = reference.largest

    def start_at(self, shapes: Sequence[Shape], inputs: Sequence[Memory]) -> Started:
        self.largest.sizes(shapes)
        return self._start(shapes, inputs)


_NOTHING = as_memory(np.zeros(0, np.float32))


def _take(given: list[Any], index: int, reading: Reading) -> None:
    given[index] = reading.result()


def _arrays(given: list[Any], shapes: Sequence[Shape]) -> list[Array]:
    """It waits for those that another thread is making, which may have been reshaped since."""
    return [
        each.result().reshape(-1)[: math.prod(shape)].reshape(shape) if isinstance(each, Future) else each
        for each, shape in zip(given, shapes, strict=True)
    ]


def _settling(
    commands: list[Command], awaited: list[Future[Array]], outputs: list[Memory], described: list[Value]
) -> Iterator[Command]:
    """Shapes that depend on data are known only once the thread has finished."""
    yield from commands
    for index, result in enumerate(awaited):
        yield Dependency(result)
        array = result.result()
        described[index] = Value(array.shape, array.dtype)
        outputs[index] = arriving_memory(finished(array), described[index])


def _stop_if_unwanted(references: list[weakref.ref[Future[Array]]], stop: _Stop, gone: object) -> None:
    if not any(each() for each in references):
        stop.set()

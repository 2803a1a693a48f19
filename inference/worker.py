"""Running a model."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, overload

import moderngl
import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError, StateError
from framefit.inference.base.steps import complete
from framefit.inference.devices.choosing import Backend
from framefit.inference.devices.cpu.memory import Memory
from framefit.inference.devices.opengl.program import Program, Started
from framefit.inference.graph.value import Value
from framefit.inference.model.model import Model, index_of
from framefit.inference.runtime.job import Blocking, Job
from framefit.inference.runtime.queue_meter import make_meter
from framefit.inference.runtime.readback import poll_readbacks
from framefit.inference.runtime.run import Run
from framefit.inference.runtime.runner import ProgramCache
from framefit.inference.runtime.summary import summarize
from framefit.inference.tensors.inputs import (
    Inputs,
    InputValue,
    by_index,
    check_shape,
    checked_input,
    data_of,
    in_model_order,
)
from framefit.inference.tensors.tensor import Tensor, checked_shape

_NOTHING: Any = object()


class _NeedsContents(InputError):
    pass


class Worker:
    """Runs one model, one run at a time.

    With no `context` it uses the current GL context, or else a headless one that all workers share.
    `cpu_fallback=False` refuses a model that has a layer with no GPU kernel.
    """

    def __init__(
        self,
        model: Model,
        backend: Backend | str = Backend.AUTO,
        *,
        context: moderngl.Context | None = None,
        precision: str = "float32",
        cpu_fallback: bool = True,
    ) -> None:
        self._cache = ProgramCache(model, backend, context, precision, cpu_fallback)
        gpu = self._cache.gpu
        self._meter = gpu.service(make_meter) if gpu else make_meter(None)
        self._thread = threading.get_ident()
        self._disposed = False
        self._inputs: dict[int, Tensor | Array] = {}
        self._program: Program | None = None
        self._run: Job | None = None
        self._is_flushed = False
        self._outputs: list[Memory] = []
        self._described: list[Value] = []
        self._tensors: dict[int, Tensor] = {}
        self._recorded: Sequence[Tensor] = ()
        shapes = [shape for info in model.inputs if (shape := info.fixed_shape) is not None]
        if len(shapes) == len(model.inputs):  # Then whatever is wrong with the model can be said now.
            with suppress(_NeedsContents):
                self._program = complete(self._cache.planned(shapes, self._no_contents))

    @property
    def model(self) -> Model:
        return self._cache.model

    @property
    def backend(self) -> Backend:
        """`GPU` or `CPU`: what `auto` came to."""
        return self._cache.backend

    @property
    def schedule_progress(self) -> float:
        """0 after starting, and 1 when all is submitted."""
        return 0.0 if self._run is None else self._run.progress

    @overload
    def set_input(self, value: InputValue, /) -> None: ...
    @overload
    def set_input(self, name: str | int, value: InputValue) -> None: ...
    def set_input(self, name: Any = _NOTHING, value: Any = _NOTHING) -> None:
        """Set an input, or with no name the first, for this and later runs. Each reads it as it starts."""
        self._enter()
        if value is _NOTHING or name is _NOTHING:
            name, value = 0, name if value is _NOTHING else value
        index = index_of(self.model, "input", name)
        self._inputs[index] = checked_input(self.model, index, value)

    def schedule(self, inputs: Inputs | None = None) -> Self:
        """Submit a whole run, without waiting for it."""
        self.start_manual_schedule(inputs)
        self.flush_schedule()
        return self

    def start_manual_schedule(self, inputs: Inputs | None = None) -> Run:
        """Capture the inputs and return a run that has submitted nothing yet. An unfinished run is cancelled."""
        self._enter()
        poll_readbacks()
        values = self._with_inputs(inputs)
        data = [data_of(value, self._cache.gpu) for value in values]
        program = self._program_for(values)
        run = self._begin(program, program.start(data))
        self._inputs = dict(enumerate(values))
        self._cache.trim()
        return Run(run)

    def flush_schedule(self, blocking: bool = False) -> None:
        """Submit the rest of the run. With `blocking`, wait until the device has done it."""
        self._enter()
        if self._run is None or self._run.ended_because is not None:
            return
        self._is_flushed = True
        self._run.drive(blocking=Blocking.ALWAYS if blocking else Blocking.NEVER)
        if blocking and self._cache.gpu is not None:
            self._cache.gpu.context.finish()
        elif blocking:
            for memory in self._outputs:
                memory.elements()  # type: ignore[union-attr]

    def prepare_for_input(
        self, shapes: Sequence[int] | Array | Mapping[str, Sequence[int] | Array] | None = None
    ) -> None:
        """Plan, compile, allocate and warm up for one shape, or for a dict of them. Fixed shapes can be left out.

        An input whose contents decide a shape, such as the sizes of a Resize, is given as an array of them.
        """
        self._enter()
        given: dict[int, Any] = {
            i: s for i, info in enumerate(self.model.inputs) if (s := info.fixed_shape) is not None
        }
        items = in_model_order(self.model, given | ({} if shapes is None else by_index(self.model, shapes)))
        arrays = {
            i: checked_input(self.model, i, item)
            for i, item in enumerate(items)
            if isinstance(item, np.ndarray | Tensor)
        }
        wanted = [arrays[index].shape if index in arrays else checked_shape(item) for index, item in enumerate(items)]
        for info, shape in zip(self.model.inputs, wanted, strict=True):
            check_shape(self.model, info, shape)
        program = complete(
            self._cache.loaded(wanted, lambda i: np.asarray(arrays[i]) if i in arrays else self._no_contents(i))
        )
        self._cache.pinned.add(program)
        if self._run is None:
            self._program = program

    def peek_output(self, name_or_index: str | int = 0, *, prefetch: bool = False) -> Tensor:
        """An output, borrowed until the next run starts. `prefetch` starts its readback."""
        self._enter()
        index = index_of(self.model, "output", name_or_index)
        tensor = self._recorded[index] if self._recorded else self._borrow(index)
        if prefetch:
            tensor.readback_request()
        return tensor

    def copy_output(self, name_or_index: str | int = 0) -> Tensor:
        """An output that outlives later runs and this worker."""
        return self.peek_output(name_or_index)._copy(self._cache.gpu)

    def summary(self) -> str:
        """The layers, fusions, kernels, memory and measured times of the latest run or preparation."""
        self._enter()
        return summarize(self._cache, self._program, self._meter)

    def dispose(self) -> None:
        """Free everything. Twice is fine."""
        if not self._disposed:
            self._disposed = True
            self._let_go("its worker was disposed")
            self._inputs.clear()
            self._program = None
            self._cache.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.dispose()

    def _enter(self) -> None:
        if self._disposed:
            raise StateError("This worker has been disposed.")
        if self._cache.gpu is not None:
            self._cache.gpu.activate()
        elif threading.get_ident() != self._thread:
            raise StateError("A worker is used from one thread: the one that made it.")

    def _no_contents(self, index: int) -> Array:
        name = self.model.inputs[index].name
        raise _NeedsContents(
            f"{self.model.name}: the contents of the input {name!r} decide a shape. Give it as an array."
        )

    def _with_inputs(self, inputs: Inputs | None) -> list[Tensor | Array]:
        given = self._inputs | ({} if inputs is None else by_index(self.model, inputs))
        return [checked_input(self.model, i, value) for i, value in enumerate(in_model_order(self.model, given))]

    def _program_for(self, values: Sequence[Tensor | Array]) -> Program:
        return complete(self._cache.loaded([value.shape for value in values], lambda index: np.asarray(values[index])))

    def _begin(self, program: Program, started: Started, recorded: Sequence[Tensor] = ()) -> Job:
        self._let_go("another run started")
        self._program, self._outputs, self._recorded, self._is_flushed = program, started.outputs, recorded, False
        self._described = started.described
        self._run = Job(started.tasks, program.layer_count, self._meter, started.cancel)
        return self._run

    def _let_go(self, because: str) -> None:
        if self._run is not None:
            self._run.cancel(f"This run was cancelled: {because}.")
        for tensor in self._tensors.values():
            tensor._expire(f"This output was borrowed, and {because}. Keep one with copy_output or take_ownership.")
        self._tensors, self._outputs, self._recorded = {}, [], ()

    def _borrow(self, index: int) -> Tensor:
        if self._run is None:
            raise StateError("There is no output yet. Call schedule first.")
        if self._run.progress < 1:
            if not self._is_flushed and self._run.ended_because is None:
                raise StateError("The run has not been submitted whole. Advance it to its end, or call flush_schedule.")
            self._run.drive(blocking=Blocking.ALWAYS)  # It stopped at a value that had to cross to or from the CPU.
        tensor = self._tensors.get(index)
        if tensor is None or not tensor._borrowed or tensor._memory is None:
            value = self._described[index]
            tensor = self._tensors[index] = Tensor._over(self._outputs[index], value.shape, value.dtype, borrowed=True)
        return tensor

"""Running a model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, overload

import moderngl
import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError
from framefit.inference.base.observing import preparing
from framefit.inference.base.steps import complete
from framefit.inference.devices.cpu.providers import Providers
from framefit.inference.devices.device import Backend
from framefit.inference.model.model import Model, index_of
from framefit.inference.runtime.run import Run
from framefit.inference.runtime.runner import Runner, open_runner
from framefit.inference.runtime.summary import summarize
from framefit.inference.tensors.inputs import (
    Inputs,
    InputValue,
    by_index,
    check_shape,
    checked_input,
    in_model_order,
    input_memory,
)
from framefit.inference.tensors.readback import poll_readbacks
from framefit.inference.tensors.tensor import Tensor, checked_shape, copy_of, fill, memory_of

_NOTHING: Any = object()


class _NeedsContents(InputError):
    pass


class Worker:
    """Runs one model, one run at a time. Use it from the thread that made it.

    With no `context` it uses the current OpenGL context, or else a headless one that all workers share.
    `precision="float16"` halves its memory on the GPU. `cpu_fallback=False` refuses a model that has a layer with no
    GPU kernel. On the CPU backend, `providers` names ONNX Runtime's execution providers, and `()` chooses NumPy.
    """

    @preparing
    def __init__(
        self,
        model: Model,
        backend: Backend | str = Backend.AUTO,
        *,
        context: moderngl.Context | None = None,
        precision: str = "float32",
        cpu_fallback: bool = True,
        providers: Providers | None = None,
    ) -> None:
        self._runner = runner = complete(open_runner(model, backend, context, precision, cpu_fallback, providers))
        shapes = [shape for info in model.inputs if (shape := info.fixed_shape) is not None]
        if len(shapes) == len(model.inputs):  # Then whatever is wrong with the model can be said now.
            with suppress(_NeedsContents):
                runner.program = complete(runner.programs.planned(shapes, self._no_contents))

    @property
    def model(self) -> Model:
        """The model that it runs."""
        return self._runner.model

    @property
    def backend(self) -> Backend:
        """Where it runs. This is `Backend.GPU` or `Backend.CPU`, also if it was made with "auto"."""
        return self._runner.device.backend

    @property
    def schedule_progress(self) -> float:
        """The share of the latest run that has been submitted, from 0 to 1."""
        return 0.0 if self._runner.job is None else self._runner.job.progress

    @overload
    def set_input(self, value: InputValue, /) -> None: ...
    @overload
    def set_input(self, name: str | int, value: InputValue) -> None: ...
    def set_input(self, name: Any = _NOTHING, value: Any = _NOTHING) -> None:
        """Set an input by its name or index, or the first one if you give only a value.

        The value is a `Tensor`, an array of the input's type, or a list. It stays set, and each run reads it as it
        starts.
        """
        runner = runner_of(self)
        if value is _NOTHING or name is _NOTHING:
            name, value = 0, name if value is _NOTHING else value
        index = index_of(self.model, "input", name)
        runner.inputs[index] = checked_input(self.model, index, value)

    def schedule(self, inputs: Inputs | None = None) -> Self:
        """Submit a whole run without waiting for it, and return the worker.

        `inputs` is one value, or a dictionary of them by name.
        """
        runner = runner_of(self)
        poll_readbacks()
        runner.run_whole(inputs)
        return self

    def start_manual_schedule(self, inputs: Inputs | None = None, *, wait_for_plan: bool = True) -> Run:
        """Capture the inputs, and return a `Run` that has submitted nothing yet. An unfinished run is cancelled.

        With `wait_for_plan=False`, planning and compiling for a new shape are the run's first steps, and `Run.advance`
        raises their errors.
        """
        runner = runner_of(self)
        poll_readbacks()
        values = runner.with_inputs(inputs)
        job = runner.run(values, wait_for_plan)
        runner.inputs = dict(enumerate(values))
        return Run(job)

    def flush_schedule(self, blocking: bool = False) -> None:
        """Submit the rest of the run. With `blocking`, wait until the device has done it."""
        runner_of(self).flush(blocking)

    @preparing
    def prepare_for_input(
        self, shapes: Sequence[int] | Array | Mapping[str, Sequence[int] | Array] | None = None, *, up_to: bool = False
    ) -> None:
        """Plan, compile, allocate and warm up now, so that the first run at these shapes does not have to.

        Give one shape, or a dictionary of them by name. Fixed shapes can be left out. If an input's contents decide a
        shape, as the sizes of a Resize do, give an array of those contents.

        With `up_to`, the shapes are the largest that will come, and one plan serves all that are smaller.
        """
        runner = runner_of(self)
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
        loading = runner.prepare(
            wanted, lambda i: np.asarray(arrays[i]) if i in arrays else self._no_contents(i), up_to
        )
        program = complete(loading)
        if runner.job is None:
            runner.program = program

    def peek_output(self, name_or_index: str | int = 0, *, prefetch: bool = False) -> Tensor:
        """Lend an output of the latest run, with no copy. It can be used until the next run starts.

        With `prefetch`, its contents start on their way to the CPU.
        """
        tensor = runner_of(self).output(index_of(self.model, "output", name_or_index))
        if prefetch:
            tensor.readback_request()
        return tensor

    def copy_output(self, name_or_index: str | int = 0, into: Tensor | None = None) -> Tensor:
        """Give a copy of an output, which outlives later runs and this worker.

        With `into`, the contents go into that tensor, which takes the output's shape.
        """
        output = self.peek_output(name_or_index)
        if into is None:
            return copy_of(output, self._runner.device)
        if not isinstance(into, Tensor) or into.dtype != output.dtype or into.capacity < output.size:
            raise InputError(f"into is a Tensor of the same type with room for {output}, not {into!r:.80}.")
        input_memory(into, self._runner.device)  # This refuses a tensor of another context.
        fill(into, memory_of(output), output.shape, output.dtype)
        return into

    def summary(self) -> str:
        """Describe the layers, fusions, kernels, memory and measured times of the latest run or preparation."""
        return summarize(runner_of(self))

    def dispose(self) -> None:
        """Free all that it holds, as the end of a `with` block does. A second call does nothing."""
        self._runner.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.dispose()

    def _no_contents(self, index: int) -> Array:
        name = self.model.inputs[index].name
        raise _NeedsContents(
            f"{self.model.name}: the contents of the input {name!r} decide a shape. Give it as an array."
        )


def runner_of(worker: Worker) -> Runner:
    """The library's own way into a worker, once it is known to be usable. It is no part of the public API."""
    runner = worker._runner  # noqa: SLF001
    runner.enter()
    return runner

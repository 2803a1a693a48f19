"""Recording workers and texture conversions once, to replay them every frame."""

from collections.abc import Callable
from functools import partial
from typing import Self

import moderngl

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError, StateError
from framefit.inference.base.texture_transform import TextureTransform
from framefit.inference.devices.opengl.memory import DeviceMemory
from framefit.inference.devices.opengl.program import GpuProgram, Started
from framefit.inference.runtime.job import Blocking
from framefit.inference.tensors.conversion import (
    prepare_render_to_screen,
    prepare_tensor_to_texture,
    prepare_texture_to_tensor,
)
from framefit.inference.tensors.inputs import Inputs, data_of
from framefit.inference.tensors.tensor import Tensor
from framefit.inference.worker import Worker


class CommandBuffer:
    """Commands refer to their tensors, arrays and textures, so each `execute` sees their contents at that time."""

    def __init__(self) -> None:
        self._commands: list[Callable[[], None]] = []
        self._runs: list[_RecordedRun] = []
        self._disposed = False

    def schedule_worker(self, worker: Worker, inputs: Inputs | None = None) -> Worker:
        """Record a run, and return the worker.

        From now on, and after each replay, its `peek_output` gives this command's outputs. They are the same
        tensors every time, so later commands can use them, and they last until this buffer is disposed.
        """
        self._check()
        self._runs.append(_RecordedRun(worker, inputs))
        self._commands.append(self._runs[-1].replay)
        return worker

    def texture_to_tensor(
        self, texture: moderngl.Texture, tensor: Tensor, transform: TextureTransform | None = None
    ) -> None:
        self._check()
        self._commands.append(prepare_texture_to_tensor(texture, tensor, transform))

    def tensor_to_texture(
        self, tensor: Tensor, texture: moderngl.Texture, transform: TextureTransform | None = None
    ) -> None:
        self._check()
        self._commands.append(prepare_tensor_to_texture(tensor, texture, transform))

    def render_to_screen(self, tensor: Tensor, transform: TextureTransform | None = None) -> None:
        self._check()
        self._commands.append(prepare_render_to_screen(tensor, transform))

    def copy_tensor(self, source: Tensor, destination: Tensor) -> None:
        """Record a copy between tensors of one shape and type, such as a model's new state to its input."""
        self._check()
        _check_alike(source, destination)
        self._commands.append(partial(_copy, source, destination))

    def execute(self) -> None:
        self._check()
        for command in self._commands:
            command()

    def dispose(self) -> None:
        """Free the commands' outputs. Twice is fine."""
        self._disposed = True
        self._commands.clear()
        while self._runs:
            self._runs.pop().free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.dispose()

    def _check(self) -> None:
        if self._disposed:
            raise StateError("This command buffer has been disposed.")


def _check_alike(source: Tensor, destination: Tensor) -> None:
    if (source.shape, source.dtype) != (destination.shape, destination.dtype):
        raise InputError(f"{source} cannot be copied to {destination}: their shapes or types differ.")


def _copy(source: Tensor, destination: Tensor) -> None:
    _check_alike(source, destination)
    destination._fill(source._live(), source.shape, source.dtype)


class _RecordedRun:
    """On the GPU, the kernels are bound straight to the caller's tensors and to this command's own outputs."""

    def __init__(self, worker: Worker, inputs: Inputs | None) -> None:
        worker._enter()
        self._worker, self._gpu = worker, worker._cache.gpu
        self._inputs: list[Tensor | Array] = worker._with_inputs(inputs)
        if any(isinstance(value, Tensor) and value._borrowed for value in self._inputs):
            raise InputError("A borrowed output does not last until a replay. Record its worker first, or copy it.")
        self._program = program = worker._program_for(self._inputs)
        if program.open_outputs:
            raise InputError(f"{worker.model.name} has an output whose shape depends on data, so cannot be recorded.")
        worker._cache.pinned.add(program)
        self._outputs = [Tensor._shared(self._gpu, value.shape, value.dtype) for value in program.outputs]
        self._memories = [tensor._live() for tensor in self._outputs]
        if isinstance(program, GpuProgram):
            data = [data_of(value, self._gpu) for value in self._inputs]
            pairs = zip((*program.inputs, *program.outputs), (*data, *self._memories), strict=True)
            self._bound = {value: memory for value, memory in pairs if isinstance(memory, DeviceMemory)}
            self._tasks = program.bind(self._bound)
        worker._begin(program, Started((), self._memories, [], lambda: None), self._outputs)

    def replay(self) -> None:
        worker, program = self._worker, self._program
        worker._enter()
        data = [data_of(value, self._gpu) for value in self._inputs]
        reshaped = any(given.shape != value.shape for given, value in zip(self._inputs, program.inputs, strict=True))
        decides_shapes = any(value.array is not None for value in program.inputs)
        if reshaped or (decides_shapes and worker._program_for(self._inputs) is not program):
            raise InputError(f"{worker.model.name}: a shape has changed since this run was recorded. Record it again.")
        if isinstance(program, GpuProgram):
            program.capture({v: each for v, each in zip(program.inputs, data, strict=True) if v not in self._bound})
            started = Started(self._tasks(), self._memories, [], lambda: None)
        else:
            started = program.start(data)
        worker._begin(program, started, self._outputs).drive(blocking=Blocking.ALWAYS)
        for value, result, tensor in zip(program.outputs, started.outputs, self._outputs, strict=True):
            tensor._fill(result, value.shape, value.dtype)

    def free(self) -> None:
        for tensor in self._outputs:
            tensor._free()

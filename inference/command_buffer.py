"""Recording workers and texture conversions once, to replay them every frame."""

from collections.abc import Callable
from functools import partial
from typing import Self

import moderngl

from framefit.inference.base.errors import InputError, StateError
from framefit.inference.base.observing import counts_as, preparing
from framefit.inference.base.texture_transform import TextureTransform
from framefit.inference.devices.device import Started
from framefit.inference.runtime.job import Blocking
from framefit.inference.runtime.runner import Runner
from framefit.inference.tensors.conversion import (
    prepare_render_to_screen,
    prepare_tensor_to_texture,
    prepare_texture_to_tensor,
)
from framefit.inference.tensors.inputs import Inputs
from framefit.inference.tensors.tensor import BorrowedTensor, SharedTensor, Tensor, fill, memory_of
from framefit.inference.worker import Worker, runner_of


class CommandBuffer:
    """Records runs and texture conversions once, so that `execute` can replay them cheaply in every frame.

    A command refers to its tensors, arrays and textures, so each replay sees their contents at that time.
    """

    def __init__(self) -> None:
        self._commands: list[Callable[[], None]] = []
        self._runs: list[_RecordedRun] = []
        self._disposed = False

    @preparing
    def schedule_worker(self, worker: Worker, inputs: Inputs | None = None) -> Worker:
        """Record a run, and return the worker.

        From now on, and after each replay, its `peek_output` gives this command's outputs. They are the same
        tensors every time, so later commands can use them, and they last until this buffer is disposed.
        """
        self._check()
        self._runs.append(_RecordedRun(runner_of(worker), inputs))
        self._commands.append(self._runs[-1].replay)
        return worker

    def texture_to_tensor(
        self, texture: moderngl.Texture, tensor: Tensor, transform: TextureTransform | None = None
    ) -> None:
        """Record a call of `framefit.inference.texture_to_tensor`."""
        self._check()
        self._commands.append(prepare_texture_to_tensor(texture, tensor, transform))

    def tensor_to_texture(
        self, tensor: Tensor, texture: moderngl.Texture, transform: TextureTransform | None = None
    ) -> None:
        """Record a call of `framefit.inference.tensor_to_texture`."""
        self._check()
        self._commands.append(prepare_tensor_to_texture(tensor, texture, transform))

    def render_to_screen(self, tensor: Tensor, transform: TextureTransform | None = None) -> None:
        """Record a call of `framefit.inference.render_to_screen`."""
        self._check()
        self._commands.append(prepare_render_to_screen(tensor, transform))

    def copy_tensor(self, source: Tensor, destination: Tensor) -> None:
        """Record a copy between tensors of one shape and type, such as a model's new state to its input."""
        self._check()
        _check_alike(source, destination)
        self._commands.append(partial(_copy, source, destination))

    @counts_as("A command buffer", "model")
    def execute(self) -> None:
        """Replay the recorded commands, in order."""
        self._check()
        for command in self._commands:
            command()

    def dispose(self) -> None:
        """Free the commands' outputs, as the end of a `with` block does. A second call does nothing."""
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
    fill(destination, memory_of(source), source.shape, source.dtype)


class _RecordedRun:
    """The program is bound straight to the caller's tensors and to this command's own outputs, where it can be."""

    def __init__(self, runner: Runner, inputs: Inputs | None) -> None:
        self._runner, self._inputs = runner, runner.with_inputs(inputs)
        if any(isinstance(value, BorrowedTensor) and value.is_on_loan for value in self._inputs):
            raise InputError("A borrowed output does not last until a replay. Record its worker first, or copy it.")
        self._program = program = runner.program_for(self._inputs)
        if program.open_outputs:
            raise InputError(f"{runner.model.name} has an output whose shape depends on data, so cannot be recorded.")
        runner.programs.pinned.add(program)
        self._outputs = [SharedTensor(runner.device, value) for value in program.outputs]
        memories = runner.memories([*self._inputs, *self._outputs])
        self._launch = program.bind(dict(zip((*program.inputs, *program.outputs), memories, strict=True)))
        runner.start(program, lambda: Started((), [], []), outputs=self._outputs)

    def replay(self) -> None:
        runner, program = self._runner, self._program
        runner.enter()
        memories = runner.memories(self._inputs)
        reshaped = any(given.shape != value.shape for given, value in zip(self._inputs, program.inputs, strict=True))
        decides_shapes = any(value.array is not None for value in program.inputs)
        if reshaped or (decides_shapes and runner.program_for(self._inputs) is not program):
            raise InputError(f"{runner.model.name}: a shape has changed since this run was recorded. Record it again.")
        started = self._launch(memories)
        runner.start(program, lambda: started, outputs=self._outputs).drive(blocking=Blocking.ALWAYS)
        for value, result, tensor in zip(program.outputs, started.outputs, self._outputs, strict=True):
            fill(tensor, result, value.shape, value.dtype)

    def free(self) -> None:
        for tensor in self._outputs:
            tensor.free()

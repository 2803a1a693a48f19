"""Compiled kernels, shared by every worker on a context."""

import weakref
from collections import deque
from functools import partial

import moderngl

from framefit.inference.base.errors import DeviceError
from framefit.inference.devices.opengl.compile_ahead import CompileAhead
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.rehearsal import Binary, BufferView

_KEPT_WHEN_UNUSED = 256


class KernelProgram:
    def __init__(self, gpu: Gpu, source: str, binary: Binary | None) -> None:
        if (name := gpu.service(CompileAhead).load(binary)) is not None:
            gpu.own(self, partial(gpu.gl.delete_program, name))
        else:
            try:
                shader = gpu.context.compute_shader(source)
            except moderngl.Error as error:
                raise DeviceError(f"{gpu.record.renderer} could not compile a kernel: {error}") from error
            name = shader.glo
            gpu.own(self, shader.release)
        self.name: int = name
        self.has_run_with: set[tuple[BufferView, ...]] = set()
        self.first_group = 0  # The value of that uniform, which is set only when it changes.


class KernelCache:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._programs: weakref.WeakValueDictionary[str, KernelProgram] = weakref.WeakValueDictionary()
        self._recent: deque[KernelProgram] = deque(maxlen=_KEPT_WHEN_UNUSED)

    def has_run(self, source: str, views: tuple[BufferView, ...]) -> bool:
        """A driver may finish compiling at the first dispatch, and llvmpipe does so again for some sizes of view."""
        program = self._programs.get(source)
        return program is not None and views in program.has_run_with

    def get(self, source: str, binary: Binary | None = None) -> KernelProgram:
        program = self._programs.get(source)
        if program is None:
            program = self._programs[source] = KernelProgram(self._gpu, source, binary)
            self._recent.append(program)
        return program

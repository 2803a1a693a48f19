"""Compiled kernels, shared by every worker on a context."""

import weakref
from collections import deque

import moderngl

from framefit.inference.base.errors import DeviceError
from framefit.inference.devices.opengl.context import Gpu

_KEPT_WHEN_UNUSED = 256


class KernelProgram:
    def __init__(self, gpu: Gpu, source: str) -> None:
        try:
            shader = gpu.context.compute_shader(source)
        except moderngl.Error as error:
            raise DeviceError(f"{gpu.record.renderer} could not compile a kernel: {error}") from error
        self.name: int = shader.glo
        self.has_run = False
        self.first_group = 0  # The value of that uniform, which is set only when it changes.
        gpu.own(self, shader.release)


class KernelCache:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._programs: weakref.WeakValueDictionary[str, KernelProgram] = weakref.WeakValueDictionary()
        self._recent: deque[KernelProgram] = deque(maxlen=_KEPT_WHEN_UNUSED)

    def get(self, source: str) -> KernelProgram:
        program = self._programs.get(source)
        if program is None:
            program = self._programs[source] = KernelProgram(self._gpu, source)
            self._recent.append(program)
        return program

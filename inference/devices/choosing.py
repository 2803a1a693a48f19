"""Where a model runs, and where a tensor lives."""

import logging
import sys
from collections.abc import Callable
from enum import StrEnum
from functools import cache

import moderngl

from framefit.inference.base.errors import DeviceError, InputError
from framefit.inference.devices.opengl.context import Gpu, find_gpu

_log = logging.getLogger("framefit")

_ASK_FOR_MORE = (
    "Some drivers give only the version that is asked for, so ask for 4.3 if you make the context yourself: "
    "by GL_CONTEXT_MAJOR_VERSION and GL_CONTEXT_MINOR_VERSION in pygame, by window hints in GLFW, "
    "or with require=430 in moderngl. "
)


class Backend(StrEnum):
    GPU = "gpu"
    CPU = "cpu"
    AUTO = "auto"  # The GPU on GL 4.3 or newer, else the CPU.


@cache
def _say_once(reason: str) -> None:
    _log.warning("Running on the CPU. %s", reason)


def choose_gpu(
    backend: Backend | str, context: moderngl.Context | None = None, vet: Callable[[Gpu], None] = lambda gpu: None
) -> Gpu | None:
    """None means the CPU. `vet` may refuse a GPU, with a DeviceError."""
    if backend not in list(Backend):
        raise InputError(f"The backend {backend!r} is not one of {', '.join(Backend)}.")
    if backend == Backend.CPU:
        return None
    try:
        gpu = find_gpu(context)
        if not gpu.device.has_compute:
            raise DeviceError(
                f"The GPU backend needs OpenGL 4.3, and {gpu.device.renderer} gives {gpu.device.version / 100:.1f}. "
                f"{_ASK_FOR_MORE if sys.platform != 'darwin' else ''}Use the CPU backend."
            )
        vet(gpu)
    except DeviceError as error:
        if backend == Backend.GPU:
            raise
        _say_once(str(error).removesuffix(" Use the CPU backend."))
        return None
    return gpu

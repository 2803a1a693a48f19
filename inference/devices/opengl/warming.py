"""Conversions of a stand-in texture, which make a driver compile now what it would compile in a frame."""

from collections.abc import Iterator
from contextlib import contextmanager

import moderngl
import numpy as np

from framefit.inference.base.steps import Steps, complete
from framefit.inference.base.texture_transform import Picture, TextureTransform
from framefit.inference.devices.opengl.compile_ahead import CompileAhead
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.converter import Converter
from framefit.inference.devices.opengl.memory import GpuMemory

_COMMON_TEMPLATES = ("compute/texture_to_tensor", "include/kernel")
_PLAIN = TextureTransform()
_ONE_PIXEL = Picture.of((1, 3, 1, 1), np.dtype(np.float32), _PLAIN)


def start_helpers(gpu: Gpu) -> None:
    """Set helpers to work on what every model needs, if the steps are paced."""
    gpu.service(CompileAhead).ask_for_templates(_COMMON_TEMPLATES)


def settle_helpers(gpu: Gpu) -> Steps[None]:
    """Call this before asking for a kernel. Each helper's context needs what `settle_sampler` does for this one."""
    ahead = gpu.service(CompileAhead)
    yield from ahead.templates(_COMMON_TEMPLATES)
    if ahead.is_on and ahead.opening is None:
        with _stand_in(gpu) as texture:
            ahead.open_with(gpu.service(Converter).reader_rehearsal(texture, _ONE_PIXEL, _PLAIN))


def settle(gpu: Gpu) -> Steps[None]:
    """Call this before a kernel's first dispatch."""
    if not gpu.has_service(settle_sampler):
        with _stand_in(gpu) as texture:
            yield from gpu.service(Converter).prepare_reader(texture, _ONE_PIXEL, _PLAIN)
        gpu.service(settle_sampler)
        yield 1


def settle_sampler(gpu: Gpu) -> None:
    """llvmpipe compiles every kernel again after its first compute shader with a sampler, so that must come first."""
    memory = GpuMemory(gpu, 3)
    complete(convert_stand_in(gpu, _ONE_PIXEL, _PLAIN, memory))
    memory.free()
    gpu.submit_queued()


def convert_stand_in(gpu: Gpu, picture: Picture, transform: TextureTransform, memory: GpuMemory) -> Steps[None]:
    converter = gpu.service(Converter)
    with _stand_in(gpu) as texture:
        yield from converter.prepare_reader(texture, picture, transform)
        converter.reader(texture, picture, transform)(memory, range(1))


@contextmanager
def _stand_in(gpu: Gpu) -> Iterator[moderngl.Texture]:
    """Drivers compile again for each kind of texture, so the stand-in is like a camera's target."""
    with gpu.gl.host_state():
        texture = gpu.context.texture((6, 6), 4)
    release = gpu.own(gpu, texture.release)  # Dropped steps may be closed on any thread.
    try:
        yield texture
    finally:
        release()

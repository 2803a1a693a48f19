"""Conversions of a stand-in texture, which make a driver compile now what it would compile in a frame."""

import numpy as np

from framefit.inference.base.texture_transform import Picture, TextureTransform
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.converter import Converter
from framefit.inference.devices.opengl.memory import GpuMemory


def settle_sampler(gpu: Gpu) -> None:
    """llvmpipe compiles every kernel again after its first compute shader with a sampler, so that must come first."""
    memory, transform = GpuMemory(gpu, 3), TextureTransform()
    convert_stand_in(gpu, Picture.of((1, 3, 1, 1), np.dtype(np.float32), transform), transform, memory)
    memory.free()
    gpu.submit_queued()


def convert_stand_in(gpu: Gpu, picture: Picture, transform: TextureTransform, memory: GpuMemory) -> None:
    """Drivers compile again for each kind of texture, so the stand-in is like a camera's target."""
    stand_in = gpu.context.texture((6, 6), 4)
    try:
        gpu.service(Converter).reader(stand_in, picture, transform)(memory)
    finally:
        stand_in.release()

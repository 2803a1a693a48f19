"""Bringing a frame back to NumPy without waiting for it."""

import moderngl
import numpy as np

from framefit.engine.rendering.textures import Pixels
from framefit.inference import StateError
from framefit.inference.embedding import Array, Gpu, GpuMemory, Reading


class FrameReader:
    """It keeps its buffers from one frame to the next."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._memory: GpuMemory | None = None

    def request(self, framebuffer: moderngl.Framebuffer, size: tuple[int, int]) -> Reading:
        width, height = size
        if self._memory is None or self._memory.capacity != width * height:
            self._memory = GpuMemory(self._gpu, width * height)
        framebuffer.read_into(self._memory.buffer, (0, 0, width, height), components=4)
        self._gpu.context.clear_errors()  # moderngl reads a window rightly, but asks for an attachment that it lacks.
        return self._memory.read((height, width), np.dtype(np.uint32))

    def free(self) -> None:
        if self._memory is not None:
            self._memory.free()
            self._memory = None


class NextFrame:
    """A frame that has been asked for, and perhaps not drawn yet."""

    download: Reading | None = None
    is_abandoned = False

    def done(self) -> bool:
        return self.is_abandoned if self.download is None else self.download.done()

    def result(self) -> Array:
        if self.is_abandoned:
            raise StateError("The app was closed before this frame was drawn.")
        if self.download is None:
            raise StateError("This frame has not been drawn yet. Await it, or add a callback.")
        return self.download.result()


def as_rgb(texels: Array) -> Pixels:
    """A view, not a copy: it costs the frame nothing."""
    return texels[::-1, :, None].view(np.uint8)[..., :3]

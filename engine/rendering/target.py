"""A picture that cameras can draw into."""

import moderngl

from framefit.engine.rendering.textures import texture_size
from framefit.inference.embedding import Gpu, find_gpu


class RenderTarget:
    """An RGBA texture with a depth buffer, on the current context. Make it after the `App`."""

    def __init__(self, size: tuple[int, int]) -> None:
        gpu = find_gpu()
        size = texture_size(gpu, size, "A render target")
        self.texture = gpu.context.texture(size, 4)
        self.texture.repeat_x = self.texture.repeat_y = False
        depth = gpu.context.depth_renderbuffer(size)
        self.framebuffer = gpu.context.framebuffer(self.texture, depth)
        self.framebuffer.clear(0, 0, 0, 1)
        if gpu.context.screen is None:
            gpu.service(_idle_framebuffer)
        parts = (self.framebuffer, depth, self.texture)

        def free() -> None:
            if gpu.context.fbo is parts[0]:  # moderngl would go on binding it after each clear.
                (gpu.context.screen or gpu.service(_idle_framebuffer)).use()
            for part in parts:
                part.release()

        self._release = gpu.own(self, free)

    @property
    def size(self) -> tuple[int, int]:
        return self.texture.size

    def dispose(self) -> None:
        self._release()


def _idle_framebuffer(gpu: Gpu) -> moderngl.Framebuffer:
    return gpu.context.simple_framebuffer((1, 1))

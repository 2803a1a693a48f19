"""A picture that cameras can draw into."""

import moderngl

from framefit.engine.rendering.textures import texture_size
from framefit.inference.embedding import Gpu, find_gpu


class RenderTarget:
    """A picture that a camera can draw into, whose `size` is (width, height). Make it after the `App`."""

    def __init__(self, size: tuple[int, int]) -> None:
        gpu = find_gpu()
        size = texture_size(gpu, size, "A render target")
        self.texture = gpu.context.texture(size, 4)
        """Its RGBA texture, which can be shown or given to a model."""
        self.texture.repeat_x = self.texture.repeat_y = False
        depth = gpu.context.depth_renderbuffer(size)
        self.framebuffer = gpu.context.framebuffer(self.texture, depth)
        """Its moderngl framebuffer, which has a depth buffer too."""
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
        """Its (width, height) in pixels."""
        return self.texture.size

    def dispose(self) -> None:
        """Free its memory on the GPU now."""
        self._release()


def _idle_framebuffer(gpu: Gpu) -> moderngl.Framebuffer:
    return gpu.context.simple_framebuffer((1, 1))

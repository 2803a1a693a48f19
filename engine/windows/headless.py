"""A window that is only a framebuffer."""

from framefit.engine.input import Input
from framefit.engine.rendering.target import RenderTarget
from framefit.engine.windows.base import Window
from framefit.inference.gpu.context import headless_gpu


class HeadlessWindow(Window):
    def __init__(self, size: tuple[int, int]) -> None:
        self.context = headless_gpu().context
        self.size = size
        self._target = RenderTarget(size)
        self.framebuffer = self._target.framebuffer

    def poll(self, events: Input) -> bool:
        return False

    def present(self) -> None:
        # With no swap to push back, the queue would grow without end and frame times would leave out the drawing.
        self.context.finish()

    def close(self) -> None:
        self._target.dispose()

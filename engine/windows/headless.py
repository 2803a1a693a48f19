"""A window that is only a framebuffer."""

from framefit.engine.core.input import Input
from framefit.engine.rendering.target import RenderTarget
from framefit.engine.windows.base import Window
from framefit.inference.embedding import headless_gpu


class HeadlessWindow(Window):
    def __init__(self, size: tuple[int, int]) -> None:
        self._gpu = headless_gpu()
        self.context = self._gpu.context
        self._use(RenderTarget(size))

    def poll(self, events: Input) -> bool:
        return False

    def resize(self, size: tuple[int, int]) -> None:
        old = self._target
        self._use(RenderTarget(size))
        old.dispose()

    def set_fullscreen(self, fullscreen: bool) -> None:
        self.is_fullscreen = fullscreen  # There is no screen to fill.

    def set_title(self, title: str) -> None:
        pass  # There is nowhere to show it.

    def present(self) -> None:
        # With no swap to push back, the queue would grow without end and frame times would leave out the drawing.
        self._gpu.finish()

    def close(self) -> None:
        self._target.dispose()

    def _use(self, target: RenderTarget) -> None:
        self._target: RenderTarget = target
        self.framebuffer, self.size = target.framebuffer, target.size

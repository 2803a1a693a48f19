"""What the frame loop needs from a window."""

from abc import ABC, abstractmethod

import moderngl

from framefit.engine.input import Input
from framefit.inference.errors import DeviceError
from framefit.inference.gpu.headless import driver_advice

# Compute shaders need the first. macOS stops at the second, and drawing needs the third.
GL_VERSIONS = ((4, 3), (4, 1), (3, 3))


class Window(ABC):
    context: moderngl.Context
    framebuffer: moderngl.Framebuffer
    size: tuple[int, int]  # In drawable pixels, which on a dense screen are more than the window's.

    @abstractmethod
    def poll(self, events: Input) -> bool:
        """Report what has happened to `events`, update `size`, and say whether the user asked to close."""

    @abstractmethod
    def present(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


def no_window_error(toolkit: str, cause: object) -> DeviceError:
    return DeviceError(f"{toolkit} could not open an OpenGL 3.3 window ({cause}). {driver_advice()}")

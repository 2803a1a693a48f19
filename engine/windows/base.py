"""What the frame loop needs from a window."""

import warnings
from abc import ABC, abstractmethod

import moderngl

from framefit.engine.core.input import Input
from framefit.inference import DeviceError, FramefitWarning
from framefit.inference.embedding import driver_advice

# Compute shaders need the first. macOS stops at the second, and drawing needs the third.
GL_VERSIONS = ((4, 3), (4, 1), (3, 3))


class Window(ABC):
    context: moderngl.Context
    framebuffer: moderngl.Framebuffer
    size: tuple[int, int]  # In drawable pixels, which on a dense screen are more than the window's.
    density = 1.0
    refresh_rate = 0.0  # Of the screen, or 0 if that is not known.
    vsync = is_fullscreen = False

    @abstractmethod
    def poll(self, events: Input) -> bool:
        """Report what has happened to `events`, update `size`, and say whether the user asked to close."""

    @abstractmethod
    def resize(self, size: tuple[int, int]) -> None:
        """Ask for a size in pixels. The desktop may refuse, or take some frames."""

    @abstractmethod
    def set_fullscreen(self, fullscreen: bool) -> None:
        """Cover the screen at the resolution that it has, or go back to the size before."""

    @abstractmethod
    def set_title(self, title: str) -> None: ...

    @abstractmethod
    def present(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


def warn_of_no_vsync(cause: object) -> None:
    warnings.warn(f"The driver refused vsync ({cause}), so only fps paces the frames.", FramefitWarning, stacklevel=2)


def no_window_error(toolkit: str, cause: object) -> DeviceError:
    return DeviceError(f"{toolkit} could not open an OpenGL 3.3 window ({cause}). {driver_advice()}")

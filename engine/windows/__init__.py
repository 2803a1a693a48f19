"""The three kinds of window. Each toolkit is imported only when its window is opened."""

import os
import sys

from framefit.engine.rendering.textures import checked_size
from framefit.engine.windows.base import Window
from framefit.inference import DeviceError, InputError, leave_headless_context

WINDOW_KINDS = ("pygame", "glfw", "headless")


def has_display() -> bool:
    return sys.platform in ("win32", "darwin") or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def window_size(size: tuple[int, int]) -> tuple[int, int]:
    return checked_size(size, "A window", 16_384)


def open_window(kind: str, size: tuple[int, int], title: str, vsync: bool) -> Window:
    if not isinstance(kind, str) or kind not in WINDOW_KINDS:
        raise InputError(f"The window {kind!r} is not one of {', '.join(WINDOW_KINDS)}.")
    size = window_size(size)
    if kind == "headless":
        from framefit.engine.windows.headless import HeadlessWindow

        return HeadlessWindow(size)
    if not has_display():
        raise DeviceError(f"There is no display to open a {kind} window on. Use the headless window.")
    leave_headless_context()
    if kind == "glfw":
        from framefit.engine.windows.glfw_window import GlfwWindow

        return GlfwWindow(size, title, vsync)
    from framefit.engine.windows.pygame_window import PygameWindow

    return PygameWindow(size, title, vsync)

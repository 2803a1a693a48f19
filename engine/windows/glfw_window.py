"""A GLFW window."""

import warnings
from typing import Any

import glfw

from framefit.engine.input import KEYS, Input
from framefit.engine.windows.base import GL_VERSIONS, Window, no_window_error
from framefit.inference.gpu.context import wrap_current_context

_KEY_NAMES = {getattr(glfw, "KEY_" + name.upper().replace("EQUALS", "EQUAL")): name for name in KEYS}
_BUTTON_NAMES = {
    glfw.MOUSE_BUTTON_LEFT: "mouse_left",
    glfw.MOUSE_BUTTON_MIDDLE: "mouse_middle",
    glfw.MOUSE_BUTTON_RIGHT: "mouse_right",
}


class GlfwWindow(Window):
    def __init__(self, size: tuple[int, int], title: str) -> None:
        self._window = _open(size, title)
        glfw.make_context_current(self._window)
        glfw.swap_interval(0)
        self.context = wrap_current_context()
        self.framebuffer = self.context.screen
        self.size = size
        self._update_size()
        self._actions: list[tuple[str | None, int]] = []
        self._cursor: tuple[float, float] | None = None
        glfw.set_key_callback(self._window, self._on_key)
        glfw.set_mouse_button_callback(self._window, self._on_button)
        glfw.set_cursor_pos_callback(self._window, self._on_cursor)

    def poll(self, events: Input) -> bool:
        glfw.poll_events()
        self._update_size()
        for name, action in self._actions:
            if name is not None and action != glfw.REPEAT:
                (events.press if action == glfw.PRESS else events.release)(name)
        self._actions.clear()
        if self._cursor is not None:
            density = self.size[0] / max(1, glfw.get_window_size(self._window)[0])
            events.move_mouse(self._cursor[0] * density, self._cursor[1] * density)
            self._cursor = None
        closing = bool(glfw.window_should_close(self._window))
        glfw.set_window_should_close(self._window, False)
        return closing

    def present(self) -> None:
        glfw.swap_buffers(self._window)

    def close(self) -> None:
        self.context.release()
        glfw.terminate()

    def _update_size(self) -> None:
        width, height = glfw.get_framebuffer_size(self._window)
        if width and height:  # A minimised window has no pixels.
            self.size = (width, height)

    def _on_key(self, window: Any, key: int, scancode: int, action: int, modifiers: int) -> None:
        self._actions.append((_KEY_NAMES.get(key), action))

    def _on_button(self, window: Any, button: int, action: int, modifiers: int) -> None:
        self._actions.append((_BUTTON_NAMES.get(button), action))

    def _on_cursor(self, window: Any, x: float, y: float) -> None:
        self._cursor = (x, y)


def _open(size: tuple[int, int], title: str) -> Any:
    # The binding reports each failure as a warning. The last one becomes our error's cause.
    with warnings.catch_warnings(record=True) as failures:
        warnings.simplefilter("always")
        if glfw.init():
            glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
            glfw.window_hint(glfw.OPENGL_FORWARD_COMPAT, True)
            for major, minor in GL_VERSIONS:
                glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, major)
                glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, minor)
                if window := glfw.create_window(*size, title, None, None):
                    return window
            glfw.terminate()
    raise no_window_error("GLFW", failures[-1].message if failures else "it gave no reason")

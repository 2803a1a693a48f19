"""A GLFW window."""

import itertools
import warnings
from typing import Any

import glfw

from framefit.engine.core.input import KEYS, MOUSE_BUTTONS, Input
from framefit.engine.windows.base import GL_VERSIONS, Window, no_window_error
from framefit.engine.windows.gamepads import Gamepads
from framefit.engine.windows.reports import Reports
from framefit.inference.embedding import wrap_current_context

_THEIR_WORDS = {
    "equals": "equal",
    "grave": "grave_accent",
    "keypad_plus": "kp_add",
    "keypad_minus": "kp_subtract",
    "keypad_period": "kp_decimal",
}
_KEY_NAMES = {
    getattr(glfw, "KEY_" + _THEIR_WORDS.get(name, name).replace("keypad", "kp").upper()): name for name in KEYS
}
_ON_RESET = (glfw.LOSE_CONTEXT_ON_RESET, glfw.NO_ROBUSTNESS)
_BUTTON_NAMES = {getattr(glfw, name.replace("_", "_button_").upper()): name for name in MOUSE_BUTTONS}


class GlfwWindow(Window):
    def __init__(self, size: tuple[int, int], title: str, vsync: bool) -> None:
        self._window = window = _open(size, title)
        glfw.make_context_current(window)
        glfw.swap_interval(int(vsync))
        self.vsync = vsync
        self.refresh_rate = glfw.get_video_mode(monitor).refresh_rate if (monitor := self._monitor()) else 0
        self.context = wrap_current_context()
        self.framebuffer = self.context.screen
        self.size, self._pixels_a_unit = size, 1.0
        self._update_size()
        self._windowed = (0, 0, *size)
        self._gamepads = Gamepads()
        # GLFW may call back from any of its functions, so events wait here for `poll`.
        self._reports = Reports()
        add = self._reports.add
        glfw.set_key_callback(window, lambda _, key, scancode, action, mods: self._on(_KEY_NAMES.get(key), action))
        glfw.set_mouse_button_callback(
            window, lambda _, button, action, mods: self._on(_BUTTON_NAMES.get(button), action)
        )
        glfw.set_cursor_pos_callback(
            window, lambda _, x, y: add(Input.move_mouse, x * self._pixels_a_unit, y * self._pixels_a_unit)
        )
        glfw.set_scroll_callback(window, lambda _, x, y: add(Input.scroll, -x, y))
        glfw.set_char_callback(window, lambda _, code: add(Input.type_text, chr(code)))
        glfw.set_drop_callback(window, lambda _, paths: self._drop(paths))  # type: ignore[arg-type,misc]

    def poll(self, events: Input) -> bool:
        glfw.poll_events()
        self._update_size()
        self._reports.deliver(events)
        self._gamepads.poll(events)
        closing = bool(glfw.window_should_close(self._window))
        glfw.set_window_should_close(self._window, False)
        return closing

    def resize(self, size: tuple[int, int]) -> None:
        glfw.set_window_size(self._window, *(max(1, round(side / self._pixels_a_unit)) for side in size))
        self._update_size()

    def set_fullscreen(self, fullscreen: bool) -> None:
        if not fullscreen:
            glfw.set_window_monitor(self._window, None, *self._windowed, glfw.DONT_CARE)  # type: ignore[arg-type]
        elif monitor := self._monitor():
            self._windowed = (*self._position(), *glfw.get_window_size(self._window))
            mode = glfw.get_video_mode(monitor)
            glfw.set_window_monitor(self._window, monitor, 0, 0, *mode.size, mode.refresh_rate)
        glfw.swap_interval(int(self.vsync))  # Some drivers forget it here.
        self.is_fullscreen = fullscreen
        self._update_size()

    def set_title(self, title: str) -> None:
        glfw.set_window_title(self._window, title)

    def present(self) -> None:
        glfw.swap_buffers(self._window)

    def close(self) -> None:
        self._gamepads.close()
        self.context.release()
        glfw.terminate()

    def _update_size(self) -> None:
        width, height = glfw.get_framebuffer_size(self._window)
        if width and height:  # A minimised window has no pixels.
            self.size = (width, height)
            self._pixels_a_unit = width / max(1, glfw.get_window_size(self._window)[0])
            self.density = glfw.get_window_content_scale(self._window)[0] or 1.0

    def _position(self) -> tuple[int, int]:
        with warnings.catch_warnings(action="ignore"):  # Wayland does not tell, and gives (0, 0).
            x, y = glfw.get_window_pos(self._window)
        return x, y

    def _monitor(self) -> Any:
        """The one that the window's corner is on, or else the primary."""
        x, y = self._position()
        for monitor in glfw.get_monitors():
            (left, top), (width, height) = glfw.get_monitor_pos(monitor), glfw.get_video_mode(monitor).size
            if left <= x < left + width and top <= y < top + height:
                return monitor
        return glfw.get_primary_monitor()

    def _on(self, name: str | None, action: int) -> None:
        if action != glfw.REPEAT:
            self._reports.add_button(name, action == glfw.PRESS)

    def _drop(self, paths: list[str]) -> None:
        for path in paths:
            self._reports.add(Input.drop_file, path)


def _open(size: tuple[int, int], title: str) -> Any:
    # The binding reports each failure as a warning. The last one becomes our error's cause.
    with warnings.catch_warnings(record=True) as failures:
        warnings.simplefilter("always")
        if glfw.init():
            glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
            glfw.window_hint(glfw.OPENGL_FORWARD_COMPAT, True)
            glfw.window_hint(glfw.SCALE_TO_MONITOR, True)
            # A driver reports a reset only to a context that asks for that. Not every driver can.
            for (major, minor), on_reset in itertools.product(GL_VERSIONS, _ON_RESET):
                glfw.window_hint(glfw.CONTEXT_ROBUSTNESS, on_reset)
                glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, major)
                glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, minor)
                if window := glfw.create_window(*size, title, None, None):
                    return window
            glfw.terminate()
    raise no_window_error("GLFW", failures[-1].message if failures else "it gave no reason")

"""Keyboard, mouse and dropped files, the same in every window."""

import os
import string
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

from framefit.engine.core.checks import checked_number
from framefit.engine.core.spelling import suggestion
from framefit.inference import InputError

# A key is named after what its position bears on a US keyboard.
KEYS = (
    *string.ascii_lowercase,
    *string.digits,
    *(f"f{number}" for number in range(1, 13)),
    *("space", "enter", "escape", "tab", "backspace", "left", "right", "up", "down"),
    *("insert", "delete", "home", "end", "page_up", "page_down", "caps_lock", "pause"),
    *("minus", "equals", "comma", "period", "slash", "backslash", "semicolon", "apostrophe", "grave"),
    *(f"{side}_{key}" for key in ("bracket", "shift", "control", "alt", "super") for side in ("left", "right")),
    *(f"keypad_{key}" for key in (*string.digits, "plus", "minus", "multiply", "divide", "period", "enter")),
)
MOUSE_BUTTONS = ("mouse_left", "mouse_middle", "mouse_right")
_NAMES = frozenset(KEYS + MOUSE_BUTTONS)


class InputState:
    """The engine's side of `Input`: the events that wait for the next frame, and what the keys did in this one."""

    def __init__(self) -> None:
        self.events: deque[Callable[[], None]] = deque()
        self.held: set[str] = set()
        self.pressed: set[str] = set()
        self.released: set[str] = set()

    def begin_frame(self, seen: "Input") -> None:
        seen.mouse_delta = seen.mouse_wheel = (0.0, 0.0)
        seen.text, seen.dropped_files = "", ()
        self.pressed.clear()
        self.released.clear()
        for _ in range(len(self.events)):
            self.events.popleft()()

    def swallow(self, name: str) -> None:
        """Keep a press from the scripts, and its release with it."""
        for names in (self.held, self.pressed, self.released):
            names.discard(name)

    def press(self, name: str) -> None:
        if name not in self.held:
            self.held.add(name)
            self.pressed.add(name)

    def release(self, name: str) -> None:
        if name in self.held:
            self.held.remove(name)
            self.released.add(name)


class Input:
    """What the user did, which changes only between frames.

    Windows report events with `press`, `release`, `move_mouse`, `scroll`, `type_text` and `drop_file`. A test, a
    script or another thread may call those too.
    """

    def __init__(self, state: InputState) -> None:
        self.mouse_position = (0.0, 0.0)  # In the pixels of `app.size`, from the top left.
        self.mouse_delta = (0.0, 0.0)
        self.mouse_wheel = (0.0, 0.0)  # Notches in this frame. Right and away from the user are positive.
        self.text = ""  # What was typed in this frame, by the user's own layout.
        self.dropped_files: tuple[Path, ...] = ()  # In this frame.
        self._state, self._has_position = state, False

    def is_held(self, name: str) -> bool:
        return _checked(name) in self._state.held

    def was_pressed(self, name: str) -> bool:
        """True for the one frame in which it went down."""
        return _checked(name) in self._state.pressed

    def was_released(self, name: str) -> bool:
        return _checked(name) in self._state.released

    def axis(self, negative: str, positive: str) -> int:
        """-1, 0 or 1, by which of two keys is held."""
        return self.is_held(positive) - self.is_held(negative)

    def press(self, name: str) -> None:
        self._state.events.append(partial(self._state.press, _checked(name)))

    def release(self, name: str) -> None:
        self._state.events.append(partial(self._state.release, _checked(name)))

    def move_mouse(self, x: float, y: float) -> None:
        self._state.events.append(partial(self._move, *_pair("move_mouse", x, y)))

    def scroll(self, x: float, y: float) -> None:
        self._state.events.append(partial(self._scroll, *_pair("scroll", x, y)))

    def type_text(self, text: str) -> None:
        self._state.events.append(partial(self._type, str(text)))

    def drop_file(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"drop_file takes a path, not {path!r}.")
        self._state.events.append(partial(self._drop, Path(path)))

    def _move(self, x: float, y: float) -> None:
        if self._has_position:  # The first sight of the pointer is no movement.
            (old_x, old_y), (across, down) = self.mouse_position, self.mouse_delta
            self.mouse_delta = (across + x - old_x, down + y - old_y)
        self.mouse_position, self._has_position = (x, y), True

    def _scroll(self, x: float, y: float) -> None:
        self.mouse_wheel = (self.mouse_wheel[0] + x, self.mouse_wheel[1] + y)

    def _type(self, text: str) -> None:
        self.text += text

    def _drop(self, path: Path) -> None:
        self.dropped_files += (path,)


def _pair(call: str, x: float, y: float) -> tuple[float, float]:
    return checked_number(f"The x of {call}", x), checked_number(f"The y of {call}", y)


def _checked(name: str) -> str:
    if not isinstance(name, str):
        raise InputError(f"Keys and buttons go by name, such as 'left' or 'mouse_left', not {name!r}.")
    if name not in _NAMES:
        raise InputError(f"There is no key or button {name!r}.{suggestion(name, KEYS + MOUSE_BUTTONS)}")
    return name

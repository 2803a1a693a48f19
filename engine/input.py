"""Keyboard and mouse, the same in every window."""

import string

from framefit.inference.errors import InputError

KEYS = (
    *string.ascii_lowercase,
    *string.digits,
    *(f"f{number}" for number in range(1, 13)),
    *("space", "enter", "escape", "tab", "backspace", "left", "right", "up", "down", "minus", "equals"),
)
MOUSE_BUTTONS = ("mouse_left", "mouse_middle", "mouse_right")
_NAMES = frozenset(KEYS + MOUSE_BUTTONS)


class Input:
    """The state of keys and mouse buttons, which changes only between frames.

    `press`, `release` and `move_mouse` are how windows report events. A test or a script may call them too.
    """

    def __init__(self) -> None:
        self.mouse_position = (0.0, 0.0)  # In the pixels of `app.size`, from the top left.
        self._next_position = self.mouse_position
        self._events: list[tuple[str, bool]] = []
        self._held: set[str] = set()
        self._pressed: set[str] = set()
        self._released: set[str] = set()

    def is_held(self, name: str) -> bool:
        return _checked(name) in self._held

    def was_pressed(self, name: str) -> bool:
        """True for the one frame in which it went down."""
        return _checked(name) in self._pressed

    def was_released(self, name: str) -> bool:
        return _checked(name) in self._released

    def press(self, name: str) -> None:
        self._events.append((_checked(name), True))

    def release(self, name: str) -> None:
        self._events.append((_checked(name), False))

    def move_mouse(self, x: float, y: float) -> None:
        self._next_position = (x, y)

    def _begin_frame(self) -> None:
        self.mouse_position = self._next_position
        self._pressed.clear()
        self._released.clear()
        for name, down in self._events:
            if down and name not in self._held:
                self._held.add(name)
                self._pressed.add(name)
            elif not down and name in self._held:
                self._held.remove(name)
                self._released.add(name)
        self._events.clear()


def _checked(name: str) -> str:
    if name not in _NAMES:
        raise InputError(f"There is no key or button {name!r}. The names are: {', '.join(KEYS + MOUSE_BUTTONS)}.")
    return name

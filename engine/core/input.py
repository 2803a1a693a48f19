"""Keyboard, mouse, gamepads and dropped files, the same in every window."""

import math
import os
import string
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

from framefit.engine.core.checks import checked_between, checked_number
from framefit.engine.core.gamepads import GAMEPAD_BUTTONS, Gamepad, Side, checked_gamepad, checked_side, past_dead_zone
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
_ALL = KEYS + MOUSE_BUTTONS + GAMEPAD_BUTTONS
_NAMES = frozenset(_ALL)
_TRIGGER_DOWN, _TRIGGER_UP = 0.5, 0.4  # The gap keeps a trigger that trembles from being pressed again and again.

# A name stands for a key, or for a button of any gamepad. With a number it stands for that gamepad's.
Control = str | tuple[str, int]


class InputState:
    """The engine's side of `Input`: the events that wait for the next frame, and what the keys did in this one."""

    def __init__(self) -> None:
        self.events: deque[Callable[[], None]] = deque()
        self.held: set[Control] = set()
        self.pressed: set[Control] = set()
        self.released: set[Control] = set()
        self.down: set[Control] = set()  # Unlike `held`, it keeps what has been swallowed.
        self.gamepads: dict[int, Gamepad] = {}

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
            names -= {name, *((name, number) for number in self.gamepads)}

    def press(self, control: Control) -> None:
        if isinstance(control, tuple):
            self.gamepad(control[1])
            self.press(control[0])
        self.down.add(control)
        if control not in self.held:
            self.held.add(control)
            self.pressed.add(control)

    def release(self, control: Control) -> None:
        self.down.discard(control)
        if control in self.held:
            self.held.remove(control)
            self.released.add(control)
        if isinstance(control, tuple) and not any((control[0], number) in self.down for number in self.gamepads):
            self.release(control[0])

    def gamepad(self, number: int) -> Gamepad:
        """Its first event connects it."""
        return self.gamepads.setdefault(number, Gamepad())

    def disconnect(self, number: int) -> None:
        for name in GAMEPAD_BUTTONS:
            self.release((name, number))
        self.gamepads.pop(number, None)

    def move_trigger(self, side: Side, amount: float, number: int) -> None:
        self.gamepad(number).triggers[side], control = amount, (f"gamepad_{side}_trigger", number)
        if amount >= _TRIGGER_DOWN and control not in self.down:
            self.press(control)
        elif amount < _TRIGGER_UP:
            self.release(control)


class Input:
    """What the user did. You get it as `app.input`, or as `self.input` in a component.

    It changes only between frames. A key is named by its position on a US keyboard, such as "a", "space" or "left".
    Buttons have names such as "mouse_left" and "gamepad_a". With no `gamepad`, a question is about any of them.

    A test or another thread can play the user's part with `press`, `move_mouse` and the like. What it does shows in the
    next frame.
    """

    def __init__(self, state: InputState) -> None:
        self.mouse_position = (0.0, 0.0)
        """The pointer's (x, y), in pixels from the top left."""
        self.mouse_delta = (0.0, 0.0)
        """How far the pointer moved in this frame, in pixels."""
        self.mouse_wheel = (0.0, 0.0)
        """The (x, y) notches that the wheel turned in this frame. Right and away from the user are positive."""
        self.text = ""
        """What was typed in this frame, in the user's own layout."""
        self.dropped_files: tuple[Path, ...] = ()
        """The paths of the files that were dropped on the window in this frame."""
        self._state, self._has_position, self._dead_zone = state, False, 0.2

    @property
    def gamepads(self) -> dict[int, str]:
        """The name of each gamepad that is plugged in, by its number."""
        return {number: pad.name for number, pad in sorted(self._state.gamepads.items())}

    @property
    def dead_zone(self) -> float:
        """The share of a stick's or a trigger's travel that counts as no movement."""
        return self._dead_zone

    @dead_zone.setter
    def dead_zone(self, value: float) -> None:
        self._dead_zone = checked_between("input.dead_zone", value, 0, 0.9)

    def is_held(self, name: str, gamepad: int | None = None) -> bool:
        """Tell whether a key or a button is down."""
        return _checked(name, gamepad) in self._state.held

    def was_pressed(self, name: str, gamepad: int | None = None) -> bool:
        """Tell whether a key or a button went down in this frame."""
        return _checked(name, gamepad) in self._state.pressed

    def was_released(self, name: str, gamepad: int | None = None) -> bool:
        """Tell whether a key or a button came up in this frame."""
        return _checked(name, gamepad) in self._state.released

    def axis(self, negative: str, positive: str, gamepad: int | None = None) -> int:
        """Give -1 while the key `negative` is held, 1 while `positive` is held, and 0 for both or neither."""
        return self.is_held(positive, gamepad) - self.is_held(negative, gamepad)

    def stick(self, side: Side = "left", gamepad: int | None = None) -> tuple[float, float]:
        """Give a gamepad's stick as an (x, y) that is at most 1 long. As on the screen, right and down are positive."""
        checked_side(side)
        places = (pad.sticks[side] for pad in self._chosen(gamepad))
        return past_dead_zone(*max(places, key=lambda place: math.hypot(*place), default=(0.0, 0.0)), self._dead_zone)

    def trigger(self, side: Side, gamepad: int | None = None) -> float:
        """Tell how far a gamepad's trigger is pulled, from 0 to 1."""
        checked_side(side)
        amount = max((pad.triggers[side] for pad in self._chosen(gamepad)), default=0)
        return past_dead_zone(amount, 0, self._dead_zone)[0]

    def press(self, name: str, gamepad: int | None = None) -> None:
        """Act as if a key or a button went down."""
        self._state.events.append(partial(self._state.press, _reported(name, gamepad)))

    def release(self, name: str, gamepad: int | None = None) -> None:
        """Act as if a key or a button came up."""
        self._state.events.append(partial(self._state.release, _reported(name, gamepad)))

    def connect_gamepad(self, gamepad: int = 0, name: str = "Gamepad") -> None:
        """Act as if a gamepad was plugged in."""
        number = checked_gamepad(gamepad)
        self._state.events.append(lambda: setattr(self._state.gamepad(number), "name", str(name)))

    def disconnect_gamepad(self, gamepad: int = 0) -> None:
        """Act as if a gamepad was unplugged. Its buttons are released, and its sticks go back to the middle."""
        self._state.events.append(partial(self._state.disconnect, checked_gamepad(gamepad)))

    def move_stick(self, side: Side, x: float, y: float, gamepad: int = 0) -> None:
        """Act as if a stick moved to (x, y), each from -1 to 1."""
        place = checked_between("A stick's x", x, -1, 1), checked_between("A stick's y", y, -1, 1)
        moved, number = {checked_side(side): place}, checked_gamepad(gamepad)
        self._state.events.append(lambda: self._state.gamepad(number).sticks.update(moved))

    def move_trigger(self, side: Side, amount: float, gamepad: int = 0) -> None:
        """Act as if a trigger was pulled by `amount`, from 0 to 1."""
        given = checked_side(side), checked_between("A trigger's amount", amount, 0, 1), checked_gamepad(gamepad)
        self._state.events.append(partial(self._state.move_trigger, *given))

    def move_mouse(self, x: float, y: float) -> None:
        """Act as if the pointer moved to (x, y), in pixels from the top left."""
        self._state.events.append(partial(self._move, *_pair("move_mouse", x, y)))

    def scroll(self, x: float, y: float) -> None:
        """Act as if the wheel turned by some notches."""
        self._state.events.append(partial(self._scroll, *_pair("scroll", x, y)))

    def type_text(self, text: str) -> None:
        """Act as if some text was typed. No key goes down."""
        self._state.events.append(partial(self._type, str(text)))

    def drop_file(self, path: str | os.PathLike[str]) -> None:
        """Act as if a file was dropped on the window."""
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"drop_file takes a path, not {path!r}.")
        self._state.events.append(partial(self._drop, Path(path)))

    def _chosen(self, gamepad: int | None) -> list[Gamepad]:
        wanted = None if gamepad is None else checked_gamepad(gamepad)
        return [pad for number, pad in self._state.gamepads.items() if wanted in (None, number)]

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


def _reported(name: str, gamepad: int | None) -> Control:
    control = _checked(name, gamepad)
    return (name, 0) if control in GAMEPAD_BUTTONS else control


def _checked(name: str, gamepad: int | None) -> Control:
    if not isinstance(name, str):
        raise InputError(f"Keys and buttons go by name, such as 'left' or 'mouse_left', not {name!r}.")
    if name not in _NAMES:
        raise InputError(f"There is no key or button {name!r}.{suggestion(name, _ALL)}")
    if gamepad is None:
        return name
    if name not in GAMEPAD_BUTTONS:
        raise InputError(f"{name!r} is not on a gamepad.{suggestion(f'gamepad_{name}', GAMEPAD_BUTTONS)}")
    return name, checked_gamepad(gamepad)

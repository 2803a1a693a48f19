"""Handing widgets the mouse, the keys and the gamepads before any script sees those."""

from collections.abc import Callable

from framefit.engine.core.input import KEYS, Input, InputState
from framefit.engine.core.lifecycle import Lifecycle, state_of
from framefit.engine.core.loop import Loop
from framefit.engine.widgets.base import Attention, Drawn, Holder, Widget, keeps_focus

_ACCEPT = ("enter", "keypad_enter", "space", "gamepad_a")
_NEXT = ("tab", "gamepad_back")
_DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
_REPEAT_AFTER, _REPEAT_EVERY = 0.35, 0.07  # In seconds.


class _Repeat:
    """What is held counts when it goes down, and after a while again and again."""

    def __init__(self) -> None:
        self.held: str | None = None
        self._due = 0.0

    def is_due(self, held: str | None, now: float, is_new: bool) -> bool:
        is_same = held == self.held and not is_new
        if is_same and now < self._due:
            return False
        self.held, self._due = held, now + (_REPEAT_EVERY if is_same else _REPEAT_AFTER)
        return held is not None


class Interaction:
    def __init__(self, loop: Loop, events: Input, state: InputState) -> None:
        self._lifecycle, self._time, self._events, self._state = loop[Lifecycle], loop.time, events, state
        self._at = loop.add(Attention())
        self._steering, self._erasing = _Repeat(), _Repeat()
        self._notches = 0.0  # A touchpad scrolls by parts of a notch, which add up here.

    def take_input(self) -> None:
        if not (drawn := self._lifecycle.of_kind(Drawn)):
            self._at.focused = self._at.hovered = self._at.grabbed = None
            return
        shown = sorted((each for each in drawn if each.rect), key=lambda each: each.execution_order)
        # Widgets that a menu has scrolled out of sight can be reached too.
        hidden = {each.scene_object for each in drawn if isinstance(each, Holder) and not each.is_active}
        widgets = [each for each in drawn if isinstance(each, Widget) and each.is_active]
        widgets = [each for each in widgets if each.scene_object not in hidden]
        if self._at.focused not in widgets:
            self._at.focused = None
        self._take_mouse(shown)
        if self._at.focused is None:
            self._at.focused = next(filter(keeps_focus, widgets), None)
        if widgets:
            self._take_keys(widgets)

    def _take_mouse(self, shown: list[Drawn]) -> None:
        events, (x, y) = self._events, self._events.mouse_position
        under = [each for each in shown if each.rect and each.rect.holds(x, y)]
        # A menu covers what was drawn before it, and is under its own widgets.
        holder = under[-1].get_component(Holder) if under else None
        top = [each for each in under if holder is None or each.scene_object is holder.scene_object]
        self._at.hovered = hovered = next((each for each in reversed(top) if isinstance(each, Widget)), None)
        is_pressed = events.was_pressed("mouse_left")
        if is_pressed:
            self._at.grabbed = hovered
            if not (self._at.focused and keeps_focus(self._at.focused)):
                self._at.focused = None
        if hovered and keeps_focus(hovered) and not self._at.grabbed and any(events.mouse_delta):
            self._at.focused = hovered
        if under:
            self._swallow("mouse_left", "mouse_middle", "mouse_right")
            if holder is not None:
                self._notches += events.mouse_wheel[1]
                holder.scroll(-(rows := round(self._notches)))
                self._notches -= rows
            events.mouse_wheel = (0.0, 0.0)
        if (grabbed := self._at.grabbed) is None:
            return
        if is_pressed and keeps_focus(grabbed):
            self._at.focused = grabbed
        if grabbed.rect is None or "mouse_left" not in self._state.down:
            self._at.grabbed = None
        if grabbed.rect is not None:
            _call(grabbed, grabbed.drag, x)
            if self._at.grabbed is None and grabbed is hovered:
                _call(grabbed, grabbed.activate)

    def _take_keys(self, widgets: list[Widget]) -> None:
        events, focused = self._events, self._at.focused
        if focused is not None and focused.is_active and focused.take_text(events, self._erases()):
            events.text = ""
            self._swallow(*KEYS, "gamepad_b")
            return
        direction = self._next_direction()
        if self._swallow(*_NEXT):
            self._move(widgets, -1 if {"left_shift", "right_shift"} & self._state.down else 1)
        elif focused is None:
            return
        elif self._swallow(*_ACCEPT):
            _call(focused, focused.activate)
        elif not keeps_focus(focused) and self._swallow("escape", "gamepad_b"):
            self._at.focused = None
        elif direction is not None:
            _call(focused, self._steer, focused, widgets, *_DIRECTIONS[direction])
        self._swallow(*_DIRECTIONS, *(f"gamepad_{name}" for name in _DIRECTIONS))

    def _erases(self) -> bool:
        is_new = "backspace" in self._state.pressed
        held = "backspace" if is_new or ("backspace" in self._state.down and self._erasing.held) else None
        return self._erasing.is_due(held, self._time.unscaled_elapsed, is_new)

    def _next_direction(self) -> str | None:
        """One that has just been pressed, or has been held for long enough to repeat."""
        (x, y), last, held, is_new = self._events.stick("left"), self._steering.held, None, False
        for name, (across, down) in _DIRECTIONS.items():
            names = {name, f"gamepad_{name}"}
            if names & self._state.pressed:
                held, is_new = name, True
                break
            if (names & self._state.down and name == last) or across * x + down * y > 0.6:
                held = held if held == last and held else name
        return held if self._steering.is_due(held, self._time.unscaled_elapsed, is_new) else None

    def _steer(self, focused: Widget, widgets: list[Widget], across: int, down: int) -> None:
        if down or not focused.nudge(across):
            self._move(widgets, down or across)

    def _move(self, widgets: list[Widget], step: int) -> None:
        start = widgets.index(self._at.focused) if self._at.focused in widgets else min(0, -step)
        self._at.focused = widgets[(start + step) % len(widgets)]

    def _swallow(self, *names: str) -> bool:
        """Keep the presses of these from the scripts, and say whether there were any."""
        pressed = [name for name in names if name in self._state.pressed]
        for name in pressed:
            self._state.swallow(name)
        return bool(pressed)


def _call(widget: Widget, function: Callable[..., object], *arguments: object) -> None:
    if widget.is_active:  # An earlier callback may have hidden it.
        state_of(widget).guard(f"{type(widget).__name__}.input", function, *arguments)

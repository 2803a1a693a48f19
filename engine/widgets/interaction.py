"""What all widgets share, and handing them the mouse, the keys and the gamepads before any script sees those."""

from collections.abc import Callable
from typing import Any

from framefit.engine.core.component import Component
from framefit.engine.core.input import KEYS, Input, InputState
from framefit.engine.core.lifecycle import Lifecycle, state_of
from framefit.engine.core.loop import Loop
from framefit.engine.rendering.color import Color
from framefit.engine.widgets import look
from framefit.engine.widgets.look import Box, Painter
from framefit.inference import InputError

_ACCEPT = ("enter", "keypad_enter", "space", "gamepad_a")
_NEXT = ("tab", "gamepad_back")
_DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
_REPEAT_AFTER, _REPEAT_EVERY = 0.35, 0.07  # In seconds.


class Drawn(Component):
    """Something that hides the game from the mouse."""

    position: tuple[float, float] = (0.5, 0.5)
    """The place of its middle, in fractions of the window. It always stays inside the window."""
    width: float = 260
    """Its width in the desktop's points, from 80 up."""
    accent: Color = look.ACCENT
    """The colour of the parts that stand out."""

    execution_order = look.ORDER
    _box: Box | None = None
    _frame = -2

    @property
    def rect(self) -> Box | None:
        """Where it was last drawn, as (left, top, width, height) in pixels. It is None while it is not shown."""
        if not self.is_active or self._frame < self.time.frame - 1:
            return None
        holder = self.get_component(Holder)
        return self._box if holder is None or holder.is_active else None

    def mark_drawn(self, box: Box) -> None:
        """Record where it is in this frame. @private"""
        self._box, self._frame = box, self.time.frame


class Holder(Drawn):
    """It lays out and draws the widgets of its object."""

    auto_focus: bool = True
    """Whether it takes the keys and the gamepads whenever it is shown."""

    def scroll(self, rows: int) -> None:
        """Move down by some rows, or up by a negative number, if they do not all fit in the window."""
        raise NotImplementedError


class Widget(Drawn):
    text: str = ""
    """Its label."""

    HEIGHT = 38
    """The height of its row, in points. @private"""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("on_click", "on_change") and not (value is None or callable(value)):
            raise InputError(f"{type(self).__name__}.{name} is a function, not {value!r:.80}.")
        super().__setattr__(name, value)

    @property
    def has_focus(self) -> bool:
        """Whether the keys and the gamepads go to it."""
        return interaction_of(self).focused is self

    def focus(self) -> None:
        """Give it the keys and the gamepads."""
        interaction_of(self).focused = self

    def on_render(self) -> None:
        if self.get_component(Holder) is None:
            painter = Painter(self, self.accent)
            self.show(painter, painter.placed(self.position, self.width, self.HEIGHT))

    def show(self, painter: Painter, box: Box) -> None:
        """Draw it in a box. @private"""
        self.mark_drawn(box)
        interaction = interaction_of(self)
        is_hovered = interaction.hovered is self
        is_lit = self.has_focus or (is_hovered and not _keeps_focus(self))  # In a menu, the focus follows the mouse.
        self.paint(painter, box, is_lit, is_hovered and interaction.grabbed is self)

    def paint(self, painter: Painter, box: Box, is_lit: bool, is_down: bool) -> None:
        """Draw its own look. @private"""
        if self.has_focus:
            painter.box(box, painter.accent)
            painter.box(box.inset(painter.pixels(2)), look.LIT_ROW, look.RADIUS - 2)
        else:
            painter.box(box, look.LIT_ROW if is_lit else look.ROW)

    def activate(self) -> None:
        """It was clicked, or accepted with a key or a button. @private"""

    def nudge(self, direction: int) -> bool:
        """Left is -1 and right is 1. It says whether it has a use for them. @private"""
        return False

    def drag(self, x: float) -> None:
        """The mouse went down on it, and is now at x. @private"""

    def take_text(self, events: Input) -> bool:
        """It says whether it is being typed in, and so needs every key. @private"""
        return False

    def notify(self, callback: Callable[..., object] | None, *arguments: object) -> None:
        """Call a script's function, if there is one. @private"""
        if callback is not None:
            state_of(self).call_back(callback, *arguments)


class Interaction:
    """An app's one record of which widget the user is at."""

    def __init__(self, loop: Loop, events: Input, state: InputState) -> None:
        self._lifecycle, self._time, self._events, self._state = loop[Lifecycle], loop.time, events, state
        self.focused: Widget | None = None
        self.hovered: Widget | None = None
        self.grabbed: Widget | None = None
        self._direction: str | None = None
        self._repeat_at = 0.0
        self._notches = 0.0  # A touchpad scrolls by parts of a notch, which add up here.

    def take_input(self) -> None:
        if not (drawn := self._lifecycle.of_kind(Drawn)):
            self.focused = self.hovered = self.grabbed = None
            return
        shown = sorted((each for each in drawn if each.rect), key=lambda each: each.execution_order)
        # Widgets that a menu has scrolled out of sight can be reached too.
        hidden = {each.scene_object for each in drawn if isinstance(each, Holder) and not each.is_active}
        widgets = [each for each in drawn if isinstance(each, Widget) and each.is_active]
        widgets = [each for each in widgets if each.scene_object not in hidden]
        if self.focused not in widgets:
            self.focused = None
        self._take_mouse(shown)
        if self.focused is None:
            self.focused = next(filter(_keeps_focus, widgets), None)
        if widgets:
            self._take_keys(widgets)

    def _take_mouse(self, shown: list[Drawn]) -> None:
        events, (x, y) = self._events, self._events.mouse_position
        under = [each for each in shown if each.rect and each.rect.holds(x, y)]
        # A menu covers what was drawn before it, and is under its own widgets.
        holder = under[-1].get_component(Holder) if under else None
        top = [each for each in under if holder is None or each.scene_object is holder.scene_object]
        self.hovered = hovered = next((each for each in reversed(top) if isinstance(each, Widget)), None)
        is_pressed = events.was_pressed("mouse_left")
        if is_pressed:
            self.grabbed = hovered
            if not (self.focused and _keeps_focus(self.focused)):
                self.focused = None
        if hovered and _keeps_focus(hovered) and not self.grabbed and any(events.mouse_delta):
            self.focused = hovered
        if under:
            self._swallow("mouse_left", "mouse_middle", "mouse_right")
            if holder is not None:
                self._notches += events.mouse_wheel[1]
                holder.scroll(-(rows := round(self._notches)))
                self._notches -= rows
            events.mouse_wheel = (0.0, 0.0)
        if (grabbed := self.grabbed) is None:
            return
        if is_pressed and _keeps_focus(grabbed):
            self.focused = grabbed
        if grabbed.rect is None or "mouse_left" not in self._state.down:
            self.grabbed = None
        if grabbed.rect is not None:
            _call(grabbed, grabbed.drag, x)
            if self.grabbed is None and grabbed is hovered:
                _call(grabbed, grabbed.activate)

    def _take_keys(self, widgets: list[Widget]) -> None:
        events, focused = self._events, self.focused
        if focused is not None and focused.is_active and focused.take_text(events):
            events.text = ""
            self._swallow(*KEYS)
            return
        direction = self._next_direction()
        if self._swallow(*_NEXT):
            self._move(widgets, -1 if {"left_shift", "right_shift"} & self._state.down else 1)
        elif focused is None:
            return
        elif self._swallow(*_ACCEPT):
            _call(focused, focused.activate)
        elif not _keeps_focus(focused) and self._swallow("escape", "gamepad_b"):
            self.focused = None
        elif direction is not None:
            _call(focused, self._steer, focused, widgets, *_DIRECTIONS[direction])
        self._swallow(*_DIRECTIONS, *(f"gamepad_{name}" for name in _DIRECTIONS))

    def _next_direction(self) -> str | None:
        """One that has just been pressed, or has been held for long enough to repeat."""
        (x, y), now, held = self._events.stick("left"), self._time.unscaled_elapsed, None
        for name, (across, down) in _DIRECTIONS.items():
            names = {name, f"gamepad_{name}"}
            if names & self._state.pressed:
                self._direction, held = None, name
                break
            if (names & self._state.down and name == self._direction) or across * x + down * y > 0.6:
                held = held if held == self._direction and held else name
        if held == self._direction and now < self._repeat_at:
            return None
        self._repeat_at = now + (_REPEAT_EVERY if held == self._direction else _REPEAT_AFTER)
        self._direction = held
        return held

    def _steer(self, focused: Widget, widgets: list[Widget], across: int, down: int) -> None:
        if down or not focused.nudge(across):
            self._move(widgets, down or across)

    def _move(self, widgets: list[Widget], step: int) -> None:
        start = widgets.index(self.focused) if self.focused in widgets else min(0, -step)
        self.focused = widgets[(start + step) % len(widgets)]

    def _swallow(self, *names: str) -> bool:
        """Keep the presses of these from the scripts, and say whether there were any."""
        pressed = [name for name in names if name in self._state.pressed]
        for name in pressed:
            self._state.swallow(name)
        return bool(pressed)


def interaction_of(component: Component) -> Interaction:
    return state_of(component).loop[Interaction]


def _keeps_focus(widget: Widget) -> bool:
    holder = widget.get_component(Holder) if widget.is_active else None
    return holder is not None and bool(holder.auto_focus)


def _call(widget: Widget, function: Callable[..., object], *arguments: object) -> None:
    if widget.is_active:  # An earlier callback may have hidden it.
        state_of(widget).guard(f"{type(widget).__name__}.input", function, *arguments)

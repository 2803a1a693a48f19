"""What all widgets and menus share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, cast

from framefit.engine.core.component import Component
from framefit.engine.core.coroutines import Routine, is_routine
from framefit.engine.core.input import Input
from framefit.engine.core.lifecycle import ComponentState, state_of
from framefit.engine.rendering.color import Color
from framefit.engine.widgets import look
from framefit.engine.widgets.look import Box, Painter
from framefit.inference import InputError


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
    _errands: "_Errands | None" = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("on_click", "on_change") and not (value is None or callable(value)):
            raise InputError(f"{type(self).__name__}.{name} is a function, not {value!r:.80}.")
        super().__setattr__(name, value)

    @property
    def has_focus(self) -> bool:
        """Whether the keys and the gamepads go to it."""
        return attention_of(self).focused is self

    def focus(self) -> None:
        """Give it the keys and the gamepads."""
        attention_of(self).focused = self

    def on_render(self) -> None:
        if self.get_component(Holder) is None:
            painter = Painter(self, self.accent)
            self.show(painter, painter.placed(self.position, self.width, self.HEIGHT))

    def show(self, painter: Painter, box: Box) -> None:
        """Draw it in a box. @private"""
        self.mark_drawn(box)
        attention = attention_of(self)
        is_hovered = attention.hovered is self
        is_lit = self.has_focus or (is_hovered and not keeps_focus(self))  # In a menu, the focus follows the mouse.
        self.paint(painter, box, is_lit, is_hovered and attention.grabbed is self)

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

    def take_text(self, events: Input, erases: bool) -> bool:
        """It says whether it is being typed in, and so needs every key. @private"""
        return False

    def notify(self, callback: Callable[..., object] | None, *arguments: object) -> None:
        """Call a script's function, if there is one. @private"""
        if callback is None:
            return
        state = state_of(self)

        @wraps(callback)
        def call(*arguments: object) -> None:
            if is_routine(routine := callback(*arguments)):
                self._errands = self._errands or _Errands(state)
                state.lifecycle.coroutines.add(self._errands, cast(Routine, routine))

        is_of_a_script = state.lifecycle.find(getattr(callback, "__self__", None)) is not None
        state.call_back(callback if is_of_a_script else call, *arguments)

    def on_destroy(self) -> None:
        if self._errands is not None:
            state_of(self).lifecycle.coroutines.stop_all(self._errands)
            self._errands = None


@dataclass
class Attention:
    """An app's one record of which widget the user is at."""

    focused: Widget | None = None
    hovered: Widget | None = None
    grabbed: Widget | None = None


class _Errands:
    """It owns the coroutines of a widget's callbacks, which go on while it is hidden: "Play" hides its own menu."""

    def __init__(self, state: ComponentState) -> None:
        self._state, self.component = state, state.component

    @property
    def is_active(self) -> bool:
        return not (self._state.has_failed or self._state.is_destroyed)

    def guard(self, name: str, function: Callable[[], object]) -> bool:
        return self._state.guard(name, function)


def attention_of(component: Component) -> Attention:
    return state_of(component).loop[Attention]


def keeps_focus(widget: Widget) -> bool:
    holder = widget.get_component(Holder) if widget.is_active else None
    return holder is not None and bool(holder.auto_focus)

"""The button, the toggle and the slider."""

from collections.abc import Callable
from typing import Any

from framefit.engine.core.checks import checked_number
from framefit.engine.widgets import look
from framefit.engine.widgets.base import Widget
from framefit.engine.widgets.look import Box, Painter
from framefit.inference import InputError

_NUDGES = 20  # So many presses of a key cross a slider that has no step.
_KNOB = 14  # In points.


class Button(Widget):
    """Something to press, with the mouse, the keyboard or a gamepad. A `Menu` on the same object lays it out."""

    on_click: Callable[[], object] | None = None
    """A function that is called, with no arguments, when it is pressed."""

    _clicked_frame = -1

    @property
    def was_clicked(self) -> bool:
        """Whether it was pressed in this frame."""
        return self._clicked_frame == self.time.frame

    def activate(self) -> None:
        self._clicked_frame = self.time.frame
        self.notify(self.on_click)

    def paint(self, painter: Painter, box: Box, is_lit: bool, is_down: bool) -> None:
        painter.box(box.inset(painter.pixels(2 * is_down)), painter.accent if is_lit else look.LIT_ROW)
        painter.text(self.text, box, look.DARK if is_lit else look.TEXT, "center")


class Toggle(Widget):
    """A switch that the user turns on and off. A `Menu` on the same object lays it out."""

    value: bool = False
    """Whether it is on."""
    on_change: Callable[[bool], object] | None = None
    """A function that is called with the new value when the user changes it, but not when a script does."""

    def activate(self) -> None:
        self.value = not self.value
        self.notify(self.on_change, self.value)

    def nudge(self, direction: int) -> bool:
        if bool(self.value) != (direction > 0):
            self.activate()
        return True

    def paint(self, painter: Painter, box: Box, is_lit: bool, is_down: bool) -> None:
        super().paint(painter, box, is_lit, is_down)
        width, height, margin = map(painter.pixels, (38, 20, look.MARGIN))
        track = Box(box.left + box.width - margin - width, box.top + (box.height - height) // 2, width, height)
        knob = Box(track.left + (width - height) * bool(self.value), track.top, height, height)
        painter.box(track, painter.accent if self.value else look.TRACK, 10)
        painter.box(knob.inset(painter.pixels(3)), look.DARK if self.value else look.TEXT, 10)
        painter.text(self.text, box._replace(width=box.width - width - margin))


class Slider(Widget):
    """A number that the user chooses from a range. A `Menu` on the same object lays it out."""

    value: float = 0.0
    """The number that is chosen."""
    minimum: float = 0.0
    """The value at its left end."""
    maximum: float = 1.0
    """The value at its right end."""
    step: float = 0.0
    """The gap between the values that can be chosen, or 0 for any value.

    If `minimum` and `step` are whole numbers, the values are ints.
    """
    on_change: Callable[[float], object] | None = None
    """A function that is called with the new value when the user changes it, but not when a script does."""

    HEIGHT = 48

    def awake(self) -> None:
        self._share()

    def drag(self, x: float) -> None:
        if self.rect is not None:
            left, length = self._track(self.rect)
            self._change(self.minimum + (x - left) / length * (self.maximum - self.minimum))

    def nudge(self, direction: int) -> bool:
        self._change(self.value + direction * (self.step or (self.maximum - self.minimum) / _NUDGES))
        return True

    def value_text(self) -> str:
        """Give the value as it is shown. @private"""
        is_large = abs(self.value) >= 100 and self.step % 1 == 0
        return format(self.value, ",.0f" if is_large else ".6g" if self.step else ".3g")

    def paint(self, painter: Painter, box: Box, is_lit: bool, is_down: bool) -> None:
        super().paint(painter, box, is_lit, is_down)
        (left, length), (thick, knob, line) = self._track(box), map(painter.pixels, (4, _KNOB, 32))
        filled, y, words = round(self._share() * length), box.top + painter.pixels(35), box._replace(height=line)
        painter.box(Box(left, y - thick // 2, length, thick), look.TRACK, 2)
        painter.box(Box(left, y - thick // 2, filled, thick), painter.accent, 2)
        painter.box(Box(left + filled - knob // 2, y - knob // 2, knob, knob), look.TEXT, _KNOB)
        taken = painter.text(self.value_text(), words, painter.accent, "right", 15)
        painter.text(self.text, words._replace(width=box.width - taken - thick), size=15)

    def _track(self, box: Box) -> tuple[int, int]:
        """Its left end and its length, in pixels."""
        margin = round((look.MARGIN + _KNOB / 4) * self.app.density)
        return box.left + margin, box.width - 2 * margin

    def _share(self) -> float:
        names = ("value", "minimum", "maximum", "step")
        value, least, most, step = (checked_number(f"A slider's {name}", getattr(self, name)) for name in names)
        if least >= most or not 0 <= step <= most - least:
            raise InputError(
                f"A slider needs a minimum below its maximum, and a step from 0 to their difference. "
                f"This one has {least:g}, {most:g} and {step:g}."
            )
        return min(max((value - least) / (most - least), 0), 1)

    def _change(self, wanted: float) -> None:
        value: Any = min(max(wanted, self.minimum), self.maximum)
        if self.step:
            most = int((self.maximum - self.minimum) / self.step + 1e-9)
            value = self.minimum + self.step * min(round((value - self.minimum) / self.step), most)
        is_whole = self.step and self.step % 1 == self.minimum % 1 == 0
        value = round(value) if is_whole else round(float(value), 12)  # Three steps of 0.1 are then 0.3.
        if value != self.value:
            self.value = value
            self.notify(self.on_change, value)

"""The rows that only the inspector has: a choice, and a line of text."""

from collections.abc import Callable

from framefit.engine.core.input import Input
from framefit.engine.widgets import look
from framefit.engine.widgets.base import Widget, attention_of
from framefit.engine.widgets.controls import Slider
from framefit.engine.widgets.look import Box, Painter

_LETTERS_SHOWN = 14  # Of what is being typed, whose end matters most.


class Choice(Slider):
    """Its value is an index of its names."""

    names: tuple[str, ...] = ()

    def value_text(self) -> str:
        return self.names[int(self.value)]


class TextField(Widget):
    """Enter keeps what was typed. Escape, or a click elsewhere, drops it."""

    value: str = ""
    on_change: Callable[[str], object] | None = None

    _typed: str | None = None

    def activate(self) -> None:
        self._typed = self.value
        self.focus()

    def take_text(self, events: Input, erases: bool) -> bool:
        if self._typed is None:
            return False
        typed = (self._typed[:-1] if erases else self._typed) + events.text
        is_kept = any(map(events.was_pressed, ("enter", "keypad_enter")))
        self._typed = typed
        if is_kept or any(map(events.was_pressed, ("escape", "gamepad_b"))):
            self._typed = attention_of(self).focused = None
        if is_kept:
            self.notify(self.on_change, typed)
        return True

    def paint(self, painter: Painter, box: Box, is_lit: bool, is_down: bool) -> None:
        super().paint(painter, box, is_lit, is_down)
        if not self.has_focus:
            self._typed = None
        taken = painter.text(self.text, box._replace(width=box.width // 2), size=15) + painter.pixels(look.MARGIN)
        shown = self.value if self._typed is None else f"{self._typed[-_LETTERS_SHOWN:]}|"
        painter.text(shown, box._replace(left=box.left + taken, width=box.width - taken), painter.accent, "right", 15)

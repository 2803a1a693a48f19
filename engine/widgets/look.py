"""The widgets' colours, and drawing in the desktop's points. No shape is more than a few quads."""

from functools import partial
from typing import NamedTuple

from framefit.engine.core.checks import checked_between
from framefit.engine.core.component import Component
from framefit.engine.rendering.color import Color, rgba
from framefit.engine.rendering.draw import POINT, Alignment, Draw, checked_numbers
from framefit.engine.rendering.wrapping import shortened, wrapped
from framefit.inference import InputError

ACCENT, TEXT, MUTED, DARK = "#ffc921", "#f2f5fc", "#9aa7c4", "#0d1220"
PANEL, ROW, LIT_ROW, TRACK = "#121829f0", "#232c47", "#323e63", "#4b587f"
ORDER = 1000  # Widgets are drawn after the game's own scripts, and so over them.
RADIUS, MARGIN = 8, 12


class Box(NamedTuple):
    """In pixels."""

    left: int
    top: int
    width: int
    height: int

    def holds(self, x: float, y: float) -> bool:
        return 0 <= x - self.left < self.width and 0 <= y - self.top < self.height

    def inset(self, by: int) -> "Box":
        return Box(self.left + by, self.top + by, self.width - 2 * by, self.height - 2 * by)


class Painter:
    def __init__(self, owner: Component, accent: Color) -> None:
        self._app, self._owner = owner.app, type(owner).__name__
        self.draw: Draw = owner.app.draw
        self.scale, self.accent = owner.app.density, rgba(accent)

    def pixels(self, points: float) -> int:
        return round(points * self.scale)

    def placed(self, position: tuple[float, float], width: float, height: float) -> Box:
        """Centred on a position in fractions of the window, and then moved inside it."""
        x, y = checked_numbers(f"A {self._owner}'s position", position, POINT)
        if not (0 <= x <= 1 and 0 <= y <= 1):
            raise InputError(f"A {self._owner}'s position is in fractions of the window, from 0 to 1, not {position}.")
        size = self._checked_width(width), self.pixels(height)
        gap = self.pixels(MARGIN)
        left, top = (
            max(min(round(share * whole - side / 2), whole - side - gap), min(gap, max(0, (whole - side) // 2)))
            for share, whole, side in zip((x, y), self._app.size, size, strict=True)
        )
        return Box(left, top, *size)

    def box(self, box: Box, color: Color, radius: float = RADIUS) -> None:
        self.draw.rect(box, color, radius=self.pixels(radius))

    def text(self, text: str, box: Box, color: Color = TEXT, align: Alignment = "left", size: int = 16) -> int:
        """One line in the middle of a box's height, cut short if it is too long. It gives its width."""
        size, margin = self.pixels(size), self.pixels(MARGIN)
        measure = partial(self.draw.text_width, size=size)
        text = shortened(" ".join(str(text).splitlines()), box.width - 2 * margin, measure)
        x = box.left + {"left": margin, "center": box.width / 2, "right": box.width - margin}[align]
        self.draw.text(text, (x, box.top + box.height / 2 - 0.62 * size), size=size, color=color, align=align)
        return round(measure(text))

    def lines(self, text: str, card_width: float, size: int, most: int) -> list[str]:
        """Break a text into lines that `text` can draw whole, in the rows of a card."""
        room = self._checked_width(card_width) - 4 * self.pixels(MARGIN)
        return wrapped(str(text), room, partial(self.draw.text_width, size=self.pixels(size)), most)

    def _checked_width(self, width: float) -> int:
        return self.pixels(checked_between(f"A {self._owner}'s width", width, 80, 4000))

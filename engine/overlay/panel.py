"""Rectangles and text that are laid out first, and drawn later."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

from framefit.engine.rendering.draw import Draw
from framefit.engine.rendering.glyphs import LARGEST_TEXT
from framefit.engine.rendering.wrapping import MOST_LETTERS, shortened, wrapped

TEXT, DIM = "#f2f5fa", "#aab4c8"


class Panel:
    """Places and sizes are in points, which are `scale` pixels each."""

    def __init__(self, draw: Draw, window: tuple[int, int], scale: float) -> None:
        self.window, self.scale = window, scale
        self._draw = draw
        self._rects: list[tuple[str, list[tuple[int, int, int, int]]]] = []
        self._texts: list[Callable[[], None]] = []

    def draw(self) -> None:
        for color, rects in self._rects:
            self._draw.rects(rects, color)
        for text in self._texts:
            text()

    def pixels(self, x: float, y: float, width: float, height: float) -> tuple[int, int, int, int]:
        """Whole pixels, and at least one each way."""
        left, top, right, bottom = (round(value * self.scale) for value in (x, y, x + width, y + height))
        return left, top, max(1, right - left), max(1, bottom - top)

    def rect(self, x: float, y: float, width: float, height: float, color: str) -> None:
        if not self._rects or self._rects[-1][0] != color:
            self._rects.append((color, []))
        self._rects[-1][1].append(self.pixels(x, y, width, height))

    def text(
        self,
        text: str,
        x: float,
        y: float,
        size: int = 12,
        color: str = TEXT,
        align: Literal["left", "center", "right"] = "left",
        room: float | None = None,
    ) -> None:
        """One line, cut short if it is wider than `room`."""
        if not (text := _printable(text)):
            return
        if room is not None:
            text = shortened(text, room, partial(self.width, size=size))
        place = (x * self.scale, y * self.scale)
        self._texts.append(partial(self._draw.text, text, place, size=self._size(size), color=color, align=align))

    def width(self, text: str, size: int = 12) -> float:
        return self._draw.text_width(_printable(text), self._size(size)) / self.scale

    def wrap(self, text: str, room: float, size: int, most: int) -> list[str]:
        """Break a text into lines, with no blank ones. The last may still be too long."""
        filled = "\n".join(filter(str.strip, text.splitlines()))
        return wrapped(filled, room, partial(self.width, size=size), most)

    def _size(self, size: int) -> int:
        return min(round(size * self.scale), LARGEST_TEXT)


def panel_scale(size: tuple[int, int], density: float) -> float:
    """Pixels a point for the engine's own panels, in halves. They always fit a window that is 960×540 or more."""
    fitting = min(size[0] / 960, size[1] / 540)
    return max(1.0, math.floor(2 * min(fitting, max(density, 0.75 * fitting))) / 2)


def _printable(text: str) -> str:
    text = text[:MOST_LETTERS]
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)

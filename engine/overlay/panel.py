"""Rectangles and text that are laid out first, and drawn later."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

from framefit.engine.rendering.draw import Draw
from framefit.engine.rendering.glyphs import LARGEST_TEXT

TEXT, DIM = "#f2f5fa", "#aab4c8"
_MOST_LETTERS = 400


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
        if room is not None and (count := self._fitting(text, room, size)) < len(text):
            text = text[: max(0, count - 2)] + "..."
        place = (x * self.scale, y * self.scale)
        self._texts.append(partial(self._draw.text, text, place, size=self._size(size), color=color, align=align))

    def width(self, text: str, size: int = 12) -> float:
        return self._draw.text_width(_printable(text), self._size(size)) / self.scale

    def wrap(self, text: str, room: float, size: int, most: int) -> list[str]:
        """Break a text into lines. The last may still be too long."""
        lines = [line for line in text.splitlines() if line.strip()][:most]
        index = 0
        while index < min(len(lines), most - 1):
            line = lines[index]
            if (count := max(1, self._fitting(line, room, size))) < len(line):
                cut = line.rfind(" ", 0, count + 1) + 1 or count
                lines[index : index + 1] = line[:cut].rstrip(), line[cut:]
            index += 1
        return lines[:most]

    def _fitting(self, text: str, room: float, size: int) -> int:
        """How many of its letters fit."""
        count = min(len(text), _MOST_LETTERS)
        while count and (width := self.width(text[:count], size)) > room:
            count = max(0, min(count - 1, int(count * room / width)))
        return count

    def _size(self, size: int) -> int:
        return min(round(size * self.scale), LARGEST_TEXT)


def panel_scale(size: tuple[int, int], density: float) -> float:
    """Pixels a point for the engine's own panels, in halves. They always fit a window that is 960×540 or more."""
    fitting = min(size[0] / 960, size[1] / 540)
    return max(1.0, math.floor(2 * min(fitting, max(density, 0.75 * fitting))) / 2)


def _printable(text: str) -> str:
    text = text[:_MOST_LETTERS]
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)

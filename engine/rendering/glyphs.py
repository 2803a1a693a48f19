"""One texture that holds every letter drawn so far, so that new text allocates nothing."""

import unicodedata
from typing import NamedTuple

import moderngl
import numpy as np
from numpy.typing import NDArray

from framefit.engine.rendering.fonts import Stamp, kerning, letter_stamp, line_stamp, needs_shaping

_SIDE = 1024
_MOST_LINES = 512
LARGEST_TEXT = LARGEST_RADIUS = 128

_Key = tuple[str, int, str | None]  # Some text, its size, and the path of its font.


class _Glyph(NamedTuple):
    # Each piece has its left, top, width and height from the pen, and then its region of the texture.
    pieces: list[tuple[float, ...]]
    advance: float


class AtlasFull(Exception):
    """Draw what is pending, `clear` the atlas, and ask again."""


class GlyphAtlas:
    # The texture coordinates of a white spot, for plain rectangles.
    WHITE = (1 / _SIDE, 1 / _SIDE, 0.0, 0.0)

    def __init__(self, context: moderngl.Context) -> None:
        self.texture = context.texture((_SIDE, _SIDE), 1, bytes(_SIDE * _SIDE))
        self.texture.swizzle = "111R"
        self.texture.filter = (moderngl.NEAREST, moderngl.NEAREST)
        self.texture.write(b"\xff" * 4, (0, 0, 2, 2))
        self.clear()

    def clear(self) -> None:
        self._glyphs: dict[_Key, _Glyph] = {}
        self._lines: dict[_Key, tuple[NDArray[np.float32], float]] = {}
        self._discs: dict[int, tuple[float, float]] = {}
        self._x, self._y, self._row_height = 3, 0, 3

    def corners(self, radius: int) -> list[tuple[float, ...]]:
        """The regions of a disc's quarters: the top left and right, and then the bottom left and right."""
        if radius not in self._discs:
            place, steps = self._reserve(2 * radius, 2 * radius), np.arange(-radius, radius) + 0.5
            cover = np.clip(radius + 0.5 - np.hypot(steps, steps[:, None]), 0, 1)
            self.texture.write((255 * cover).round().astype(np.uint8), (*place, 2 * radius, 2 * radius))
            self._discs[radius] = place[0] / _SIDE, place[1] / _SIDE
        (left, top), side = self._discs[radius], radius / _SIDE
        return [(left + x, top + y, side, side) for y in (0, side) for x in (0, side)]

    def line(self, text: str, size: int, font: str | None) -> tuple[NDArray[np.float32], float]:
        """A rectangle and a texture region for each letter, and the width of them all."""
        if (key := (text, size, font)) not in self._lines:
            if len(self._lines) >= _MOST_LINES:
                self._lines.clear()
            text = unicodedata.normalize("NFC", text)  # An accent may come as a letter of its own, as on macOS.
            if font is not None and needs_shaping(text):
                quads, pen = self._add(line_stamp(text, size, font))
            else:
                quads, pen = self._letters(text, size, font)
            self._lines[key] = (np.array(quads, np.float32).reshape(-1, 8), pen)
        return self._lines[key]

    def _letters(self, text: str, size: int, font: str | None) -> _Glyph:
        quads, pen = [], 0.0
        for index, letter in enumerate(text):
            if (key := (letter, size, font)) not in self._glyphs:
                self._glyphs[key] = self._add(letter_stamp(*key))
            if index and font is not None:
                pen += kerning(text[index - 1 : index + 1], size, font)
            pieces, advance = self._glyphs[key]
            quads += [(round(pen) + piece[0], *piece[1:]) for piece in pieces]
            pen += advance
        return _Glyph(quads, pen)

    def _add(self, stamp: Stamp) -> _Glyph:
        pieces: list[tuple[float, ...]] = []
        whole, height = stamp.picture.size
        for start in range(0, whole if height else 0, _SIDE):
            width = min(whole - start, _SIDE)
            place = self._reserve(width, height)
            self.texture.write(stamp.picture.crop((start, 0, start + width, height)).tobytes(), (*place, width, height))
            region = (value / _SIDE for value in (*place, width, height))
            pieces.append((stamp.left + start, stamp.top, width, height, *region))
        return _Glyph(pieces, stamp.advance)

    def _reserve(self, width: int, height: int) -> tuple[int, int]:
        if self._x + width > _SIDE:
            self._x, self._y, self._row_height = 0, self._y + self._row_height, 0
        if self._y + height > _SIDE:
            raise AtlasFull
        place = (self._x, self._y)
        self._x += width + 1
        self._row_height = max(self._row_height, height + 1)
        return place

"""One texture that holds every letter drawn so far, so that new text allocates nothing."""

from functools import lru_cache
from typing import NamedTuple

import moderngl
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_SIDE = 1024
_MOST_LINES = 512
LARGEST_TEXT = 128


class _Glyph(NamedTuple):
    box: tuple[int, int, int, int]  # Left, top, width and height from the pen.
    place: tuple[int, int]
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
        self._glyphs: dict[tuple[str, int], _Glyph] = {}
        self._lines: dict[tuple[str, int], tuple[NDArray[np.float32], float]] = {}
        self._x, self._y, self._row_height = 3, 0, 3

    def line(self, text: str, size: int) -> tuple[NDArray[np.float32], float]:
        """A rectangle and a texture region for each letter, and the width of them all."""
        if (text, size) not in self._lines:
            if len(self._lines) >= _MOST_LINES:
                self._lines.clear()
            quads, pen = [], 0.0
            for letter in text:
                (left, top, width, height), place, advance = self._glyph(letter, size)
                region = (value / _SIDE for value in (*place, width, height))
                quads.append((round(pen) + left, top, width, height, *region))
                pen += advance
            self._lines[text, size] = (np.array(quads, np.float32).reshape(-1, 8), pen)
        return self._lines[text, size]

    def _glyph(self, letter: str, size: int) -> _Glyph:
        if (letter, size) not in self._glyphs:
            font = _font(size)
            left, top, right, bottom = map(int, font.getbbox(letter))
            width, height = right - left, bottom - top
            place = self._reserve(width, height)
            if width and height:
                picture = Image.new("L", (width, height))
                ImageDraw.Draw(picture).text((-left, -top), letter, 255, font)
                self.texture.write(picture.tobytes(), (*place, width, height))
            self._glyphs[letter, size] = _Glyph((left, top, width, height), place, font.getlength(letter))
        return self._glyphs[letter, size]

    def _reserve(self, width: int, height: int) -> tuple[int, int]:
        if self._x + width > _SIDE:
            self._x, self._y, self._row_height = 0, self._y + self._row_height, 0
        if self._y + height > _SIDE:
            raise AtlasFull
        place = (self._x, self._y)
        self._x += width + 1
        self._row_height = max(self._row_height, height + 1)
        return place


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)

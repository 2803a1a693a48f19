"""Turning letters into pictures, with a font's own glyphs or those of the fonts behind it."""

import importlib.util
import math
import os
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, cast

from PIL import Image, ImageDraw, ImageFilter, ImageFont, features

from framefit.engine.rendering.files import check_file
from framefit.inference import FramefitWarning, InputError

Font = str | os.PathLike[str] | None  # The path of a TrueType or OpenType file, or None for the default.

_PROBE_SIZE = 24
_MOST_PIXELS = 1 << 20  # No more would fit the atlas.
# pygame's font is bold. Drawn this large, and with that many pixels taken off each side, it matches Pillow's.
_LARGE, _THINNING = 256, 6


class Stamp(NamedTuple):
    """A letter or a line, drawn."""

    picture: Image.Image
    left: int  # From the pen.
    top: int  # From the top of the line.
    advance: float


def font_path(font: Font) -> str | None:
    """It also checks that the file is a font."""
    if font is None:
        return None
    if not isinstance(font, str | os.PathLike):
        raise InputError(f"A font is the path of a .ttf or .otf file, or None for the default, not {font!r:.80}.")
    _face(path := os.fspath(font), _PROBE_SIZE)
    return path


def needs_shaping(text: str) -> bool:
    """Whether letters join, stack or run from the right, so that they cannot be drawn one by one."""
    return not text.isascii() and any(
        unicodedata.category(letter) in ("Mn", "Mc", "Me", "Cf") or unicodedata.bidirectional(letter) in ("R", "AL")
        for letter in text
    )


def line_stamp(text: str, size: int, path: str) -> Stamp:
    if features.check_feature("raqm"):
        return _stamp(_face(path, size, shapes=True), text)
    warnings.warn(
        "Pillow has not found the FriBiDi library, so scripts such as Arabic and Devanagari are not joined or put in "
        "order. Install FriBiDi.",
        FramefitWarning,
        stacklevel=1,
    )
    return _stamp(_face(path, size), text)


def letter_stamp(letter: str, size: int, path: str | None) -> Stamp:
    """From the first font that has it: the chosen one, Pillow's, then pygame's. Otherwise it is a box."""
    face = _face(path, size)
    if not _has(path, letter):
        if _has(None, letter):
            return _stamp(_face(None, size), letter, baseline=face.getmetrics()[0])
        # That font has a few unrelated glyphs under the numbers of Arabic letters.
        if not needs_shaping(letter) and _has(_pygames_font(), letter):
            return _thinned(letter, size, baseline=face.getmetrics()[0])
    return _stamp(face, letter)


@lru_cache(maxsize=4096)
def kerning(pair: str, size: int, path: str) -> float:
    face = _face(path, size)
    with _blaming(path):
        return face.getlength(pair) - face.getlength(pair[0]) - face.getlength(pair[1])


def _stamp(face: ImageFont.FreeTypeFont, text: str, baseline: int | None = None) -> Stamp:
    with _blaming(face.path):
        left, top, right, bottom = map(int, face.getbbox(text))
        if (right - left) * (bottom - top) > _MOST_PIXELS:
            raise InputError(f"This line is too long to draw at {face.size} pixels. Split it.")
        picture = Image.new("L", (right - left, bottom - top))
        if picture.width and picture.height:
            ImageDraw.Draw(picture).text((-left, -top), text, 255, face)
        drop = 0 if baseline is None else baseline - face.getmetrics()[0]
        return Stamp(picture, left, top + drop, face.getlength(text))


def _thinned(letter: str, size: int, baseline: int) -> Stamp:
    face = _face(_pygames_font(), _LARGE)
    large = _stamp(face, letter, baseline=_THINNING)
    bold = large.picture.crop((-1, -1, large.picture.width + 1, large.picture.height + 1))
    # Signs and accents are lighter than letters to begin with, so they lose less.
    thin = _eroded(bold, _THINNING if letter.isalpha() else _THINNING // 2)
    if (base := unicodedata.normalize("NFD", letter)[0]) != letter:
        bold = _eroded(bold, _THINNING // 3)
        _, upper, _, lower = face.getbbox("x" if base in "ij\u0456" else base, anchor="ls")
        shift = _THINNING - large.top + 1
        thin.paste(bold.crop((0, 0, bold.width, max(0, upper + shift))))
        thin.paste(bold.crop((0, lower + shift, bold.width, lower + shift + _LARGE)), (0, int(lower) + shift))
    # Thinning has lowered the letters, so they are stretched back to the height of Pillow's.
    gauge = "x" if letter.islower() else "H"
    height = -_face(None, size).getbbox(gauge, anchor="ls")[1]
    tall = -face.getbbox(gauge, anchor="ls")[1] - 2 * _THINNING
    # A round letter dips a little under the line, which would blur its foot. It is put where Pillow's are.
    dip = below if 0 < (below := face.getbbox(base, anchor="ls")[3]) < _LARGE / 25 else 0
    if dip:
        below = _face(None, size).getbbox("o", anchor="ls")[3]
        height, baseline = height + below, baseline + int(below)
    across, down = size / _LARGE, max(height, 1) / (tall + dip)
    x, y = large.left - 1 - _THINNING, large.top - 1 - dip
    left, top = math.floor(x * across), math.floor(y * down)
    right, bottom = math.ceil((x + thin.width) * across), math.ceil((y + thin.height) * down)
    box = [round(value) for value in (left / across - x, top / down - y, right / across - x, bottom / down - y)]
    picture = thin.crop(cast(tuple[int, int, int, int], box)).resize((right - left, bottom - top), Image.Resampling.BOX)
    return Stamp(picture, left, top + baseline, round((large.advance - 2 * _THINNING) * across))


def _eroded(picture: Image.Image, pixels: int) -> Image.Image:
    """This is as Pillow's `MinFilter`, and far quicker."""
    return picture.filter(ImageFilter.BoxBlur(pixels)).point([0] * 250 + [255] * 6)


@lru_cache(maxsize=4096)
def _has(path: str | None, letter: str) -> bool:
    """Pillow does not say, but it draws every letter that a font lacks as it draws a number that is no letter."""
    face = _face(path, _PROBE_SIZE)
    return _stamp(face, letter) != _stamp(face, "\U0010ffff")


@lru_cache(maxsize=64)
def _face(path: str | None, size: int, shapes: bool = False) -> ImageFont.FreeTypeFont:
    if path is None:
        return cast(ImageFont.FreeTypeFont, ImageFont.load_default(size))
    check_file(Path(path))
    with _blaming(path):
        return ImageFont.FreeTypeFont(
            path, size, layout_engine=ImageFont.Layout.RAQM if shapes else ImageFont.Layout.BASIC
        )


@cache
def _pygames_font() -> str:
    """It has the accented Latin letters, Greek and Cyrillic. Finding it does not import pygame, which is slow."""
    spec = importlib.util.find_spec("pygame")
    if spec is None or spec.origin is None:
        raise InputError("Letters beyond ASCII need pygame's font, or a font of your own: pip install pygame-ce")
    return str(Path(spec.origin).with_name("freesansbold.ttf"))


@contextmanager
def _blaming(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} is not a font that can be drawn at any size: {error}.") from None

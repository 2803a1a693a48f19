"""Colours as scripts write them."""

from collections.abc import Sequence, Sized
from functools import lru_cache

from PIL import ImageColor

from framefit.inference.errors import InputError

# A CSS name or "#rrggbb" or "#rrggbbaa", or three or four numbers from 0 to 1.
Color = str | Sequence[float]


def rgba(color: Color) -> tuple[float, ...]:
    if isinstance(color, str):
        return _parse(color)
    if not isinstance(color, Sized) or len(color) not in (3, 4):
        raise InputError(f"A colour is a name, or three or four numbers from 0 to 1, not {color!r}.")
    return (*map(float, color), 1.0)[:4]


@lru_cache(maxsize=256)
def _parse(text: str) -> tuple[float, ...]:
    try:
        return (*(channel / 255 for channel in ImageColor.getrgb(text)), 1.0)[:4]
    except ValueError:
        raise InputError(f"{text!r} is not a colour. Use a CSS name, '#rrggbb' or '#rrggbbaa'.") from None

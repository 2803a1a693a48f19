"""Colours as scripts write them."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ImageColor

from framefit.inference import InputError

# A CSS name or "#rrggbb" or "#rrggbbaa", or three or four numbers from 0 to 1. A pygame.Color works too.
Color = str | Sequence[float]

_BRIGHTEST = 4  # A light or a tint may go over 1. More than this was meant from 0 to 255.


def rgba(color: Color) -> tuple[float, ...]:
    if isinstance(color, str):
        return _parse(color)
    try:
        channels = tuple(map(float, color))
    except (TypeError, ValueError, OverflowError):
        channels = ()
    if len(channels) not in (3, 4) or not math.isfinite(sum(channels)):
        raise InputError(f"A colour is a name, or three or four numbers from 0 to 1, not {color!r}.")
    if hasattr(color, "hsva"):  # It is pygame's.
        return tuple(channel / 255 for channel in channels)
    if max(channels) > _BRIGHTEST:
        raise InputError(f"A colour's numbers go from 0 to 1, not to 255. Divide {color!r}, or use a pygame.Color.")
    return channels if len(channels) == 4 else (*channels, 1.0)


def srgb_of(light: ArrayLike) -> NDArray[np.floating]:
    """From linear light to the numbers that a screen takes, both from 0 to 1."""
    clipped = np.clip(light, 0.0, 1.0)
    return np.asarray(np.where(clipped <= 0.0031308, clipped * 12.92, 1.055 * clipped ** (1 / 2.4) - 0.055))


@lru_cache(maxsize=256)
def _parse(text: str) -> tuple[float, ...]:
    try:
        return (*(channel / 255 for channel in ImageColor.getrgb(text)), 1.0)[:4]
    except ValueError:
        raise InputError(f"{text!r} is not a colour. Use a CSS name, '#rrggbb' or '#rrggbbaa'.") from None

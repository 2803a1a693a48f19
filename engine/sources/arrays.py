"""Arrays of any usual kind, as 8-bit RGBA."""

import numpy as np
from numpy.typing import ArrayLike

from framefit.engine.rendering.textures import Pixels
from framefit.inference import InputError


def as_rgba(frame: ArrayLike, is_bgr: bool = False) -> Pixels:
    """From grey, three channels or four, in 8 bits, 16 bits, or floats from 0 to 1."""
    try:
        array = np.atleast_3d(given := np.asarray(frame))
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"A frame is an array, and this {type(frame).__name__} cannot be made one: {error}") from error
    if given.ndim not in (2, 3) or array.shape[2] not in (1, 3, 4) or not array.size:
        raise InputError(f"A frame is (height, width), or that with 1, 3 or 4 channels last, not {given.shape}.")
    if array.dtype.kind == "f" and (array > 2).any():
        raise InputError(f"A frame of floats goes from 0 to 1, and this one reaches {np.nanmax(array):g}.")
    if array.dtype.kind in "fb":
        array = np.nan_to_num(array.astype(np.float32)).clip(0, 1) * 255 + 0.5
    elif array.dtype.kind != "u" or array.itemsize > 2:
        raise InputError(f"A frame holds uint8, uint16, or floats from 0 to 1, not {array.dtype}.")
    elif array.itemsize == 2:
        array = array / 257 + 0.5
    pixels = np.full((*array.shape[:2], 4), 255, np.uint8)
    for channel in range(max(3, array.shape[2])):  # One at a time is several times quicker.
        pixels[..., 2 - channel if is_bgr and channel < 3 else channel] = array[..., channel % array.shape[2]]
    return pixels

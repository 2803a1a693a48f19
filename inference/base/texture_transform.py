"""How a picture and a tensor correspond."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import InputError, check_choice, checked_flag

Layout = Literal["NCHW", "NHWC"]


@dataclass(frozen=True, kw_only=True)
class TextureTransform:
    """Says how a texture's pixels and a tensor's elements correspond.

    Row 0 of a tensor is always the top of the picture.
    """

    layout: Layout = "NCHW"
    """The order of the tensor's axes. "NCHW" has the channels before the rows, and "NHWC" has them last."""
    origin: Literal["bottom_left", "top_left"] = "bottom_left"
    """Where the texture's first row lies. OpenGL draws from the bottom, and Pillow and OpenCV start at the top."""
    channel_order: str = "RGBA"
    """The colour that each of the tensor's channels holds, such as "BGR" or "A"."""
    broadcast: bool = True
    """Whether a source of one channel is grey, and so fills red, green and blue."""
    scale: float | Sequence[float] = 1.0
    """In either direction, destination = source × scale + bias.

    Give one number, or one for each of the tensor's channels.
    """
    bias: float | Sequence[float] = 0.0
    """What is added after `scale`. Give one number, or one for each of the tensor's channels."""
    color_space: Literal["stored", "linear", "srgb"] = "stored"
    """The colours that the tensor holds.

    "stored" converts nothing. Use "linear" for linear colours from an sRGB texture, and "srgb" for the reverse.
    """
    filter: Literal["linear", "nearest"] = "linear"
    """How the picture is resampled. "linear" blends four pixels, and "nearest" takes one."""
    batch_index: int = 0
    """Which picture of the tensor's batch is read or written."""

    def __post_init__(self) -> None:
        check_choice("layout", self.layout, "NCHW", "NHWC")
        check_choice("origin", self.origin, "bottom_left", "top_left")
        check_choice("color_space", self.color_space, "stored", "linear", "srgb")
        check_choice("filter", self.filter, "linear", "nearest")
        order = self.channel_order
        if not (isinstance(order, Sequence) and 0 < len(order) == sum(letter in order for letter in "RGBA")):
            raise InputError(f"channel_order is up to four different letters of 'RGBA', not {order!r}.")
        checked_flag("broadcast", self.broadcast)
        _check_numbers("scale", self.scale)
        _check_numbers("bias", self.bias)
        if not isinstance(self.batch_index, Integral):
            raise InputError(f"batch_index is a whole number, not {self.batch_index!r}.")


def _check_numbers(name: str, given: Any) -> None:
    if isinstance(given, float) and math.isfinite(given):  # A component checks its settings for every run.
        return
    try:
        numbers = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if isinstance(given, str) or numbers.ndim > 1 or not numbers.size or not np.isfinite(numbers).all():
        raise InputError(f"{name} is one finite number, or one for each of the tensor's channels, not {given!r}.")


@dataclass(frozen=True)
class Picture:
    """One picture in a row-major tensor. Steps and `first` are in elements."""

    width: int
    height: int
    channels: int
    steps: tuple[int, int, int]  # To the next column, row and channel.
    first: int
    dtype: np.dtype[Any]

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @staticmethod
    def of(shape: Shape, dtype: np.dtype[Any], transform: TextureTransform) -> "Picture":
        """The batch axis may be left out, and then the channel axis too."""
        planar = transform.layout == "NCHW"
        full = (1, *shape) if len(shape) == 3 else shape
        if len(shape) == 2:
            full = (1, 1, *shape) if planar else (1, *shape, 1)
        if len(full) != 4 or 0 in full or full[1 if planar else 3] > 4:
            raise InputError(
                f"A tensor of shape {shape} is not a picture of 1 to 4 channels in the layout {transform.layout}. "
                "Check the transform's layout."
            )
        batch, channels, height, width = full if planar else (full[0], full[3], full[1], full[2])
        if not 0 <= transform.batch_index < batch:
            raise InputError(f"batch_index {transform.batch_index} is outside a tensor of shape {shape}.")
        if len(transform.channel_order) < channels:
            raise InputError(f"channel_order {transform.channel_order!r} does not name all {channels} channels.")
        steps = (1, width, width * height) if planar else (channels, width * channels, 1)
        return Picture(width, height, channels, steps, transform.batch_index * channels * height * width, dtype)


@dataclass(frozen=True, eq=False)
class Placement:
    """Which part of the source each destination pixel shows. Coordinates run from 0 to 1 from the top left."""

    to_source: Array  # 3×3
    to_window: Array  # Pixels that either matrix takes outside the unit square get the fill.
    fill: tuple[float, ...]


STRETCHED = Placement(np.eye(3), np.eye(3), (0, 0, 0, 1))

"""How a picture is cropped, turned and fitted into a model's input."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from framefit.engine.ml.settings import check_assignable, check_spelling
from framefit.engine.rendering.color import Color, rgba
from framefit.inference import InputError, StateError
from framefit.inference.embedding import Placement, check_choice, checked_flag

Matrix = NDArray[np.float64]
Size = tuple[int, int]

_HORIZONTAL = {"left": 0.0, "center": 0.5, "right": 1.0}
_VERTICAL = {"top": 0.0, "center": 0.5, "bottom": 1.0}


@dataclass(eq=False, kw_only=True)
class Transformer:
    """Says how a picture is cropped, turned and fitted into a model's input.

    The steps apply in the order of the fields, and any field may change between runs. Coordinates are fractions of the
    picture, or of the model's input, from the top left.
    """

    crop: tuple[float, float, float, float] = (0.0, 0.0, 1.0, 1.0)
    """The part of the picture to take, as (left, top, width, height)."""
    angle: float = 0.0
    """The degrees by which the crop's rectangle is turned clockwise about its centre."""
    quarter_turns: int = 0
    """How many quarter turns the cropped picture makes, clockwise."""
    flip_x: bool = False
    """Whether left and right are swapped."""
    flip_y: bool = False
    """Whether top and bottom are swapped."""
    stretch: bool = True
    """Whether the picture is stretched to fill the input. If not, it keeps its proportions and leaves room."""
    horizontal_alignment: Literal["left", "center", "right"] = "center"
    """Where a picture that is not stretched lies, if there is room beside it."""
    vertical_alignment: Literal["top", "center", "bottom"] = "center"
    """Where a picture that is not stretched lies, if there is room above or below it."""
    fill_color: Color = (0.0, 0.0, 0.0, 1.0)
    """The colour of the parts of the input that the picture does not cover."""
    _sizes: tuple[Size, Size] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        _check_crop(self)

    def __setattr__(self, name: str, value: Any) -> None:
        check_assignable(self, name)
        check_spelling(self, name)
        _check_setting(name, value)
        super().__setattr__(name, value)

    @property
    def matrix(self) -> Matrix:
        """The 3×3 matrix that takes (x, y, 1) from the picture to the model's input.

        It exists once the input has been built and has a texture. Before that, use `matrix_for`.
        """
        if self._sizes is None:
            raise StateError("A transformer has a matrix once its input is built and has a texture. Or use matrix_for.")
        return self.matrix_for(*self._sizes)

    @property
    def inverse_matrix(self) -> Matrix:
        """The 3×3 matrix that takes (x, y, 1) from the model's input back to the picture."""
        return np.linalg.inv(self.matrix).astype(np.float64)

    def matrix_for(self, picture_size: Size, model_size: Size) -> Matrix:
        """Give what `matrix` would be for a picture and a model's input of these sizes, each a (width, height)."""
        for name, size in ("picture_size", picture_size), ("model_size", model_size):
            if not (_are_numbers(size, 2) and all(0 < side < math.inf for side in size)):
                raise InputError(f"{name} is a (width, height) above 0, not {size!r}.")
        to_crop, to_model = _halves(self, picture_size, model_size)
        return to_model @ to_crop

    def inverse(self, fill_color: Color = (0.0, 0.0, 0.0, 1.0)) -> InverseTransformer:
        """Give a transformer for an output, which lays the result back over the picture that it came from."""
        _check_setting("fill_color", fill_color)
        return InverseTransformer(self, fill_color)


@dataclass(frozen=True)
class InverseTransformer:
    """From `Transformer.inverse`. It follows the settings that each run started with."""

    undoes: Transformer
    fill_color: Color


class Framing:
    """A transformer's settings at one moment, for pictures of one size."""

    def __init__(self, transformer: Transformer, picture_size: Size, model_size: Size) -> None:
        transformer._sizes = picture_size, model_size  # noqa: SLF001
        _check_crop(transformer)
        left, top, width, height = transformer.crop
        self.transformer = replace(transformer, crop=(left, top, width, height))
        self._to_crop, self._to_model = _halves(transformer, picture_size, model_size)

    def placement(self) -> Placement:
        from_model = np.linalg.inv(self._to_model)
        return Placement(np.linalg.inv(self._to_model @ self._to_crop), from_model, rgba(self.transformer.fill_color))

    def undoing(self, fill_color: Color) -> Placement:
        return Placement(self._to_model @ self._to_crop, self._to_crop, rgba(fill_color))


def _are_numbers(given: Any, count: int) -> bool:
    try:
        return len(given) == count and all(isinstance(each, Real) for each in given)
    except TypeError:
        return False


def _check_setting(name: str, value: Any) -> None:
    if name == "crop" and not _are_numbers(value, 4):
        raise InputError(f"A crop is four numbers, (left, top, width, height), not {value!r}.")
    if name == "angle" and not _are_numbers([value], 1):
        raise InputError(f"angle is a number of degrees, not {value!r}.")
    if name == "quarter_turns" and not (_are_numbers([value], 1) and math.isfinite(value) and value % 1 == 0):
        raise InputError(f"quarter_turns is a whole number, not {value!r}. For other turns use angle.")
    if name in ("flip_x", "flip_y", "stretch"):
        checked_flag(name, value)
    elif name in ("horizontal_alignment", "vertical_alignment"):
        check_choice(name, value, *(_HORIZONTAL if name == "horizontal_alignment" else _VERTICAL))
    elif name == "fill_color":
        try:
            rgba(value)
        except InputError as error:
            raise InputError(f"fill_color is wrong. {error}") from None


def _check_crop(settings: Transformer) -> None:
    """A tracker's crop may be empty for a while, which is a mistake only if it is used."""
    if not _are_numbers(settings.crop, 4) or not (
        np.isfinite([*settings.crop, settings.angle]).all() and min(settings.crop[2:]) > 0
    ):
        raise InputError(
            f"A crop is (left, top, width, height) with some area, not {settings.crop} at {settings.angle}°."
        )


def _halves(settings: Transformer, picture_size: Size, model_size: Size) -> tuple[Matrix, Matrix]:
    """From the picture to the crop's own unit square, and from there to the model's input."""
    _check_crop(settings)
    left, top, width, height = settings.crop
    extent = np.multiply((width, height), picture_size)
    to_crop = _affine(picture_size) @ _affine(shift=(-left - width / 2, -top - height / 2))
    to_crop = _affine(1 / extent, (0.5, 0.5)) @ _turn(-settings.angle) @ to_crop

    turned = extent[::-1] if settings.quarter_turns % 2 else extent
    share = np.ones(2) if settings.stretch else turned / model_size / (turned / model_size).max()
    alignment = (_HORIZONTAL[settings.horizontal_alignment], _VERTICAL[settings.vertical_alignment])
    flips = (-1 if settings.flip_x else 1, -1 if settings.flip_y else 1)
    centered = _turn(90 * settings.quarter_turns).round() @ _affine(shift=(-0.5, -0.5))
    return to_crop, _affine(share * flips, share / 2 + (1 - share) * alignment) @ centered


def _affine(
    scale: Size | NDArray[np.float64] = (1, 1), shift: tuple[float, float] | NDArray[np.float64] = (0, 0)
) -> Matrix:
    return np.array([[scale[0], 0, shift[0]], [0, scale[1], shift[1]], [0, 0, 1]], np.float64)


def _turn(degrees: float) -> Matrix:
    """Clockwise, where y points down."""
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])

"""Checks of the numbers that scripts give, with messages that name them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefit.inference import InputError


def checked_number(what: str, value: Any) -> float:
    try:
        if math.isfinite(value):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{what} is a finite number, not {value!r}.")


def checked_between(what: str, value: Any, least: float, most: float) -> float:
    if not least <= (number := checked_number(what, value)) <= most:
        raise InputError(f"{what} is from {least:g} to {most:g}, not {value!r}.")
    return number


def truth_of(what: str, value: object) -> bool:
    try:
        return bool(value)
    except ValueError:  # It is an array.
        raise InputError(f"{what} is true or false, not {value!r:.80}.") from None


def checked_array(what: str, values: Any, dtype: type) -> NDArray[Any]:
    try:
        if values is not None:  # NumPy would make it NaN.
            return np.asarray(values, dtype)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{what} must be numbers, in rows of equal length, not {values!r:.80}.")

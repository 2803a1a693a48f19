"""Arrays on their way to the GPU, where every element has 32 bits."""

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError
from framefit.inference.compiler.views import device_type


def fits_device(array: Array) -> bool:
    if array.itemsize <= 4 or array.size == 0:
        return True
    if array.dtype.kind == "f":
        return not (np.isfinite(array) & (np.abs(array) > np.finfo(np.float32).max)).any()
    limits = np.iinfo(device_type(array.dtype).name)
    return bool(limits.min <= array.min() and array.max() <= limits.max)


def check_clear_of_pole(array: Array, pole: float, what: str) -> None:
    """Rounding a double is harmless, unless it lands where a logarithm is infinite."""
    with np.errstate(over="ignore"):
        if ((array != pole) & (array.astype(np.float32) == pole)).any():
            raise InputError(f"{what} holds a double too near {pole} for a logarithm in 32 bits. Use the CPU backend.")


def for_device(array: Array, what: str = "The tensor") -> Array:
    """The same numbers, flat and in 32 bits."""
    if not fits_device(array):
        raise InputError(f"{what} holds a number that does not fit in the GPU's 32 bits. Use the CPU backend.")
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, device_type(array.dtype)).reshape(-1)

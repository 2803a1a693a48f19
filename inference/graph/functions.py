"""The elementwise functions in NumPy. `shaders/include/functions.glsl` has the same ones under the same names."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from framefit.inference.base.arrays import Array


@dataclass(frozen=True)
class Function:
    evaluate: Callable[..., Array]
    kinds: str = "fiu"  # The NumPy kinds of type that it takes.
    compares: bool = False
    conditions: int = 0  # How many of the first operands are booleans, whatever the rest are.


def _divide(a: Array, b: Array) -> Array:
    """Integers round towards zero."""
    return np.asarray(a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b)


def _power(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.asarray(a**b)
    return np.where((b < 0) & (np.abs(a) != 1), 0, a ** np.abs(b))


def _shift_right(a: Array, b: Array) -> Array:
    inside = (b >= 0) & (b < 8 * a.itemsize)
    return np.where(inside, a >> np.where(inside, b, 0), -(a < 0).astype(a.dtype))


def _shift_left(a: Array, b: Array) -> Array:
    inside = (b >= 0) & (b < 8 * a.itemsize)
    return np.where(inside, a << np.where(inside, b, 0), 0)


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _erf(x: Array) -> Array:
    """Abramowitz and Stegun's formula 7.1.26, within 1.5e-7. NumPy has none."""
    t = 1 / (1 + 0.3275911 * np.abs(x, dtype=np.float64))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    return np.asarray(np.sign(x) * (1 - series * np.exp(-np.square(x, dtype=np.float64))))


FUNCTIONS = {
    "add": Function(np.add),
    "subtract": Function(np.subtract),
    "multiply": Function(np.multiply),
    "divide": Function(_divide),
    "power": Function(_power),
    "remainder": Function(np.fmod),  # With the sign of the dividend.
    "bitwise_and": Function(np.bitwise_and, "iub"),
    "bitwise_or": Function(np.bitwise_or, "iub"),
    "bitwise_xor": Function(np.bitwise_xor, "iub"),
    "shift_left": Function(_shift_left, "iu"),
    "shift_right": Function(_shift_right, "iu"),
    "round": Function(np.rint, "f"),
    "expm1": Function(np.expm1, "f"),
    "log1p": Function(np.log1p, "f"),
    "sin": Function(np.sin, "f"),
    "cos": Function(np.cos, "f"),
    "atan": Function(np.arctan, "f"),
    "isnan": Function(np.isnan, "f", compares=True),
    "maximum": Function(np.maximum),
    "minimum": Function(np.minimum),
    "negate": Function(np.negative, "fi"),
    "abs": Function(np.abs, "fi"),
    "floor": Function(np.floor, "f"),
    "ceil": Function(np.ceil, "f"),
    "sqrt": Function(np.sqrt, "f"),
    "exp": Function(np.exp, "f"),
    "log": Function(np.log, "f"),
    "tanh": Function(np.tanh, "f"),
    "erf": Function(_erf, "f"),
    "sigmoid": Function(_sigmoid, "f"),
    "less": Function(np.less, compares=True),
    "equal": Function(np.equal, "fiub", compares=True),
    "where": Function(np.where, "fiub", conditions=1),
    # Every result is converted to its value's type, so a cast has nothing else to do.
    "cast": Function(np.asarray, "fiub"),
    "bitcast": Function(np.asarray, "fiub"),
}

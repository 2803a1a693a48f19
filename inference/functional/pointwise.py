"""Arithmetic and the elementary functions."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from framefit.inference.base.errors import InputError
from framefit.inference.functional.eager import function
from framefit.inference.functional.logic import isinf, isnan, where
from framefit.inference.functional.tensors import (
    FunctionalTensor,
    Operand,
    choice,
    emit,
    floating,
    floats,
    lift,
    promote,
)


def on_floats(name: str, op: str, doc: str) -> Callable[[Operand], FunctionalTensor]:
    """A function that is one ONNX operator. Integers become floats."""

    def body(x: Operand) -> FunctionalTensor:
        return emit(op, floating(x))

    body.__name__ = body.__qualname__ = name
    body.__doc__ = doc
    return function(body)


sqrt = on_floats("sqrt", "Sqrt", "Give the square root of each element.")
reciprocal = on_floats("reciprocal", "Reciprocal", "Give `1 / x`.")
exp = on_floats("exp", "Exp", "Raise e to the power of each element.")
log = on_floats("log", "Log", "Give the natural logarithm of each element.")
erf = on_floats("erf", "Erf", "Give the error function of each element.")
sin = on_floats("sin", "Sin", "Give the sine of an angle in radians.")
cos = on_floats("cos", "Cos", "Give the cosine of an angle in radians.")
tan = on_floats("tan", "Tan", "Give the tangent of an angle in radians.")
asin = on_floats("asin", "Asin", "Give the inverse sine, in radians.")
acos = on_floats("acos", "Acos", "Give the inverse cosine, in radians.")
atan = on_floats("atan", "Atan", "Give the inverse tangent, in radians.")
sinh = on_floats("sinh", "Sinh", "Give the hyperbolic sine.")
cosh = on_floats("cosh", "Cosh", "Give the hyperbolic cosine.")
tanh = on_floats("tanh", "Tanh", "Give the hyperbolic tangent, which lies from -1 to 1.")
asinh = on_floats("asinh", "Asinh", "Give the inverse hyperbolic sine.")
acosh = on_floats("acosh", "Acosh", "Give the inverse hyperbolic cosine.")
atanh = on_floats("atanh", "Atanh", "Give the inverse hyperbolic tangent.")


@function
def to(x: Operand, dtype: DTypeLike) -> FunctionalTensor:
    """Convert to another of NumPy's types. Floats become integers by dropping their fraction."""
    return lift(x, dtype)


@function
def clone(x: Operand) -> FunctionalTensor:
    """Give a tensor with the same contents."""
    return lift(x)


@function
def add(x: Operand, other: Operand, *, alpha: float = 1) -> FunctionalTensor:
    """Give `x + alpha * other`."""
    a, b = promote(x, other if alpha == 1 else mul(other, alpha))
    return emit("Or" if a.dtype == bool else "Add", a, b)


@function
def sub(x: Operand, other: Operand, *, alpha: float = 1) -> FunctionalTensor:
    """Give `x - alpha * other`."""
    return emit("Sub", *promote(x, other if alpha == 1 else mul(other, alpha)))


@function
def mul(x: Operand, other: Operand) -> FunctionalTensor:
    """Give `x * other`, element by element."""
    a, b = promote(x, other)
    return emit("And" if a.dtype == bool else "Mul", a, b)


@function
def div(x: Operand, other: Operand, *, rounding_mode: str | None = None) -> FunctionalTensor:
    """Give `x / other`. `rounding_mode="floor"` rounds the result down, and `"trunc"` rounds it towards 0."""
    choice("rounding_mode", rounding_mode, None, "trunc", "floor")
    if rounding_mode is None:
        return emit("Div", *floats(x, other))
    return floor_divide(x, other) if rounding_mode == "floor" else trunc(emit("Div", *promote(x, other)))


@function
def floor_divide(x: Operand, other: Operand) -> FunctionalTensor:
    """Divide and round down, as Python's `//` does."""
    a, b = promote(x, other)
    if a.dtype.kind != "f":
        return emit("Div", a - remainder(a, b), b)
    rest = fmod(a, b)  # Taking the remainder off first keeps `1 // 0.1` at 9, as in Python.
    return where(b == 0, a / b, round((a - rest) / b) - lift(_signs_differ(rest, b), a.dtype))


def _signs_differ(a: FunctionalTensor, b: FunctionalTensor) -> FunctionalTensor:
    return ((a < 0) & (b > 0)) | ((a > 0) & (b < 0))


@function
def fmod(x: Operand, other: Operand) -> FunctionalTensor:
    """Give the remainder of `x / other`, with the sign of `x`."""
    return emit("Mod", *promote(x, other), fmod=1)


@function
def remainder(x: Operand, other: Operand) -> FunctionalTensor:
    """Give the remainder of `x / other`, with the sign of `other`, as Python's `%` does."""
    a, b = promote(x, other)
    if a.dtype.kind != "f":
        return emit("Mod", a, b)
    rest = fmod(a, b)
    return where(_signs_differ(rest, b), rest + b, rest)


@function
def pow(x: Operand, exponent: Operand) -> FunctionalTensor:
    """Raise `x` to the power `exponent`."""
    return emit("Pow", *promote(x, exponent))


@function
def float_power(x: Operand, exponent: Operand) -> FunctionalTensor:
    """Raise `x` to the power `exponent`, and give float64. The GPU still computes in 32 bits."""
    return pow(lift(x, np.float64), lift(exponent, np.float64))


@function
def neg(x: Operand) -> FunctionalTensor:
    """Give `-x`."""
    x = lift(x)
    return 0 - x if x.dtype.kind == "u" else emit("Neg", x)


@function
def abs(x: Operand) -> FunctionalTensor:
    """Give the absolute value of each element."""
    return emit("Abs", x)


@function
def sign(x: Operand) -> FunctionalTensor:
    """Give -1 for each negative element, 1 for each positive one, and 0 for 0."""
    return emit("Sign", x)


def _whole(op: str, x: Operand) -> FunctionalTensor:
    x = lift(x)
    return emit(op, x) if x.dtype.kind == "f" else x


@function
def floor(x: Operand) -> FunctionalTensor:
    """Round each element down to a whole number."""
    return _whole("Floor", x)


@function
def ceil(x: Operand) -> FunctionalTensor:
    """Round each element up to a whole number."""
    return _whole("Ceil", x)


@function
def round(x: Operand, *, decimals: int = 0) -> FunctionalTensor:
    """Round each element to `decimals` places. A half goes to the even neighbour."""
    return _whole("Round", mul(x, 10.0**decimals)) / 10.0**decimals if decimals else _whole("Round", x)


@function
def trunc(x: Operand) -> FunctionalTensor:
    """Round each element towards 0, to a whole number."""
    x = lift(x)
    return where(x < 0, ceil(x), floor(x)) if x.dtype.kind == "f" else x


@function
def frac(x: Operand) -> FunctionalTensor:
    """Give the fraction of each element, which keeps its sign."""
    return sub(x, trunc(x))


@function
def square(x: Operand) -> FunctionalTensor:
    """Give `x * x`."""
    return mul(x, x)


@function
def rsqrt(x: Operand) -> FunctionalTensor:
    """Give `1 / sqrt(x)`."""
    return reciprocal(sqrt(x))


@function
def exp2(x: Operand) -> FunctionalTensor:
    """Give `2 ** x`."""
    return pow(2, floating(x))


@function
def expm1(x: Operand) -> FunctionalTensor:
    """Give `exp(x) - 1`, in a way that stays accurate near 0."""
    x = floating(x)
    return where(abs(x) < 0.5, sinh(x / 2) * exp(x / 2) * 2, exp(x) - 1)


@function
def log1p(x: Operand) -> FunctionalTensor:
    """Give `log(1 + x)`, in a way that stays accurate near 0."""
    x = floating(x)
    return where(abs(x) < 0.5, atanh(x / (x + 2)) * 2, log(x + 1))


@function
def log2(x: Operand) -> FunctionalTensor:
    """Give the logarithm to base 2."""
    return log(x) / math.log(2)


@function
def log10(x: Operand) -> FunctionalTensor:
    """Give the logarithm to base 10."""
    return log(x) / math.log(10)


@function
def logaddexp(x: Operand, other: Operand) -> FunctionalTensor:
    """Give `log(exp(x) + exp(other))`, in a way that does not overflow."""
    a, b = floats(x, other)
    return maximum(a, b) + log1p(exp(where(a == b, 0, -abs(a - b))))


@function
def logit(x: Operand, eps: float | None = None) -> FunctionalTensor:
    """Give `log(x / (1 - x))`, which undoes `sigmoid`. With `eps`, `x` is first kept that far from 0 and 1."""
    x = floating(x) if eps is None else clamp(x, eps, 1.0 - eps)
    return log(x / (1 - x))


@function
def atan2(y: Operand, x: Operand) -> FunctionalTensor:
    """Give the angle of the point (x, y), in radians from -π to π. It does not tell -0 from 0."""
    y, x = floats(y, x)
    tall, wide = abs(y), abs(x)
    angle = atan(where(tall == wide, sign(tall), minimum(tall, wide) / maximum(tall, wide)))
    angle = where(tall > wide, math.pi / 2 - angle, angle)
    angle = where(lift(x) < 0, math.pi - angle, angle)
    return where(lift(y) < 0, -angle, angle)


@function
def hypot(x: Operand, other: Operand) -> FunctionalTensor:
    """Give `sqrt(x * x + other * other)`, in a way that keeps the squares from overflowing."""
    a, b = map(abs, floats(x, other))
    longer = maximum(a, b)  # Scaling by it keeps the squares from overflowing.
    return longer * sqrt(square(where(a == b, 1, minimum(a, b) / longer)) + 1)


@function
def deg2rad(x: Operand) -> FunctionalTensor:
    """Convert degrees to radians."""
    return mul(x, math.pi / 180)


@function
def rad2deg(x: Operand) -> FunctionalTensor:
    """Convert radians to degrees."""
    return mul(x, 180 / math.pi)


@function
def lerp(x: Operand, end: Operand, weight: Operand) -> FunctionalTensor:
    """Go from `x` towards `end` by the fraction `weight`."""
    return add(x, sub(end, x) * weight)


@function
def maximum(x: Operand, other: Operand) -> FunctionalTensor:
    """Give the larger of the two, element by element."""
    a, b = promote(x, other)
    return emit("Or" if a.dtype == bool else "Max", a, b)


@function
def minimum(x: Operand, other: Operand) -> FunctionalTensor:
    """Give the smaller of the two, element by element."""
    a, b = promote(x, other)
    return emit("And" if a.dtype == bool else "Min", a, b)


@function
def clamp(x: Operand, min: Operand | None = None, max: Operand | None = None) -> FunctionalTensor:
    """Keep each element within `min` and `max`. One of the two may be left out."""
    if min is None and max is None:
        raise InputError("It needs min or max.")
    x = lift(x) if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


@function
def nan_to_num(
    x: Operand, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> FunctionalTensor:
    """Replace NaN and the infinities with numbers. By default these are 0 and the ends of the type's range."""
    x = lift(x)
    if x.dtype.kind != "f":
        return x
    most = float(np.finfo(x.dtype).max)
    high, low = (
        lift(each, x.dtype) for each in (most if posinf is None else posinf, -most if neginf is None else neginf)
    )
    return where(isnan(x), nan, where(isinf(x), where(x > 0, high, low), x))

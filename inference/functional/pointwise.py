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


def on_floats(name: str, op: str) -> Callable[[Operand], FunctionalTensor]:
    """A function that is one ONNX operator. Integers become floats."""

    def body(x: Operand) -> FunctionalTensor:
        return emit(op, floating(x))

    body.__name__ = body.__qualname__ = name
    return function(body)


sqrt, reciprocal = on_floats("sqrt", "Sqrt"), on_floats("reciprocal", "Reciprocal")
exp, log, erf = on_floats("exp", "Exp"), on_floats("log", "Log"), on_floats("erf", "Erf")
sin, cos, tan = on_floats("sin", "Sin"), on_floats("cos", "Cos"), on_floats("tan", "Tan")
asin, acos, atan = on_floats("asin", "Asin"), on_floats("acos", "Acos"), on_floats("atan", "Atan")
sinh, cosh, tanh = on_floats("sinh", "Sinh"), on_floats("cosh", "Cosh"), on_floats("tanh", "Tanh")
asinh, acosh, atanh = on_floats("asinh", "Asinh"), on_floats("acosh", "Acosh"), on_floats("atanh", "Atanh")


@function
def to(x: Operand, dtype: DTypeLike) -> FunctionalTensor:
    """A cast. Floats become integers by dropping their fraction."""
    return lift(x, dtype)


@function
def clone(x: Operand) -> FunctionalTensor:
    return lift(x)


@function
def add(x: Operand, other: Operand, *, alpha: float = 1) -> FunctionalTensor:
    a, b = promote(x, other if alpha == 1 else mul(other, alpha))
    return emit("Or" if a.dtype == bool else "Add", a, b)


@function
def sub(x: Operand, other: Operand, *, alpha: float = 1) -> FunctionalTensor:
    return emit("Sub", *promote(x, other if alpha == 1 else mul(other, alpha)))


@function
def mul(x: Operand, other: Operand) -> FunctionalTensor:
    a, b = promote(x, other)
    return emit("And" if a.dtype == bool else "Mul", a, b)


@function
def div(x: Operand, other: Operand, *, rounding_mode: str | None = None) -> FunctionalTensor:
    choice("rounding_mode", rounding_mode, None, "trunc", "floor")
    if rounding_mode is None:
        return emit("Div", *floats(x, other))
    return floor_divide(x, other) if rounding_mode == "floor" else trunc(emit("Div", *promote(x, other)))


@function
def floor_divide(x: Operand, other: Operand) -> FunctionalTensor:
    """Taking the remainder off first keeps `1 // 0.1` at 9, as in Python."""
    a, b = promote(x, other)
    if a.dtype.kind != "f":
        return emit("Div", a - remainder(a, b), b)
    rest = fmod(a, b)
    return where(b == 0, a / b, round((a - rest) / b) - lift(_signs_differ(rest, b), a.dtype))


def _signs_differ(a: FunctionalTensor, b: FunctionalTensor) -> FunctionalTensor:
    return ((a < 0) & (b > 0)) | ((a > 0) & (b < 0))


@function
def fmod(x: Operand, other: Operand) -> FunctionalTensor:
    """With the sign of `x`."""
    return emit("Mod", *promote(x, other), fmod=1)


@function
def remainder(x: Operand, other: Operand) -> FunctionalTensor:
    """With the sign of `other`."""
    a, b = promote(x, other)
    if a.dtype.kind != "f":
        return emit("Mod", a, b)
    rest = fmod(a, b)
    return where(_signs_differ(rest, b), rest + b, rest)


@function
def pow(x: Operand, exponent: Operand) -> FunctionalTensor:
    return emit("Pow", *promote(x, exponent))


@function
def float_power(x: Operand, exponent: Operand) -> FunctionalTensor:
    return pow(lift(x, np.float64), lift(exponent, np.float64))


@function
def neg(x: Operand) -> FunctionalTensor:
    x = lift(x)
    return 0 - x if x.dtype.kind == "u" else emit("Neg", x)


@function
def abs(x: Operand) -> FunctionalTensor:
    return emit("Abs", x)


@function
def sign(x: Operand) -> FunctionalTensor:
    return emit("Sign", x)


def _whole(op: str, x: Operand) -> FunctionalTensor:
    x = lift(x)
    return emit(op, x) if x.dtype.kind == "f" else x


@function
def floor(x: Operand) -> FunctionalTensor:
    return _whole("Floor", x)


@function
def ceil(x: Operand) -> FunctionalTensor:
    return _whole("Ceil", x)


@function
def round(x: Operand, *, decimals: int = 0) -> FunctionalTensor:
    """A half goes to the even neighbour."""
    return _whole("Round", mul(x, 10.0**decimals)) / 10.0**decimals if decimals else _whole("Round", x)


@function
def trunc(x: Operand) -> FunctionalTensor:
    x = lift(x)
    return where(x < 0, ceil(x), floor(x)) if x.dtype.kind == "f" else x


@function
def frac(x: Operand) -> FunctionalTensor:
    return sub(x, trunc(x))


@function
def square(x: Operand) -> FunctionalTensor:
    return mul(x, x)


@function
def rsqrt(x: Operand) -> FunctionalTensor:
    return reciprocal(sqrt(x))


@function
def exp2(x: Operand) -> FunctionalTensor:
    return pow(2, floating(x))


@function
def expm1(x: Operand) -> FunctionalTensor:
    x = floating(x)
    return where(abs(x) < 0.5, sinh(x / 2) * exp(x / 2) * 2, exp(x) - 1)


@function
def log1p(x: Operand) -> FunctionalTensor:
    x = floating(x)
    return where(abs(x) < 0.5, atanh(x / (x + 2)) * 2, log(x + 1))


@function
def log2(x: Operand) -> FunctionalTensor:
    return log(x) / math.log(2)


@function
def log10(x: Operand) -> FunctionalTensor:
    return log(x) / math.log(10)


@function
def logaddexp(x: Operand, other: Operand) -> FunctionalTensor:
    a, b = floats(x, other)
    return maximum(a, b) + log1p(exp(where(a == b, 0, -abs(a - b))))


@function
def logit(x: Operand, eps: float | None = None) -> FunctionalTensor:
    x = floating(x) if eps is None else clamp(x, eps, 1.0 - eps)
    return log(x / (1 - x))


@function
def atan2(y: Operand, x: Operand) -> FunctionalTensor:
    """The angle of the point (x, y). It does not tell -0 from 0."""
    y, x = floats(y, x)
    tall, wide = abs(y), abs(x)
    angle = atan(where(tall == wide, sign(tall), minimum(tall, wide) / maximum(tall, wide)))
    angle = where(tall > wide, math.pi / 2 - angle, angle)
    angle = where(lift(x) < 0, math.pi - angle, angle)
    return where(lift(y) < 0, -angle, angle)


@function
def hypot(x: Operand, other: Operand) -> FunctionalTensor:
    a, b = map(abs, floats(x, other))
    longer = maximum(a, b)  # Scaling by it keeps the squares from overflowing.
    return longer * sqrt(square(where(a == b, 1, minimum(a, b) / longer)) + 1)


@function
def deg2rad(x: Operand) -> FunctionalTensor:
    return mul(x, math.pi / 180)


@function
def rad2deg(x: Operand) -> FunctionalTensor:
    return mul(x, 180 / math.pi)


@function
def lerp(x: Operand, end: Operand, weight: Operand) -> FunctionalTensor:
    return add(x, sub(end, x) * weight)


@function
def maximum(x: Operand, other: Operand) -> FunctionalTensor:
    a, b = promote(x, other)
    return emit("Or" if a.dtype == bool else "Max", a, b)


@function
def minimum(x: Operand, other: Operand) -> FunctionalTensor:
    a, b = promote(x, other)
    return emit("And" if a.dtype == bool else "Min", a, b)


@function
def clamp(x: Operand, min: Operand | None = None, max: Operand | None = None) -> FunctionalTensor:
    if min is None and max is None:
        raise InputError("It needs min or max.")
    x = lift(x) if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


@function
def nan_to_num(
    x: Operand, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> FunctionalTensor:
    x = lift(x)
    if x.dtype.kind != "f":
        return x
    most = float(np.finfo(x.dtype).max)
    high, low = (
        lift(each, x.dtype) for each in (most if posinf is None else posinf, -most if neginf is None else neginf)
    )
    return where(isnan(x), nan, where(isinf(x), where(x > 0, high, low), x))

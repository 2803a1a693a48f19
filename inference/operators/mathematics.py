"""Logic, bits, remainders and the less common functions."""

import math

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.graph.movement import cast
from framefit.inference.graph.value import Elementwise, Value, apply, call
from framefit.inference.model.onnx_types import numpy_type
from framefit.inference.operators.elementwise import absolute, binary, unary, where, wide
from framefit.inference.operators.registry import one_of, operator

for _name in ("Round", "Expm1", "Log1p", "Sin", "Cos", "Atan", "IsNaN"):
    unary(_name, _name.lower())
for _name in ("And", "Or", "Xor"):
    binary(_name, f"bitwise_{_name.lower()}")
    binary(f"Bitwise{_name}", f"bitwise_{_name.lower()}")


@operator("Not", "BitwiseNot")
def invert(x: Value) -> Value:
    return ~x


@operator("LessOrEqual")
def at_most(a: Value, b: Value) -> Value:
    return (a < b) | call("equal", a, b)


@operator("GreaterOrEqual")
def at_least(a: Value, b: Value) -> Value:
    return at_most(b, a)


@operator("BitShift")
def shift(x: Value, bits: Value, *, direction: str) -> Value:
    one_of("direction", direction, "LEFT", "RIGHT")
    return call(f"shift_{direction.lower()}", x, bits)


@operator("BitCast")
def bitcast(x: Value, *, to: int) -> Value:
    if numpy_type(to).itemsize != x.dtype.itemsize:
        raise ModelError(f"{x.dtype} and {numpy_type(to)} differ in size")
    return apply(Elementwise("bitcast"), [x], x.shape, numpy_type(to))


@operator("Mod")
def modulo(a: Value, b: Value, *, fmod: int = 0) -> Value:
    rest = call("remainder", a, b)
    if fmod or a.dtype.kind == "u":
        return rest
    return where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest)


@operator("Sign")
def sign(x: Value) -> Value:
    return where(x > 0, 1, x if x.dtype.kind == "u" else where(x < 0, -1, x))


@operator("IsInf")
def is_infinite(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    return (call("equal", x, math.inf) & bool(detect_positive)) | (call("equal", x, -math.inf) & bool(detect_negative))


@operator("Mean")
def mean(first: Value, *rest: Value) -> Value:
    return sum(rest, first) / (1 + len(rest))


@operator("Tan")
def tan(x: Value) -> Value:
    return call("sin", x) / call("cos", x)


@operator("Asin")
def asin(x: Value) -> Value:
    return call("atan", x / (call("sqrt", (1 - x) * (x + 1)) + 1)) * 2


@operator("Acos")
def acos(x: Value) -> Value:
    return call("atan", call("sqrt", (1 - x) / (x + 1))) * 2


@operator("Sinh")
def sinh(x: Value) -> Value:
    return cast((call("expm1", wide(x)) - call("expm1", -wide(x))) * 0.5, x.dtype)


@operator("Cosh")
def cosh(x: Value) -> Value:
    return cast((call("exp", wide(x)) + call("exp", -wide(x))) * 0.5, x.dtype)


@operator("Asinh")
def asinh(x: Value) -> Value:
    size = absolute(wide(x))
    near = call("log1p", size + size * size / (call("sqrt", size * size + 1) + 1))
    result = where(size > 1e9, call("log", size) + np.log(2), near)
    return cast(where(x < 0, -result, result), x.dtype)


@operator("Acosh")
def acosh(x: Value) -> Value:
    return call("log1p", x - 1 + call("sqrt", x - 1) * call("sqrt", x + 1))


@operator("Atanh")
def atanh(x: Value) -> Value:
    return (call("log1p", x) - call("log1p", -x)) * 0.5

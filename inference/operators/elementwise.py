"""Arithmetic, comparisons and activations."""

import functools
import math

import numpy as np

from framefit.inference.graph.movement import cast
from framefit.inference.graph.value import Value, call
from framefit.inference.model.onnx_types import numpy_type
from framefit.inference.operators.registry import as_value, one_of, operator


def wide(x: Value) -> Value:
    """Half floats would overflow or round between the steps of a sum or a norm."""
    return cast(x, np.float32) if x.dtype == np.float16 else x


def unary(name: str, function: str) -> None:
    operator(name)(lambda x: call(function, x))


def binary(name: str, function: str) -> None:
    operator(name)(lambda a, b: call(function, a, b))


def _variadic(name: str, function: str) -> None:
    operator(name)(lambda first, *rest: functools.reduce(functools.partial(call, function), rest, first))


for _name in ("Floor", "Ceil", "Sqrt", "Exp", "Log", "Tanh", "Erf", "Sigmoid"):
    unary(_name, _name.lower())
unary("Neg", "negate")
for _name, _function in {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide"}.items():
    binary(_name, _function)
binary("Less", "less")
binary("Equal", "equal")
_variadic("Sum", "add")
_variadic("Max", "maximum")
_variadic("Min", "minimum")


@operator("Where")
def where(condition: Value, a: Value | float, b: Value | float) -> Value:
    return call("where", condition, a, b)


@operator("Greater")
def greater(a: Value, b: Value) -> Value:
    return a > b


@operator("Abs")
def absolute(x: Value) -> Value:
    return x if x.dtype.kind == "u" else call("abs", x)


@operator("Reciprocal")
def reciprocal(x: Value) -> Value:
    return 1 / x


def power_of(x: Value, exponent: float) -> Value:
    """The common exponents have exact forms."""
    if exponent == 0.5:
        return call("sqrt", x)
    return functools.reduce(Value.__mul__, [x] * int(exponent)) if exponent in (1, 2, 3) else call("power", x, exponent)


@operator("Pow")
def power(x: Value, exponent: Value) -> Value:
    if x.dtype.kind != "f" and exponent.dtype.kind == "f":
        whole = call("equal", exponent, call("floor", exponent))
        real = cast(call("power", cast(x, np.float64), cast(exponent, np.float64)), x.dtype)
        return where(whole, call("power", x, cast(exponent, x.dtype)), real)
    if exponent.array is not None and exponent.size == 1 and exponent.rank <= x.rank and exponent.array.item() > 0:
        return power_of(x, exponent.array.item())
    return call("power", x, cast(exponent, x.dtype))


@operator("CastLike")
def cast_like(x: Value, target: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return cast(x, target.dtype)


@operator("Cast")
def cast_to(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    """`saturate` and `round_mode` apply only to 8-bit floats, which `numpy_type` refuses."""
    return cast(x, numpy_type(to))


@operator("Clip")
def clip(x: Value, min: Value | float | None = None, max: Value | float | None = None) -> Value:
    x = x if min is None else call("maximum", x, as_value(min, x))
    return x if max is None else call("minimum", x, as_value(max, x))


@operator("Relu")
def relu(x: Value) -> Value:
    return call("maximum", x, 0)


@operator("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return where(x < 0, x * alpha, x)


@operator("PRelu")
def parametric_relu(x: Value, slope: Value) -> Value:
    return where(x < 0, x * slope, x)


@operator("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return where(x < 0, (call("exp", x) - 1) * alpha, x)


@operator("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return clip(x * alpha + beta, 0, 1)


@operator("HardSwish")
def hard_swish(x: Value) -> Value:
    return x * hard_sigmoid(x, alpha=1 / 6)


@operator("Softplus")
def softplus(x: Value) -> Value:
    return relu(x) + call("log1p", call("exp", -absolute(x)))


@operator("Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    one_of("approximate", approximate, "none", "tanh")
    if approximate == "tanh":
        return x * 0.5 * (call("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / np.pi)) + 1)
    return x * 0.5 * (call("erf", x * math.sqrt(0.5)) + 1)

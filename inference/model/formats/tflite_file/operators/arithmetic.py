"""Elementwise operators, activations and reductions."""

import math
from dataclasses import replace

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.model.formats.tflite_file.expressions import (
    Value,
    call,
    cast,
    clip,
    compare,
    constant,
    elementwise,
    integers,
    normal_axis,
    order_of,
    transpose,
    undo,
    unsqueeze,
    where,
)
from framefit.inference.model.formats.tflite_file.quantizing import contents, real
from framefit.inference.model.formats.tflite_file.records import Tensor
from framefit.inference.model.formats.tflite_file.registry import activated, translates

_UNARY = {name.upper(): name for name in ("Abs", "Ceil", "Cos", "Elu", "Exp", "Floor", "Log", "Neg", "Round", "Sign")}
_UNARY |= {"SIN": "Sin", "SQRT": "Sqrt", "TANH": "Tanh", "LOGISTIC": "Sigmoid", "HARD_SWISH": "HardSwish"}
_UNARY |= {"LOGICAL_NOT": "Not"}
_BINARY = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul", "DIV": "Div", "POW": "Pow", "MAXIMUM": "Max", "MINIMUM": "Min"}
_BINARY |= {"PRELU": "PRelu", "LOGICAL_AND": "And", "LOGICAL_OR": "Or", "BITWISE_XOR": "BitwiseXor"}
_COMPARISONS = {"EQUAL": "Equal", "LESS": "Less", "GREATER": "Greater"}
_COMPARISONS |= {"LESS_EQUAL": "LessOrEqual", "GREATER_EQUAL": "GreaterOrEqual"}
_REDUCTIONS = {"MEAN": "ReduceMean", "SUM": "ReduceSum", "REDUCE_PROD": "ReduceProd"}
_REDUCTIONS |= {
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
    "REDUCE_ANY": "ReduceMax",
    "REDUCE_ALL": "ReduceMin",
}


def _unary(name: str, kind: str) -> None:
    translates(name)(lambda x: elementwise(kind, x))


def _binary(name: str, kind: str) -> None:
    translates(name)(lambda a, b: compare(kind, a, b) if name in _COMPARISONS else elementwise(kind, a, b))


def _reduction(name: str, kind: str) -> None:
    @translates(name)
    def translate(x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
        chosen, order = {normal_axis(axis, x.rank) for axis in integers(axes, "the list of axes")}, order_of(x)
        if not chosen:
            return x
        source = cast(undo(x, order), np.int32 if x.dtype == bool else x.dtype)
        y = cast(call(kind, source, sorted(order[axis] for axis in chosen), keepdims=int(keep_dims)), x.dtype)
        left = [order[axis] for axis in range(x.rank) if keep_dims or axis not in chosen]
        return transpose(y, [sorted(left).index(axis) for axis in left])


for _register, _table in (_unary, _UNARY), (_binary, _BINARY | _COMPARISONS), (_reduction, _REDUCTIONS):
    for _name, _kind in _table.items():
        _register(_name, _kind)

translates("RELU")(lambda x: activated(x, 1))
translates("RELU6")(lambda x: clip(x, 0, 6))
translates("RELU_N1_TO_1")(lambda x: clip(x, -1, 1))
translates("RELU_0_TO_1")(lambda x: clip(x, 0, 1))
translates("LEAKY_RELU")(lambda x, *, alpha=0.0: elementwise("LeakyRelu", x, alpha=alpha))
translates("GELU")(
    lambda x, *, approximate=False: elementwise("Gelu", x, approximate="tanh" if approximate else "none")
)
translates("SQUARE")(lambda x: x * x)
translates("RSQRT")(lambda x: 1 / elementwise("Sqrt", x))
translates("NOT_EQUAL")(lambda a, b: elementwise("Not", compare("Equal", a, b)))
translates("ADD_N")(lambda first, *rest: sum(rest, first))
translates("QUANTIZE")(lambda x: x)  # Every quantised result is rounded anyway.
translates("DENSIFY", moves=True)(lambda x: x)  # Sparse weights are made dense as they are read.


@translates("DEQUANTIZE")
def dequantize(x: Value) -> Value:
    if x.dtype.kind != "f":
        raise ModelError("it is given integers that have no scale")
    return cast(x, np.float32)


@translates("CAST", takes_complex=True)
def convert(x: Value, *, operands: list[Tensor], results: list[Tensor]) -> Value:
    """This takes a quantised tensor's levels as they are, and a complex number's real part."""
    (result,) = results
    if result.dtype.kind == "c":
        y = cast(x, np.float32)
        return x if x.imaginary else replace(y, imaginary=y * 0)
    source = replace(x, imaginary=None) if x.imaginary else contents(x, operands[0])
    return real(cast(source, result.dtype), result)


@translates("SQUARED_DIFFERENCE")
def squared_difference(a: Value, b: Value) -> Value:
    difference = a - b
    return difference * difference


@translates("FLOOR_MOD")
def floor_modulo(a: Value, b: Value) -> Value:
    if a.dtype.kind != "f":
        return elementwise("Mod", a, b)
    rest = elementwise("Mod", a, b, fmod=1)
    return where(compare("Less", rest * elementwise("Sign", b), 0), rest + b, rest)


@translates("FLOOR_DIV")
def floor_divide(a: Value, b: Value) -> Value:
    return elementwise("Floor", a / b) if a.dtype.kind == "f" else (a - floor_modulo(a, b)) / b


@translates("ATAN2")
def arc_tangent(y: Value, x: Value) -> Value:
    half_turn = where(compare("Less", y, 0), constant(-math.pi, y.dtype), math.pi)
    angle = where(compare("Equal", x, 0), elementwise("Sign", y) * (math.pi / 2), elementwise("Atan", y / x))
    return where(compare("Less", x, 0), angle + half_turn, angle)


@translates("SELECT_V2")
def select(condition: Value, a: Value, b: Value) -> Value:
    if a.dtype == bool:  # ONNX Runtime has no Where for these.
        return cast(where(condition, cast(a, np.int32), cast(b, np.int32)), bool)
    return where(condition, a, b)


@translates("SELECT")
def select_rows(condition: Value, a: Value, b: Value) -> Value:
    """A condition with one axis chooses along the first."""
    return select(unsqueeze(condition, range(1, a.rank)) if condition.rank == 1 else condition, a, b)


@translates("FAKE_QUANT")
def fake_quantize(x: Value, *, min: float, max: float, num_bits: int, narrow_range: bool = False) -> Value:
    if not 2 <= num_bits <= 16 or not min < max:
        raise ModelError(f"{num_bits} bits from {min} to {max} are not valid")
    steps = (1 << num_bits) - 1 - narrow_range
    scale = (max - min) / steps
    below = float(np.clip(math.floor(0.5 - min / scale), 0, steps))  # The range moves so that zero is a level.
    return elementwise("Round", clip(x * (1 / scale), -below, steps - below)) * scale


def _along_last_axis(kind: str, x: Value) -> Value:
    order = order_of(x)
    return transpose(call(kind, undo(x, order), axis=order[-1]), order)


@translates("SOFTMAX")
def softmax(x: Value, *, beta: float) -> Value:
    return _along_last_axis("Softmax", x if beta == 1 else replace(x * beta, declared=x.shape))


@translates("LOG_SOFTMAX")
def log_softmax(x: Value) -> Value:
    return _along_last_axis("LogSoftmax", x)


@translates("L2_NORMALIZATION")
def normalize(x: Value) -> Value:
    order = order_of(x)
    length = transpose(call("ReduceL2", undo(x, order), [order[-1]]), order)
    return x / elementwise("Max", length, 1e-6)


def _place_of(name: str, kind: str) -> None:
    @translates(name)
    def translate(x: Value, axis: Value, *, results: list[Tensor]) -> Value:
        (along,), order = integers(axis, "the axis"), order_of(x)
        along = order[normal_axis(along, x.rank)]
        source = cast(undo(x, order), np.int32 if x.dtype == bool else x.dtype)
        places = cast(call(kind, source, dtype=np.int64, axis=along, keepdims=0), results[0].dtype)
        return transpose(places, [each - (each > along) for each in order if each != along])


_place_of("ARG_MAX", "ArgMax")
_place_of("ARG_MIN", "ArgMin")


@translates("CUMSUM")
def cumulative_sum(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return call("CumSum", x, axis, exclusive=int(exclusive), reverse=int(reverse))

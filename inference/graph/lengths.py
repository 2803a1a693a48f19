"""Whole numbers that depend on data, with what is known of them while loading.

Exporters work out shapes from the number of rows that a detector keeps. To leave that number on the device, lowering
must know the most that each such sum can be, and when two are the same, as `n + (100 - n)` and 100 are.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.graph.functions import FUNCTIONS
from framefit.inference.graph.movement import VIEWS, Concat, Gather, Reshape, cast, stack
from framefit.inference.graph.reductions import Reduce
from framefit.inference.graph.value import Elementwise, Scalar, Value, call, constant

MOST_LENGTHS = 32  # In one value. A longer one is data, and not a shape.
_LONGEST_TABLE = 1 << 16
_LARGEST_JOINT_TABLE = 1 << 23
_LARGEST = 2**31 - 1
_ARITHMETIC = ("add", "subtract", "multiply", "minimum", "maximum", "less", "equal", "where")


@dataclass(frozen=True)
class Length(Scalar):
    """A scalar with its bounds, which arithmetic follows."""

    low: int = field(compare=False)
    high: int = field(compare=False)
    # One that follows from a single small count has a table of what it is for each, so its bounds are exact.
    source: bytes = field(default=b"", compare=False)
    table: Array | None = field(default=None, compare=False)

    @property
    def is_fixed(self) -> bool:
        return self.low == self.high

    def __add__(self, other: Length | int) -> Length:
        return combine("add", self, other)

    def __sub__(self, other: Length | int) -> Length:
        return combine("subtract", self, other)

    def __mul__(self, other: Length | int) -> Length:
        return combine("multiply", self, other)

    def __floordiv__(self, other: Length | int) -> Length:
        """Towards zero, as ONNX divides."""
        return combine("divide", self, other)

    def at_least(self, other: Length | int) -> Length:
        return combine("maximum", self, other)

    def at_most(self, other: Length | int) -> Length:
        return combine("minimum", self, other)


def fixed(number: int) -> Length:
    return Length(int(number), constant(number, np.int64), int(number), int(number))


def unknown(value: Value, low: int, high: int, name: object = None) -> Length:
    """A scalar of which only the bounds are known. Those of one `name` are the same number."""
    if value.array is not None or low == high:
        return fixed(low if value.array is None else value.array.item())
    source = _digest(repr((id(value) if name is None else name, low, high)).encode())
    # It holds on to what it is named by, so that no other value is given the same id.
    value = cast(Value((), value.dtype, Reshape(()), (value,)) if value.rank else value, np.int64)
    if high - low < _LONGEST_TABLE:
        return tabled(value, source, np.arange(low, high + 1))
    return Length(source, value, low, high, source)


def tabled(value: Value, source: bytes, table: Array) -> Length:
    """The table has an axis for each number that it follows from, of extent 1 where that makes no difference."""
    for axis in range(table.ndim if table.ndim > 1 else 0):
        if (table == (first := table.take([0], axis))).all():
            table = first
    key = _digest(source + repr(table.shape).encode() + table.tobytes())
    return Length(key, value, int(table.min()), int(table.max()), source, table)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def combine(function: str, *operands: Length | int) -> Length:
    """Apply an elementwise function, with 0 and 1 for booleans. Raises `ArithmeticError` if it has no bounds."""
    lengths = [each if isinstance(each, Length) else fixed(each) for each in operands]
    if (plain := _without_arithmetic(function, *lengths)) is not None:
        return plain
    if any(max(-each.low, each.high) > _LARGEST for each in lengths) or (function == "divide" and lengths[1].low < 1):
        raise ArithmeticError("a length has no bounds")
    varying = [each for each in lengths if not each.is_fixed]
    is_exact = all(each.table is not None and each.source == varying[0].source for each in varying)
    if is_exact:
        cases = [np.array(each.low) if each.table is None else each.table for each in lengths]
        if np.broadcast(*cases).size > _LARGEST_JOINT_TABLE:
            raise ArithmeticError(f"a length follows from over {_LARGEST_JOINT_TABLE:,} combinations of sizes")
    else:  # All but `equal` are largest and smallest where their operands are.
        cases = list(np.array(list(itertools.product(*((each.low, each.high) for each in lengths)))).T)
    results = np.asarray(FUNCTIONS[function].evaluate(*cases), np.int64)
    low, high = (0, 1) if function == "equal" and not is_exact else (int(results.min()), int(results.max()))
    if low == high:
        return fixed(low)
    if max(-low, high) > _LARGEST:
        raise ArithmeticError("a length does not fit in 32 bits")
    values = [cast(each.value, bool) if (function, i) == ("where", 0) else each.value for i, each in enumerate(lengths)]
    value = cast(call(function, *values), np.int64)
    if not is_exact:
        return unknown(value, low, high, (function, *(each.key for each in lengths)))
    made = tabled(value, varying[0].source, results)
    return next((each for each in varying if each == made), made)


def _without_arithmetic(function: str, a: Length, b: Length, *rest: Length) -> Length | None:
    match function:
        case "where" if a.is_fixed or b == rest[0]:
            return b if a.low else rest[0]
        case "minimum" | "maximum" if a == b or a.high <= b.low or b.high <= a.low:
            smaller, larger = (a, b) if a.high <= b.low else (b, a)
            return smaller if function == "minimum" else larger
        case "equal" if a == b or a.high < b.low or b.high < a.low:
            return fixed(a == b)
        case "subtract" | "less" if a == b:
            return fixed(0)
        case "add" | "subtract" | "multiply" | "divide" if b.key == int(function in ("multiply", "divide")):
            return a
        case "add" | "multiply" if a.key == int(function == "multiply"):
            return b
    return None


def product(lengths: Sequence[Length]) -> Length:
    known = fixed(math.prod(each.low for each in lengths if each.is_fixed))
    return functools.reduce(Length.__mul__, (each for each in lengths if not each.is_fixed), known)


def holding(lengths: Sequence[Length]) -> Value:
    """A vector of them."""
    if all(each.is_fixed for each in lengths):
        return constant([each.low for each in lengths], np.int64)
    value = stack([each.value for each in lengths], 0)
    value.lengths = as_array(lengths, value.shape)
    return value


def as_array(lengths: Iterable[Length], shape: tuple[int, ...]) -> Array:
    return np.fromiter(lengths, object).reshape(shape)


def follow_lengths(value: Value) -> None:
    """Work out the lengths that a new value holds, if it is made of lengths and whole constants."""
    if value.lengths is not None or value.count is not None or value.size > MOST_LENGTHS:
        return
    if not any(each.lengths is not None for each in value.inputs):
        return
    with contextlib.suppress(ArithmeticError):
        found = _evaluate(value, [_held_by(each) for each in value.inputs])
        low, high = _whole_numbers(value.dtype)
        if found is not None and all(low <= each.low and each.high <= high for each in found.flat):
            value.lengths = found


def settled(value: Value) -> Value:
    """A constant, if none of its lengths depends on data after all."""
    if value.lengths is None or not all(each.is_fixed for each in value.lengths.flat):
        return value
    return constant(np.reshape([each.low for each in value.lengths.flat], value.shape), value.dtype)


def _held_by(value: Value) -> Array:
    if value.lengths is not None:
        return value.lengths
    if value.array is None or value.size > MOST_LENGTHS or any(not float(n).is_integer() for n in value.array.flat):
        raise ArithmeticError("it is not made of lengths")
    return as_array((fixed(int(each)) for each in value.array.flat), value.shape)


def _whole_numbers(dtype: np.dtype[np.generic]) -> tuple[int, int]:
    """Those that a type holds exactly."""
    if dtype.kind == "f":
        most = 2**11 if dtype.itemsize == 2 else 2**24
        return -most, most
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype.name).min, np.iinfo(dtype.name).max)


def _evaluate(value: Value, operands: list[Array]) -> Array | None:
    def each_of(function: str, *arrays: Array | int) -> Array:
        return as_array((combine(function, *row) for row in np.broadcast(*arrays)), value.shape)

    match value.primitive:
        case primitive if isinstance(primitive, (*VIEWS, Concat)):
            return np.asarray(primitive.evaluate(*operands), object)
        case Gather(axis) if value.inputs[1].array is not None:
            return np.asarray(np.take(operands[0], value.inputs[1].array, axis), object)
        case Reduce(function, axes):
            fold = np.frompyfunc(functools.partial(combine, function), 2, 1)
            return functools.reduce(lambda x, axis: fold.reduce(x, axis, keepdims=True), axes, operands[0])
        case Elementwise(function) if function in _ARITHMETIC or (function == "divide" and value.dtype.kind != "f"):
            return each_of(function, *operands)
        case Elementwise("negate"):
            return each_of("subtract", 0, operands[0])
        case Elementwise("cast") if value.dtype != bool:
            return operands[0]
        case Elementwise("cast"):
            return each_of("equal", each_of("equal", operands[0], 0), 0)
        case Elementwise("bitwise_xor") if value.dtype == bool:
            return each_of("equal", each_of("equal", *operands), 0)
        case Elementwise("bitwise_and" | "bitwise_or" as function) if value.dtype == bool:
            return each_of("minimum" if function == "bitwise_and" else "maximum", *operands)
    return None

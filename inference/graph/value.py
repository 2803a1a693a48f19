"""A value in a graph whose shapes are all known."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import MOST_TABLE_ENTRIES, check_table, check_tensor
from framefit.inference.graph.functions import FUNCTIONS


class NeedsValue(Exception):
    """Lowering cannot go on without the contents of a value that is not a constant.

    With no `reason`, the value decides a shape or a branch, and may be an input that a plan can be made for.
    """

    def __init__(self, value: Value, reason: str | None = None) -> None:
        self.value = value
        self.reason = reason


@dataclass(frozen=True)
class Scalar:
    """A whole number that the graph works out. Two are equal only if they are the same number in every run."""

    key: int | bytes
    value: Value = field(compare=False)  # It has no axes, and 64 bits.


class Count(NamedTuple):
    """Only the first `length` along `axis` are real."""

    axis: int
    length: Scalar


class Primitive(ABC):
    """One step of computation, with one result."""

    @abstractmethod
    def evaluate(self, *arrays: Array) -> Array:
        """The NumPy form, which is the constant folder and the CPU backend. It leaves its arguments unchanged."""

    def operations(self, value: Value) -> int:
        """Arithmetic operations to make `value`."""
        return 0

    @property
    def label(self) -> str:
        return type(self).__name__.lower()


@dataclass(eq=False, repr=False)
class Value:
    """An input (nothing set), a constant (`array`), or the result of `primitive` on `inputs`."""

    shape: Shape
    dtype: np.dtype[Any]
    primitive: Primitive | None = None
    inputs: tuple[Value, ...] = ()
    array: Array | None = None
    origin: str = ""  # The input's name, or the node that this came from.
    count: Count | None = None
    lengths: Array | None = None  # A `Length` for each element, if it is worked out from counts.

    def __post_init__(self) -> None:
        check_tensor(self.shape)

    @property
    def stored(self) -> int:
        """The elements that a constant really holds, which are fewer than its size if it is broadcast."""
        assert self.array is not None
        return math.prod(extent for extent, step in zip(self.shape, self.array.strides, strict=True) if step)

    @property
    def varies(self) -> bool:
        """Whether it has a count, or is worked out from one."""
        return self.count is not None or self.lengths is not None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def uniform(self) -> Array | None:
        """The one number that a constant repeats, where that is plain without reading it all."""
        if self.array is None or self.size == 0:
            return None
        repeats = all(step == 0 or extent == 1 for step, extent in zip(self.array.strides, self.shape, strict=True))
        return np.asarray(self.array[(0,) * self.rank]) if repeats else None

    def label_with(self, origin: str) -> None:
        """Give an origin to this and to all that it needs, where they have none."""
        if not self.origin:
            self.origin = origin
            for each in self.inputs:
                each.label_with(origin)

    def compute(self, *arrays: Array) -> Array:
        assert self.primitive is not None
        with np.errstate(all="ignore"):
            result = np.asarray(self.primitive.evaluate(*arrays))
            return (
                result.view(self.dtype) if self.primitive.label == "bitcast" else result.astype(self.dtype, copy=False)
            )

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def __add__(self, other: Operand) -> Value:
        return call("add", self, other)

    def __and__(self, other: Operand) -> Value:
        return call("bitwise_and", self, other)

    def __or__(self, other: Operand) -> Value:
        return call("bitwise_or", self, other)

    def __xor__(self, other: Operand) -> Value:
        return call("bitwise_xor", self, other)

    def __invert__(self) -> Value:
        return self ^ constant(~np.zeros((), self.dtype))

    def __sub__(self, other: Operand) -> Value:
        return call("subtract", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return call("subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        return call("multiply", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return call("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return call("divide", other, self)

    def __neg__(self) -> Value:
        return call("negate", self)

    def __lt__(self, other: Operand) -> Value:
        return call("less", self, other)

    def __gt__(self, other: Operand) -> Value:
        return call("less", other, self)


Operand = Value | float


@dataclass(frozen=True)
class Elementwise(Primitive):
    """One of `FUNCTIONS`, on broadcast operands."""

    function: str

    def evaluate(self, *arrays: Array) -> Array:
        return FUNCTIONS[self.function].evaluate(*arrays)

    def operations(self, value: Value) -> int:
        return value.size

    @property
    def label(self) -> str:
        return self.function


def constant(array: ArrayLike, dtype: DTypeLike | None = None) -> Value:
    made = np.asarray(array, dtype)
    return Value(made.shape, made.dtype, array=made)


def apply(primitive: Primitive, inputs: Iterable[Value], shape: Iterable[int], dtype: DTypeLike | None = None) -> Value:
    """A new value, folded to a constant if its inputs are. Its type is the first input's unless given."""
    inputs = tuple(inputs)
    value = Value(tuple(map(int, shape)), inputs[0].dtype if dtype is None else np.dtype(dtype), primitive, inputs)
    if value.size == 0:
        return constant(np.empty(value.shape, value.dtype))
    # An empty input has no contents to wait for.
    arrays = [np.empty(each.shape, each.dtype) if each.size == 0 else each.array for each in inputs]
    known = [array for array in arrays if array is not None]
    if len(known) < len(arrays):
        return value
    is_large = value.size > MOST_TABLE_ENTRIES and primitive.label not in ("expand", "slice", "transpose")
    if is_large and value.size > 4 * sum(each.stored for each in inputs if each.array is not None):
        check_table(*value.shape)
    return constant(value.compute(*known))


def call(name: str, *operands: Operand) -> Value:
    """Apply an elementwise function. Plain numbers take the type of the values beside them."""
    function = FUNCTIONS[name]
    typed = [operand for operand in operands[function.conditions :] if isinstance(operand, Value)]
    dtype = typed[0].dtype
    if any(operand.dtype != dtype for operand in typed):
        raise ModelError(f"{name} needs operands of one type, and has {' and '.join(map(repr, typed))}")
    if dtype.kind not in function.kinds:
        raise ModelError(f"{name} is not defined for {dtype}")
    values = [operand if isinstance(operand, Value) else constant(operand, dtype) for operand in operands]
    return apply(Elementwise(name), values, broadcast(*(v.shape for v in values)), bool if function.compares else dtype)


def broadcast(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ModelError(f"the shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast") from None


def in_order(outputs: Iterable[Value], known: Container[Value] = ()) -> list[Value]:
    """Every value that the outputs need, each after its inputs, stopping at those that are `known`."""
    return [value for value in walk(outputs, known) if value is not None]


def walk(outputs: Iterable[Value], known: Container[Value] = ()) -> Iterator[Value | None]:
    """`in_order`, lazily. It gives None for each move towards the inputs, so that no item takes long to come."""
    ordered: set[Value] = set()
    stack = [(output, False) for output in reversed(list(outputs))]
    while stack:
        value, ready = stack.pop()
        if ready and value not in ordered:
            ordered.add(value)
            yield value
        elif value not in ordered and value not in known:
            stack.append((value, True))
            stack.extend((each, False) for each in reversed(value.inputs))
            yield None

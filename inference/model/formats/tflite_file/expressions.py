"""ONNX nodes as expressions, which can be looked into and simplified before any is written.

A channels-last picture is the transpose of a channels-first one. Transposes cancel here, and other operators work
beneath them, so a network keeps a transpose only at its ends.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.model.formats.tflite_file.records import Extents, Quantization
from framefit.inference.model.onnx_types import type_code

LONGEST_LIST = 4096  # Of an argument.
_LONGEST_SHAPE = 64

Operand: TypeAlias = "Value | float"
Extent: TypeAlias = "Value | int"  # One that is not fixed is an int64 vector of one element.


@dataclass(eq=False)
class Node:
    type: str
    inputs: list[Value | None]
    attributes: dict[str, Any]
    output_count: int = 1

    @property
    def bodies(self) -> dict[str, Body]:
        return {name: each for name, each in self.attributes.items() if isinstance(each, Body)}


@dataclass(eq=False)
class Value:
    """An output of a node, or else a constant."""

    dtype: np.dtype[Any]
    node: Node | None = None
    index: int = 0
    stored: Array | None = None  # As the file has it, which may be in fewer bits than `dtype`.
    quantization: Quantization | None = None  # Of `stored`.
    declared: Extents | None = None
    rank_hint: int | None = None  # For a result that has no declared shape.
    name: str = ""
    levels: Value | None = None  # The whole numbers behind a value that was rounded to a quantised tensor's.
    imaginary: Value | None = None  # A complex tensor is its real part, with this beside it.
    transposes: dict[tuple[int, ...], Value] = field(default_factory=dict)

    @property
    def shape(self) -> Extents:
        """Only constants and the file's own tensors have one."""
        shape = self.declared if self.stored is None else self.stored.shape
        if shape is None:
            raise ModelError("the shape of one of its inputs is not known")
        return shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __add__(self, other: Operand) -> Value:
        return elementwise("Add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return elementwise("Sub", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return elementwise("Sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return elementwise("Mul", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return elementwise("Div", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return elementwise("Div", other, self)

    # ONNX rounds a quotient of integers towards zero, which is the same for extents.
    __floordiv__ = __truediv__
    __radd__, __rmul__ = __add__, __mul__


@dataclass(eq=False)
class Body:
    """A branch or a loop's body. `outer` is what should be computed once, before the node that has it."""

    inputs: list[Value]
    outputs: list[Value]
    outer: list[Value]


def constant(array: Any, dtype: DTypeLike | None = None) -> Value:
    stored = np.asarray(array, dtype)
    return Value(stored.dtype, stored=stored)


def placeholder(dtype: DTypeLike, shape: Extents | None = None) -> Value:
    """An input of a graph."""
    return Value(np.dtype(dtype), Node("input", [], {"shape": shape}), declared=shape)


def known(x: Value, what: str = "an argument") -> Array:
    """The numbers that a constant stands for."""
    if x.stored is None:
        raise ModelError(f"{what} is computed, and only a constant is supported")
    array = x.stored.astype(x.dtype, copy=False)
    return array if x.quantization is None else np.asarray((array - x.quantization.zero) * x.quantization.scale)


def integers(x: Value, what: str = "an argument") -> list[int]:
    if x.dtype.kind not in "iu" or known(x, what).size > LONGEST_LIST:
        raise ModelError(f"{what} is not a short list of integers")
    return [int(each) for each in known(x).flat]


def call(kind: str, *inputs: Value | Sequence[int] | None, dtype: DTypeLike | None = None, **attributes: Any) -> Value:
    """A node's result, which has the type of its first input unless `dtype` is given. A list is an int64 constant."""
    return calls(kind, *inputs, dtypes=[dtype], **attributes)[0]


def calls(
    kind: str, *inputs: Value | Sequence[int] | None, dtypes: Sequence[DTypeLike | None], **attributes: Any
) -> list[Value]:
    values = [each if each is None or isinstance(each, Value) else constant(each, np.int64) for each in inputs]
    node, first = Node(kind, values, attributes, len(dtypes)), next(filter(None, values))
    return [Value(first.dtype if each is None else np.dtype(each), node, index) for index, each in enumerate(dtypes)]


def transpose(x: Value, order: Sequence[int]) -> Value:
    order = tuple(order)
    if sorted(order) != list(range(len(order))):
        raise ModelError(f"{list(order)} is no order of axes")
    if order == tuple(range(len(order))):
        return x
    source, earlier = beneath(x)
    if earlier is not None:
        return transpose(source, [earlier[axis] for axis in order])
    if order not in x.transposes:
        if x.stored is None:
            x.transposes[order] = call("Transpose", x, perm=order)
        else:
            x.transposes[order] = _rearranged(x, lambda array: array.transpose(order))
    return x.transposes[order]


def _rearranged(x: Value, move: Any) -> Value:
    assert x.stored is not None
    quantization = x.quantization
    if quantization is not None:
        parts = (move(each) if each.ndim else each for each in (quantization.scale, quantization.zero))
        quantization = Quantization(*parts)
    return Value(x.dtype, stored=move(x.stored), quantization=quantization)


def beneath(x: Value) -> tuple[Value, tuple[int, ...] | None]:
    """What a value is the transpose of, and the order. Axis `a` of the value is axis `order[a]` of that."""
    if x.node is None or x.node.type != "Transpose" or x.node.inputs[0] is None:
        return x, None
    return x.node.inputs[0], x.node.attributes["perm"]


def order_of(*values: Value) -> tuple[int, ...]:
    """The order in which to work on values of one rank, so that the first transpose among them is put off."""
    return next(filter(None, (beneath(each)[1] for each in values)), tuple(range(values[0].rank)))


def undo(x: Value, order: Sequence[int]) -> Value:
    """What gives `x` when it is transposed by `order`."""
    return transpose(x, np.argsort(order).tolist())


def elementwise(kind: str, *operands: Operand, dtype: DTypeLike | None = None, **attributes: Any) -> Value:
    """A number takes the type of the last tensor."""
    like = [each for each in operands if isinstance(each, Value)][-1].dtype
    values = [each if isinstance(each, Value) else constant(each, like) for each in operands]
    ranks = [known_rank(each) for each in values]
    order = next(filter(None, (beneath(each)[1] for each in values)), None)
    if order is None or any(rank is None or rank > len(order) for rank in ranks):
        result = call(kind, *values, dtype=dtype or like, **attributes)
        if None not in ranks:
            result.rank_hint = max(filter(None, ranks), default=0)
        return result
    moved = (
        undo(unsqueeze(each, range(len(order) - rank)), order) if rank else each
        for each, rank in zip(values, ranks, strict=True)
    )
    return transpose(call(kind, *moved, dtype=dtype or like, **attributes), order)


def known_rank(x: Value) -> int | None:
    """An empty declared shape proves nothing, since old files also give that to a tensor whose shape is unknown."""
    if (order := beneath(x)[1]) is not None:
        return len(order)
    return x.rank_hint if x.stored is None and not x.declared else x.rank


def unsqueeze(x: Value, axes: Sequence[int]) -> Value:
    if not axes:
        return x
    if x.stored is not None:
        return _rearranged(x, lambda array: np.expand_dims(array, tuple(axes)))
    return call("Unsqueeze", x, list(axes))


def cast(x: Value, dtype: DTypeLike) -> Value:
    if x.dtype == dtype:
        return x
    if x.stored is not None and x.quantization is None and np.can_cast(x.dtype, dtype):
        return Value(np.dtype(dtype), stored=x.stored)
    if x.stored is not None and x.dtype.kind != "f" and x.stored.size <= _LONGEST_SHAPE:
        return constant(known(x).astype(dtype))
    return elementwise("Cast", x, dtype=dtype, to=type_code(np.dtype(dtype)))


def clip(x: Value, low: float, high: float) -> Value:
    return elementwise("Clip", x, low, high)


def where(condition: Value, a: Operand, b: Operand) -> Value:
    return elementwise("Where", condition, a, b)


def compare(kind: str, a: Operand, b: Operand) -> Value:
    return elementwise(kind, a, b, dtype=bool)


def reshape(x: Value, shape: Value | Sequence[Extent]) -> Value:
    sizes = shape if isinstance(shape, Value) else vector(shape)
    is_free = x.stored is not None and x.stored.flags.c_contiguous
    if is_free and sizes.stored is not None and (x.quantization is None or not x.quantization.scale.ndim):
        return _rearranged(x, lambda array: array.reshape(integers(sizes)))
    has_zero = sizes.stored is not None and 0 in integers(sizes)
    y = call("Reshape", x, cast(sizes, np.int64), allowzero=1 if has_zero else None)
    y.rank_hint = shape.shape[0] if isinstance(shape, Value) else len(shape)
    return y


def vector(items: Sequence[Extent]) -> Value:
    if not any(isinstance(each, Value) for each in items):
        return constant(items, np.int64)
    return call("Concat", *(each if isinstance(each, Value) else [each] for each in items), axis=0)


def items_of(x: Value) -> list[Extent]:
    """The elements of a short tensor of integers."""
    if x.stored is not None:
        return list(integers(x))
    if None in x.shape or (count := math.prod(fixed(x))) > _LONGEST_SHAPE:
        raise ModelError(f"an argument of shape {list(x.shape)} is not a short list of integers")
    flat = reshape(cast(x, np.int64), [-1])
    return [call("Gather", flat, [index]) for index in range(count)]


def extent(x: Value, axis: int) -> Extent:
    axis = normal_axis(axis, x.rank)
    if (length := x.shape[axis]) is not None:
        return length
    source, order = beneath(x)
    axis = axis if order is None else order[axis]
    return call("Shape", source, dtype=np.int64, start=axis, end=axis + 1)


def extents(x: Value) -> list[Extent]:
    return [extent(x, axis) for axis in range(x.rank)]


def at_least(number: Extent, least: int) -> Extent:
    return elementwise("Max", number, least) if isinstance(number, Value) else max(number, least)


def fixed(x: Value) -> tuple[int, ...]:
    shape = tuple(each for each in x.shape if each is not None)
    if shape != x.shape:
        raise ModelError(f"it needs a tensor of a fixed shape, not {list(x.shape)}")
    return shape


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ModelError(f"a tensor of {rank} axes has no axis {axis}")
    return axis % rank


def declared(x: Value, shape: Extents) -> Value:
    """The same value, known to have a shape."""
    return replace(x, declared=shape)


def take(x: Value, places: Value | Sequence[int] | int, axis: int) -> Value:
    """A single number drops the axis."""
    return call("Gather", x, constant(places, np.int64) if isinstance(places, int) else places, axis=axis)


def part(x: Value, axis: int, start: Extent, end: Extent) -> Value:
    return call("Slice", x, vector([start]), vector([end]), [axis])

"""Primitives that move elements without arithmetic, and the functions that apply them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table
from framefit.inference.graph.value import Elementwise, Primitive, Value, apply, broadcast, constant


@dataclass(frozen=True)
class Reshape(Primitive):
    shape: Shape

    def evaluate(self, *arrays: Array) -> Array:
        return arrays[0].reshape(self.shape)


@dataclass(frozen=True)
class Transpose(Primitive):
    order: Shape

    def evaluate(self, *arrays: Array) -> Array:
        return arrays[0].transpose(self.order)


@dataclass(frozen=True)
class Expand(Primitive):
    shape: Shape

    def evaluate(self, *arrays: Array) -> Array:
        return np.broadcast_to(arrays[0], self.shape)


@dataclass(frozen=True)
class Slice(Primitive):
    ranges: tuple[range, ...]

    def evaluate(self, *arrays: Array) -> Array:
        return arrays[0][tuple(slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in self.ranges)]


# On the GPU these only describe the same memory another way.
VIEWS = (Reshape, Transpose, Expand, Slice)


@dataclass(frozen=True)
class Concat(Primitive):
    axis: int

    def evaluate(self, *arrays: Array) -> Array:
        return np.concatenate(arrays, self.axis)


@dataclass(frozen=True)
class Pad(Primitive):
    """Inputs: the data, and the scalar that `constant` mode fills with."""

    widths: tuple[tuple[int, int], ...]
    mode: str

    def evaluate(self, *arrays: Array) -> Array:
        data, fill = arrays
        if self.mode == "constant":
            return np.pad(data, self.widths, constant_values=fill)
        return np.asarray(np.pad(data, self.widths, self.mode))  # type: ignore[call-overload]


@dataclass(frozen=True)
class Gather(Primitive):
    """Inputs: the data, and indices along `axis`. Negative ones count from the end."""

    axis: int

    def evaluate(self, *arrays: Array) -> Array:
        return np.take(arrays[0], arrays[1], self.axis)


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ModelError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normalize_axes(axes: Iterable[int], rank: int) -> Shape:
    found = tuple(normalize_axis(axis, rank) for axis in axes)
    if len(set(found)) != len(found):
        raise ModelError(f"the axes {list(found)} repeat")
    return found


def iota(extent: int, axis: int = 0, rank: int = 1, dtype: DTypeLike = np.int64) -> Value:
    """0, 1, 2, ... along one axis."""
    check_table(extent)
    return constant(np.arange(extent).reshape([extent if each == axis else 1 for each in range(rank)]), dtype)


def part(x: Value, axis: int, index: int) -> Value:
    """One index of an axis, which goes."""
    return reshape(take_ranges(x, {axis: range(index, index + 1)}), x.shape[:axis] + x.shape[axis + 1 :])


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concat([reshape(each, (*each.shape[:axis], 1, *each.shape[axis:])) for each in parts], axis)


def cast(x: Value, dtype: DTypeLike) -> Value:
    return x if x.dtype == dtype else apply(Elementwise("cast"), [x], x.shape, dtype)


def reshape(x: Value, shape: Sequence[int]) -> Value:
    """One extent may be -1."""
    known = math.prod(extent for extent in shape if extent != -1)
    resolved = tuple(x.size // known if extent == -1 and known else extent for extent in shape)
    if math.prod(resolved) != x.size or list(shape).count(-1) > 1 or min(resolved, default=0) < 0:
        raise ModelError(f"{x} cannot be reshaped to {list(shape)}")
    if isinstance(x.primitive, Reshape) and not x.varies:
        x = x.inputs[0]
    return x if resolved == x.shape else apply(Reshape(resolved), [x], resolved)


def transpose(x: Value, order: Sequence[int]) -> Value:
    if sorted(order) != list(range(x.rank)):
        raise ModelError(f"{list(order)} is not an order of the axes of {x}")
    if isinstance(x.primitive, Transpose):
        order, x = [x.primitive.order[axis] for axis in order], x.inputs[0]
    return x if list(order) == sorted(order) else apply(Transpose(tuple(order)), [x], (x.shape[a] for a in order))


def expand(x: Value, shape: Sequence[int]) -> Value:
    full = broadcast(x.shape, tuple(shape))
    return x if full == x.shape else apply(Expand(full), [x], full)


def take_ranges(x: Value, ranges: dict[int, range]) -> Value:
    """Keep a range of indices on each of some axes."""
    full = tuple(ranges.get(axis, range(extent)) for axis, extent in enumerate(x.shape))
    return x if full == tuple(map(range, x.shape)) else apply(Slice(full), [x], map(len, full))


def concat(parts: Sequence[Value], axis: int) -> Value:
    axis = normalize_axis(axis, parts[0].rank)
    if len({(each.dtype, each.rank, each.shape[:axis], each.shape[axis + 1 :]) for each in parts}) > 1:
        raise ModelError(f"{', '.join(map(repr, parts))} cannot be joined on axis {axis}")
    parts = [each for each in parts if each.shape[axis]] or parts[:1]
    shape = list(parts[0].shape)
    shape[axis] = sum(each.shape[axis] for each in parts)
    return parts[0] if len(parts) == 1 else apply(Concat(axis), parts, shape)


def pad(x: Value, widths: dict[int, tuple[int, int]], mode: str = "constant", fill: Value | None = None) -> Value:
    """Widen some axes. A negative width cuts instead."""
    wanted = [extent + sum(widths.get(axis, ())) for axis, extent in enumerate(x.shape)]
    if min(wanted, default=0) < 0:
        raise ModelError(f"the pads cut more from {x} than it has")
    kept = {axis: range(max(0, -a), x.shape[axis] - max(0, -b)) for axis, (a, b) in widths.items()}
    x = take_ranges(x, kept)
    full = tuple((max(0, a), max(0, b)) for a, b in (widths.get(axis, (0, 0)) for axis in range(x.rank)))
    shape = tuple(wanted)
    fill = constant(0, x.dtype) if fill is None else reshape(fill, ())
    if shape == x.shape:
        return x
    if x.size == 0 and mode == "constant":
        return expand(fill, shape)
    return apply(Pad(full, mode), [x, fill], shape)


def gather(x: Value, indices: Value, axis: int) -> Value:
    axis = normalize_axis(axis, x.rank)
    extent, indices = x.shape[axis], cast(indices, np.int64) if indices.dtype.kind == "u" else indices
    if indices.array is not None and ((indices.array < -extent) | (indices.array >= extent)).any():
        raise ModelError(f"an index is out of range for axis {axis} of {x}")
    shape = x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
    if indices.size == 1 and indices.array is not None:
        first = int(indices.array.item()) % extent
        return reshape(take_ranges(x, {axis: range(first, first + 1)}), shape)
    return apply(Gather(axis), [x, indices], shape)

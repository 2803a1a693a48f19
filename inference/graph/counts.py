"""Values whose length depends on data, such as the boxes that a detector keeps.

Such a value has its largest possible shape, and a count that stays on the device. Kernels work on all of it, so
nothing is planned or compiled again for a new count. That is right as long as the rows past the count never mix
with those before it, which `follow_count` checks.
"""

import math
from collections.abc import Sequence

import numpy as np

from framefit.inference.graph.movement import (
    Concat,
    Expand,
    Gather,
    Pad,
    Reshape,
    Slice,
    Transpose,
    cast,
    gather,
    iota,
    pad,
    reshape,
    take_ranges,
)
from framefit.inference.graph.ordering import Argsort, argsort
from framefit.inference.graph.reductions import MatMul, Reduce, SoftmaxStatistics, Statistics, reduce
from framefit.inference.graph.resampling import Resample
from framefit.inference.graph.value import Count, Elementwise, NeedsValue, Value, call
from framefit.inference.graph.windows import Convolution, Pool


def true_places(flags: Value) -> tuple[Value, Value]:
    """Every index of a vector of booleans, the true ones first, and how many those are."""
    return argsort(flags, 0, descending=True), reshape(reduce("add", cast(flags, np.int64), [0]), ())


def counted(x: Value, axis: int, count: Value) -> Value:
    """The first `count` along an axis."""
    if count.array is not None:
        return take_ranges(x, {axis: range(int(count.array))})
    x = pad(x, {axis: (0, max(0, 2 - x.shape[axis]))})  # An extent of 1 would be taken for one that broadcasts.
    return Value(x.shape, x.dtype, Reshape(x.shape), (x,), count=Count(axis, count))


def first_few(x: Value, most: int) -> Value:
    """At most so many along the counted axis. A count above the extent means all of it."""
    assert x.count is not None
    kept = take_ranges(x, {x.count.axis: range(most)})
    kept.count = x.count
    return kept


def real_length(x: Value) -> Value:
    assert x.count is not None
    return call("minimum", x.count.length, x.shape[x.count.axis])


def fixed_shape(x: Value) -> tuple[int, ...]:
    """For operators that use a shape as numbers."""
    if x.count is not None:
        raise NeedsValue(x, "it needs a shape that depends on data")
    return x.shape


def packed(x: Value) -> Value:
    """A counted value with its real elements first in memory, so that they are row-major in their real shape."""
    assert x.count is not None
    axis, count = x.count.axis, real_length(x)
    if math.prod(x.shape[:axis]) == 1:
        return x
    inner = math.prod(x.shape[axis + 1 :])
    place, row = iota(x.size), call("maximum", count * inner, 1)
    source = place + place / row * (x.shape[axis] * inner - row)
    return reshape(gather(reshape(x, (-1,)), call("minimum", source, x.size - 1), 0), x.shape)


def follow_count(value: Value) -> None:
    """Give a new value the count of its inputs, or raise `NeedsValue` if its rows would mix."""
    if value.count is not None:
        return
    found = {_carried(value, index, each.count) for index, each in enumerate(value.inputs) if each.count is not None}
    if None in found or len(found) > 1:
        raise NeedsValue(value, "it works across an axis whose length depends on data")
    if found:
        value.count = found.pop()


def check_count_is_kept(inputs: Sequence[Value], result: Value) -> None:
    """For a whole node: raise `NeedsValue` if its result takes the largest length for the real one."""
    if (source := next((each for each in inputs if each.count is not None), None)) is None:
        return
    if result.size == 0:
        fixed_shape(source)
    if result.count is not None and isinstance(result.primitive, Elementwise):
        # A real length of 1 would broadcast over a fixed axis, and the result would not have that length.
        back = result.count.axis - result.rank
        if any(each.count is None and each.rank >= -back and each.shape[back] == result.shape[back] for each in inputs):
            fixed_shape(source)


def _carried(value: Value, index: int, count: Count) -> Count | None:
    source, axis = value.inputs[index], count.axis
    moved: int | None = None
    match value.primitive:
        case Elementwise() | Expand():
            moved = axis + value.rank - source.rank
        case Transpose(order):
            moved = order.index(axis)
        case Reshape(shape):
            before = (math.prod(source.shape[:axis]), source.shape[axis])
            moved = next((a for a, extent in enumerate(shape) if (math.prod(shape[:a]), extent) == before), None)
        case Slice(ranges):
            moved = axis if ranges[axis] == range(source.shape[axis]) else None
        case Concat(joined):
            moved = axis if joined != axis else None
        case Gather(along) if index == 1:
            moved = along + axis
        case Gather(along) if along != axis:
            moved = axis if axis < along else axis + value.inputs[1].rank - 1
        case Reduce(_, axes):
            moved = axis if axis not in axes else None
        case Statistics(axes) | SoftmaxStatistics(axes):
            moved = axis + 1 if index == 0 and axis not in axes else None
        case Pad(widths):
            moved = axis if not any(widths[axis]) else None
        case Resample(taps):
            moved = axis if axis not in taps else None
        case MatMul():
            moved = axis if axis != value.rank - 1 - index else None
        case Convolution() | Pool() | Argsort():
            moved = 0 if (index, axis) == (0, 0) else None
    return None if moved is None else Count(moved, count.length)

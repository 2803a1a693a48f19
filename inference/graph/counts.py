"""Values whose length depends on data, such as the boxes that a detector keeps.

Such a value has its largest possible shape, and a count that stays on the device. Kernels work on all of it, so
nothing is planned or compiled again for a new count. That is right as long as the rows past the count never mix
with those before it, which `follow_count` checks. An operator that does work along the counted axis
takes the count off with `bare` or `filled`, and puts the new one on with `shaped`.
"""

import math
from collections.abc import Sequence

import numpy as np

from framefit.inference.graph.lengths import Length, fixed, product, unknown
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
)
from framefit.inference.graph.ordering import Argsort, partition
from framefit.inference.graph.reductions import MatMul, Reduce, SoftmaxStatistics, Statistics, reduce
from framefit.inference.graph.resampling import Resample
from framefit.inference.graph.transformers import Attention, StoredProduct
from framefit.inference.graph.value import Count, Elementwise, NeedsValue, Value, apply, call, constant
from framefit.inference.graph.windows import Convolution, Pooling


class Uncounted(Slice):
    """All the room of a counted value, for code that itself keeps the rows past the count apart."""

    @property
    def label(self) -> str:
        return "slice"


def real_shape(x: Value) -> list[Length]:
    shape = [fixed(extent) for extent in x.shape]
    if x.count is not None:
        assert isinstance(x.count.length, Length)
        shape[x.count.axis] = x.count.length
    return shape


def room(length: Length) -> int:
    """The extent of an axis of this length. Where that varies, 1 would be taken for an extent that broadcasts."""
    return length.high if length.is_fixed else max(2, length.high)


def bare(x: Value) -> Value:
    """Without its count, and with anything in the rows past it."""
    return x if x.count is None else apply(Uncounted(tuple(map(range, x.shape))), [x], x.shape)


def filled(x: Value, fill: Value | float) -> Value:
    """Without its count, and with `fill` in the rows past it."""
    if x.count is None:
        return x
    return call("where", iota(x.shape[x.count.axis], x.count.axis, x.rank) < x.count.length.value, bare(x), fill)


def shaped(x: Value, shape: Sequence[Length]) -> Value:
    """The start of each axis of a value with no count. One of the lengths may vary."""
    shape = [each.at_least(0) for each in shape]
    counts = [Count(axis, each) for axis, each in enumerate(shape) if not each.is_fixed]
    if len(counts) > 1:
        raise NeedsValue(x, "the lengths of two of its axes depend on data")
    x = pad(x, {axis: (0, room(each) - x.shape[axis]) for axis, each in enumerate(shape)})
    return Value(x.shape, x.dtype, Reshape(x.shape), (x,), count=counts[0]) if counts else x


def with_length(x: Value, axis: int, length: Length) -> Value:
    """The first `length` along an axis."""
    shape = real_shape(x)
    shape[axis] = length
    return shaped(bare(x), shape)


def counted(x: Value, axis: int, count: Value) -> Value:
    """The first `count` along an axis, which is no more than its extent."""
    return with_length(x, axis, unknown(count, 0, x.shape[axis]))


def look_up(x: Value, places: Value, axis: int) -> Value:
    """Gather, where the places past a count may be out of range."""
    return gather(x, call("minimum", call("maximum", places, 0), x.shape[axis] - 1), axis)


def clamped(indices: Value, end: Value) -> Value:
    """Negative indices count from the real `end`, and those out of range are clamped, as they always are on the GPU."""
    places = cast(indices, np.int64)
    return call("maximum", call("minimum", call("where", places < 0, places + end, places), end - 1), 0)


def reshaped(x: Value, shape: Sequence[Length]) -> Value:
    """The real elements of a counted value, in another shape of as many."""
    assert x.count is not None
    axis = next((axis for axis, each in enumerate(shape) if not each.is_fixed), 0)
    extents, blocks = [room(each) for each in shape], math.prod(x.shape[: x.count.axis])
    if math.prod(extents[:axis]) == blocks:  # The real elements are the start of each block, before and after.
        rows = reshape(bare(x), (blocks, -1))
        return shaped(reshape(pad(rows, {1: (0, math.prod(extents[axis:]) - rows.shape[1])}), extents), shape)
    place = iota(math.prod(extents[:axis]), 0, 2) * product(shape[axis:]).value + iota(math.prod(extents[axis:]), 1, 2)
    block = product(real_shape(x)[x.count.axis :]).at_least(1).value
    source = place + place / block * (x.size // blocks - block)
    return shaped(reshape(look_up(reshape(bare(x), (-1,)), source, 0), extents), shape)


def true_places(flags: Value) -> tuple[Value, Length]:
    """Every flat index of some flags, the true ones first, and how many those are."""
    flat = reshape(cast(filled(flags, 0), bool), (flags.size,))
    # Exporters search one mask again for each tensor that it picks from, and all of those have one length.
    while _keeps_truth(flags) and (flags.count is None) == (flags.inputs[0].count is None):
        flags = flags.inputs[0]
    total = reduce("add", cast(flat, np.int64), [0]) if flat.size else constant(0)
    places = reshape(partition(reshape(flat, (1, flat.size)), whole=True), flat.shape)
    return places, unknown(total, 0, flat.size, ("true in", id(flags)))


def _keeps_truth(x: Value) -> bool:
    if x.primitive == Elementwise("cast"):
        return "b" in (x.dtype.kind, x.inputs[0].dtype.kind)
    return isinstance(x.primitive, Reshape | Transpose)


def fixed_shape(x: Value) -> tuple[int, ...]:
    """For operators that use a shape as numbers."""
    if x.count is not None:
        raise NeedsValue(x, "it needs a shape that depends on data")
    return x.shape


def packed(x: Value) -> Value:
    """A counted value with its real elements first in memory, so that they are row-major in their real shape."""
    assert x.count is not None
    if x.size == 0 or math.prod(x.shape[: x.count.axis]) == 1:
        return x if x.size else bare(x)
    flat = bare(reshaped(x, [product(real_shape(x))]))
    return reshape(pad(flat, {0: (0, x.size - flat.size)}), x.shape)


def follow_count(value: Value) -> None:
    """Give a new value the count of its inputs, or raise `NeedsValue` if its rows would mix."""
    if value.count is not None or isinstance(value.primitive, Uncounted):
        return
    found = {carried(value, index, each.count) for index, each in enumerate(value.inputs) if each.count is not None}
    if None in found or len(found) > 1:
        raise NeedsValue(value, "it works across an axis whose length depends on data")
    if found:
        value.count = found.pop()


def check_count_is_kept(inputs: Sequence[Value], result: Value) -> None:
    """For a whole node: raise `NeedsValue` if its result takes the largest length for the real one."""
    if (source := next((each for each in inputs if each.count is not None), None)) is None:
        return
    if result.count is not None and isinstance(result.primitive, Elementwise):
        # A real length of 1 would broadcast over a fixed axis, and the result would not have that length.
        back = result.count.axis - result.rank
        if any(each.count is None and each.rank >= -back and each.shape[back] == result.shape[back] for each in inputs):
            fixed_shape(source)


def carried(value: Value, index: int, count: Count) -> Count | None:
    """Where an axis of an input is in a result, if each of its rows there comes from that row alone."""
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
        case Attention() | StoredProduct():
            moved = axis if index == 0 and axis < value.rank - 1 else None
        case Convolution() | Pooling() | Argsort():
            moved = 0 if (index, axis) == (0, 0) else None
    return None if moved is None else Count(moved, count.length)

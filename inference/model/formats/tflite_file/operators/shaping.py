"""Operators that move elements without looking at them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.model.formats.tflite_file.expressions import (
    Extent,
    Value,
    call,
    calls,
    cast,
    compare,
    constant,
    extents,
    integers,
    items_of,
    normal_axis,
    order_of,
    reshape,
    take,
    transpose,
    undo,
    unsqueeze,
    vector,
    where,
)
from framefit.inference.model.formats.tflite_file.records import Tensor
from framefit.inference.model.formats.tflite_file.registry import translates

_END = 2**31 - 1  # Past any axis, and within the 32 bits that the GPU has.


def _axis(x: Value, rank: int) -> int:
    (axis,) = integers(x, "the axis")
    return normal_axis(axis, rank)


@translates("RESHAPE", moves=True)
def reshaped(x: Value, shape: Value | None = None, *, new_shape: Sequence[int] = ()) -> Value:
    if shape is not None and shape.rank == 1 and shape.dtype.kind == "i":
        return reshape(x, shape)
    return reshape(x, [] if list(new_shape) == [0] else new_shape)  # Old files write a scalar's shape as [0].


@translates("SQUEEZE", moves=True)
def squeeze(x: Value, *, squeeze_dims: Sequence[int] = ()) -> Value:
    return call("Squeeze", x, sorted({normal_axis(axis, x.rank) for axis in squeeze_dims}) or None)


@translates("EXPAND_DIMS", moves=True)
def expand_dims(x: Value, axis: Value) -> Value:
    return unsqueeze(x, [_axis(axis, x.rank + 1)])


@translates("TRANSPOSE", moves=True)
def transposed(x: Value, order: Value) -> Value:
    axes = [normal_axis(axis, x.rank) for axis in integers(order, "the order of axes")]
    if len(axes) != x.rank:
        raise ModelError(f"{axes} is no order of {x.rank} axes")
    return transpose(x, axes)


@translates("CONCATENATION", moves=True)
def concatenate(*parts: Value, axis: int = 0) -> Value:
    order = order_of(*parts)
    if any(each.rank != len(order) for each in parts):
        raise ModelError("its inputs differ in their number of axes")
    along = order[normal_axis(axis, len(order))]
    return transpose(call("Concat", *(undo(each, order) for each in parts), axis=along), order)


@translates("PACK", moves=True)
def pack(*parts: Value, axis: int = 0) -> Value:
    axis = normal_axis(axis, parts[0].rank + 1)
    return call("Concat", *(unsqueeze(each, [axis]) for each in parts), axis=axis)


@translates("UNPACK", moves=True)
def unpack(x: Value, *, axis: int = 0, results: list[Tensor]) -> list[Value]:
    return [take(x, index, axis) for index in range(len(results))]


def _pieces(x: Value, axis: Value, count: int, sizes: Value | None) -> list[Value]:
    order, attributes = order_of(x), {} if sizes else {"num_outputs": count}
    along = order[_axis(axis, x.rank)]
    pieces = calls("Split", undo(x, order), sizes, dtypes=[x.dtype] * count, axis=along, **attributes)
    return [transpose(each, order) for each in pieces]


@translates("SPLIT", moves=True)
def split(axis: Value, x: Value, *, results: list[Tensor]) -> list[Value]:
    return _pieces(x, axis, len(results), None)


@translates("SPLIT_V", moves=True)
def split_by_sizes(x: Value, sizes: Value, axis: Value, *, results: list[Tensor]) -> list[Value]:
    """One size may be -1, for all that is left."""
    given = items_of(sizes)
    rest = extents(x)[_axis(axis, x.rank)] - sum(given) - 1
    return _pieces(x, axis, len(results), vector([_unless_negative(each, each, rest) for each in given]))


def _unless_negative(number: Extent, usual: Extent, otherwise: Extent) -> Extent:
    if isinstance(number, Value):
        return where(compare("Less", number, 0), vector([otherwise]), usual)
    return otherwise if number < 0 else usual


def _padded(x: Value, pads: Sequence[Extent], fill: Value | None = None, mode: str = "constant") -> Value:
    """`pads` has a pair for each axis in turn."""
    if len(pads) != 2 * x.rank or any(isinstance(each, int) and each < 0 for each in pads):
        raise ModelError(f"its padding does not fit a tensor of shape {list(x.shape)}")
    order = order_of(x)
    moved = [pads[2 * order.index(axis) + side] for side in (0, 1) for axis in range(x.rank)]
    return transpose(call("Pad", undo(x, order), vector(moved), fill and reshape(fill, []), mode=mode), order)


@translates("PAD", "PADV2", moves=True)
def pad(x: Value, pads: Value, fill: Value | None = None) -> Value:
    return _padded(x, items_of(pads), fill)


@translates("MIRROR_PAD", moves=True)
def mirror_pad(x: Value, pads: Value, *, mode: int = 0) -> Value:
    """Mode 0 mirrors about the edge's element, and mode 1 repeats it, which ONNX's Pad cannot."""
    widths = items_of(pads)
    if mode == 0:
        return _padded(x, widths, mode="reflect")
    order = order_of(x)
    y = undo(x, order)
    for axis, length, before, after in zip(order, extents(x), widths[::2], widths[1::2], strict=True):
        if before != 0 or after != 0:
            ends = (0, before), (length - after, length)
            first, last = (call("Slice", y, vector([start]), vector([end]), [axis]) for start, end in ends)
            y = call("Concat", _reversed(first, [axis]), y, _reversed(last, [axis]), axis=axis)
    return transpose(y, order)


def _reversed(x: Value, axes: Sequence[int]) -> Value:
    return call("Slice", x, [-1] * len(axes), [-_END] * len(axes), axes, [-1] * len(axes))


@translates("REVERSE_V2", moves=True)
def reverse(x: Value, axes: Value) -> Value:
    order = order_of(x)
    chosen = [order[normal_axis(axis, x.rank)] for axis in integers(axes, "the list of axes")]
    return transpose(_reversed(undo(x, order), chosen), order)


def _sliced(x: Value, ranges: dict[int, tuple[Extent, Extent, Extent]]) -> Value:
    if not ranges:
        return x
    order = order_of(x)
    starts, ends, steps = map(vector, zip(*ranges.values(), strict=True))
    return transpose(call("Slice", undo(x, order), starts, ends, [order[axis] for axis in ranges], steps), order)


@translates("SLICE", moves=True)
def take_slice(x: Value, begin: Value, size: Value) -> Value:
    axes = zip(range(x.rank), items_of(begin), items_of(size), strict=True)
    return _sliced(x, {axis: (start, _unless_negative(n, start + n, _END), 1) for axis, start, n in axes})


@translates("STRIDED_SLICE", moves=True)
def strided_slice(
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Value:
    """Each entry is one item of a NumPy index, and has one bit in each mask."""
    entries = list(zip(items_of(begin), items_of(end), integers(strides, "the list of strides"), strict=True))
    ranges: dict[int, tuple[Extent, Extent, Extent]] = {}
    dropped: list[int] = []
    added: list[int] = []
    axis = 0
    for index, (start, stop, step) in enumerate(entries):
        if ellipsis_mask >> index & 1:
            axis = x.rank - sum(not new_axis_mask >> later & 1 for later in range(index + 1, len(entries)))
            continue
        if new_axis_mask >> index & 1:
            added.append(axis - len(dropped) + len(added))
            continue
        stop = start + stop if offset else stop
        start = (0 if step > 0 else -1) if begin_mask >> index & 1 else start
        if shrink_axis_mask >> index & 1:
            start = _unless_negative(start, start, start + extents(x)[axis])
            ranges[axis] = start, start + 1, 1
            dropped.append(axis)
        else:
            ranges[axis] = start, (_END if step > 0 else -_END) if end_mask >> index & 1 else stop, step
        axis += 1
    y = _sliced(x, {axis: each for axis, each in ranges.items() if each != (0, _END, 1)})
    return unsqueeze(call("Squeeze", y, dropped) if dropped else y, added)


@translates("TILE", moves=True)
def tile(x: Value, repeats: Value) -> Value:
    return call("Tile", x, cast(repeats, np.int64))


@translates("BROADCAST_TO", moves=True)
def broadcast(x: Value, shape: Value) -> Value:
    return call("Expand", x, cast(shape, np.int64))


@translates("BROADCAST_ARGS")
def broadcast_shapes(a: Value, b: Value) -> Value:
    first, second = items_of(a), items_of(b)
    rank = max(len(first), len(second))
    left, right = (vector([1] * (rank - len(each)) + each) for each in (first, second))
    return cast(where(compare("Equal", left, 1), right, left), a.dtype)


@translates("FILL", moves=True)
def fill(shape: Value, x: Value) -> Value:
    return broadcast(x, shape)


@translates("ZEROS_LIKE")
def zeros_like(x: Value) -> Value:
    return call("Expand", constant(0, x.dtype), call("Shape", x, dtype=np.int64))


@translates("SHAPE", takes_complex=True)
def shape_of(x: Value, *, results: list[Tensor]) -> Value:
    return cast(call("Shape", x, dtype=np.int64), results[0].dtype)


@translates("RANK", takes_complex=True)
def rank_of(x: Value) -> Value:
    return constant(x.rank, np.int32)


@translates("RANGE")
def arange(start: Value, limit: Value, step: Value) -> Value:
    return call("Range", *(reshape(each, []) for each in (start, limit, step)))


@translates("SPACE_TO_BATCH_ND", moves=True)
def space_to_batch(x: Value, block_shape: Value, pads: Value) -> Value:
    blocks, widths = integers(block_shape, "the block's shape"), items_of(pads)
    (_, *lengths), count = extents(x), len(blocks)
    sizes = [(lengths[i] + widths[2 * i] + widths[2 * i + 1]) // block for i, block in enumerate(blocks)]
    rest = lengths[count:]
    y = _padded(x, [0, 0, *widths, *[0, 0] * len(rest)])
    y = reshape(y, [-1, *(n for pair in zip(sizes, blocks, strict=True) for n in pair), *rest])
    inner, outer = range(2, 2 * count + 1, 2), range(1, 2 * count, 2)
    return reshape(transpose(y, [*inner, 0, *outer, *range(2 * count + 1, x.rank + count)]), [-1, *sizes, *rest])


@translates("BATCH_TO_SPACE_ND", moves=True)
def batch_to_space(x: Value, block_shape: Value, crops: Value) -> Value:
    blocks, cuts = integers(block_shape, "the block's shape"), items_of(crops)
    (batch, *lengths), count = extents(x), len(blocks)
    y = reshape(x, [*blocks, batch // math.prod(blocks), *lengths])
    pairs = (axis for i in range(count) for axis in (count + 1 + i, i))
    y = transpose(y, [count, *pairs, *range(2 * count + 1, x.rank + count)])
    sizes = [length * block for length, block in zip(lengths, blocks, strict=False)]
    y = replace(reshape(y, [-1, *sizes, *lengths[count:]]), declared=(None,) * x.rank)
    return _sliced(y, {i + 1: (cuts[2 * i], size - cuts[2 * i + 1], 1) for i, size in enumerate(sizes)})

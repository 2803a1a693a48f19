"""Operators that take or put elements by their indices."""

import numpy as np

from framefit.inference.model.formats.tflite_file.expressions import (
    Value,
    call,
    calls,
    cast,
    compare,
    constant,
    elementwise,
    extents,
    items_of,
    normal_axis,
    reshape,
    take,
    transpose,
    unsqueeze,
    vector,
    where,
)
from framefit.inference.model.formats.tflite_file.records import Tensor
from framefit.inference.model.formats.tflite_file.registry import translates


def _indices(x: Value) -> Value:
    return x if x.dtype in (np.int32, np.int64) else cast(x, np.int32)


@translates("GATHER", moves=True)
def gather(x: Value, indices: Value, *, axis: int = 0, batch_dims: int = 0) -> Value:
    axis, shared = normal_axis(axis, x.rank), batch_dims + indices.rank * (batch_dims < 0)
    if not shared:
        return take(x, _indices(indices), axis)
    # ONNX can share leading axes only with the one right after them.
    shared, added = normal_axis(shared, axis + 1), indices.rank - shared
    moved = transpose(x, [*range(shared), axis, *range(shared, axis), *range(axis + 1, x.rank)])
    y = call("GatherND", moved, unsqueeze(cast(indices, np.int64), [-1]), batch_dims=shared)
    between, after = range(shared + added, axis + added), range(axis + added, x.rank + added - 1)
    return transpose(y, [*range(shared), *between, *range(shared, shared + added), *after])


@translates("EMBEDDING_LOOKUP", moves=True, is_hybrid=True)
def look_up(indices: Value, table: Value) -> Value:
    return take(table, _indices(indices), 0)


@translates("GATHER_ND", moves=True)
def gather_points(x: Value, indices: Value) -> Value:
    return call("GatherND", x, cast(indices, np.int64))


@translates("SCATTER_ND")
def scatter_points(indices: Value, updates: Value, shape: Value) -> Value:
    blank = call("Expand", constant(0, updates.dtype), cast(shape, np.int64))
    return call("ScatterND", blank, cast(indices, np.int64), updates, reduction="add")


@translates("DYNAMIC_UPDATE_SLICE", moves=True)
def update_slice(x: Value, update: Value, begin: Value) -> Value:
    """The start is moved so that all of the update fits."""
    inside = constant(True)
    for axis, (start, whole, length) in enumerate(zip(items_of(begin), extents(x), extents(update), strict=True)):
        if whole == length:
            continue
        first = elementwise("Max", elementwise("Min", vector([start]), vector([whole - length])), 0)
        places = _counting(reshape(vector([whole]), [])) - first
        nearest = elementwise("Max", elementwise("Min", places, vector([length - 1])), 0)
        update = take(update, nearest, axis)
        inside = elementwise("And", inside, unsqueeze(compare("Equal", places, nearest), range(1, x.rank - axis)))
    return call("Where", inside, update, x, dtype=x.dtype)


def _counting(end: Value) -> Value:
    return call("Range", constant(0, end.dtype), end, constant(1, end.dtype))


@translates("ONE_HOT")
def one_hot(indices: Value, depth: Value, on: Value, off: Value, *, axis: int) -> Value:
    """A negative index chooses nothing here, and in ONNX's OneHot it counts from the end."""
    axis = normal_axis(axis, indices.rank + 1)
    classes = unsqueeze(_counting(reshape(cast(depth, indices.dtype), [])), range(1, indices.rank + 1 - axis))
    return where(compare("Equal", unsqueeze(indices, [axis]), classes), on, off)


@translates("TOPK_V2")
def top_k(x: Value, count: Value, *, results: list[Tensor]) -> list[Value]:
    values, places = calls("TopK", x, reshape(cast(count, np.int64), [1]), dtypes=[x.dtype, np.int64])
    return [values, cast(places, results[1].dtype)]


@translates("WHERE")
def true_places(x: Value) -> Value:
    return transpose(call("NonZero", x, dtype=np.int64), (1, 0))


@translates("REVERSE_SEQUENCE", moves=True)
def reverse_sequence(x: Value, lengths: Value, *, seq_dim: int = 0, batch_dim: int = 0) -> Value:
    order = [batch_dim, seq_dim, *(axis for axis in range(x.rank) if axis not in (batch_dim, seq_dim))]
    y = call("ReverseSequence", transpose(x, order), cast(lengths, np.int64), batch_axis=0, time_axis=1)
    return transpose(y, np.argsort(order).tolist())

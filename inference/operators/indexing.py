"""Gathering and scattering by computed indices."""

import math
from collections.abc import Sequence

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table
from framefit.inference.graph import ordering
from framefit.inference.graph.counts import fixed_shape
from framefit.inference.graph.movement import cast, expand, gather, iota, normalize_axis, part, reshape
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.model.onnx_types import numpy_type
from framefit.inference.operators.elementwise import where
from framefit.inference.operators.registry import Static, integers, one_of, operator

_REDUCTIONS = {"none": None, "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum", "mean": "add"}


def flat_index(coordinates: Sequence[Value], extents: Sequence[int]) -> Value:
    total = constant(0, np.int64)
    for index, (coordinate, extent) in enumerate(zip(coordinates, extents, strict=True)):
        total = coordinate if index == 0 else total * extent + coordinate
    return total


def _in_range(indices: Value, extent: int) -> Value:
    """Negative indices count from the end. Looking them up treats one out of range just as Gather does."""
    return gather(iota(extent), indices, 0)


def _element_places(x: Value, indices: Value, axis: int) -> Value:
    if indices.rank != x.rank or any(
        n > m for a, (n, m) in enumerate(zip(indices.shape, x.shape, strict=True)) if a != axis
    ):
        raise ModelError(f"the indices {indices} do not fit {x}")
    coordinates = [
        _in_range(indices, x.shape[a]) if a == axis else iota(n, a, x.rank) for a, n in enumerate(indices.shape)
    ]
    return flat_index(coordinates, fixed_shape(x))


def _row_places(x: Value, indices: Value, batch_axes: int = 0) -> tuple[Value, Value]:
    """The data as rows, and the row that each tuple of indices names."""
    last = indices.rank - 1
    depth = batch_axes + indices.shape[last]
    if depth > x.rank or indices.shape[:batch_axes] != x.shape[:batch_axes]:
        raise ModelError(f"the indices {indices} do not fit {x}")
    coordinates = [iota(x.shape[axis], axis, last) for axis in range(batch_axes)]
    coordinates += [
        _in_range(part(indices, last, axis - batch_axes), x.shape[axis]) for axis in range(batch_axes, depth)
    ]
    rows = reshape(x, (math.prod(x.shape[:depth]), math.prod(x.shape[depth:])))
    return rows, expand(flat_index(coordinates, x.shape[:depth]), indices.shape[:last])


@operator("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return gather(reshape(x, (x.size,)), _element_places(x, indices, normalize_axis(axis, x.rank)), 0)


@operator("GatherND")
def gather_rows(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    rows, places = _row_places(x, indices, batch_dims)
    return reshape(gather(rows, places, 0), places.shape + x.shape[batch_dims + indices.shape[-1] :])


def scatter_rows(rows: Value, places: Value, updates: Value, reduction: str) -> Value:
    one_of("reduction", reduction, *_REDUCTIONS)
    if rows.dtype == bool:
        function = {"add": "max", "mul": "min"}.get(reduction, reduction)
        return cast(scatter_rows(cast(rows, np.int32), places, cast(updates, np.int32), function), bool)
    places, updates = reshape(places, (places.size,)), reshape(updates, (places.size, rows.shape[1]))
    if reduction != "mean":
        return ordering.scatter(rows, places, updates, _REDUCTIONS[reduction])
    dtype = np.promote_types(rows.dtype, np.float32 if rows.dtype.kind == "f" else np.int32)
    total = ordering.scatter(cast(rows, dtype), places, cast(updates, dtype), "add")
    ones = (expand(constant(1, dtype), (count, 1)) for count in (rows.shape[0], places.size))
    counts = ordering.scatter(next(ones), places, next(ones), "add")
    if dtype.kind == "i":  # Integers round down.
        total = where(total < 0, total - counts + 1, total)
    return cast(total / counts, rows.dtype)


@operator("ScatterElements")
def scatter_elements(x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none") -> Value:
    places = _element_places(x, indices, normalize_axis(axis, x.rank))
    return reshape(scatter_rows(reshape(x, (x.size, 1)), places, updates, reduction), x.shape)


@operator("ScatterND")
def scatter_slices(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    return reshape(scatter_rows(*_row_places(x, indices), updates, reduction), x.shape)


@operator("TensorScatter")
def write_into_cache(
    cache: Value, update: Value, starts: Value | None = None, *, axis: int = -2, mode: str = "linear"
) -> Value:
    one_of("mode", mode, "linear", "circular")
    axis = normalize_axis(axis, cache.rank)
    extent, length = cache.shape[axis], update.shape[axis]
    place = iota(extent, axis, cache.rank) - (0 if starts is None else reshape(starts, (-1, *[1] * (cache.rank - 1))))
    if mode == "circular":
        place = call("remainder", call("remainder", place, extent) + extent, extent)
    inside = (place > -1) & (place < length)
    return where(inside, gather_elements(update, expand(where(inside, place, 0), cache.shape), axis=axis), cache)


@operator("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    step = iota(x.shape[time_axis], time_axis, x.rank)
    lengths = reshape(cast(lengths, np.int64), [-1 if axis == batch_axis else 1 for axis in range(x.rank)])
    return gather_elements(x, expand(where(step < lengths, lengths - 1 - step, step), x.shape), axis=time_axis)


@operator("OneHot")
def one_hot(indices: Value, depth: Static, values: Value, *, axis: int = -1) -> Value:
    axis, extent = normalize_axis(axis, indices.rank + 1), integers(depth)[0]
    places = reshape(cast(indices, np.int64), (*indices.shape[:axis], 1, *indices.shape[axis:]))
    places = where(places < 0, places + extent, places)
    return where(call("equal", places, iota(extent, axis, places.rank)), part(values, 0, 1), part(values, 0, 0))


@operator("Trilu")
def triangle(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    above = iota(x.shape[-1], 1, 2) - iota(x.shape[-2], 0, 2) - (0 if k is None else reshape(k, ()))
    return where(above < 0 if upper else above > 0, 0, x)


@operator("EyeLike")
def eye_like(x: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    rows, columns = fixed_shape(x)
    check_table(rows, columns)
    return constant(np.eye(rows, columns, k), x.dtype if dtype is None else numpy_type(dtype))

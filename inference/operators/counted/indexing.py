"""Gathering from counted rows, and scattering them."""

from collections.abc import Sequence

import numpy as np

from framefit.inference.graph.counts import bare, clamped, filled, real_shape, shaped
from framefit.inference.graph.lengths import Length, holding
from framefit.inference.graph.movement import normalize_axis, pad
from framefit.inference.graph.value import NeedsValue, Value, constant
from framefit.inference.operators import indexing as ordinary
from framefit.inference.operators.counted.dispatch import counted_form
from framefit.inference.operators.counted.shape import require_same
from framefit.inference.operators.shape import gather as ordinary_gather


def _inside(indices: Value, extents: Sequence[Length]) -> Value:
    return clamped(bare(indices), holding(extents) if len(extents) > 1 else extents[0].value)


def _to_read(indices: Value, extents: Sequence[Length]) -> Value:
    return bare(indices) if all(each.is_fixed for each in extents) else _inside(indices, extents)


def _to_write(indices: Value, extents: Sequence[Length], spare: int) -> Value:
    """Those past their count name a spare row."""
    places = shaped(_inside(indices, extents), real_shape(indices))
    return filled(places, constant([spare] + [0] * (len(extents) - 1), np.int64))


def _depth(indices: Value) -> int:
    if not real_shape(indices)[-1].is_fixed:
        raise NeedsValue(indices, "how many axes it indexes depends on data")
    return indices.shape[-1]


@counted_form(ordinary_gather)
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value | None:
    if x.count is None and indices.count is None:
        return None
    axis, shape = normalize_axis(axis, x.rank), real_shape(x)
    result = ordinary_gather(bare(x), _to_read(indices, [shape[axis]]), axis=axis)
    return shaped(result, [*shape[:axis], *real_shape(indices), *shape[axis + 1 :]])


@counted_form(ordinary.gather_elements)
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    places = _to_read(indices, [real_shape(x)[normalize_axis(axis, x.rank)]])
    return shaped(ordinary.gather_elements(bare(x), places, axis=axis), real_shape(indices))


@counted_form(ordinary.gather_rows)
def gather_rows(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    shape, depth = real_shape(x), batch_dims + _depth(indices)
    require_same(x, shape[:batch_dims], real_shape(indices)[:batch_dims])
    result = ordinary.gather_rows(bare(x), _to_read(indices, shape[batch_dims:depth]), batch_dims=batch_dims)
    return shaped(result, real_shape(indices)[:-1] + shape[depth:])


@counted_form(ordinary.scatter_elements)
def scatter_elements(x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none") -> Value:
    axis, shape = normalize_axis(axis, x.rank), real_shape(x)
    require_same(x, real_shape(indices), real_shape(updates))
    places, data = _to_write(indices, [shape[axis]], x.shape[axis]), pad(bare(x), {axis: (0, 1)})
    return shaped(ordinary.scatter_elements(data, places, bare(updates), axis=axis, reduction=reduction), shape)


@counted_form(ordinary.scatter_slices)
def scatter_slices(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    shape, depth = real_shape(x), _depth(indices)
    require_same(x, real_shape(indices)[:-1] + shape[depth:], real_shape(updates))
    places, data = _to_write(indices, shape[:depth], x.shape[0]), pad(bare(x), {0: (0, 1)})
    return shaped(ordinary.scatter_slices(data, places, bare(updates), reduction=reduction), shape)

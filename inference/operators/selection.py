"""Operators that pick elements by their values. The length of some results depends on data."""

import math

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.graph.counts import (
    bare,
    filled,
    look_up,
    real_shape,
    reshaped,
    room,
    shaped,
    true_places,
    with_length,
)
from framefit.inference.graph.lengths import product
from framefit.inference.graph.movement import (
    cast,
    concat,
    expand,
    gather,
    iota,
    normalize_axis,
    pad,
    part,
    reshape,
    stack,
    take_ranges,
)
from framefit.inference.graph.ordering import Argsort, Suppress, argsort, partition
from framefit.inference.graph.reductions import reduce
from framefit.inference.graph.value import NeedsValue, Value, apply, call, constant
from framefit.inference.operators.elementwise import where
from framefit.inference.operators.indexing import gather_elements
from framefit.inference.operators.registry import Static, integers, known, lengths, operator

_SHORTEST_PIECE = 8


def _place_of(function: str, x: Value, axis: int, last: int) -> Value:
    best = call("equal", x, reduce(function, x, [axis]))
    best = best | call("isnan", x) if x.dtype.kind == "f" else best
    places = where(best, iota(x.shape[axis], axis, x.rank, np.int32), 0 if last else x.shape[axis] - 1)
    return cast(reduce("maximum" if last else "minimum", places, [axis]), np.int64)


def arg_max(x: Value, axis: int) -> Value:
    return part(_place_of("maximum", x, axis, 0), axis, 0)


def _arg_reduction(name: str, function: str) -> None:
    @operator(name)
    def lower(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
        axis = normalize_axis(axis, x.rank)
        places = _place_of(function, x, axis, select_last_index)
        return places if keepdims else part(places, axis, 0)


_arg_reduction("ArgMax", "maximum")
_arg_reduction("ArgMin", "minimum")


@operator("Hardmax")
def hardmax(x: Value, *, axis: int = -1) -> Value:
    axis = normalize_axis(axis, x.rank)
    return cast(call("equal", _place_of("maximum", x, axis, 0), iota(x.shape[axis], axis, x.rank)), x.dtype)


@operator("TopK")
def top_k(x: Value, k: Static, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Value, Value]:
    """The result is always sorted, which `sorted=0` allows."""
    axis, count = normalize_axis(axis, x.rank), integers(k)[0]
    if not 0 <= count <= x.shape[axis]:
        raise ModelError(f"k is {count}, and axis {axis} of {x} is not that long")
    piece = math.isqrt(x.shape[axis] // max(1, count))
    if largest and x.dtype.kind == "f" and x.size and count and piece >= _SHORTEST_PIECE:
        places = _largest_by_pieces(x, axis, count, piece)
    else:
        places = argsort(x, axis, bool(largest), count)
    return gather_elements(x, places, axis=axis), places


def _largest_by_pieces(x: Value, axis: int, count: int, piece: int) -> Value:
    """The largest `count` lie in the `count` pieces with the largest maxima, so only those need sorting."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    x = pad(x, {axis: (0, -x.shape[axis] % piece)}, fill=constant(-np.inf, x.dtype))
    maxima = reduce("maximum", reshape(x, (*before, -1, piece, *after)), [axis + 1])
    best = argsort(maxima, axis, True, count)
    # They go in their own order, so that the first of equals wins.
    best = gather_elements(best, argsort(best, axis), axis=axis)
    places = reshape(best * piece + iota(piece, axis + 1, best.rank), (*before, -1, *after))
    return gather_elements(places, argsort(gather_elements(x, places, axis=axis), axis, True, count), axis=axis)


def _coordinates(places: Value, extents: tuple[int, ...]) -> list[Value]:
    return [
        call("remainder", places / max(1, math.prod(extents[axis + 1 :])), max(1, n)) for axis, n in enumerate(extents)
    ]


@operator("NonZero")
def nonzero(x: Value) -> Value:
    places, count = true_places(x)
    return with_length(stack(_coordinates(places, x.shape or (1,)), 0), 1, count)


@operator("Compress")
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    if axis is None:
        x, axis = reshape(x, (x.size,)) if x.count is None else reshaped(x, [product(real_shape(x))]), 0
    axis, shape, (given,) = normalize_axis(axis, x.rank), real_shape(x), real_shape(condition)
    used = given.at_most(shape[axis])
    places, shape[axis] = true_places(condition if used == given else with_length(condition, 0, used))
    places = bare(with_length(places, 0, shape[axis]))
    return shaped((look_up if room(used) > x.shape[axis] else gather)(bare(x), places, axis), shape)


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Value,
    scores: Value,
    most: Static = (0,),
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    batch, classes, candidates = scores.shape
    if boxes.shape != (batch, candidates, 4):
        raise ModelError(f"the boxes {boxes} do not fit the scores {scores}")
    if real_shape(boxes)[:2] != real_shape(scores)[::2] or not real_shape(boxes)[2].is_fixed:
        raise NeedsValue(boxes, "its boxes and its scores have different lengths that depend on data")
    (limit,) = lengths(most) or lengths((0,))
    boxes, scores = filled(boxes, 0), filled(scores, np.nan)
    kept, rows = min(max(0, limit.high), candidates), batch * classes
    if not kept * rows:
        return constant(np.empty((0, 3), np.int64))
    first, second = take_ranges(boxes, {2: range(2)}), take_ranges(boxes, {2: range(2, 4)})
    if center_point_box:
        first, second = first - second * 0.5, first + second * 0.5
    corners = concat([call("minimum", first, second), call("maximum", first, second)], 2)

    # Few boxes pass as a rule, and only those are sorted.
    scores = reshape(scores, (rows, candidates))
    passes = cast(
        ~call("isnan", scores) if score_threshold is None else scores > reshape(score_threshold, ()), np.int32
    )
    eligible = reshape(reduce("add", passes, [1]), (rows,))
    order = apply(Argsort(True, candidates), [scores, partition(passes, whole=False), eligible], scores.shape, np.int64)
    overlap = constant(0, boxes.dtype) if iou_threshold is None else reshape(iou_threshold, ())
    chosen = apply(Suppress(kept), [corners, order, eligible, overlap], (rows, kept), np.int64)

    labels = [expand(iota(n, axis, 3), (batch, classes, kept)) for axis, n in enumerate((batch, classes))]
    table = stack([reshape(each, (-1,)) for each in (*labels, call("maximum", chosen, 0))], 1)
    places, count = true_places(chosen > -1 if limit.is_fixed else (chosen > -1) & (iota(kept) < limit.value))
    return gather(table, with_length(places, 0, count), 0)


@operator("Unique")
def unique(x: Value, *, axis: int | None = None, sorted: int = 1) -> list[Value]:
    data = known(x, "Unique has no GPU kernel")
    data, axis = (data.reshape(-1), 0) if axis is None else (data, axis)
    values, first, inverse, counts = np.unique(data, True, True, True, axis)
    order = np.arange(len(first)) if sorted else np.argsort(first)
    indices = (first[order], np.argsort(order)[inverse.reshape(-1)], counts[order])
    return [constant(values.take(order, axis)), *(constant(each, np.int64) for each in indices)]

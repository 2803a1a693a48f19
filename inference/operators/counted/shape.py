"""Reading a shape that depends on data, making a value of one, and rearranging counted rows."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.limits import MOST_ELEMENTS
from framefit.inference.graph import movement
from framefit.inference.graph.counts import bare, filled, look_up, real_shape, reshaped, room, shaped
from framefit.inference.graph.lengths import Length, combine, fixed, holding, product
from framefit.inference.graph.movement import cast, iota, normalize_axes, normalize_axis, reshape, take_ranges
from framefit.inference.graph.value import NeedsValue, Value, call
from framefit.inference.operators import shape as ordinary
from framefit.inference.operators.counted.dispatch import counted_form
from framefit.inference.operators.registry import Static, as_value, integers, known, lengths


def require_same(x: Value, first: Sequence[Length], second: Sequence[Length]) -> None:
    if list(first) != list(second):
        raise NeedsValue(x, "it needs two lengths to be the same, and each depends on data in its own way")


@counted_form(ordinary.shape_of)
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return holding(real_shape(x)[start:end])


@counted_form(ordinary.size_of)
def size_of(x: Value) -> Value:
    return reshape(holding([product(real_shape(x))]), ())


@counted_form(ordinary.constant_of_shape)
def constant_of_shape(shape: Static, *, value: Array | None = None) -> Value:
    wanted = lengths(shape)
    return shaped(ordinary.constant_of_shape([room(each) for each in wanted], value=value), wanted)


@counted_form(ordinary.number_range)
def number_range(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value | None:
    if any(each.array is not None and each.array.item() % 1 for each in (start, limit, delta)):
        return None
    (first,), (last,), step = lengths(start), lengths(limit), int(known(delta).item())
    count = steps_between(first, last, step)
    return shaped(cast(iota(room(count)) * step + first.value, start.dtype), [count])


def steps_between(first: Length, last: Length, step: int) -> Length:
    return ((last - first if step > 0 else first - last).at_least(0) + (abs(step) - 1)) // abs(step)


@counted_form(ordinary.expand)
def expand(x: Value, shape: Static) -> Value:
    pairs = list(itertools.zip_longest(real_shape(x)[::-1], lengths(shape)[::-1], fillvalue=fixed(1)))[::-1]
    for own, wanted in pairs:
        if fixed(1) not in (own, wanted):
            require_same(x, [own], [wanted])
    full = [wanted if own == fixed(1) else own for own, wanted in pairs]
    return shaped(movement.expand(bare(x), [room(each) for each in full]), full)


@counted_form(ordinary.tile)
def tile(x: Value, repeats: Static) -> Value:
    pairs, result = list(zip(real_shape(x), lengths(repeats), strict=True)), bare(x)
    for axis, (own, times) in enumerate(pairs):
        if times != fixed(1):
            result = look_up(result, call("remainder", iota(room(own * times)), own.at_least(1).value), axis)
    return shaped(result, [own * times for own, times in pairs])


@counted_form(ordinary.reshape_to)
def reshape_to(x: Value, shape: Static, *, allowzero: int = 0) -> Value | None:
    if x.count is None:
        return None
    own, wanted = real_shape(x), lengths(shape)
    if not allowzero:  # Then 0 stands for the extent that the axis has.
        wanted = [own[axis] if n == fixed(0) and axis < x.rank else n for axis, n in enumerate(wanted)]
        for given, n in zip(own, wanted, strict=False):
            if n.low == 0 and fixed(-1) in wanted:
                require_same(x, [given], [n])
    if wanted.count(fixed(-1)) == 1:
        wanted[wanted.index(fixed(-1))] = _left_over(x, [each for each in wanted if each != fixed(-1)])
    else:
        require_same(x, [product(own)], [product(wanted)])
    return reshaped(x, wanted) if min((each.low for each in wanted), default=0) >= 0 else None


def _left_over(x: Value, others: list[Length]) -> Length:
    """The extent that -1 stands for."""
    own = real_shape(x)
    for shared in [each for each in others if not each.is_fixed and each in own][:1]:
        own.remove(shared)
        others.remove(shared)
    have, taken = (product([each for each in group if each.is_fixed]).low for group in (own, others))
    common = math.gcd(have, taken)
    above = product([fixed(have // common), *(each for each in own if not each.is_fixed)])
    below = product([fixed(taken // common), *(each for each in others if not each.is_fixed)])
    require_same(x, [above // below * below], [above])
    return above // below


@counted_form(ordinary.flatten)
def flatten(x: Value, *, axis: int = 1) -> Value | None:
    axis, own = axis if axis == x.rank else normalize_axis(axis, x.rank), real_shape(x)
    return None if x.count is None else reshaped(x, [product(own[:axis]), product(own[axis:])])


@counted_form(ordinary.concat)
def concat(*parts: Value, axis: int) -> Value | None:
    if all(each.count is None for each in parts):
        return None
    axis, shapes = normalize_axis(axis, parts[0].rank), [real_shape(each) for each in parts]
    sizes = [each.pop(axis) for each in shapes]
    for shape in shapes:
        require_same(parts[0], shapes[0], shape)
    ends, joined = list(itertools.accumulate(sizes)), movement.concat([bare(each) for each in parts], axis)
    if not all(each.is_fixed for each in sizes[:-1]):  # Each part moves up over the spare room of those before it.
        source = place = iota(room(ends[-1]))
        for each, size, end in zip(parts[:-1], sizes, ends, strict=False):
            if not size.is_fixed:
                source = source + call("where", place < end.value, 0, each.shape[axis] - size.value)
        joined = look_up(joined, source, axis)
    return shaped(joined, [*shapes[0][:axis], ends[-1], *shapes[0][axis:]])


def _run_of(x: Value, axis: int, first: Length, count: Length, step: int = 1) -> Value:
    if first.is_fixed and step > 0:
        return take_ranges(x, {axis: range(x.shape[axis])[first.low :: step][: room(count)]})
    return look_up(x, iota(room(count)) * step + first.value, axis)


@counted_form(ordinary.slice_axes)
def slice_axes(
    x: Value, starts: Static, ends: Static, axes: Static | None = None, steps: Static | None = None
) -> Value:
    shape, result = real_shape(x), bare(x)
    for axis, first, count, step in slice_runs(real_shape(x), starts, ends, axes, steps):
        shape[axis], result = count, _run_of(result, axis, first, count, step)
    return shaped(result, shape)


def slice_runs(
    shape: Sequence[Length], starts: Static, ends: Static, axes: Static | None, steps: Static | None
) -> Iterator[tuple[int, Length, Length, int]]:
    """Each axis that a Slice cuts, with the first place that it takes, how many it takes, and their step."""
    firsts = lengths(starts)
    chosen = normalize_axes(range(len(firsts)) if axes is None else integers(axes), len(shape))
    strides = [1] * len(firsts) if steps is None else np.clip(integers(steps), -MOST_ELEMENTS, MOST_ELEMENTS).tolist()
    for axis, start, end, step in zip(chosen, firsts, lengths(ends), strides, strict=True):
        most = shape[axis] - int(step < 0)
        first = _from_start(start, shape[axis]).at_least(0).at_most(most)
        last = _from_start(end, shape[axis]).at_least(-int(step < 0)).at_most(most)
        yield axis, first, steps_between(first, last, step), step


def _from_start(place: Length, extent: Length) -> Length:
    place = place.at_least(-2 * MOST_ELEMENTS).at_most(MOST_ELEMENTS)
    return combine("where", combine("less", place, 0), place + extent, place)


@counted_form(ordinary.split_into)
def split_into(x: Value, split: Static | None = None, *, axis: int = 0, **_: int) -> list[Value] | None:
    if split is None or any(each.low < 0 for each in lengths(split)):
        return None
    axis, shape, sizes = normalize_axis(axis, x.rank), real_shape(x), lengths(split)
    edges = list(itertools.accumulate(sizes, initial=fixed(0)))
    require_same(x, edges[-1:], [shape[axis]])
    return [
        shaped(_run_of(bare(x), axis, first, size), [*shape[:axis], size, *shape[axis + 1 :]])
        for first, size in zip(edges, sizes, strict=False)
    ]


@counted_form(ordinary.pad)
def pad(
    x: Value, pads: Static, value: Value | float = 0.0, axes: Static | None = None, *, mode: str = "constant"
) -> Value | None:
    chosen, widths = normalize_axes(range(x.rank) if axes is None else integers(axes), x.rank), lengths(pads)
    if mode != "constant" or len(widths) != 2 * len(chosen):
        return None
    fill = reshape(as_value(value, x), ())
    shape, result = real_shape(x), filled(x, fill)
    for axis, before, after in zip(chosen, widths, widths[len(chosen) :], strict=False):
        shape[axis] = (shape[axis] + before + after).at_least(0)
        # A row of the fill at each end serves for every place beyond it.
        if not before.is_fixed or before.low < 0:
            edged = movement.pad(result, {axis: (1, 1)}, fill=fill)
            result = look_up(edged, iota(room(shape[axis])) + 1 - before.value, axis)
        else:
            spare = room(shape[axis]) - result.shape[axis] - before.low
            result = movement.pad(result, {axis: (before.low, max(0, spare))}, fill=fill)
    return shaped(result, shape)

"""Reading the true shape of a padded value, making a value of one, and rearranging."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.graph import movement
from framefit.inference.graph.caches import appended
from framefit.inference.graph.counts import look_up
from framefit.inference.graph.lengths import Length, fixed, holding, product
from framefit.inference.graph.movement import cast, iota, normalize_axes, normalize_axis, reshape, take_ranges
from framefit.inference.graph.padded import broadcast, filled, fitted, held, reshaped, rooms, stretched, true_shape
from framefit.inference.graph.value import NeedsValue, Value, call
from framefit.inference.operators.counted.shape import slice_runs, steps_between
from framefit.inference.operators.registry import Static, as_value, integers, known, lengths
from framefit.inference.operators.sized.dispatch import Node, require_fixed, require_fixed_axes, sized_form


@sized_form("Shape")
def shape_of(node: Node, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return holding(true_shape(x)[start:end])


@sized_form("Size")
def size_of(node: Node, x: Value) -> Value:
    return reshape(holding([product(true_shape(x))]), ())


def _extents(node: Node, shape: Sequence[Length]) -> list[Length]:
    for each in shape:
        node.sizes.require(lambda n: n >= 0, "an axis cannot have the length {}", each)
    return [each.at_least(0) for each in shape]


@sized_form("ConstantOfShape")
def constant_of_shape(node: Node, shape: Static, *, value: Array | None = None) -> Value:
    wanted = _extents(node, lengths(shape))
    return node.result(node.plain(rooms(wanted), value=value)[0], wanted)


@sized_form("Range")
def number_range(node: Node, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    if any(each.array is not None and each.array.item() % 1 for each in (start, limit, delta)):
        raise NeedsValue(limit, "its ends and its step must be whole numbers")
    (first,), (last,), step = lengths(start), lengths(limit), int(known(delta).item())
    (count,) = _extents(node, [steps_between(first, last, step)])
    return node.result(cast(iota(count.high) * step + node.sizes.value(first), start.dtype), [count])


@sized_form("Expand")
def expand(node: Node, x: Value, shape: Static) -> Value:
    full = broadcast(node.sizes, [_extents(node, lengths(shape)), true_shape(x)])
    return node.result(movement.expand(stretched(node.sizes, x, full), rooms(full)), full)


@sized_form("Tile")
def tile(node: Node, x: Value, repeats: Static) -> Value:
    pairs, result = list(zip(true_shape(x), _extents(node, lengths(repeats)), strict=True)), held(x)
    for axis, (own, times) in enumerate(pairs):
        if times.key != 1:
            places, period = iota((own * times).high), node.sizes.value(own.at_least(1))
            result = look_up(result, places - places / period * period, axis)
    return node.result(result, [own * times for own, times in pairs])


@sized_form("Reshape")
def reshape_to(node: Node, x: Value, shape: Static, *, allowzero: int = 0) -> Value:
    own, wanted = true_shape(x), lengths(shape)
    for axis, (had, given) in enumerate(zip(own, wanted, strict=False) if not allowzero else ()):
        if given.key == 0:  # It stands for the length that the axis has.
            wanted[axis] = had
        elif given != had:
            node.sizes.require(lambda a, b: (a != 0) | (b == 0), "a length of {} would stand for {}", given, had)
    others = _extents(node, [each for each in wanted if each.key != -1])
    if len(others) == len(wanted):
        node.sizes.require(np.equal, "{} elements cannot be reshaped to {}", product(own), product(wanted))
        return reshaped(node.sizes, x, others)
    if len(others) < len(wanted) - 1:
        raise ModelError("only one extent can be -1")
    rest = list(others)
    for shared in others:
        if not shared.is_fixed and shared in own:
            own.remove(shared)
            rest.remove(shared)
    have, taken = product(own), product(rest)
    divides = "{} elements cannot be parted in rows of {}"
    node.sizes.require(lambda a, b: (b > 0) & (a % np.maximum(b, 1) == 0), divides, have, taken)
    others.insert(wanted.index(fixed(-1)), have // taken.at_least(1))
    return reshaped(node.sizes, x, others)


@sized_form("Flatten")
def flatten(node: Node, x: Value, *, axis: int = 1) -> Value:
    axis, own = axis if axis == x.rank else normalize_axis(axis, x.rank), true_shape(x)
    return reshaped(node.sizes, x, [product(own[:axis]), product(own[axis:])])


@sized_form("Squeeze")
def squeeze(node: Node, x: Value, axes: Static | None = None) -> Value:
    dropped, own = normalize_axes([] if axes is None else integers(axes), x.rank), true_shape(x)
    if not dropped:
        raise NeedsValue(x, "it has no axes, so the rank of its result depends on which lengths are 1")
    for axis in dropped:
        own[axis] = node.sizes.agreed(own[axis], fixed(1))
    return node.result(node.plain(fitted(x, own), dropped)[0], [n for a, n in enumerate(own) if a not in dropped])


@sized_form("Unsqueeze")
def unsqueeze(node: Node, x: Value, axes: Static) -> Value:
    (result,) = node.plain(x, integers(axes))
    added, own = normalize_axes(integers(axes), result.rank), iter(true_shape(x))
    return node.result(result, [fixed(1) if axis in added else next(own) for axis in range(result.rank)])


@sized_form("Transpose")
def transpose(node: Node, x: Value, *, perm: Sequence[int] | None = None) -> Value:
    order, own = range(x.rank)[::-1] if perm is None else perm, true_shape(x)
    return node.result(node.plain(x, perm=order)[0], [own[axis] for axis in order])


@sized_form("Concat")
def concat(node: Node, *parts: Value, axis: int) -> Value:
    axis, shapes, sizes = normalize_axis(axis, parts[0].rank), [true_shape(each) for each in parts], node.sizes
    along = [each.pop(axis) for each in shapes]
    across = [functools.reduce(sizes.agreed, each) for each in zip(*shapes, strict=True)]
    ends = list(itertools.accumulate(along))
    if len(parts) == 2 and not along[0].is_fixed and all(each.size for each in parts):
        return appended(sizes, parts[0], parts[1], axis, [*across[:axis], ends[-1], *across[axis:]])
    ready = [fitted(x, [*across[:axis], n, *across[axis:]]) for x, n in zip(parts, along, strict=True)]
    joined = movement.concat(ready, axis)
    if not all(each.is_fixed for each in along[:-1]):  # Each part moves up over the spare room of those before it.
        source = place = iota(ends[-1].high)
        for length, end in zip(along[:-1], ends, strict=False):
            if not length.is_fixed:
                source = source + call("where", place < sizes.value(end), 0, length.high - sizes.value(length))
        joined = look_up(joined, source, axis)
    return node.result(joined, [*across[:axis], ends[-1], *across[axis:]])


@sized_form("Split")
def split(node: Node, x: Value, *rest: Any, axis: int = 0, **attributes: Any) -> list[Value]:
    require_fixed(*rest)
    require_fixed_axes(x, [axis := normalize_axis(axis, x.rank)])
    own, parts = true_shape(x), node.plain(x, *rest, axis=axis, **attributes)
    return [node.result(each, [*own[:axis], fixed(each.shape[axis]), *own[axis + 1 :]]) for each in parts]


@sized_form("Slice")
def slice_axes(
    node: Node, x: Value, starts: Static, ends: Static, axes: Static | None = None, steps: Static | None = None
) -> Value:
    shape, result = true_shape(x), held(x)
    for axis, first, count, step in slice_runs(true_shape(x), starts, ends, axes, steps):
        (shape[axis],) = _extents(node, [count])
        if first.is_fixed and step > 0:
            result = take_ranges(result, {axis: range(x.shape[axis])[first.low :: step][: shape[axis].high]})
        else:
            result = look_up(result, iota(shape[axis].high) * step + node.sizes.value(first), axis)
    return node.result(result, shape)


@sized_form("Pad")
def pad(
    node: Node,
    x: Value,
    pads: Static,
    value: Value | float = 0.0,
    axes: Static | None = None,
    *,
    mode: str = "constant",
) -> Value:
    require_fixed(value)
    chosen, widths = normalize_axes(range(x.rank) if axes is None else integers(axes), x.rank), integers(pads)
    pairs = {
        a: pair for a, *pair in zip(chosen, widths[: len(chosen)], widths[len(chosen) :], strict=True) if any(pair)
    }
    require_fixed_axes(x, [axis for axis, pair in pairs.items() if mode != "constant" or min(pair) < 0])
    data = filled(node.sizes, x, pairs, reshape(as_value(value, x), ()))
    shape = [length + sum(pairs.get(axis, ())) for axis, length in enumerate(true_shape(x))]
    return node.result(node.plain(data, pads, value, axes, mode=mode)[0], shape)

"""Values with room for their largest shape, of which a run uses the start of each axis.

The spare room may hold anything, NaN included. An operator that works along such an axis first fills it with a number
that changes nothing.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from framefit.inference.base.arrays import Shape
from framefit.inference.graph.counts import look_up
from framefit.inference.graph.lengths import Length, combine, fixed, product
from framefit.inference.graph.movement import Reshape, iota, pad, reshape
from framefit.inference.graph.sizes import Sizes, are_few
from framefit.inference.graph.value import Value, call, constant


class Padded(Value):
    """A node's result with its true shape. Operators are given what it holds, so it is never part of a graph."""

    def __init__(self, held: Value, extents: Sequence[Length]) -> None:
        super().__init__(held.shape, held.dtype, Reshape(held.shape), (held,))
        self.extents = tuple(extents)


def true_shape(x: Value) -> list[Length]:
    return list(x.extents) if isinstance(x, Padded) else [fixed(extent) for extent in x.shape]


def held(x: Value) -> Value:
    return x.inputs[0] if isinstance(x, Padded) else x


def rooms(shape: Iterable[Length]) -> Shape:
    return tuple(each.high for each in shape)


def fitted(x: Value, shape: Sequence[Length]) -> Value:
    """What a value holds, with the spare room cut or widened to that of a shape."""
    return pad(held(x), {axis: (0, room - x.shape[axis]) for axis, room in enumerate(rooms(shape))})


def padded(sizes: Sizes, x: Value, shape: Sequence[Length]) -> Value:
    """The start of each axis of a value."""
    x = fitted(x, shape)
    if all(each.is_fixed for each in shape):
        return x
    _limit(sizes, x, shape)
    return Padded(x, shape)


def _limit(sizes: Sizes, x: Value, shape: Sequence[Length]) -> None:
    if not x.origin and x.array is None:  # An older value has other users, which may read more of it.
        sizes.limits.setdefault(x, {axis: each for axis, each in enumerate(shape) if not each.is_fixed})


def filled(sizes: Sizes, x: Value, axes: Iterable[int], fill: Value | float) -> Value:
    """What a value holds, with `fill` in the spare room of some axes."""
    shape, result = true_shape(x), held(x)
    for axis in axes:
        if not shape[axis].is_fixed:
            result = call("where", sizes.mask(shape[axis], x.shape[axis], x.rank - 1 - axis), result, fill)
            shape[axis] = fixed(x.shape[axis])
    if result is not held(x):
        _limit(sizes, result, shape)
    return result


def reshaped(sizes: Sizes, x: Value, shape: Sequence[Length]) -> Value:
    """The real elements in another shape, which has as many in every run."""
    own, extents = true_shape(x), rooms(shape)
    if x.size == 0 or 0 in extents:
        return padded(sizes, constant(np.zeros(extents, x.dtype)), shape)
    before, after, total = _runs(own), _runs(shape), product(own)
    if [room for _, room in before] == [room for _, room in after] and all(
        a == b or sizes.always(lambda a, b, total: (a == b) | (total == 0), a, b, total)
        for (a, _), (b, _) in zip(before, after, strict=True)
    ):
        return padded(sizes, reshape(held(x), extents), shape)

    # The elements move, in rows that both shapes keep whole.
    row = math.gcd(fixed_end(own), fixed_end(shape))
    before, after = ([*runs[:-1], (runs[-1][0] // row, runs[-1][1] // row)] for runs in (before, after))
    place = constant(0, np.int64)
    for axis, (length, room) in enumerate(after):
        place = iota(room, axis, len(after)) + (place * sizes.value(length) if axis else 0)
    source, stride = constant(0, np.int64), 1
    for length, room in before[:0:-1]:
        divisor = sizes.value(length.at_least(1))
        rest = place / divisor
        source, place, stride = source + (place - rest * divisor) * stride, rest, stride * room
    moved = look_up(reshape(held(x), (-1, row)), source + place * stride, 0)
    if moved.shape[:-1] == extents[: len(after)]:
        _limit(sizes, moved, shape[: len(after)])
    elif len(after) == 1:
        _limit(sizes, moved, [after[0][0]])
    return padded(sizes, reshape(moved, extents), shape)


def _runs(shape: Sequence[Length]) -> list[tuple[Length, int]]:
    """A shape as few axes, each with its length and its room. They hold if it has any elements at all."""
    runs: list[tuple[Length, int]] = []
    for length in (each for each in shape if each.high > 1):
        if runs and length.is_fixed:
            runs[-1] = runs[-1][0] * length, runs[-1][1] * length.high
        else:
            runs.append((length, length.high))
    return runs or [(fixed(1), 1)]


def fixed_end(shape: Sequence[Length]) -> int:
    """How many elements lie together whatever the sizes are."""
    varying = [axis for axis, each in enumerate(shape) if not each.is_fixed and each.high > 1]
    return math.prod(rooms(shape[max(varying, default=-1) + 1 :]))


def broadcast(sizes: Sizes, shapes: Sequence[Sequence[Length]]) -> list[Length]:
    """The shape that several broadcast to. Where that cannot be tabled, the earliest length stands."""
    result = [fixed(1)] * max(map(len, shapes))
    for shape in shapes:
        for axis, length in enumerate(shape, len(result) - len(shape)):
            result[axis] = _broadcast(sizes, result[axis], length)
    return result


def _broadcast(sizes: Sizes, a: Length, b: Length) -> Length:
    if b.key == 1 or a == b:
        return a
    if a.key == 1:
        return b
    if b.is_fixed:
        a, b = b, a
    if not a.is_fixed and not sizes.same(a, b) and are_few(a, b):
        sizes.require(lambda a, b: (a == b) | (a == 1) | (b == 1), "the lengths {} and {} do not broadcast", a, b)
        return combine("where", combine("equal", a, 1), b, a)
    sizes.require(lambda a, b: (a == b) | (b == 1), "the length {1} must be {0} or 1", a, b)
    return a


def stretched(sizes: Sizes, x: Value, shape: Sequence[Length]) -> Value:
    """What a value holds, ready to broadcast over the room of a shape, even in a run where one of its lengths is 1."""
    result, wanted = held(x), list(shape[len(shape) - x.rank :])
    for axis, own in enumerate(true_shape(x)):
        full = wanted[axis]
        if own.high == 1:
            wanted[axis] = own
        elif own != full and not sizes.always(lambda own, full: (own != 1) | (full <= 1), own, full):
            result = look_up(result, iota(full.high) * sizes.value((own - 1).at_least(0).at_most(1)), axis)
    return fitted(result, wanted)

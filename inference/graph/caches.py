"""A run's inputs and outputs, which have no spare room between their elements, and the caches that grow between them.

A cache is joined to its new rows in one pass that reads the input where it lies. The result has its varying axes
outermost in memory, so that the work groups of a short run are few and lie together.
"""

import math
from collections.abc import Sequence

import numpy as np

from framefit.inference.graph.counts import look_up
from framefit.inference.graph.lengths import Length, fixed, product
from framefit.inference.graph.movement import Transpose, gather, iota, reshape, transpose
from framefit.inference.graph.padded import Padded, fitted, fixed_end, held, padded, reshaped, rooms, true_shape
from framefit.inference.graph.sizes import Sizes
from framefit.inference.graph.value import Value, call, constant


class _Input(Padded):
    def __init__(self, spread: Value, memory: Value) -> None:
        super().__init__(held(spread), true_shape(spread))
        self.memory = memory


def unpacked(sizes: Sizes, x: Value, shape: Sequence[Length]) -> Value:
    """From memory that starts with the real elements, row-major in their true shape."""
    rows = _as_rows(shape)
    spread = reshaped(sizes, Padded(reshape(x, rooms(rows)), rows), shape)
    return _Input(spread, x) if isinstance(spread, Padded) else spread


def packed(sizes: Sizes, x: Value) -> Value:
    """The reverse of `unpacked`."""
    shape, turned = true_shape(x), held(x)
    rows, leading = _as_rows(shape), _leading(shape)
    if not isinstance(turn := turned.primitive, Transpose) or set(turn.order[:leading]) != set(range(leading)):
        return held(reshaped(sizes, x, rows))
    if list(turn.order[leading:]) != list(range(leading, x.rank)) or not leading or not x.size:
        return held(reshaped(sizes, x, rows))
    source = turned.inputs[0]

    def places() -> Value:
        rest, total = iota(rows[0].high), constant(0, np.int64)
        for axis in reversed([each for each in range(leading) if shape[each].high > 1]):
            divisor = sizes.value(shape[axis].at_least(1))
            stride = math.prod(source.shape[turn.order[axis] + 1 : leading])
            above = rest / divisor
            rest, total = above, total + (rest - above * divisor) * stride
        return total

    found = sizes.once(("packed", *shape[:leading], turn.order), places)
    return held(padded(sizes, gather(reshape(source, (-1, rows[1].high)), found, 0), rows))


def appended(sizes: Sizes, old: Value, new: Value, axis: int, shape: Sequence[Length]) -> Value:
    """Two values joined along an axis on which the first varies. `shape` is the result's."""
    own, added, leading = true_shape(old), true_shape(new)[axis], max(_leading(shape), axis + 1)
    order = sorted(range(leading), key=lambda each: shape[each].is_fixed) + list(range(leading, old.rank))
    at, extents, key = order.index(axis), rooms(shape[each] for each in order), (*own, *shape, axis)

    def arranged(x: Value, length: Length) -> Value:
        return transpose(fitted(x, [*shape[:axis], length, *shape[axis + 1 :]]), order)

    def places() -> Value:
        total = constant(0, np.int64)
        for each in range(leading):
            total = total * sizes.value(own[each]) + iota(shape[each].high, order.index(each), leading)
        return call("minimum", total, math.prod(old.shape[:leading]) - 1)

    if isinstance(old, _Input) and list(own[leading:]) == [fixed(n) for n in extents[leading:]]:
        before = gather(reshape(old.memory, (-1, *extents[leading:])), sizes.once(("old", *key), places), 0)
    else:
        before = look_up(arranged(old, own[axis]), iota(extents[at]), at)
    after = arranged(new, added)
    if added.high > 1:

        def rows() -> Value:
            return call("minimum", call("maximum", iota(extents[at]) - sizes.value(own[axis]), 0), added.high - 1)

        after = gather(after, sizes.once(("new", added, *key), rows), at)
        for side in (before, after):  # Only one of them can share the kernel that chooses between them.
            padded(sizes, side, [shape[each] for each in order])
    joined = call("where", sizes.mask(own[axis], extents[at], old.rank - 1 - at), before, after)
    joined = held(padded(sizes, joined, [shape[each] for each in order]))
    return padded(sizes, transpose(joined, np.argsort(order).tolist()), shape)


def _as_rows(shape: Sequence[Length]) -> list[Length]:
    row = max(1, fixed_end(shape))
    return [product(shape) // row, fixed(row)]


def _leading(shape: Sequence[Length]) -> int:
    """How many axes there are up to the last whose length moves the elements after it."""
    return max((axis + 1 for axis, each in enumerate(shape) if not each.is_fixed and each.high > 1), default=0)

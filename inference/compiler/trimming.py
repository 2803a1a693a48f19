"""Finding the work groups that a run needs, when it uses only the start of some axes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from framefit.inference.base.arrays import Shape
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.plan import Dispatch, Plan
from framefit.inference.graph.counts import carried
from framefit.inference.graph.lengths import Length
from framefit.inference.graph.sizes import at
from framefit.inference.graph.value import Count, Elementwise, Value

# Each takes a dispatch call of its own.
_MOST_SPANS = 16
_LEAST_EFFORT = 100_000  # Operations that a call must save.

Spans = list[tuple[int, int]]


def limit_layers(layers: Sequence[Layer], known: Mapping[Value, dict[int, Length]]) -> None:
    """Nothing depends on spare room, and so nothing depends on what is made from it."""
    limits = dict(known)
    for layer in layers:
        for value in layer.values:
            # A choice is how spare room is filled, so only its condition is sure to reach its result.
            sources = value.inputs[:1] if value.primitive == Elementwise("where") else value.inputs
            moved = (
                carried(value, index, Count(axis, length))
                for index, source in enumerate(sources)
                for axis, length in limits.get(source, {}).items()
                if source.shape[axis] > 1
            )
            found = {each.axis: each.length for each in moved if each and isinstance(each.length, Length)}
            limits[value] = found | limits.get(value, {})
        layer.limits = {axis: n for axis, n in limits[layer.output].items() if layer.output.shape[axis] > 1}


@dataclass(frozen=True)
class _Digit:
    """One digit of a thread's number. It counts in steps along some axes, each with its room and its real length."""

    extent: int
    step: int
    axes: tuple[tuple[int, Length | None], ...]


class Trim:
    """The layers of a model repeat, and dispatches that are trimmed alike share one of these."""

    def __init__(self, digits: Sequence[_Digit], threads: int, most: int, needs_two_rows: bool) -> None:
        self._digits, self._threads, self._most, self._needs_two_rows = digits, threads, most, needs_two_rows

    def groups(self, sizes: Shape) -> Spans:
        """They start at group 0, which carries the barrier. There are none if the dispatch is not needed."""
        threads = [(0, 1)]
        for digit in self._digits:
            spans = [(0, 1)] if digit.axes else [(0, digit.extent * digit.step)]
            for room, length in digit.axes:
                spans = self._nested(spans, [(0, room if length is None else max(1, at(length, sizes)))], room)
            if self._needs_two_rows and digit.axes and spans == [(0, 1)]:
                return []
            threads = self._nested(threads, _coarser(spans, digit.step), digit.extent)
        return _coarser(threads, self._threads)

    def _nested(self, outer: Spans, inner: Spans, extent: int) -> Spans:
        if inner == [(0, extent)] or len(inner) * sum(stop - start for start, stop in outer) > self._most:
            return [(start * extent, (stop - 1) * extent + inner[-1][1]) for start, stop in outer]
        return [(i * extent + a, i * extent + b) for start, stop in outer for i in range(start, stop) for a, b in inner]


def _coarser(spans: Spans, step: int) -> Spans:
    merged: Spans = []
    for start, stop in spans:
        first = merged.pop()[0] if merged and merged[-1][1] >= start // step else start // step
        merged.append((first, -(-stop // step)))
    return merged


def trims(plans: Sequence[Plan]) -> dict[Dispatch, Trim]:
    """For each dispatch that stores a layer's result, says how its threads are numbered, and has something to skip."""
    found, shared = {}, cache(Trim)
    limited = (planned for plan in plans for planned in plan.layers if planned.layer.limits)
    for planned, dispatch in ((layer, each) for layer in limited for each in layer.dispatches):
        # A dispatch of partial results has the coordinates of the one that merges them.
        storing = planned.dispatches[-1] if dispatch.options.get("is_partial") else dispatch
        place, stores = planned.place, [each for each in storing.accessors if each.writes]
        if place is None or len(stores) != 1 or not dispatch.walk:
            continue
        view = stores[0].view
        if (view.storage, view.offset, math.prod(view.shape)) != (place.storage, place.offset, math.prod(place.shape)):
            continue
        # A kernel may see its result in another shape, where an axis is known by its stride and its extent.
        limits = {(place.strides[axis], place.shape[axis]): length for axis, length in planned.layer.limits.items()}
        digits = []
        for name, extent, step in dispatch.walk:
            axes = [(view.shape[a], limits.get((view.strides[a], view.shape[a]))) for a in stores[0].axes.get(name, ())]
            walks_them = -(-math.prod(room for room, _ in axes) // step) == extent
            digits.append(_Digit(extent, step, tuple(axes) if walks_them else ()))
        if any(length is not None for digit in digits for _, length in digit.axes):
            most = min(_MOST_SPANS, max(1, int(dispatch.effort / _LEAST_EFFORT)))
            needs_two_rows = bool(dispatch.options.get("repeats_first_row")) and not dispatch.barrier
            found[dispatch] = shared(tuple(digits), dispatch.threads, most, needs_two_rows)
    return found

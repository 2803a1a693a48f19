"""Axes whose lengths the caller chooses for each run, up to a largest.

Each length that follows from them is a table with an axis for each, so its bounds are exact, it is plain when two are
the same, and a run only looks it up. The kernels read those that they need from one small input.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import MOST_ELEMENTS
from framefit.inference.graph.lengths import Length, tabled
from framefit.inference.graph.movement import Slice, iota, reshape
from framefit.inference.graph.value import NeedsValue, Value, apply

_SOURCE = b"the sizes of a run"
_LARGEST_PROOF = 1 << 20  # Combinations of sizes. What needs more is checked in each run instead.

# It takes whole numbers, or tables of them.
Condition = Callable[..., Any]


@dataclass(frozen=True)
class Requirement:
    """What a node needs of its lengths, where only some sizes give it that."""

    condition: Condition
    lengths: tuple[Length, ...]
    origin: str
    complaint: str  # It has a pair of braces for each length.
    table: Array | None


def at(length: Length, sizes: Shape) -> int:
    """What a length is in a run."""
    if length.table is None:
        return length.low
    return int(length.table[tuple(size if n > 1 else 0 for size, n in zip(sizes, length.table.shape, strict=True))])


def are_few(*lengths: Length) -> bool:
    """Whether every combination of the sizes behind some lengths can be tried."""
    return math.prod(np.broadcast_shapes(*(_table(each).shape for each in lengths))) <= _LARGEST_PROOF


def _table(length: Length) -> Array:
    if length.is_fixed:
        return np.asarray(length.low)
    if length.source != _SOURCE or length.table is None:
        raise NeedsValue(length.value, "it needs a length that depends on data")
    return length.table


class Sizes:
    """The axes that vary in one lowering, and all that it learns about them."""

    def __init__(self, names: Sequence[str], largest: Shape) -> None:
        self.names = names
        self.origin = ""  # The node that is being lowered.
        self.requirements: dict[Hashable, Requirement] = {}
        # For a value, by axis, the length past which nothing depends on its elements.
        self.limits: dict[Value, dict[int, Length]] = {}
        self.sent: list[Length] = []
        # The input that holds `sent`. It is cut to their number once that is known.
        self.input = Value((MOST_ELEMENTS,), np.dtype(np.int64), origin="the sizes")
        self._values: dict[Length, Value] = {}
        self._made: dict[Hashable, Value] = {}
        tables = np.indices([most + 1 for most in largest], sparse=True)
        self.axes = [tabled(self._slot(index), _SOURCE, table) for index, table in enumerate(tables)]
        self.sent += self.axes
        self._values = {each: each.value for each in self.axes}

    def value(self, length: Length) -> Value:
        """A length as the kernels read it, with no arithmetic on the device."""
        if _table(length).ndim == 0:
            return length.value
        if length not in self._values:
            self._values[length] = self._slot(len(self.sent))
            self.sent.append(length)
        return self._values[length]

    def mask(self, length: Length, extent: int, trailing: int) -> Value:
        """True for the real places of an axis that has `trailing` more after it."""
        flags = self.once(("mask", length, extent), lambda: iota(extent) < self.value(length))
        return reshape(flags, (extent, *[1] * trailing))

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Something that follows from the sizes alone, so that all the layers of a model share it."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def always(self, condition: Condition, *lengths: Length) -> bool:
        """Whether something is sure to hold in every run that meets the requirements so far."""
        if not are_few(*lengths):
            return False
        fails = ~np.asarray(condition(*map(_table, lengths)))
        for known in self.requirements.values():
            if known.table is not None and fails.ndim and fails.any():
                others = tuple(axis for axis, n in enumerate(fails.shape) if n == 1)
                fails = fails & known.table.any(others, keepdims=True)
        return not fails.any()

    def same(self, first: Length, second: Length) -> bool:
        return first == second or self.always(np.equal, first, second)

    def require(self, condition: Condition, complaint: str, *lengths: Length) -> None:
        """Have each run check a condition before it starts. One complaint always goes with one condition."""
        if (key := (complaint, lengths)) in self.requirements or self.always(condition, *lengths):
            return
        table = np.asarray(condition(*map(_table, lengths))) if are_few(*lengths) else None
        if table is not None and not table.any():
            raise ModelError(complaint.format(*(each.high for each in lengths)))
        self.requirements[key] = Requirement(condition, lengths, self.origin, complaint, table)

    def agreed(self, first: Length, second: Length) -> Length:
        """One of two lengths that must be equal."""
        if first != second:
            self.require(np.equal, "the lengths {} and {} must be equal", first, second)
        return second if second.is_fixed else first

    def names_behind(self, lengths: Sequence[Length]) -> list[str]:
        tables = [each.table for each in lengths if each.table is not None and each.source == _SOURCE]
        return [name for axis, name in enumerate(self.names) if any(each.shape[axis] > 1 for each in tables)]

    def _slot(self, index: int) -> Value:
        return reshape(apply(Slice((range(index, index + 1),)), [self.input], (1,)), ())

"""Memory, and the ways of seeing it. Every layout is a set of strides."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from framefit.inference.base.arrays import Array, Shape

ELEMENT_BYTES = 4


class Role(Enum):
    INPUT = "input"
    OUTPUT = "output"
    CONSTANT = "constant"
    SCRATCH = "scratch"  # A range of the plan's one arena, shared with others that are not alive at the same time.


def device_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The 32-bit type that holds an element on the GPU."""
    return np.dtype({"f": np.float32, "u": np.uint32}.get(dtype.kind, np.int32))


def glsl_type(dtype: np.dtype[Any]) -> str:
    return {"f": "float", "u": "uint"}.get(dtype.kind, "int")


def round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def quads(extent: int) -> int:
    return -(-extent // 4)


@dataclass(eq=False)
class Storage:
    role: Role
    elements: int
    dtype: np.dtype[Any]
    # A constant's contents, in order. They are made and copied only as they are uploaded.
    pieces: Callable[[], Iterable[Array]] | None = None
    offset: int = 0  # In bytes, in the arena.
    halves: bool = False  # Whether it holds 16-bit floats.

    @property
    def bytes(self) -> int:
        return max(1, self.elements) * ELEMENT_BYTES // (2 if self.halves else 1)


@dataclass(frozen=True)
class View:
    """Strides and offset are in elements."""

    storage: Storage
    shape: Shape
    strides: Shape
    offset: int = 0
    # The axis that has spare lanes up to a multiple of four. They may be overwritten, and may hold anything.
    padded_axis: int | None = None

    @staticmethod
    def plain(storage: Storage, shape: Shape) -> View:
        return View(storage, shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    @staticmethod
    def scratch(shape: Shape, dtype: np.dtype[Any], quad_axis: int | None = None) -> View:
        """New memory: row-major, or with `quad_axis` innermost and padded to whole quads."""
        if quad_axis is None:
            return View.plain(Storage(Role.SCRATCH, round_up(math.prod(shape), 4), dtype), shape)
        rest = (*shape[:quad_axis], *shape[quad_axis + 1 :])
        whole = View.scratch((*rest, round_up(shape[quad_axis], 4)), dtype)
        strides = (*whole.strides[:quad_axis], 1, *whole.strides[quad_axis:-1])
        return View(whole.storage, shape, strides, padded_axis=quad_axis)

    def same_places(self, other: View) -> bool:
        steps = zip(self.shape, self.strides, other.strides, strict=False)
        alike = (self.storage, self.shape, self.offset) == (other.storage, other.shape, other.offset)
        return alike and all(extent == 1 or mine == theirs for extent, mine, theirs in steps)

    def reach(self) -> tuple[int, int]:
        """The lowest and highest element that it touches."""
        spans = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        return self.offset + sum(min(0, span) for span in spans), self.offset + sum(max(0, span) for span in spans)

    def runs(self, axes: Iterable[int]) -> list[tuple[int, int]]:
        """Some axes, outermost first, as the fewest (extent, stride) pairs that walk them."""
        found: list[tuple[int, int]] = []
        for axis in axes:
            extent, stride = self.shape[axis], self.strides[axis]
            if extent != 1:
                merges = found and found[-1][1] == extent * stride
                found.append((extent * found.pop()[0], stride) if merges else (extent, stride))
        return found

    def holds_quads(self, axes: Sequence[int]) -> bool:
        """Whether every four elements along `axes` can be read as one aligned vector."""
        runs = self.runs(axes)
        others = self.runs(axis for axis in range(len(self.shape)) if axis not in axes)
        aligned = self.offset % 4 == 0 and all(stride % 4 == 0 for _, stride in others)
        inside = round_up(self.reach()[1] + 1, 4) <= self.storage.elements
        return aligned and inside and [stride for _, stride in runs] in ([], [1])

    def transposed(self, order: Sequence[int]) -> View:
        shape, strides = (tuple(each[axis] for axis in order) for each in (self.shape, self.strides))
        padded = None if self.padded_axis is None else list(order).index(self.padded_axis)
        return View(self.storage, shape, strides, self.offset, padded)

    def sliced(self, ranges: Sequence[range]) -> View:
        offset = self.offset + sum(kept.start * stride for kept, stride in zip(ranges, self.strides, strict=True))
        strides = tuple(kept.step * stride for kept, stride in zip(ranges, self.strides, strict=True))
        axis = self.padded_axis
        to_the_end = axis is not None and (ranges[axis].step, ranges[axis].stop) == (1, self.shape[axis])
        return View(self.storage, tuple(map(len, ranges)), strides, offset, axis if to_the_end else None)

    def broadcast(self, shape: Shape) -> View:
        own = (0 if extent == 1 else stride for extent, stride in zip(self.shape, self.strides, strict=True))
        return View(self.storage, shape, (*[0] * (len(shape) - len(self.shape)), *own), self.offset)

    def reshaped(self, shape: Shape) -> View | None:
        """None if it would take a copy."""
        runs, strides = self.runs(range(len(self.shape))), []
        for extent in reversed(shape):
            if extent == 1:
                strides.append(0)
                continue
            left, stride = runs.pop()
            if left % extent:
                return None
            strides.append(stride)
            if left > extent:
                runs.append((left // extent, stride * extent))
        return replace(self, shape=shape, strides=tuple(strides[::-1]), padded_axis=None)

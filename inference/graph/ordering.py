"""Primitives built on order: sorting, scattering, and non-maximum suppression."""

from dataclasses import dataclass

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.graph.movement import cast, gather, reshape, transpose
from framefit.inference.graph.value import Primitive, Value, apply


@dataclass(frozen=True)
class Argsort(Primitive):
    """The order of each row of a matrix. It is stable, and NaN is larger than any number."""

    descending: bool

    def evaluate(self, *arrays: Array) -> Array:
        x = arrays[0]
        if not self.descending:
            return np.argsort(x, 1, kind="stable")
        return np.asarray(x.shape[1] - 1 - np.argsort(x[:, ::-1], 1, kind="stable")[:, ::-1])


@dataclass(frozen=True)
class Scatter(Primitive):
    """Inputs: rows of data, rising row numbers, and a row for each of those, which replaces or is folded in."""

    function: str | None

    def evaluate(self, *arrays: Array) -> Array:
        result, rows, updates = np.array(arrays[0]), arrays[1], arrays[2]
        if self.function is None:
            result[rows] = updates
        else:
            getattr(np, self.function).at(result, rows, updates)
        return result


@dataclass(frozen=True)
class Suppress(Primitive):
    """Greedy non-maximum suppression, in each row of candidates that are in order of merit.

    Inputs: corners (row, candidate, 4), low before high; how many in each row are eligible; and the overlap above
    which a box is dropped. The result has up to `most` places in each row, then -1.
    """

    most: int

    def evaluate(self, *arrays: Array) -> Array:
        corners, eligible, threshold = arrays
        result = np.full((len(corners), self.most), -1)
        for row, (boxes, count) in enumerate(zip(corners, eligible, strict=True)):
            alive, areas = np.arange(count), np.prod(boxes[:count, 2:] - boxes[:count, :2], axis=1)
            for slot in range(self.most):
                if not len(alive):
                    break
                result[row, slot], best, alive = alive[0], alive[0], alive[1:]
                sides = np.minimum(boxes[alive, 2:], boxes[best, 2:]) - np.maximum(boxes[alive, :2], boxes[best, :2])
                shared = np.prod(np.maximum(sides, 0), axis=1)
                alive = alive[~((shared > 0) & (shared / (areas[alive] + areas[best] - shared) > threshold))]
        return result


def argsort(x: Value, axis: int, descending: bool = False) -> Value:
    order = [*(each for each in range(x.rank) if each != axis), axis]
    moved = transpose(cast(x, np.int32) if x.dtype == bool else x, order)
    rows = reshape(moved, (moved.size // max(1, x.shape[axis]), x.shape[axis]))
    return transpose(
        reshape(apply(Argsort(descending), [rows], rows.shape, np.int64), moved.shape), np.argsort(order).tolist()
    )


def scatter(data: Value, rows: Value, updates: Value, function: str | None) -> Value:
    """Sorting first lets each result find its own updates, in a fixed order and with no atomic writes."""
    if rows.size == 0:
        return data
    order = argsort(rows, 0)
    return apply(Scatter(function), [data, gather(rows, order, 0), gather(updates, order, 0)], data.shape)

"""Primitives built on order: sorting, partitioning, scattering, and non-maximum suppression."""

from dataclasses import dataclass

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.graph.movement import cast, gather, reshape, transpose
from framefit.inference.graph.value import Primitive, Value, apply


@dataclass(frozen=True)
class Argsort(Primitive):
    """The first `most` in the order of each row of a matrix. It is stable, and NaN is larger than any number.

    Two more inputs may choose the items: their rising indices in each row, and how many of those are real. The rest of
    a row of the result may then hold anything.
    """

    descending: bool
    most: int

    def evaluate(self, *arrays: Array) -> Array:
        if len(arrays) == 1:
            return self._order(arrays[0])
        result = np.zeros((len(arrays[0]), self.most), np.int64)
        for row, (keys, indices, count) in enumerate(zip(*arrays, strict=True)):
            result[row, :count] = indices[self._order(keys[None, indices[:count]])[0]]
        return result

    def _order(self, x: Array) -> Array:
        if not self.descending:
            return np.argsort(x, 1, kind="stable")[:, : self.most]
        return np.asarray(x.shape[1] - 1 - np.argsort(x[:, ::-1], 1, kind="stable")[:, ::-1][:, : self.most])


@dataclass(frozen=True)
class Partition(Primitive):
    """For each row of flags, the rising indices of those that are set.

    If it is `whole`, the falling indices of the others follow. Otherwise the rest of a row may hold anything.
    """

    whole: bool

    def evaluate(self, *arrays: Array) -> Array:
        return np.array([np.r_[np.flatnonzero(row), np.flatnonzero(row == 0)[::-1]] for row in arrays[0]])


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
    """Greedy non-maximum suppression, with a row for each class of each picture.

    Inputs: corners (picture, box, 4), low before high; each row's boxes in order of merit; how many of those are
    eligible; and the overlap above which a box is dropped. The result has up to `most` boxes in each row, then -1.
    """

    most: int

    def evaluate(self, *arrays: Array) -> Array:
        corners, order, eligible, threshold = arrays
        result = np.full((len(order), self.most), -1)
        for row, (indices, count) in enumerate(zip(order, eligible, strict=True)):
            boxes = corners[row * len(corners) // len(order), indices[:count]]
            alive, areas = np.arange(count), np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
            for slot in range(self.most):
                if not len(alive):
                    break
                result[row, slot], best, alive = indices[alive[0]], alive[0], alive[1:]
                sides = np.minimum(boxes[alive, 2:], boxes[best, 2:]) - np.maximum(boxes[alive, :2], boxes[best, :2])
                shared = np.prod(np.maximum(sides, 0), axis=1)
                alive = alive[~((shared > 0) & (shared / (areas[alive] + areas[best] - shared) > threshold))]
        return result


def argsort(x: Value, axis: int, descending: bool = False, most: int | None = None) -> Value:
    """With `most`, only that many from the start."""
    most = x.shape[axis] if most is None else most
    order = [*(each for each in range(x.rank) if each != axis), axis]
    moved = transpose(cast(x, np.int32) if x.dtype == bool else x, order)
    rows = reshape(moved, (moved.size // max(1, x.shape[axis]), x.shape[axis]))
    result = apply(Argsort(descending, most), [rows], (rows.shape[0], most), np.int64)
    return transpose(reshape(result, (*moved.shape[:-1], most)), np.argsort(order).tolist())


def partition(flags: Value, whole: bool) -> Value:
    return apply(Partition(whole), [flags], flags.shape, np.int64)


def scatter(data: Value, rows: Value, updates: Value, function: str | None) -> Value:
    """Sorting first lets each result find its own updates, in a fixed order and with no atomic writes."""
    if rows.size == 0:
        return data
    order = argsort(rows, 0)
    return apply(Scatter(function), [data, gather(rows, order, 0), gather(updates, order, 0)], data.shape)

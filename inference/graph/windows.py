"""Primitives that slide a window over (batch, channel, ...) data: convolution and pooling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import MOST_ELEMENTS, check_table, check_tensor
from framefit.inference.graph.movement import reshape, take_ranges, transpose
from framefit.inference.graph.reductions import neutral, widened
from framefit.inference.graph.value import Primitive, Value, apply, constant

# Patches are copied out for BLAS a band at a time, to bound memory and stay near the cache.
_BAND_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class SlidingWindow:
    """One entry for each spatial axis."""

    size: Shape
    strides: Shape
    dilations: Shape
    pads: tuple[tuple[int, int], ...]

    def __post_init__(self) -> None:
        if max((*self.size, *self.strides, *self.dilations), default=0) > MOST_ELEMENTS:
            raise ModelError(f"a window's size, strides and dilations are at most {MOST_ELEMENTS:,}")

    @property
    def spans(self) -> Shape:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilations, strict=True))

    def padded_by(self, more: Sequence[tuple[int, int]]) -> "SlidingWindow":
        return replace(self, pads=tuple((a + c, b + d) for (a, b), (c, d) in zip(self.pads, more, strict=True)))

    def positions(self, extents: Shape) -> Shape:
        """How many places the window takes along each axis."""
        check_tensor(tuple(extent + sum(pads) for extent, pads in zip(extents, self.pads, strict=True)))
        axes = zip(extents, self.pads, self.spans, self.strides, strict=True)
        counts = tuple((extent + sum(pads) - span) // stride + 1 for extent, pads, span, stride in axes)
        if min(counts) < 1:
            raise ModelError(f"a window of {list(self.spans)} does not fit in {list(extents)}, even with its padding")
        return counts

    def places(self, extents: Shape) -> Array:
        """(axis, tap, position): where in the input each tap falls, which may be in the padding."""
        rank = len(extents)
        check_table(*self.size, *self.positions(extents))
        taps, positions = (np.indices(shape).reshape(rank, -1) for shape in (self.size, self.positions(extents)))
        dilations, strides, before = np.array([self.dilations, self.strides, [a for a, _ in self.pads]])[..., None]
        return np.asarray((taps * dilations)[:, :, None] + (positions * strides - before)[:, None])

    def padded(self, x: Array, fill: Array | float = 0) -> Array:
        return np.pad(x, ((0, 0), (0, 0), *self.pads), constant_values=fill) if any(map(any, self.pads)) else x

    def patches(self, padded: Array) -> Array:
        """A view of shape (batch, channel, *positions, *size)."""
        view = sliding_window_view(padded, self.spans, tuple(range(2, padded.ndim)))
        return np.asarray(view[tuple(slice(None, None, step) for step in (1, 1, *self.strides, *self.dilations))])


@dataclass(frozen=True)
class Spread:
    """Deals a convolution's outputs, ordered (group, *place, channel), to a block of places for each position.

    That makes a transposed convolution, or one over an upsampled picture, out of an ordinary one.
    """

    factors: Shape
    cut: Shape  # From the start of each axis.
    size: Shape

    def window(self, size: Shape, before: Sequence[int], extents: Shape) -> SlidingWindow:
        """A plain window with just enough padding after the data to fill `self.size`."""
        needed = (-(-(cut + n) // factor) for factor, cut, n in zip(self.factors, self.cut, self.size, strict=True))
        axes = zip(needed, size, before, extents, strict=True)
        pads = tuple((first, max(0, count + taps - 1 - first - extent)) for count, taps, first, extent in axes)
        return SlidingWindow(size, (1,) * len(size), (1,) * len(size), pads)

    def applied(self, y: Value, groups: int) -> Value:
        rank, (batch, _, *extents) = len(self.factors), y.shape
        y = reshape(y, (batch, groups, *self.factors, -1, *extents))
        y = transpose(y, (0, 1, 2 + rank, *(each for axis in range(rank) for each in (3 + rank + axis, 2 + axis))))
        y = reshape(y, (batch, -1, *(n * factor for n, factor in zip(extents, self.factors, strict=True))))
        kept = (range(cut, cut + n) for cut, n in zip(self.cut, self.size, strict=True))
        return take_ranges(y, dict(enumerate(kept, 2)))


@dataclass(frozen=True)
class Pooling(Primitive):
    """`add` or `maximum` over each window. Padding takes no part."""

    function: str
    window: SlidingWindow

    def evaluate(self, *arrays: Array) -> Array:
        x = widened(arrays[0])
        patches = self.window.patches(self.window.padded(x, neutral(self.function, x.dtype)))
        first, *rest = (patches[(..., *tap)] for tap in np.ndindex(self.window.size))
        result = first.copy()
        for tap in rest:
            getattr(np, self.function)(result, tap, out=result)
        return result

    def operations(self, value: Value) -> int:
        return value.size * math.prod(self.window.size)

    @property
    def label(self) -> str:
        return f"pool_{self.function}"


@dataclass(frozen=True)
class Convolution(Primitive):
    """Inputs: the data, and weights of shape (output channel, input channel in its group, *window)."""

    window: SlidingWindow
    groups: int
    spread: Spread | None = None

    def evaluate(self, *arrays: Array) -> Array:
        y = self._multiply(self.window.padded(widened(arrays[0])), widened(arrays[1]))
        return y if self.spread is None else np.asarray(self.spread.applied(constant(y), self.groups).array)

    def _multiply(self, x: Array, weights: Array) -> Array:
        outputs, inputs = weights.shape[:2]
        if outputs == self.groups and inputs == 1:
            return self._depthwise(x, weights)
        if self.groups == 1 and x.ndim == 4 and self.window.strides[1] == 1 and 2 * outputs <= inputs:
            return self._few_outputs(x, weights)
        return _multiply_patches(self.window.patches(x), weights, self.groups)

    def _depthwise(self, x: Array, weights: Array) -> Array:
        patches = self.window.patches(x)
        result, product = np.zeros((2, *patches.shape[: x.ndim]), x.dtype)
        for tap in np.ndindex(self.window.size):
            weight = weights[(..., *tap)].reshape(-1, *[1] * len(tap))
            result += np.multiply(patches[(..., *tap)], weight, out=product)
        return np.asarray(result)

    def _few_outputs(self, x: Array, weights: Array) -> Array:
        """Copying patches would cost more than the product. Treat each window column as more outputs, then add them."""
        outputs, inputs, height, width = weights.shape
        column = SlidingWindow((height, 1), self.window.strides, self.window.dilations, ())
        by_column = weights.transpose(3, 0, 1, 2).reshape(width * outputs, inputs, height, 1)
        parts = _multiply_patches(column.patches(x), by_column, 1)
        step, count = self.window.dilations[1], x.shape[3] - self.window.spans[1] + 1
        shifted = (parts[:, i * outputs : (i + 1) * outputs, :, i * step : i * step + count] for i in range(width))
        return np.asarray(sum(shifted))

    def operations(self, value: Value) -> int:
        return 2 * value.size * math.prod(value.inputs[1].shape[1:])

    @property
    def label(self) -> str:
        return "convolution_" + "x".join(map(str, self.window.size)) + ("_spread" if self.spread else "")


def _multiply_patches(patches: Array, weights: Array, groups: int) -> Array:
    rank = weights.ndim
    positions = patches.shape[2:rank]
    matrices = weights.reshape(groups, len(weights) // groups, -1)
    row = math.prod(positions[1:])
    result = np.empty((len(patches), *matrices.shape[:2], positions[0] * row), patches.dtype)
    taps_first = patches.transpose(0, 1, *range(rank, patches.ndim), *range(2, rank))
    rows = max(1, _BAND_ELEMENTS // (groups * matrices.shape[2] * row))
    for picture, destination in zip(taps_first, result, strict=True):
        for top in range(0, positions[0], rows):
            band = np.ascontiguousarray(picture[(*[slice(None)] * (rank - 1), slice(top, top + rows))])
            np.matmul(
                matrices,
                band.reshape(groups, matrices.shape[2], -1),
                out=destination[..., top * row :][..., : rows * row],
            )
    return result.reshape(len(patches), len(weights), *positions)


def pool(function: str, x: Value, window: SlidingWindow) -> Value:
    return apply(Pooling(function, window), [x], x.shape[:2] + window.positions(x.shape[2:]))


def convolve(x: Value, weights: Value, window: SlidingWindow, groups: int, spread: Spread | None = None) -> Value:
    fits = x.rank == weights.rank and x.dtype == weights.dtype and x.shape[1] == weights.shape[1] * groups
    if not fits or groups < 1 or weights.shape[0] % groups:
        raise ModelError(f"the weights {weights} in {groups} group(s) do not fit the input {x}")
    shape = (x.shape[0], weights.shape[0], *window.positions(x.shape[2:]))
    if spread is not None:
        shape = (shape[0], shape[1] // math.prod(spread.factors), *spread.size)
    if x.rank == 3:  # As one row of a picture, for which there are tuned kernels.
        flat = SlidingWindow((1, *window.size), (1, *window.strides), (1, *window.dilations), ((0, 0), *window.pads))
        x, weights = (reshape(each, (*each.shape[:2], 1, each.shape[2])) for each in (x, weights))
        spread = spread and Spread((1, *spread.factors), (0, *spread.cut), (1, *spread.size))
        return reshape(convolve(x, weights, flat, groups, spread), shape)
    return apply(Convolution(window, groups, spread), [x, weights], shape)

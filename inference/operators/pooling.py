"""Pooling, and the operators that undo a window."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from framefit.inference.base.arrays import Shape
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table
from framefit.inference.graph.movement import cast, expand, gather, iota, pad, reshape
from framefit.inference.graph.reductions import reduce
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.graph.windows import SlidingWindow, pool
from framefit.inference.operators.convolution import Numbers, make_window
from framefit.inference.operators.elementwise import absolute, power_of, where, wide
from framefit.inference.operators.indexing import scatter_rows
from framefit.inference.operators.registry import Static, integers, operator


def _rounded_up(window: SlidingWindow, extents: Shape) -> SlidingWindow:
    """Pad the ends for one more window where part of it would fit, unless it would start in the padding."""
    pads = []
    for extent, (before, after), span, stride in zip(extents, window.pads, window.spans, window.strides, strict=True):
        last = math.ceil((extent + before + after - span) / stride) * stride
        pads.append((before, after if last >= extent + before else last + span - extent - before))
    return replace(window, pads=tuple(pads))


def _windows(
    x: Value,
    *,
    kernel_shape: Numbers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> tuple[SlidingWindow, SlidingWindow]:
    """A pool's window as it is given, and with the padding that `ceil_mode` adds."""
    window = make_window(x, kernel_shape, strides, dilations, pads, auto_pad)
    return window, _rounded_up(window, x.shape[2:]) if ceil_mode else window


@operator("MaxPool", passes_to=_windows)
def max_pool(x: Value, *, storage_order: int = 0, outputs: int, **attributes: Any) -> list[Value]:
    _, window = _windows(x, **attributes)
    maxima = pool("maximum", x, window)
    return [maxima, _places_of_maxima(x, maxima, window, storage_order)] if outputs > 1 else [maxima]


@operator("AveragePool", passes_to=_windows)
def average_pool(x: Value, *, count_include_pad: int = 0, **attributes: Any) -> Value:
    window, whole = _windows(x, **attributes)
    overhangs = any(new[1] > old[1] for new, old in zip(whole.pads, window.pads, strict=True))
    if overhangs and count_include_pad and max(window.dilations) > 1:
        # Undilated, PyTorch and ONNX Runtime agree not to count the part of a window that ceil_mode adds.
        raise ModelError("ONNX's own cases and ONNX Runtime disagree on ceil_mode with count_include_pad and dilations")
    sums = pool("add", wide(x), whole)
    counts = []
    for axis, (before, after) in enumerate(window.pads):
        extent = x.shape[axis + 2]
        low, high = (-before, extent + after) if count_include_pad else (0, extent)
        check_table(sums.shape[axis + 2], window.size[axis])
        starts = np.arange(sums.shape[axis + 2]) * window.strides[axis] - before
        places = starts[:, None] + np.arange(window.size[axis]) * window.dilations[axis]
        inside = ((low <= places) & (places < high)).sum(axis=1)
        counts.append(inside[:1] if (inside == inside[0]).all() else inside)
    return cast(sums / constant(functools.reduce(np.multiply.outer, counts), sums.dtype), x.dtype)


@operator("LpPool", passes_to=_windows)
def norm_pool(x: Value, *, p: int = 2, **attributes: Any) -> Value:
    _, window = _windows(x, **attributes)
    sums = pool("add", power_of(absolute(wide(x)), p), window)
    return cast(power_of(sums, 1 / p), x.dtype)


def _flat_places(window: SlidingWindow, extents: Shape) -> np.ndarray:
    """(tap, position) of each place in a flattened picture, with -1 in the padding."""
    places = window.places(extents)
    inside = np.all([(each >= 0) & (each < extent) for each, extent in zip(places, extents, strict=True)], axis=0)
    return np.where(inside, np.ravel_multi_index(tuple(places), extents, "clip"), -1)


def _places_of_maxima(x: Value, maxima: Value, window: SlidingWindow, storage_order: int) -> Value:
    """The first place in each window that holds its maximum."""
    planes, area = math.prod(x.shape[:2]), math.prod(x.shape[2:])
    places = constant(_flat_places(window, x.shape[2:]))
    holds = call("equal", gather(reshape(x, (planes, area)), places, 1), reshape(maxima, (planes, 1, -1)))
    first = reduce("minimum", where(holds & (places > -1), places, area - 1), [1])
    if storage_order:
        first = gather(constant(np.arange(area).reshape(x.shape[:1:-1]).T.reshape(-1), np.int64), first, 0)
    return reshape(first + iota(planes, 0, 3) * area, maxima.shape)


@operator("MaxUnpool")
def max_unpool(
    x: Value,
    indices: Value,
    output_shape: Static | None = None,
    *,
    kernel_shape: Numbers,
    pads: Numbers = (),
    strides: Numbers = (),
) -> Value:
    window = make_window(x, kernel_shape, strides, (), pads, "NOTSET")
    axes = zip(x.shape[2:], window.strides, window.size, window.pads, strict=True)
    shape = (*x.shape[:2], *((n - 1) * stride + size - sum(both) for n, stride, size, both in axes))
    if output_shape is not None:
        shape = tuple(integers(output_shape))
    blank = expand(constant(0, x.dtype), (math.prod(shape), 1))
    return reshape(scatter_rows(blank, gather(iota(blank.size), indices, 0), x, "none"), shape)


@operator("Col2Im")
def columns_to_picture(
    x: Value,
    image_shape: Static,
    block_shape: Static,
    *,
    dilations: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> Value:
    """Each pixel gathers at most one element for each tap, and sums them."""
    extents, size = tuple(integers(image_shape)), integers(block_shape)
    window = make_window(Value((1, 1, *extents), x.dtype), size, strides, dilations, pads, "NOTSET")
    places, area = _flat_places(window, extents), math.prod(extents)
    check_table(len(places), area)
    sources = np.full((len(places), area + 1), places.size)
    np.put_along_axis(sources, places, np.arange(places.size).reshape(places.shape), 1)
    columns = pad(reshape(x, (x.shape[0], -1, places.size)), {2: (0, 1)})
    return reshape(reduce("add", gather(columns, constant(sources[:, :area]), 2), [2]), (x.shape[0], -1, *extents))

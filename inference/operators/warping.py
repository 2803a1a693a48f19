"""Sampling pictures at computed places: GridSample, RoiAlign and deformable convolution."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table
from framefit.inference.graph.movement import cast, gather, iota, part, reshape, transpose
from framefit.inference.graph.reductions import matmul, reduce
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.operators.convolution import make_window
from framefit.inference.operators.elementwise import absolute, clip, where, wide
from framefit.inference.operators.indexing import flat_index
from framefit.inference.operators.norms import per_channel
from framefit.inference.operators.registry import known, one_of, operator

Tap = tuple[Value, Value]  # A place along one axis, and its weight.


def _taps(place: Value, mode: str) -> list[Tap]:
    if mode == "nearest":
        return [(call("round", place), constant(1, place.dtype))]
    low = call("floor", place)
    t = place - low
    if mode == "linear":
        return [(low, 1 - t), (low + 1, t)]
    near = [(d * 1.25 - 2.25) * d * d + 1 for d in (t, 1 - t)]
    far = [(((d - 5) * d + 8) * d - 4) * -0.75 for d in (t + 1, 2 - t)]
    return [(low - 1, far[0]), (low, near[0]), (low + 1, near[1]), (low + 2, far[1])]


def _samples(x: Value, batch: Value, taps: Sequence[Sequence[Tap]]) -> list[Value]:
    """One weighted sample for each combination of taps, with channels last. Outside the picture is zero."""
    pixels = reshape(transpose(x, (0, *range(2, x.rank), 1)), (-1, x.shape[1]))
    axes = [
        [(cast(where((p > -1) & (p < n), p, 0), np.int64), where((p > -1) & (p < n), weight, 0)) for p, weight in each]
        for each, n in zip(taps, x.shape[2:], strict=True)
    ]
    samples = []
    for combination in itertools.product(*axes):
        rows = flat_index([batch, *(place for place, _ in combination)], (x.shape[0], *x.shape[2:]))
        weight = functools.reduce(Value.__mul__, (weight for _, weight in combination))
        samples.append(gather(pixels, rows, 0) * reshape(weight, (*weight.shape, 1)))
    return samples


def _interpolated(x: Value, batch: Value, taps: Sequence[Sequence[Tap]]) -> Value:
    return functools.reduce(Value.__add__, _samples(x, batch, taps))


@operator("GridSample")
def grid_sample(
    x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    one_of("mode", mode, "nearest", "linear", "cubic")
    one_of("padding_mode", padding_mode, "zeros", "border", "reflection")
    data, last = wide(x) if x.dtype.kind == "f" else cast(x, np.float32), x.rank - 1
    if (grid.rank, grid.shape[0], grid.shape[-1]) != (x.rank, x.shape[0], x.rank - 2):
        raise ModelError(f"the grid {grid} does not fit {x}")

    def brought_inside(place: Value, extent: int) -> Value:
        low, span = (0, extent - 1) if align_corners else (-0.5, extent)
        if padding_mode == "reflection" and span:
            place = (low + span) - absolute(call("remainder", absolute(place - low), 2 * span) - span)
        return place if padding_mode == "zeros" else clip(place, 0, extent - 1)

    taps = []
    for axis, extent in enumerate(x.shape[2:]):
        unit = part(cast(grid, data.dtype), last, x.rank - 3 - axis) + 1
        place = unit * 0.5 * (extent - 1) if align_corners else (unit * extent - 1) * 0.5
        if mode == "cubic":
            taps.append([(brought_inside(each, extent), weight) for each, weight in _taps(place, mode)])
        else:
            taps.append(_taps(brought_inside(place, extent), mode))
    return cast(transpose(_interpolated(data, iota(x.shape[0], 0, last), taps), (0, last, *range(1, last))), x.dtype)


@operator("RoiAlign")
def roi_align(
    x: Value,
    rois: Value,
    batch_indices: Value,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Value:
    convention = coordinate_transformation_mode
    one_of("coordinate_transformation_mode", convention, "half_pixel", "output_half_pixel")
    one_of("mode", mode, "avg", "max")
    corners = wide(rois) * spatial_scale - (0.5 if convention == "half_pixel" else 0)
    count, taps, weight, used = rois.shape[0], [], constant(1, corners.dtype), constant(True)
    for axis, (bins, extent) in enumerate(zip((output_height, output_width), x.shape[2:], strict=True)):
        start, end = (reshape(part(corners, 1, index - axis), (count, 1, 1, 1, 1)) for index in (1, 3))
        size = (end - start if convention == "half_pixel" else call("maximum", end - start, 1)) / bins
        samples = constant(sampling_ratio, size.dtype) if sampling_ratio > 0 else call("ceil", size)
        most = int(known(samples, "the number of its samples depends on data").max(initial=1))
        sample = iota(most, 3 + axis, 5, size.dtype)
        place = start + iota(bins, 1 + axis, 5, size.dtype) * size + (sample + 0.5) * size / call("maximum", samples, 1)
        counts = ~((place < -1) | (place > extent))
        taps.append([(each, where(counts, share, 0)) for each, share in _taps(clip(place, 0, extent - 1), "linear")])
        weight, used = weight / call("maximum", samples, 1), used & (sample < samples)
    parts = _samples(wide(x), reshape(batch_indices, (count, 1, 1, 1, 1)), taps)
    function = "add" if mode == "avg" else "maximum"
    total = functools.reduce(functools.partial(call, function), parts)
    used, weight = (reshape(each, (*each.shape, 1)) for each in (used, weight))
    total = where(used, total * weight, 0) if mode == "avg" else where(used, total, -np.inf)
    pooled = reduce(function, total, (3, 4))
    pooled = reshape(
        where(pooled > -np.inf, pooled, 0) if mode == "max" else pooled,
        (count, output_height, output_width, x.shape[1]),
    )
    return cast(transpose(pooled, (0, 3, 1, 2)), x.dtype)


@operator("MaxRoiPool")
def max_roi_pool(x: Value, rois: Value, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0) -> Value:
    data, regions = (known(each, "MaxRoiPool has no GPU kernel") for each in (x, rois))
    check_table(len(regions), x.shape[1], *pooled_shape)
    result = np.zeros((len(regions), x.shape[1], *pooled_shape), x.dtype)
    for region, pooled in zip(regions, result, strict=True):
        scaled = region[1:] * spatial_scale
        left, top, right, bottom = np.trunc(scaled + np.copysign(0.5, scaled)).astype(int)
        for cell in np.ndindex(*pooled_shape):
            spans = []
            for index, start, end, bins in zip(cell, (top, left), (bottom, right), pooled_shape, strict=True):
                size = np.float32(max(end - start + 1, 1)) / np.float32(bins)
                spans.append(
                    slice(max(0, start + math.floor(index * size)), max(0, start + math.ceil((index + 1) * size)))
                )
            if (patch := data[int(region[0]), :, spans[0], spans[1]]).size:
                pooled[:, cell[0], cell[1]] = patch.max((1, 2))
    return constant(result)


@operator("DeformConv")
def deformable_convolution(
    x: Value,
    weights: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    offset_group: int = 1,
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    window = make_window(x, kernel_shape or weights.shape[2:], strides, dilations, pads, "NOTSET")
    batch, rank, positions, count = x.shape[0], x.rank - 2, window.positions(x.shape[2:]), math.prod(window.size)
    offsets = reshape(offsets, (batch * offset_group, count, rank, math.prod(positions)))
    taps = [
        _taps(part(offsets, 2, axis) + constant(places, x.dtype), "linear")
        for axis, places in enumerate(window.places(x.shape[2:]))
    ]
    patches = _interpolated(
        reshape(x, (batch * offset_group, -1, *x.shape[2:])), iota(batch * offset_group, 0, 3), taps
    )
    if mask is not None:
        patches = patches * reshape(mask, (*patches.shape[:3], 1))
    columns = reshape(transpose(patches, (0, 3, 1, 2)), (batch, group, -1, math.prod(positions)))
    y = reshape(matmul(reshape(weights, (group, weights.shape[0] // group, -1)), columns), (batch, -1, *positions))
    return y if bias is None else y + per_channel(bias, y)

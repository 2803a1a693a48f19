"""Resampling pictures, and boxes as torchvision has them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from framefit.inference.base.errors import InputError
from framefit.inference.functional.creation import arange
from framefit.inference.functional.eager import function
from framefit.inference.functional.indexing import index_select
from framefit.inference.functional.pointwise import clamp, div, maximum, minimum
from framefit.inference.functional.reductions import amax, amin, prod
from framefit.inference.functional.shaping import (
    END,
    Extent,
    cat,
    fixed_part,
    flatten,
    movedim,
    shape_tensor,
    sizes,
    split,
    unflatten,
    unsqueeze,
)
from framefit.inference.functional.tensors import (
    Dims,
    FunctionalTensor,
    Operand,
    choice,
    each_of,
    emit,
    floating,
    floats,
    indices,
    lift,
    with_shape,
)
from framefit.inference.functional.windows import adaptive_avg_pool

_FILTERS = {"linear": "linear", "bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}


@function
def interpolate(
    x: Operand,
    size: Extent | Sequence[Extent] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    *,
    antialias: bool = False,
) -> FunctionalTensor:
    """Resize every axis after the batch and the channel, to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear" or "bicubic". `align_corners` and
    `antialias` are for the last four, and cannot be used together.
    """
    choice("mode", mode, "nearest", "nearest-exact", "area", *_FILTERS)
    x = lift(x)
    rank = x.ndim - 2
    if (size is None) == (scale_factor is None) or rank < 1:
        raise InputError(f"It needs either size or scale_factor, and axes after the batch and channel of {x}.")
    if mode not in _FILTERS and (align_corners is not None or antialias):
        raise InputError(f"align_corners and antialias mean nothing in the mode {mode!r}.")
    if align_corners and antialias:
        raise InputError("It does not take align_corners and antialias together.")
    before, factors = sizes(x)[2:], None
    if scale_factor is None:
        after = each_of([size] if isinstance(size, FunctionalTensor) else size, rank, "size")
    else:
        factors = each_of(scale_factor, rank, "scale_factor")
        after = [_scaled(extent, factor) for extent, factor in zip(before, factors, strict=True)]
        # An axis that comes out as long as it was is left as it was.
        factors = [1 if isinstance(n, int) and n == m else f for n, m, f in zip(before, after, factors, strict=True)]
    if any(each < 1 for each in after if isinstance(each, int)):
        raise InputError(f"The result would be empty, for {x}.")
    if mode == "area":
        return adaptive_avg_pool(floating(x), after)
    if mode in _FILTERS:
        settings = {"coordinate_transformation_mode": "align_corners"} if align_corners else {}
        smooth = {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5} if antialias else {}
        return _resize(x, after, factors, mode=_FILTERS[mode], **settings, **smooth)
    ratios = factors or [
        m / n if isinstance(n, int) and isinstance(m, int) else 0.5 for n, m in zip(before, after, strict=True)
    ]
    if all(each % 1 == 0 for each in ratios):  # A convolution can take this into its loads.
        return _resize(x, after, ratios, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    # ONNX divides by the scale and PyTorch multiplies by its inverse, which can land on another pixel.
    for dim, (old, new) in enumerate(zip(before, after, strict=True)):
        step = div(old, new) if factors is None else 1 / factors[dim]
        places = lift((arange(new) + (0.5 if mode == "nearest-exact" else 0.0)) * step, np.int64)
        x = index_select(x, dim + 2, minimum(places, old - 1))
    return x


def _scaled(extent: Extent, factor: float) -> Extent:
    return int(extent * factor) if isinstance(extent, int) else lift(lift(extent, np.float64) * factor, np.int64)


def _resize(
    x: FunctionalTensor, extents: Sequence[Extent], factors: Sequence[float] | None, **settings: Any
) -> FunctionalTensor:
    if factors is None:
        result = emit("Resize", x, None, None, shape_tensor(extents), axes=list(range(2, x.ndim)), **settings)
    else:
        result = emit("Resize", x, None, lift([1, 1, *factors], np.float32), **settings)
    return with_shape(result, (*x.shape[:2], *fixed_part(extents)))


@function
def grid_sample(
    x: Operand, grid: Operand, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = False
) -> FunctionalTensor:
    """Read `x` at the places in `grid`, which run from -1 at the left or top to 1 at the right or bottom.

    For pictures of (N, C, H, W), `grid` is (N, height, width, 2), with x before y. `mode` is "bilinear", "nearest" or
    "bicubic". `padding_mode` says what lies outside the picture, and is "zeros", "border" or "reflection".
    """
    choice("mode", mode, "bilinear", "nearest", "bicubic")
    choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    settings = {"padding_mode": padding_mode, "align_corners": int(bool(align_corners))}
    return emit("GridSample", *floats(x, grid), mode=mode.removeprefix("bi"), **settings)


@function
def affine_grid(theta: Operand, size: Sequence[Extent], align_corners: bool = False) -> FunctionalTensor:
    """Make a grid for `grid_sample` from a batch of affine matrices. `size` is the shape of the sampled result."""
    result = emit("AffineGrid", floating(theta), shape_tensor(size), align_corners=int(bool(align_corners)))
    return with_shape(result, (*fixed_part(size[:1]), *fixed_part(size[2:]), len(size) - 2))


@function
def pixel_shuffle(x: Operand, upscale_factor: int) -> FunctionalTensor:
    """Turn channels into blocks of pixels. With a factor r, (C × r², H, W) becomes (C, H × r, W × r)."""
    blocks = movedim(unflatten(x, -3, (-1, upscale_factor, upscale_factor)), (-4, -3), (-3, -1))
    return flatten(flatten(blocks, -2), -3, -2)


@function
def pixel_unshuffle(x: Operand, downscale_factor: int) -> FunctionalTensor:
    """Turn blocks of pixels into channels, which undoes `pixel_shuffle`."""
    blocks = unflatten(unflatten(x, -2, (-1, downscale_factor)), -1, (-1, downscale_factor))
    return flatten(movedim(blocks, (-3, -1), (-4, -3)), -5, -3)


@function
def nms(
    boxes: Operand,
    scores: Operand,
    iou_threshold: Operand,
    *,
    score_threshold: Operand | None = None,
    max_output: int | None = None,
) -> FunctionalTensor:
    """Give the indices of the boxes that non-maximum suppression keeps, best first.

    `boxes` is (N, 4) corners, and `scores` is (N,). A box is dropped if it overlaps a kept one by more than
    `iou_threshold`. `score_threshold` drops weak boxes, and `max_output` limits how many are kept.
    """
    boxes, scores = lift(boxes, np.float32), lift(scores, np.float32)
    if (boxes.ndim, scores.ndim, boxes.shape[-1:]) != (2, 1, (4,)):
        raise InputError(f"It needs boxes of (N, 4) and scores of (N,), and has {boxes} and {scores}.")
    limits = [None if each is None else flatten(lift(each, np.float32)) for each in (iou_threshold, score_threshold)]
    most = indices([END if max_output is None else max_output])
    return emit("NonMaxSuppression", boxes[None], scores[None, None], most, *limits)[:, 2]


@function
def batched_nms(
    boxes: Operand,
    scores: Operand,
    idxs: Operand,
    iou_threshold: Operand,
    *,
    score_threshold: Operand | None = None,
    max_output: int | None = None,
) -> FunctionalTensor:
    """Work as `nms` does, but let a box suppress only those of its own class. `idxs` holds each box's class."""
    boxes = lift(boxes, np.float32)
    apart = boxes + unsqueeze(lift(idxs, np.float32), -1) * ((amax(boxes) - amin(boxes)) * 1.5)
    return nms(apart, scores, iou_threshold, score_threshold=score_threshold, max_output=max_output)


@function
def box_convert(boxes: Operand, in_fmt: str, out_fmt: str) -> FunctionalTensor:
    """Convert between corners ("xyxy"), a corner and a size ("xywh"), and a centre and a size ("cxcywh")."""
    for name, given in ("in_fmt", in_fmt), ("out_fmt", out_fmt):
        choice(name, given, "xyxy", "xywh", "cxcywh")
    first, second = split(boxes, [2, 2], -1)
    low = first - second / 2 if in_fmt == "cxcywh" else first
    span = second - first if in_fmt == "xyxy" else second
    return cat([low + span / 2 if out_fmt == "cxcywh" else low, low + span if out_fmt == "xyxy" else span], -1)


@function
def box_iou(boxes1: Operand, boxes2: Operand) -> FunctionalTensor:
    """Give the intersection over union of each box of `boxes1` with each of `boxes2`. A box is its corners."""
    a, b = floats(boxes1, boxes2)
    (low_a, high_a), (low_b, high_b) = split(unsqueeze(a, -2), [2, 2], -1), split(unsqueeze(b, -3), [2, 2], -1)
    shared = prod(clamp(minimum(high_a, high_b) - maximum(low_a, low_b), 0), -1)
    return shared / (prod(high_a - low_a, -1) + prod(high_b - low_b, -1) - shared)


@function
def roi_align(
    x: Operand,
    boxes: Operand,
    output_size: Dims,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> FunctionalTensor:
    """Crop boxes out of a batch of pictures, and resample each to `output_size`.

    A row of `boxes` is a picture's index and then the corners. The work stays on the GPU only if `sampling_ratio` is
    positive.
    """
    data, rows = floats(x, boxes)
    height, width = each_of(output_size, 2, "output_size")
    return emit(
        "RoiAlign",
        data,
        rows[:, 1:],
        lift(rows[:, 0], np.int64),
        output_height=height,
        output_width=width,
        spatial_scale=float(spatial_scale),
        sampling_ratio=max(0, sampling_ratio),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )

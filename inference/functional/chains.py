"""What joins a detector to a second model: anchors, weighted NMS, and turned crops.

Places are (x, y) in pixels from the picture's top left corner. A region is a row of five: its centre, its width and
height, and the degrees by which it is turned clockwise.
"""

from numbers import Integral

import numpy as np

from framefit.inference.base.errors import InputError
from framefit.inference.functional.eager import function
from framefit.inference.functional.logic import isfinite, where
from framefit.inference.functional.pointwise import atan2, cos, deg2rad, maximum, rad2deg, sin
from framefit.inference.functional.reductions import argmax
from framefit.inference.functional.reductions import sum as total
from framefit.inference.functional.shaping import cat, movedim, reshape, stack, tile, unflatten
from framefit.inference.functional.tensors import Dims, FunctionalTensor, Operand, each_of, extent, floats, lift
from framefit.inference.functional.vision import box_iou, grid_sample

_MOST_KEPT = 64  # Weighted NMS adds nodes to the model for each row that it may keep.
_LARGEST_SIDE = 4096


def _counts(given: Dims, count: int, name: str) -> list[int]:
    values = each_of(given, count, name)
    if not all(isinstance(each, Integral) and 0 < int(each) <= _LARGEST_SIDE for each in values):
        raise InputError(f"{name} takes whole numbers from 1 to {_LARGEST_SIDE}, not {given!r}.")
    return values


def _check_rows(x: FunctionalTensor, columns: int, name: str) -> None:
    if x.ndim != 2 or extent(x, 1) != columns:
        raise InputError(f"It needs {name} of (N, {columns}), and has {x}.")


@function
def ssd_anchors(size: Dims, strides: Dims, per_cell: Dims = 1) -> FunctionalTensor:
    """Give the centres of a detector's anchors in pixels, as (N, 2), for an input whose `size` is (height, width).

    Each stride has a grid. Its cells go row by row, and each gives `per_cell` anchors.
    """
    (height, width), grids = _counts(size, 2, "size"), []
    strides = _counts(strides, np.size(strides) or 1, "strides")
    for stride, repeats in zip(strides, _counts(per_cell, len(strides), "per_cell"), strict=True):
        rows, columns = -(-height // stride), -(-width // stride)
        cells = np.indices((rows, columns))[::-1].reshape(2, -1).T + 0.5
        grids.append(np.repeat(cells * (width / columns, height / rows), repeats, 0))
    return lift(np.concatenate(grids), np.float32)


@function
def decode_anchors(offsets: Operand, anchors: Operand) -> FunctionalTensor:
    """Turn a detector's raw rows into boxes and key points, in pixels.

    A row of `offsets` holds a box's centre, its size, and then any key points. The centre and the key points are
    measured from that row's anchor. A row of the result holds the box's corners and then the key points.
    """
    rows, centers = floats(offsets, anchors)
    _check_rows(centers, 2, "anchors")
    if rows.ndim != 2 or extent(rows, 1) < 4 or extent(rows, 1) % 2:
        raise InputError(f"It needs offsets of (N, 4 + 2 for each key point), and has {rows}.")
    middle, half = rows[:, :2], rows[:, 2:4] / 2
    points = [rows[:, 4:]] if extent(rows, 1) > 4 else []
    return cat([middle - half, middle + half, *points], 1) + tile(centers, (1, extent(rows, 1) // 2))


@function
def weighted_nms(
    rows: Operand, scores: Operand, iou_threshold: Operand, *, score_threshold: Operand = 0.0, max_output: int = 1
) -> tuple[FunctionalTensor, FunctionalTensor]:
    """Give the best rows and their scores. Each row is averaged, by score, with those that it overlaps.

    A row starts with a box's corners. There are always `max_output` rows, at most 64, and those left over are zeros
    that score 0.
    """
    table, left = floats(rows, scores)
    if (table.ndim, left.ndim) != (2, 1) or extent(table, 1) < 4:
        raise InputError(f"It needs rows of (N, 4 or more) and scores of (N,), and has {table} and {left}.")
    if not (isinstance(max_output, Integral) and 0 < max_output <= _MOST_KEPT):
        raise InputError(f"max_output is a whole number from 1 to {_MOST_KEPT}, not {max_output!r}.")
    places, boxes = np.arange(extent(left, 0)), table[:, :4]
    left = where((left > maximum(score_threshold, 0)) & isfinite(total(table, 1) + left), left, 0)
    table = where(left[:, None] > 0, table, 0)  # A weight of zero would not hide an infinity.
    kept, best_scores = [], []
    for _ in range(max_output):
        best = argmax(left, 0, keepdim=True)
        # A box with no area overlaps nothing, not even itself.
        is_joined = (box_iou(boxes[best], boxes)[0] > iou_threshold) | (best == places)
        weights = where(is_joined, left, 0)
        kept.append(total(table * weights[:, None], 0) / maximum(total(weights), 1e-30))
        best_scores.append(left[best])
        left = where(is_joined, 0, left)
    return stack(kept), cat(best_scores)


@function
def turned_regions(
    boxes: Operand, start: Operand, end: Operand, scale: float = 1.0, angle: float = 0.0
) -> FunctionalTensor:
    """Give a square region around each box, `scale` times as wide as the box's longer side.

    A region is a row of five numbers: its centre's x and y, its width, its height, and the degrees by which it is
    turned clockwise. It is turned so that in a crop the line from `start` to `end` points `angle` degrees clockwise of
    the right.
    """
    corners, first, second = floats(boxes, start, end)
    for x, columns, name in (corners, 4, "boxes"), (first, 2, "start"), (second, 2, "end"):
        _check_rows(x, columns, name)
    size, line = corners[:, 2:] - corners[:, :2], second - first
    side = maximum(size[:, :1], size[:, 1:]) * scale
    return cat([corners[:, :2] + size / 2, side, side, rad2deg(atan2(line[:, 1:], line[:, :1])) - angle], 1)


@function
def uncrop_points(points: Operand, regions: Operand, size: Dims) -> FunctionalTensor:
    """Move points from the crops that `turned_crops` made back to the whole picture, in pixels.

    `points` is (N, P, 2), and `size` is the crops' (height, width). A third column is a depth, and is scaled as x is.
    """
    places, rows = floats(points, regions)
    _check_rows(rows, 5, "regions")
    if places.ndim != 3 or extent(places, 2) not in (2, 3):
        raise InputError(f"It needs points of (N, P, 2) or (N, P, 3), and has {places}.")
    height, width = _counts(size, 2, "size")
    x, y, wide, tall, degrees = (rows[:, None, index : index + 1] for index in range(5))
    turn = deg2rad(degrees)
    right, down = cat([cos(turn), sin(turn)], 2) * wide, cat([-sin(turn), cos(turn)], 2) * tall
    flat = cat([x, y], 2) + (places[..., :1] / width - 0.5) * right + (places[..., 1:2] / height - 0.5) * down
    return flat if extent(places, 2) == 2 else cat([flat, places[..., 2:] * wide / width], 2)


@function
def turned_crops(x: Operand, regions: Operand, size: Dims, padding_mode: str = "zeros") -> FunctionalTensor:
    """Cut regions, such as those from `turned_regions`, out of one picture.

    `x` is (1, C, H, W), `size` is (height, width), and the result is (N, C, height, width). `padding_mode` is as in
    `grid_sample`.
    """
    picture, (height, width) = lift(x), _counts(size, 2, "size")
    if picture.ndim != 4 or extent(picture, 0) != 1:
        raise InputError(f"It needs one picture, as (1, C, H, W), and has {picture}.")
    centers = (np.indices((height, width), np.float32)[::-1] + 0.5).reshape(2, 1, -1).transpose(1, 2, 0)
    halves = np.array([extent(picture, 3), extent(picture, 2)], np.float32) / 2
    grid = reshape(uncrop_points(centers, regions, size) / halves - 1, (1, -1, width, 2))
    return movedim(unflatten(grid_sample(picture, grid, padding_mode=padding_mode)[0], 1, (-1, height)), 1, 0)

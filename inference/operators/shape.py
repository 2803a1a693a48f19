"""Constants, and operators that rearrange."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table
from framefit.inference.graph import movement
from framefit.inference.graph.counts import fixed_shape, real_shape, with_length
from framefit.inference.graph.movement import normalize_axes, normalize_axis, reshape, take_ranges, transpose
from framefit.inference.graph.value import Value, constant
from framefit.inference.operators.registry import Static, as_value, integers, known, one_of, operator


@operator("Constant")
def constant_value(
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
    sparse_value: Array | None = None,
) -> Value:
    forms = (
        (value, None),
        (sparse_value, None),
        (value_float, "f4"),
        (value_floats, "f4"),
        (value_int, "i8"),
        (value_ints, "i8"),
    )
    given = [constant(data, dtype) for data, dtype in forms if data is not None]
    if len(given) != 1:
        raise ModelError(f"it needs one value, and has {len(given)}")
    return given[0]


@operator("ConstantOfShape")
def constant_of_shape(shape: Static, *, value: Array | None = None) -> Value:
    return constant(np.broadcast_to(np.float32(0) if value is None else value.reshape(()), integers(shape)))


@operator("Identity")
def identity(x: Value) -> Value:
    return x


@operator("Range")
def number_range(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    """The steps are taken in 64 bits, whatever `stash_type` asks."""
    first, last, step = (known(each).item() for each in (start, limit, delta))
    count = (
        math.ceil(np.float32(last - first) / np.float32(step))
        if start.dtype == np.float32
        else -((first - last) // step)
    )
    check_table(max(0, count))
    return constant(first + step * np.arange(max(0, int(count))), start.dtype)


@operator("Tile")
def tile(x: Value, repeats: Static) -> Value:
    pairs = list(zip(integers(repeats), x.shape, strict=True))
    spread = reshape(x, [extent for _, own in pairs for extent in (1, own)])
    return reshape(movement.expand(spread, [extent for pair in pairs for extent in pair]), [a * b for a, b in pairs])


@operator("Shape")
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return constant(fixed_shape(x)[start:end], np.int64)


@operator("Size")
def size_of(x: Value) -> Value:
    return constant(math.prod(fixed_shape(x)), np.int64)


@operator("Reshape")
def reshape_to(x: Value, shape: Static, *, allowzero: int = 0) -> Value:
    extents = integers(shape)
    return reshape(x, [x.shape[i] if n == 0 and not allowzero and i < x.rank else n for i, n in enumerate(extents)])


@operator("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    axis = axis if axis == x.rank else normalize_axis(axis, x.rank)
    return reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Squeeze")
def squeeze(x: Value, axes: Static | None = None) -> Value:
    ones = [axis for axis, extent in enumerate(x.shape) if extent == 1]
    dropped = normalize_axes([] if axes is None else integers(axes), x.rank)
    if not dropped and fixed_shape(x):
        dropped = tuple(ones)
    if not set(dropped) <= set(ones):
        raise ModelError(f"the axes {list(dropped)} of {x} are not all of extent 1")
    return reshape(x, [extent for axis, extent in enumerate(x.shape) if axis not in dropped])


@operator("Unsqueeze")
def unsqueeze(x: Value, axes: Static) -> Value:
    rank = x.rank + len(integers(axes))
    added, extents = normalize_axes(integers(axes), rank), iter(x.shape)
    return reshape(x, [1 if axis in added else next(extents) for axis in range(rank)])


@operator("Transpose")
def transpose_axes(x: Value, *, perm: Sequence[int] | None = None) -> Value:
    return transpose(x, range(x.rank)[::-1] if perm is None else perm)


@operator("Expand")
def expand(x: Value, shape: Static) -> Value:
    extents = integers(shape)
    if x.count is not None and ([1] * x.rank + extents)[x.count.axis - x.rank] != 1:
        fixed_shape(x)
    return movement.expand(x, extents)


@operator("Concat")
def concat(first: Value, *rest: Value, axis: int) -> Value:
    return movement.concat([first, *rest], axis)


@operator("Split")
def split_into(
    x: Value, split: Static | None = None, *, axis: int = 0, num_outputs: int | None = None, outputs: int
) -> list[Value]:
    axis = normalize_axis(axis, x.rank)
    extent, count = x.shape[axis], num_outputs or outputs
    if not outputs <= count <= max(outputs, extent):
        raise ModelError(f"num_outputs {count} does not fit its {outputs} outputs")
    even = math.ceil(extent / count)
    sizes = [max(0, min(even, extent - i * even)) for i in range(count)] if split is None else integers(split)
    if sum(sizes) != extent or min(sizes) < 0:
        raise ModelError(f"the sizes {sizes} do not add up to axis {axis} of {x}")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [take_ranges(x, {axis: range(start, end)}) for start, end in edges]


@operator("Slice")
def slice_axes(
    x: Value, starts: Static, ends: Static, axes: Static | None = None, steps: Static | None = None
) -> Value:
    count = len(integers(starts))
    chosen = normalize_axes(range(count) if axes is None else integers(axes), x.rank)
    strides = [1] * count if steps is None else integers(steps)
    ranges = {}
    for axis, start, end, step in zip(chosen, integers(starts), integers(ends), strides, strict=True):
        # Going backwards, a start before the first element means the first element; to Python it means nothing.
        if x.count is not None and (axis, start, step) == (x.count.axis, 0, 1) and 1 < end < x.shape[axis]:
            x = with_length(x, axis, real_shape(x)[axis].at_most(end))
        ranges[axis] = range(x.shape[axis])[max(start, -x.shape[axis]) : end : step]
    return take_ranges(x, ranges)


@operator("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return movement.gather(x, indices, axis)


@operator("Pad")
def pad(
    x: Value, pads: Static, value: Value | float = 0.0, axes: Static | None = None, *, mode: str = "constant"
) -> Value:
    one_of("mode", mode, "constant", "reflect", "edge", "wrap")
    chosen = normalize_axes(range(x.rank) if axes is None else integers(axes), x.rank)
    widths = integers(pads)
    if len(widths) != 2 * len(chosen):
        raise ModelError(f"{len(widths)} pads do not fit {len(chosen)} axes")
    if min(widths, default=0) < 0:  # Cutting may leave only the fill, which has no count.
        fixed_shape(x)
    pairs = zip(widths[: len(chosen)], widths[len(chosen) :], strict=True)
    return movement.pad(x, dict(zip(chosen, pairs, strict=True)), mode, as_value(value, x))


@operator("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    one_of("mode", mode, "DCR", "CRD")
    batch, _, height, width = x.shape
    if mode == "DCR":
        blocks = transpose(reshape(x, (batch, blocksize, blocksize, -1, height, width)), (0, 3, 4, 1, 5, 2))
    else:
        blocks = transpose(reshape(x, (batch, -1, blocksize, blocksize, height, width)), (0, 1, 4, 2, 5, 3))
    return reshape(blocks, (batch, -1, height * blocksize, width * blocksize))


@operator("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    one_of("mode", mode, "DCR", "CRD")
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = transpose(
        reshape(x, (batch, channels, rows, blocksize, columns, blocksize)),
        (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4),
    )
    return reshape(blocks, (batch, -1, rows, columns))

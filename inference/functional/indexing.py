"""Slicing, gathering and scattering. None changes its argument."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from framefit.inference.base.errors import InputError
from framefit.inference.functional.creation import arange, ones_like
from framefit.inference.functional.eager import eager, function
from framefit.inference.functional.logic import where
from framefit.inference.functional.shaping import (
    END,
    broadcast_tensors,
    broadcast_to,
    cat,
    flatten,
    movedim,
    reshape,
    shape_tensor,
    sizes,
    sliced,
    squeeze,
    stack,
    unsqueeze,
)
from framefit.inference.functional.tensors import (
    FunctionalTensor,
    Operand,
    axis,
    choice,
    each_of,
    emit,
    extent,
    indices,
    lift,
    may_match,
    symbol_of,
    with_shape,
)
from framefit.inference.tensors.tensor import FUNCTIONS


@function
def narrow(x: Operand, dim: int, start: int, length: int) -> FunctionalTensor:
    """Take `length` elements along `dim`, from `start` on."""
    x = lift(x)
    whole = x.shape[axis(dim, x.ndim)]
    first = start + whole if start < 0 and isinstance(whole, int) else start
    if length < 0 or (isinstance(whole, int) and not 0 <= first <= whole - length):
        raise InputError(f"{length} from {start} is outside axis {dim} of {x}.")
    return sliced(x, dim, first, END if first < 0 <= first + length else first + length)


@function
def select(x: Operand, dim: int, index: int) -> FunctionalTensor:
    """Take the slice at `index` along `dim`, and drop that axis."""
    x = lift(x)
    place = _checked(x, dim, index)
    if not isinstance(x.shape[dim], int):
        return emit("Gather", x, place, axis=dim)
    return squeeze(narrow(x, dim, index, 1), dim)


@function
def index_select(x: Operand, dim: int, index: Operand) -> FunctionalTensor:
    """Take the slices along `dim` that `index` lists."""
    return emit("Gather", x, _checked(lift(x), dim, index), axis=dim)


def _checked(x: FunctionalTensor, dim: int, index: Operand) -> FunctionalTensor:
    """Indices that are constants can be checked now."""
    index, whole = indices(index), x.shape[axis(dim, x.ndim)] if x.ndim else 0
    known = symbol_of(index).array
    if known is not None and isinstance(whole, int) and (outside := known[(known < -whole) | (known >= whole)]).size:
        raise InputError(f"The index {outside[0]} is outside axis {dim} of {x}.")
    return index


@function
def embedding(x: Operand, weight: Operand) -> FunctionalTensor:
    """Look up a row of `weight` for each index in `x`."""
    return index_select(weight, 0, x)


@function
def take(x: Operand, index: Operand) -> FunctionalTensor:
    """Take the elements that `index` lists from the flattened tensor. The result has the shape of `index`."""
    return index_select(flatten(x), 0, index)


@function
def gather(x: Operand, dim: int, index: Operand) -> FunctionalTensor:
    """Pick elements along `dim`. For a matrix and a `dim` of 1, `result[i, j]` is `x[i, index[i, j]]`."""
    return emit("GatherElements", x, _checked(lift(x), dim, index), axis=dim)


@function
def take_along_dim(x: Operand, indices: Operand, dim: int | None = None) -> FunctionalTensor:
    """Pick elements as `gather` does, with the other axes broadcast. With no `dim`, `x` is flattened first."""
    if dim is None:
        return take(x, flatten(indices))
    x, index = lift(x), lift(indices)
    dim = axis(dim, x.ndim)

    def spread(one: FunctionalTensor, other: FunctionalTensor) -> FunctionalTensor:
        return emit("Expand", one, shape_tensor([1 if each == dim else n for each, n in enumerate(sizes(other))]))

    return gather(spread(x, index), dim, spread(index, x))


def _scattered(x: Operand, dim: int, index: Operand, src: Operand, reduction: str) -> FunctionalTensor:
    x = lift(x)
    index, src = _checked(x, dim, index), lift(src, x.dtype)
    for each, (ours, theirs) in enumerate(zip(index.shape, src.shape, strict=False)):
        if isinstance(ours, int) and isinstance(theirs, int) and ours != theirs:
            src = narrow(src, each, 0, ours)
    src = src if src.ndim else broadcast_to(src, sizes(index))
    return emit("ScatterElements", x, index, src, axis=dim, reduction=reduction)


@function
def scatter(x: Operand, dim: int, index: Operand, src: Operand) -> FunctionalTensor:
    """Give a copy of `x` with `src` written along `dim`.

    For a matrix and a `dim` of 1, `result[i, index[i, j]]` is `src[i, j]`. `src` can also be one number.
    """
    return _scattered(x, dim, index, src, "none")


@function
def scatter_add(x: Operand, dim: int, index: Operand, src: Operand) -> FunctionalTensor:
    """Work as `scatter` does, but add `src` to what is there."""
    return _scattered(x, dim, index, src, "add")


@function
def scatter_reduce(x: Operand, dim: int, index: Operand, src: Operand, reduce: str) -> FunctionalTensor:
    """Work as `scatter` does, but combine `src` with what is there.

    `reduce` is "sum", "prod", "mean", "amax" or "amin". The elements of `x` always take part.
    """
    reductions = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min", "mean": "add"}
    choice("reduce", reduce, *reductions)
    result = _scattered(x, dim, index, src, reductions[reduce])
    if reduce != "mean":
        return result
    counts = scatter_add(ones_like(x), dim, index, 1)
    return result / counts if result.dtype.kind == "f" else result // counts


@function
def index_add(x: Operand, dim: int, index: Operand, source: Operand, *, alpha: float = 1) -> FunctionalTensor:
    """Give a copy of `x` with `alpha * source` added to the slices along `dim` that `index` lists."""
    x = lift(x)
    source = lift(source, x.dtype) * alpha
    rows = unsqueeze(_checked(x, dim, index), -1)
    return movedim(emit("ScatterND", movedim(x, dim, 0), rows, movedim(source, dim, 0), reduction="add"), 0, dim)


@function
def slice_scatter(
    x: Operand, src: Operand, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> FunctionalTensor:
    """Give a copy of `x` with `src` in place of the slice `start:end:step` along `dim`."""
    x = lift(x)
    dim, whole = axis(dim, x.ndim), extent(x, dim)
    places = range(whole)[start:end:step]
    src = broadcast_to(lift(src, x.dtype), [len(places) if each == dim else n for each, n in enumerate(sizes(x))])
    if step == 1:
        return cat([sliced(x, dim, 0, places.start), src, sliced(x, dim, places.start + len(places))], dim)
    order = np.arange(whole)
    order[list(places)] = whole + np.arange(len(places))
    return index_select(cat([x, src], dim), dim, order)


@function
def select_scatter(x: Operand, src: Operand, dim: int, index: int) -> FunctionalTensor:
    """Give a copy of `x` with `src` in place of the slice at `index` along `dim`."""
    x = lift(x)
    part = broadcast_to(lift(src, x.dtype), sizes(select(x, dim, index)))
    return slice_scatter(x, unsqueeze(part, dim), dim, index, index + 1 or None)


@function
def masked_select(x: Operand, mask: Operand) -> FunctionalTensor:
    """Give the elements where `mask` is true, as a vector. Its length depends on the data."""
    x, mask = broadcast_tensors(x, mask)
    return emit("Compress", flatten(x), flatten(lift(mask, bool)), axis=0)


@function
def nonzero(x: Operand) -> FunctionalTensor:
    """Give a row of coordinates for each element that is not 0. The number of rows depends on the data."""
    x = lift(x)
    return with_shape(emit("NonZero", x).T, (None, x.ndim))


@function
def one_hot(x: Operand, num_classes: int) -> FunctionalTensor:
    """Turn each index into a row of `num_classes` zeros, with a 1 at that index."""
    return lift(unsqueeze(indices(x), -1) == arange(num_classes), np.int64)


@function
def tril(x: Operand, diagonal: int = 0) -> FunctionalTensor:
    """Set the elements above the diagonal of each matrix to 0. A positive `diagonal` moves that line up."""
    return emit("Trilu", x, indices(diagonal), upper=0)


@function
def triu(x: Operand, diagonal: int = 0) -> FunctionalTensor:
    """Set the elements below the diagonal of each matrix to 0. A positive `diagonal` moves that line up."""
    return emit("Trilu", x, indices(diagonal), upper=1)


@function
def diagonal(x: Operand, offset: int = 0, dim1: int = 0, dim2: int = 1) -> FunctionalTensor:
    """Give the diagonal of the axes `dim1` and `dim2`, as the last axis. A positive `offset` moves it up."""
    x = movedim(x, (dim1, dim2), (-2, -1))
    rows, columns = extent(x, -2), extent(x, -1)
    top, left = max(0, -offset), max(0, offset)
    first, count = top * columns + left, max(0, min(rows - top, columns - left))
    return sliced(flatten(x, -2), -1, first, first + count * (columns + 1), columns + 1)


@function
def as_strided(x: Operand, size: Sequence[int], stride: Sequence[int], storage_offset: int = 0) -> FunctionalTensor:
    """Copy out a tensor of the shape `size`. The strides and the offset count elements of the flattened `x`."""
    places = lift(storage_offset)
    for count, step in zip(size, each_of(stride, len(size), "stride"), strict=True):
        places = unsqueeze(places, -1) + arange(count) * step
    return take(x, places)


def _index(x: Operand, key: Any) -> FunctionalTensor:
    """`x[key]`: numbers, slices, None, ..., and tensors of integers or booleans."""
    x = lift(x)
    dim, chosen = 0, {}
    for part in _parts(x, key):
        if isinstance(part, int):
            x = select(x, dim, part)
            continue
        if part is None:
            x = unsqueeze(x, dim)
        elif isinstance(part, slice):
            x = x if part == slice(None) else sliced(x, dim, *_bounds(part))
        elif part.dtype == bool:
            _check_mask(x, dim, part)
            x = flatten(x, dim, dim + part.ndim - 1)
            chosen[dim] = squeeze(emit("NonZero", flatten(part)), 0)
        else:
            chosen[dim] = _checked(x, dim, part)
        dim += 1
    if len(chosen) < 2:
        return index_select(x, *chosen.popitem()) if chosen else x
    # Broadcast by arithmetic, which does not ask for the length of a counted axis.
    dims, blank = list(chosen), math.prod(chosen.values(), start=lift(0))
    places = stack([each + blank for each in chosen.values()], -1)
    found = emit("GatherND", movedim(x, dims, range(len(dims))), places)
    # The new axes take the place of the old ones if those are neighbours, and otherwise come first.
    first = dims[0] if dims[-1] - dims[0] < len(dims) else 0
    return movedim(found, range(places.ndim - 1), range(first, first + places.ndim - 1))


FUNCTIONS["__getitem__"] = eager(_index, "indexing")


@function
def index_put(x: Operand, indices: Sequence[Any], values: Operand) -> FunctionalTensor:
    """Give a copy of `x` as it would be after `x[indices] = values`."""
    x = lift(x)
    parts, values = _parts(x, tuple(indices)), lift(values, x.dtype)
    tensors = [each for each in parts if isinstance(each, FunctionalTensor)]
    if not tensors:
        return _assigned(x, parts, 0, values)
    mask = tensors[0]
    alone = mask is parts[0] and all(isinstance(each, slice) and each == slice(None) for each in parts[1:])
    if alone and mask.dtype == bool and values.ndim <= x.ndim - mask.ndim:
        _check_mask(x, 0, mask)
        return where(mask[(..., *[None] * (x.ndim - mask.ndim))], values, x)
    shape = [extent(x, dim) for dim in range(x.ndim)]
    places = _index(reshape(arange(math.prod(shape)), shape), tuple(parts))
    return reshape(scatter(flatten(x), 0, flatten(places), flatten(broadcast_to(values, sizes(places)))), shape)


def _assigned(x: FunctionalTensor, parts: list[Any], dim: int, values: FunctionalTensor) -> FunctionalTensor:
    """Numbers and slices, one axis at a time."""
    if not parts:
        return with_shape(broadcast_to(values, sizes(x)), x.shape)
    part, *rest = parts
    if part is None:
        return squeeze(_assigned(unsqueeze(x, dim), rest, dim + 1, values), dim)
    if isinstance(part, int):
        return select_scatter(x, _assigned(select(x, dim, part), rest, dim, values), dim, part)
    if part == slice(None):
        return _assigned(x, rest, dim + 1, values)
    inner = _assigned(sliced(x, dim, *_bounds(part)), rest, dim + 1, values)
    return slice_scatter(x, inner, dim, part.start, part.stop, part.step or 1)


def _parts(x: FunctionalTensor, key: Any) -> list[Any]:
    """With whole slices in place of the ellipsis, and at the end."""
    parts: list[Any] = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, int | np.integer):
            parts.append(int(part))
        else:
            parts.append(part if part is None or part is ... or isinstance(part, slice) else lift(part))
    gaps = [place for place, part in enumerate(parts) if part is ...]
    used = sum(
        part.ndim if isinstance(part, FunctionalTensor) and part.dtype == bool else part is not None and part is not ...
        for part in parts
    )
    if used > x.ndim or len(gaps) > 1:
        raise InputError(f"There are too many indices for {x}.")
    gap = gaps[0] if gaps else len(parts)
    return [*parts[:gap], *[slice(None)] * (x.ndim - used), *parts[gap + 1 :]]


def _bounds(part: slice) -> tuple[int, int, int]:
    try:
        step = 1 if part.step is None else operator.index(part.step)
        start, stop = (0, END) if step > 0 else (-1, -END)
        start, stop = (a if b is None else operator.index(b) for a, b in ((start, part.start), (stop, part.stop)))
    except TypeError:
        raise InputError(f"The bounds of a slice are whole numbers, not those of {part}.") from None
    return start, stop, step


def _check_mask(x: FunctionalTensor, dim: int, mask: FunctionalTensor) -> None:
    if not mask.ndim or not may_match(mask.shape, x.shape[dim : dim + mask.ndim]):
        raise InputError(f"The mask {mask} does not fit {x} at axis {dim}.")

"""Functions that rearrange, join and split."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from framefit.inference.base.errors import InputError
from framefit.inference.functional.eager import function
from framefit.inference.functional.tensors import (
    Dims,
    FunctionalTensor,
    Operand,
    axes,
    axis,
    choice,
    each_of,
    emit,
    emit_several,
    extent,
    indices,
    lift,
    promote,
    with_shape,
)

# A whole number, or for a dynamic axis what `size` gives.
Extent = int | FunctionalTensor
END = 2**63 - 1


def unpacked(given: tuple[Any, ...]) -> list[Any]:
    """The extents from `f(2, 3)` or from `f((2, 3))`."""
    return list(given[0] if len(given) == 1 and isinstance(given[0], Sequence | np.ndarray) else given)


def shape_tensor(extents: Sequence[Any]) -> FunctionalTensor:
    if any(each is None or isinstance(each, str) for each in extents):
        raise InputError(f"The shape {tuple(extents)} has a dynamic axis. Get its extent with x.size(dim).")
    if any(isinstance(each, FunctionalTensor) for each in extents):
        return cat([emit("Reshape", indices(each), [1]) for each in extents])
    return indices(extents)


def fixed_part(extents: Sequence[Any]) -> tuple[int | None, ...]:
    return tuple(None if isinstance(each, FunctionalTensor) or each < 0 else operator.index(each) for each in extents)


def sizes(x: FunctionalTensor) -> list[Extent]:
    return [size(x, dim) for dim in range(x.ndim)]


def sliced(x: FunctionalTensor, dim: int, start: int, stop: int = END, step: int = 1) -> FunctionalTensor:
    return emit("Slice", x, *(indices([each]) for each in (start, stop, axis(dim, x.ndim), step)))


@function
def size(x: Operand, dim: int | None = None) -> Any:
    """Give the length of the axis `dim`, or with no `dim` a tuple of all the lengths.

    The length of a dynamic axis is a tensor of rank 0, which can be used in any shape.
    """
    x = lift(x)
    if dim is None:
        return tuple(sizes(x))
    if not x.ndim:
        raise InputError(f"{x} has no axes.")
    dim = axis(dim, x.ndim)
    return x.shape[dim] if isinstance(x.shape[dim], int) else emit("Gather", emit("Shape", x), dim)


@function
def numel(x: Operand) -> Any:
    """Give the number of elements. It is a tensor of rank 0 if an axis is dynamic."""
    return math.prod(sizes(lift(x)))


@function
def reshape(x: Operand, *shape: Extent | Sequence[Extent]) -> FunctionalTensor:
    """Give the same elements in another shape. One length may be -1, and is then worked out."""
    extents = unpacked(shape)
    result = emit("Reshape", x, shape_tensor(extents), allowzero=1)
    return with_shape(result, fixed_part(extents))


@function
def flatten(x: Operand, start_dim: int = 0, end_dim: int = -1) -> FunctionalTensor:
    """Join the axes from `start_dim` to `end_dim` into one."""
    x = lift(x)
    first, last = axis(start_dim, x.ndim), axis(end_dim, x.ndim)
    if first > last:
        raise InputError(f"The start_dim {start_dim} is after the end_dim {end_dim}.")
    joined = x.shape[first : last + 1]
    return _regrouped(x, first, last + 1, [math.prod(joined) if all(isinstance(n, int) for n in joined) else -1])


@function
def unflatten(x: Operand, dim: int, sizes: Sequence[int]) -> FunctionalTensor:
    """Split the axis `dim` into axes of the lengths `sizes`. One of them may be -1."""
    x = lift(x)
    dim = axis(dim, x.ndim)
    if isinstance(x.shape[dim], int):
        try:
            sizes = np.empty(x.shape[dim], "V0").reshape(sizes).shape
        except ValueError:
            raise InputError(f"The sizes {tuple(sizes)} do not make up axis {dim} of {x}.") from None
    return _regrouped(x, dim, dim + 1, sizes)


def _regrouped(x: FunctionalTensor, start: int, stop: int, middle: Sequence[int]) -> FunctionalTensor:
    """One dynamic axis is left to be worked out, since asking for its extent would end a counted axis's GPU run."""
    shape = (*x.shape[:start], *(None if each == -1 else each for each in middle), *x.shape[stop:])
    if sum(not isinstance(each, int) for each in shape) == 1:
        return with_shape(reshape(x, [each if isinstance(each, int) else -1 for each in shape]), shape)
    extents = sizes(x)
    return with_shape(reshape(x, [*extents[:start], *middle, *extents[stop:]]), shape)


@function
def squeeze(x: Operand, dim: Dims | None = None) -> FunctionalTensor:
    """Drop the axes of length 1, or only those among them that `dim` names.

    A dynamic axis is dropped only if `dim` names it.
    """
    x = lift(x)
    named = [] if dim is None or not x.ndim else axes(dim, x.ndim)
    ones = [
        each
        for each, n in enumerate(x.shape)
        if (n == 1 and dim is None) or (each in named and (n == 1 or not isinstance(n, int)))
    ]
    return emit("Squeeze", x, ones) if ones else x


@function
def unsqueeze(x: Operand, dim: int) -> FunctionalTensor:
    """Insert an axis of length 1 at `dim`."""
    return emit("Unsqueeze", x, indices([dim]))


@function
def atleast_1d(x: Operand) -> FunctionalTensor:
    """Turn a tensor of rank 0 into a vector, and leave any other as it is."""
    x = lift(x)
    return x if x.ndim else unsqueeze(x, 0)


@function
def atleast_2d(x: Operand) -> FunctionalTensor:
    """Add axes of length 1 in front until the rank is at least 2."""
    x = atleast_1d(x)
    return x if x.ndim > 1 else unsqueeze(x, 0)


@function
def atleast_3d(x: Operand) -> FunctionalTensor:
    """Add axes of length 1 until the rank is at least 3. (N,) becomes (1, N, 1), and (M, N) becomes (M, N, 1)."""
    x = atleast_2d(x)
    return x if x.ndim > 2 else unsqueeze(x, 2)


@function
def permute(x: Operand, *dims: Dims) -> FunctionalTensor:
    """Put the axes in the order `dims`."""
    x = lift(x)
    order = axes(unpacked(dims), x.ndim)
    if len(order) != x.ndim:
        raise InputError(f"The dims {order} are not an order of the axes of {x}.")
    return x if order == sorted(order) else emit("Transpose", x, perm=order)


@function
def transpose(x: Operand, dim0: int, dim1: int) -> FunctionalTensor:
    """Swap the axes `dim0` and `dim1`."""
    x = lift(x)
    first, second = axis(dim0, x.ndim), axis(dim1, x.ndim)
    return permute(x, [{first: second, second: first}.get(each, each) for each in range(x.ndim)])


@function
def movedim(x: Operand, source: Dims, destination: Dims) -> FunctionalTensor:
    """Move the axes `source` to the places `destination`. The others keep their order."""
    x = lift(x)
    sources, places = axes(source, x.ndim), axes(destination, x.ndim)
    if len(sources) != len(places):
        raise InputError(f"The source {source} and the destination {destination} differ in length.")
    moved, others = dict(zip(places, sources, strict=True)), (each for each in range(x.ndim) if each not in sources)
    return permute(x, [moved[place] if place in moved else next(others) for place in range(x.ndim)])


@function
def broadcast_to(x: Operand, *shape: Extent | Sequence[Extent]) -> FunctionalTensor:
    """Repeat `x` along new axes and those of length 1, to fill `shape`. A length of -1 keeps an axis as it is."""
    x, extents = lift(x), unpacked(shape)
    result = emit("Expand", x, shape_tensor([1 if isinstance(n, int) and n == -1 else n for n in extents]))
    wanted = fixed_part(extents)
    pairs = zip(x.shape[::-1], wanted[::-1], strict=False)
    if x.ndim > len(extents) or any(isinstance(a, int) and b is not None and a not in (1, b) for a, b in pairs):
        raise InputError(f"{x} does not broadcast to {wanted}.")
    return with_shape(result, wanted)


@function
def broadcast_tensors(*tensors: Operand) -> tuple[FunctionalTensor, ...]:
    """Broadcast all the tensors to one shape."""
    found = [lift(each) for each in tensors]
    whole = emit("Sum", *(lift(each, np.float32) for each in found))
    return tuple(with_shape(broadcast_to(each, sizes(whole)), whole.shape) for each in found)


@function
def tile(x: Operand, *dims: Dims) -> FunctionalTensor:
    """Repeat the whole tensor, as many times along each axis as `dims` says."""
    x, repeats = lift(x), unpacked(dims)
    x = emit("Unsqueeze", x, list(range(len(repeats) - x.ndim))) if len(repeats) > x.ndim else x
    return emit("Tile", x, indices([1] * (x.ndim - len(repeats)) + repeats))


@function
def repeat_interleave(x: Operand, repeats: int | Sequence[int], dim: int | None = None) -> FunctionalTensor:
    """Repeat each element along `dim`, or in the flattened tensor. `repeats` is one count, or one for each."""
    x, dim = (flatten(x), 0) if dim is None else (lift(x), dim)
    dim = axis(dim, x.ndim)
    if not isinstance(repeats, int):
        counts = each_of(np.ravel(repeats), extent(x, dim), "repeats")
        return emit("Gather", x, indices(np.arange(len(counts)).repeat(counts)), axis=dim)
    spread = broadcast_to(unsqueeze(x, dim + 1), [repeats if each == dim + 1 else -1 for each in range(x.ndim + 1)])
    return flatten(spread, dim, dim + 1)


@function
def cat(tensors: Sequence[Operand], dim: int = 0) -> FunctionalTensor:
    """Join tensors along the axis `dim`, which they already have."""
    if not len(tensors):
        raise InputError("It needs at least one tensor.")
    return emit("Concat", *promote(*tensors), axis=dim)


@function
def stack(tensors: Sequence[Operand], dim: int = 0) -> FunctionalTensor:
    """Join tensors of one shape along a new axis, `dim`."""
    return cat([unsqueeze(each, dim) for each in (promote(*tensors) if len(tensors) else ())], dim)


@function
def hstack(tensors: Sequence[Operand]) -> FunctionalTensor:
    """Join tensors along their second axis. Vectors are joined end to end."""
    found = [atleast_1d(each) for each in tensors]
    return cat(found, int(any(each.ndim > 1 for each in found)))


@function
def vstack(tensors: Sequence[Operand]) -> FunctionalTensor:
    """Join tensors along their first axis. A vector counts as one row."""
    return cat([atleast_2d(each) for each in tensors])


@function
def dstack(tensors: Sequence[Operand]) -> FunctionalTensor:
    """Join tensors along their third axis, after `atleast_3d`."""
    return cat([atleast_3d(each) for each in tensors], 2)


@function
def split(x: Operand, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[FunctionalTensor, ...]:
    """Cut `x` along `dim` into parts of one length, of which the last may be shorter, or of the listed lengths."""
    x, sections = lift(x), split_size_or_sections
    if not isinstance(sections, Sequence):
        if sections < 1:
            raise InputError(f"A part holds at least one element, not {sections}.")
        sections = [min(sections, extent(x, dim) - start) for start in range(0, max(1, extent(x, dim)), sections)]
    return tuple(emit_several("Split", len(sections), x, indices(sections), axis=dim))


@function
def chunk(x: Operand, chunks: int, dim: int = 0) -> tuple[FunctionalTensor, ...]:
    """Cut `x` along `dim` into at most `chunks` parts of one length. The last may be shorter."""
    return split(x, math.ceil(extent(lift(x), dim) / chunks) if chunks > 0 else chunks, dim)


@function
def unbind(x: Operand, dim: int = 0) -> tuple[FunctionalTensor, ...]:
    """Give all the slices along `dim`, each without that axis."""
    return tuple(squeeze(each, dim) for each in split(x, 1, dim)) if extent(lift(x), dim) else ()


@function
def flip(x: Operand, *dims: Dims) -> FunctionalTensor:
    """Reverse the order of the elements along each of `dims`."""
    x = lift(x)
    for dim in axes(unpacked(dims), x.ndim):
        x = with_shape(sliced(x, dim, -1, -END, -1), x.shape)
    return x


@function
def fliplr(x: Operand) -> FunctionalTensor:
    """Reverse the order of the columns, which are the second axis."""
    return flip(x, 1)


@function
def flipud(x: Operand) -> FunctionalTensor:
    """Reverse the order of the rows, which are the first axis."""
    return flip(x, 0)


@function
def rot90(x: Operand, k: int = 1, dims: tuple[int, int] = (0, 1)) -> FunctionalTensor:
    """Turn by `k` quarter turns, from the first of `dims` towards the second. By default that is anticlockwise."""
    turned = flip(x, [[], [dims[1]], list(dims), [dims[0]]][k % 4])
    return transpose(turned, *dims) if k % 2 else turned


@function
def roll(x: Operand, shifts: Dims, dims: Dims | None = None) -> FunctionalTensor:
    """Shift the elements along `dims`, or in the flattened tensor. Those that leave one end come in at the other."""
    x = lift(x)
    if dims is None:
        return reshape(roll(flatten(x), shifts, 0), sizes(x))
    chosen = axes(dims, x.ndim)
    for dim, shift in zip(chosen, each_of(shifts, len(chosen), "shifts"), strict=True):
        cut = -shift % max(1, extent(x, dim))
        x = cat([sliced(x, dim, cut), sliced(x, dim, 0, cut)], dim) if cut else x
    return x


@function
def pad(x: Operand, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> FunctionalTensor:
    """Add elements at the ends of axes.

    `pad` holds pairs of widths, before and after, from the last axis backwards. A negative width crops. `mode` is
    "constant", which fills with `value` or 0, or else "reflect", "replicate" or "circular".
    """
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    choice("mode", mode, *modes)
    x = lift(x)
    if len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise InputError(f"{list(pad)} is not a pair of widths for each of the last axes of {x}.")
    widths = [*pad, *[0] * (2 * x.ndim - len(pad))]
    fill = lift(value, x.dtype) if value else None
    return emit("Pad", x, indices(widths[::2][::-1] + widths[1::2][::-1]), fill, mode=modes[mode])

"""Reductions, running totals and sorting. With no `dim`, a reduction is over everything."""

import math
from typing import Any, NamedTuple

import numpy as np

from framefit.inference.functional.eager import function
from framefit.inference.functional.pointwise import clamp, maximum, minimum, sqrt, square
from framefit.inference.functional.shaping import flatten, movedim, pad, reshape, shape_tensor, size, sliced
from framefit.inference.functional.tensors import (
    Dims,
    FunctionalTensor,
    Operand,
    axes,
    emit,
    emit_several,
    extent,
    floating,
    indices,
    lift,
    with_shape,
)


class Chosen(NamedTuple):
    values: FunctionalTensor
    indices: FunctionalTensor


def _reduce(op: str, x: FunctionalTensor, dim: Dims | None, keepdim: bool) -> FunctionalTensor:
    chosen = None if dim is None or not x.ndim else indices(axes(dim, x.ndim))
    return emit(op, x, chosen, keepdims=int(keepdim))


def _summable(x: Operand) -> FunctionalTensor:
    x = lift(x)
    return x if x.dtype.kind == "f" else lift(x, np.int64)


def _ordered(x: Operand) -> FunctionalTensor:
    x = lift(x)
    return lift(x, np.int32) if x.dtype == bool else x


@function
def sum(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    """Add up the elements along `dim`, or all of them. Integers and booleans give int64."""
    return _reduce("ReduceSum", _summable(x), dim, keepdim)


@function
def prod(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    """Multiply together the elements along `dim`, or all of them."""
    return _reduce("ReduceProd", _summable(x), dim, keepdim)


@function
def mean(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    """Average the elements along `dim`, or all of them."""
    return _reduce("ReduceMean", floating(x), dim, keepdim)


@function
def amax(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    """Give the largest element along `dim`, or the largest of all."""
    return lift(_reduce("ReduceMax", _ordered(x), dim, keepdim), lift(x).dtype)


@function
def amin(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    """Give the smallest element along `dim`, or the smallest of all."""
    return lift(_reduce("ReduceMin", _ordered(x), dim, keepdim), lift(x).dtype)


@function
def all(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    """Tell whether every element along `dim`, or in the whole tensor, is true."""
    return count_nonzero(~lift(x, bool), dim, keepdim) == 0


@function
def any(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    """Tell whether some element along `dim`, or in the whole tensor, is true."""
    return count_nonzero(x, dim, keepdim) > 0


@function
def count_nonzero(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    """Count the elements that are not 0, along `dim` or in the whole tensor."""
    return sum(lift(x, bool), dim, keepdim)


@function
def logsumexp(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    """Give `log(sum(exp(x), dim))`."""
    return _reduce("ReduceLogSumExp", floating(x), dim, keepdim)


@function
def var(x: Operand, dim: Dims | None = None, *, correction: float = 1, keepdim: bool = False) -> FunctionalTensor:
    """Give the variance along `dim`, or of all the elements. It divides by their number less `correction`."""
    x = floating(x)
    count = math.prod(size(x, each) for each in (range(x.ndim) if dim is None else axes(dim, x.ndim)))
    # A mean, since a sum of half floats would overflow.
    spread = mean(square(x - mean(x, dim, True)), dim, keepdim)
    return spread * (lift(count, np.float32) / clamp(count - correction, 0)).to(x.dtype) if correction else spread


@function
def std(x: Operand, dim: Dims | None = None, *, correction: float = 1, keepdim: bool = False) -> FunctionalTensor:
    """Give the standard deviation, which is the square root of `var`."""
    return sqrt(var(x, dim, correction=correction, keepdim=keepdim))


@function
def norm(x: Operand, p: float = 2, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    """Give the `p`-norm of the elements along `dim`, or of all of them, taken as one vector."""
    x = floating(x)
    if p in (1, 2):
        return _reduce(f"ReduceL{int(p)}", x, dim, keepdim)
    if math.isinf(p):
        return (amax if p > 0 else amin)(abs(x), dim, keepdim)
    return sum(abs(x) ** p, dim, keepdim) ** (1 / p) if p else lift(count_nonzero(x, dim, keepdim), x.dtype)


def _place(op: str, x: Operand, dim: int | None, keepdim: bool) -> FunctionalTensor:
    x = _ordered(x)
    if dim is None or not x.ndim:
        return reshape(emit(op, flatten(x)), [1] * x.ndim * keepdim)
    return emit(op, x, axis=dim, keepdims=int(keepdim))


@function
def argmax(x: Operand, dim: int | None = None, keepdim: bool = False) -> FunctionalTensor:
    """Give the index of the largest element along `dim`, or in the flattened tensor."""
    return _place("ArgMax", x, dim, keepdim)


@function
def argmin(x: Operand, dim: int | None = None, keepdim: bool = False) -> FunctionalTensor:
    """Give the index of the smallest element along `dim`, or in the flattened tensor."""
    return _place("ArgMin", x, dim, keepdim)


@function
def max(x: Operand, dim: Any = None, keepdim: bool = False) -> Any:
    """Give the largest element.

    `max(x, dim)` gives the `values` and the `indices` of the largest along an axis, as a named tuple. `max(x, other)`
    is the same as `maximum`.
    """
    if isinstance(dim, int | np.integer):
        return Chosen(amax(x, int(dim), keepdim), argmax(x, int(dim), keepdim))
    return amax(x) if dim is None else maximum(x, dim)


@function
def min(x: Operand, dim: Any = None, keepdim: bool = False) -> Any:
    """Give the smallest element.

    `min(x, dim)` gives the `values` and the `indices` of the smallest along an axis, as a named tuple. `min(x, other)`
    is the same as `minimum`.
    """
    if isinstance(dim, int | np.integer):
        return Chosen(amin(x, int(dim), keepdim), argmin(x, int(dim), keepdim))
    return amin(x) if dim is None else minimum(x, dim)


@function
def cumsum(x: Operand, dim: int) -> FunctionalTensor:
    """Give the running total along `dim`."""
    return emit("CumSum", _summable(x), indices(dim))


@function
def cumprod(x: Operand, dim: int) -> FunctionalTensor:
    """Give the running product along `dim`, whose length must be fixed."""
    # ONNX has this only in its newest opsets. Each step folds in the product from twice as far back.
    x = movedim(_summable(x), dim, -1)
    for step in range((extent(x, -1) - 1).bit_length()):
        x = x * pad(x[..., : -(1 << step)], (1 << step, 0), value=1)
    return movedim(x, -1, dim)


@function
def diff(x: Operand, n: int = 1, dim: int = -1) -> FunctionalTensor:
    """Subtract each element from the next along `dim`, and do so `n` times."""
    x = lift(x)
    for _ in range(n):
        later, earlier = sliced(x, dim, 1), sliced(x, dim, 0, -1)
        x = later ^ earlier if x.dtype == bool else later - earlier
    return x


@function
def topk(x: Operand, k: int | FunctionalTensor, dim: int = -1, largest: bool = True, sorted: bool = True) -> Chosen:
    """Give the `values` and the `indices` of the `k` largest elements along `dim`, or of the smallest.

    They are always sorted. Of equal elements, the first comes first.
    """
    values, places = emit_several("TopK", 2, _ordered(x), shape_tensor([k]), axis=dim, largest=int(largest))
    return Chosen(lift(values, lift(x).dtype), places)


@function
def sort(x: Operand, dim: int = -1, descending: bool = False, stable: bool = True) -> Chosen:
    """Sort along `dim`, and give the `values` and the `indices` that they had. Equal elements keep their order."""
    x = lift(x)
    return Chosen(*(with_shape(each, x.shape) for each in topk(x, size(x, dim), dim, descending)))


@function
def argsort(x: Operand, dim: int = -1, descending: bool = False, stable: bool = True) -> FunctionalTensor:
    """Give the indices that would sort `x` along `dim`. Equal elements keep their order."""
    return sort(x, dim, descending).indices

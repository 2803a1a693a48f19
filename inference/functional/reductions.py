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
    return _reduce("ReduceSum", _summable(x), dim, keepdim)


@function
def prod(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    return _reduce("ReduceProd", _summable(x), dim, keepdim)


@function
def mean(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    return _reduce("ReduceMean", floating(x), dim, keepdim)


@function
def amax(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    return lift(_reduce("ReduceMax", _ordered(x), dim, keepdim), lift(x).dtype)


@function
def amin(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    return lift(_reduce("ReduceMin", _ordered(x), dim, keepdim), lift(x).dtype)


@function
def all(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    return count_nonzero(~lift(x, bool), dim, keepdim) == 0


@function
def any(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    return count_nonzero(x, dim, keepdim) > 0


@function
def count_nonzero(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    return sum(lift(x, bool), dim, keepdim)


@function
def logsumexp(x: Operand, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    return _reduce("ReduceLogSumExp", floating(x), dim, keepdim)


@function
def var(x: Operand, dim: Dims | None = None, *, correction: float = 1, keepdim: bool = False) -> FunctionalTensor:
    x = floating(x)
    count = math.prod(size(x, each) for each in (range(x.ndim) if dim is None else axes(dim, x.ndim)))
    # A mean, since a sum of half floats would overflow.
    spread = mean(square(x - mean(x, dim, True)), dim, keepdim)
    return spread * (lift(count, np.float32) / clamp(count - correction, 0)).to(x.dtype) if correction else spread


@function
def std(x: Operand, dim: Dims | None = None, *, correction: float = 1, keepdim: bool = False) -> FunctionalTensor:
    return sqrt(var(x, dim, correction=correction, keepdim=keepdim))


@function
def norm(x: Operand, p: float = 2, dim: Dims | None = None, keepdim: bool = False) -> FunctionalTensor:
    """A vector's norm, over any axes."""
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
    return _place("ArgMax", x, dim, keepdim)


@function
def argmin(x: Operand, dim: int | None = None, keepdim: bool = False) -> FunctionalTensor:
    return _place("ArgMin", x, dim, keepdim)


@function
def max(x: Operand, dim: Any = None, keepdim: bool = False) -> Any:
    """The largest of all; along a `dim`, the values and their indices; or given two tensors, the larger of each."""
    if isinstance(dim, int | np.integer):
        return Chosen(amax(x, int(dim), keepdim), argmax(x, int(dim), keepdim))
    return amax(x) if dim is None else maximum(x, dim)


@function
def min(x: Operand, dim: Any = None, keepdim: bool = False) -> Any:
    """The counterpart of `max`."""
    if isinstance(dim, int | np.integer):
        return Chosen(amin(x, int(dim), keepdim), argmin(x, int(dim), keepdim))
    return amin(x) if dim is None else minimum(x, dim)


@function
def cumsum(x: Operand, dim: int) -> FunctionalTensor:
    return emit("CumSum", _summable(x), indices(dim))


@function
def cumprod(x: Operand, dim: int) -> FunctionalTensor:
    """ONNX has this only in its newest opsets. Each step folds in the product from twice as far back."""
    x = movedim(_summable(x), dim, -1)
    for step in range((extent(x, -1) - 1).bit_length()):
        x = x * pad(x[..., : -(1 << step)], (1 << step, 0), value=1)
    return movedim(x, -1, dim)


@function
def diff(x: Operand, n: int = 1, dim: int = -1) -> FunctionalTensor:
    x = lift(x)
    for _ in range(n):
        later, earlier = sliced(x, dim, 1), sliced(x, dim, 0, -1)
        x = later ^ earlier if x.dtype == bool else later - earlier
    return x


@function
def topk(x: Operand, k: int | FunctionalTensor, dim: int = -1, largest: bool = True, sorted: bool = True) -> Chosen:
    """Always sorted. Of equal elements, the first comes first."""
    values, places = emit_several("TopK", 2, _ordered(x), shape_tensor([k]), axis=dim, largest=int(largest))
    return Chosen(lift(values, lift(x).dtype), places)


@function
def sort(x: Operand, dim: int = -1, descending: bool = False, stable: bool = True) -> Chosen:
    """Always stable."""
    x = lift(x)
    return Chosen(*(with_shape(each, x.shape) for each in topk(x, size(x, dim), dim, descending)))


@function
def argsort(x: Operand, dim: int = -1, descending: bool = False, stable: bool = True) -> FunctionalTensor:
    return sort(x, dim, descending).indices

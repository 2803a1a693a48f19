"""New tensors. They belong to no graph, so they serve in any, and beside concrete tensors."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from framefit.inference.base.errors import InputError
from framefit.inference.functional.eager import function
from framefit.inference.functional.shaping import (
    Extent,
    broadcast_tensors,
    fixed_part,
    reshape,
    shape_tensor,
    sizes,
    transpose,
    unpacked,
)
from framefit.inference.functional.tensors import FunctionalTensor, Operand, choice, emit, lift, promote, with_shape


@function
def tensor(data: Operand, dtype: DTypeLike | None = None) -> FunctionalTensor:
    """A constant, copied now. Python's floats become float32, and an array keeps its type."""
    return lift(data, dtype)


@function
def full(size: Sequence[Extent], fill_value: Operand, *, dtype: DTypeLike | None = None) -> FunctionalTensor:
    return with_shape(emit("Expand", reshape(lift(fill_value, dtype), ()), shape_tensor(size)), fixed_part(size))


@function
def zeros(*size: Extent | Sequence[Extent], dtype: DTypeLike = np.float32) -> FunctionalTensor:
    return full(unpacked(size), 0, dtype=dtype)


@function
def ones(*size: Extent | Sequence[Extent], dtype: DTypeLike = np.float32) -> FunctionalTensor:
    return full(unpacked(size), 1, dtype=dtype)


@function
def full_like(x: Operand, fill_value: Operand, *, dtype: DTypeLike | None = None) -> FunctionalTensor:
    x = lift(x)
    return with_shape(full(sizes(x), fill_value, dtype=dtype or x.dtype), x.shape)


@function
def zeros_like(x: Operand, *, dtype: DTypeLike | None = None) -> FunctionalTensor:
    return full_like(x, 0, dtype=dtype)


@function
def ones_like(x: Operand, *, dtype: DTypeLike | None = None) -> FunctionalTensor:
    return full_like(x, 1, dtype=dtype)


@function
def arange(
    start: Operand, end: Operand | None = None, step: Operand = 1, *, dtype: DTypeLike | None = None
) -> FunctionalTensor:
    """Given one number, it is the end."""
    start, end = (0, start) if end is None else (start, end)
    if not isinstance(step, FunctionalTensor) and step == 0:
        raise InputError("The step is 0.")
    bounds = promote(start, end, step, at_least=np.int64)
    if bounds[0].dtype.kind == "f" and not any(isinstance(each, FunctionalTensor) for each in (start, end, step)):
        # Counted in doubles, as PyTorch does.
        return lift(np.arange(*np.array([start, end, step], np.float64)), dtype or np.float32)
    return lift(emit("Range", *bounds), dtype)


@function
def linspace(start: float, end: float, steps: Extent, *, dtype: DTypeLike = np.float32) -> FunctionalTensor:
    if isinstance(steps, FunctionalTensor):
        return lift(arange(steps) / (steps - 1).clamp(1) * (end - start) + start, dtype)
    if steps < 0:
        raise InputError(f"It cannot take {steps} steps.")
    return lift(np.linspace(start, end, steps), dtype)


@function
def logspace(
    start: float, end: float, steps: Extent, base: float = 10.0, *, dtype: DTypeLike = np.float32
) -> FunctionalTensor:
    return lift(base ** linspace(start, end, steps, dtype=np.float64), dtype)


@function
def eye(n: Extent, m: Extent | None = None, *, dtype: DTypeLike = np.float32) -> FunctionalTensor:
    return lift(reshape(arange(n), -1, 1) == arange(n if m is None else m), dtype)


@function
def meshgrid(*tensors: Operand, indexing: str = "ij") -> tuple[FunctionalTensor, ...]:
    choice("indexing", indexing, "ij", "xy")
    count = len(tensors)
    grids = broadcast_tensors(*(reshape(x, -1, *[1] * (count - 1 - dim)) for dim, x in enumerate(tensors)))
    return tuple(transpose(each, 0, 1) for each in grids) if indexing == "xy" and count > 1 else grids

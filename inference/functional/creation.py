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
    """Make a constant from a copy of `data`. Python's floats become float32, and an array keeps its type."""
    return lift(data, dtype)


@function
def full(size: Sequence[Extent], fill_value: Operand, *, dtype: DTypeLike | None = None) -> FunctionalTensor:
    """Make a tensor of the shape `size`, filled with `fill_value`."""
    return with_shape(emit("Expand", reshape(lift(fill_value, dtype), ()), shape_tensor(size)), fixed_part(size))


@function
def zeros(*size: Extent | Sequence[Extent], dtype: DTypeLike = np.float32) -> FunctionalTensor:
    """Make a tensor of zeros. The shape can be given as `zeros(2, 3)` or as `zeros((2, 3))`."""
    return full(unpacked(size), 0, dtype=dtype)


@function
def ones(*size: Extent | Sequence[Extent], dtype: DTypeLike = np.float32) -> FunctionalTensor:
    """Make a tensor of ones. The shape can be given as `ones(2, 3)` or as `ones((2, 3))`."""
    return full(unpacked(size), 1, dtype=dtype)


@function
def full_like(x: Operand, fill_value: Operand, *, dtype: DTypeLike | None = None) -> FunctionalTensor:
    """Make a tensor with the shape and type of `x`, filled with `fill_value`."""
    x = lift(x)
    return with_shape(full(sizes(x), fill_value, dtype=dtype or x.dtype), x.shape)


@function
def zeros_like(x: Operand, *, dtype: DTypeLike | None = None) -> FunctionalTensor:
    """Make a tensor of zeros with the shape and type of `x`."""
    return full_like(x, 0, dtype=dtype)


@function
def ones_like(x: Operand, *, dtype: DTypeLike | None = None) -> FunctionalTensor:
    """Make a tensor of ones with the shape and type of `x`."""
    return full_like(x, 1, dtype=dtype)


@function
def arange(
    start: Operand, end: Operand | None = None, step: Operand = 1, *, dtype: DTypeLike | None = None
) -> FunctionalTensor:
    """Count by `step` from `start` up to `end`, which is left out. `arange(n)` counts from 0 up to `n`."""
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
    """Make `steps` evenly spaced numbers from `start` to `end`, including both."""
    if isinstance(steps, FunctionalTensor):
        return lift(arange(steps) / (steps - 1).clamp(1) * (end - start) + start, dtype)
    if steps < 0:
        raise InputError(f"It cannot take {steps} steps.")
    return lift(np.linspace(start, end, steps), dtype)


@function
def logspace(
    start: float, end: float, steps: Extent, base: float = 10.0, *, dtype: DTypeLike = np.float32
) -> FunctionalTensor:
    """Give `base ** linspace(start, end, steps)`."""
    return lift(base ** linspace(start, end, steps, dtype=np.float64), dtype)


@function
def eye(n: Extent, m: Extent | None = None, *, dtype: DTypeLike = np.float32) -> FunctionalTensor:
    """Make a matrix of `n` rows and `m` columns, with ones on its diagonal. It is square by default."""
    return lift(reshape(arange(n), -1, 1) == arange(n if m is None else m), dtype)


@function
def meshgrid(*tensors: Operand, indexing: str = "ij") -> tuple[FunctionalTensor, ...]:
    """Spread each vector along its own axis of a grid, and give one grid for each.

    `indexing="xy"` swaps the first two axes.
    """
    choice("indexing", indexing, "ij", "xy")
    count = len(tensors)
    grids = broadcast_tensors(*(reshape(x, -1, *[1] * (count - 1 - dim)) for dim, x in enumerate(tensors)))
    return tuple(transpose(each, 0, 1) for each in grids) if indexing == "xy" and count > 1 else grids

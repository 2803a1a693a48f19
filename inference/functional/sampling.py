"""Random numbers. Each run draws new ones. With a `seed`, a new worker repeats the same runs."""

from collections.abc import Sequence

import numpy as np
import onnx
from numpy.typing import DTypeLike

from framefit.inference.base.errors import InputError
from framefit.inference.functional.creation import zeros
from framefit.inference.functional.eager import function
from framefit.inference.functional.logic import where
from framefit.inference.functional.pointwise import add, clamp, floor, log
from framefit.inference.functional.reductions import argsort, topk
from framefit.inference.functional.shaping import Extent, atleast_2d, broadcast_tensors, sizes, unpacked
from framefit.inference.functional.tensors import FunctionalTensor, Operand, emit, floating, floats, lift, with_shape

_EXACT_IN_A_FLOAT = 1 << 23


def _seed(seed: int | None) -> float | None:
    """ONNX keeps a seed as a 32-bit float."""
    return None if seed is None else float(seed % 16_777_213)


def _drawn(op: str, size: Sequence[Extent], dtype: DTypeLike, seed: int | None) -> FunctionalTensor:
    if np.dtype(dtype).kind != "f":
        raise InputError(f"It draws floats, not {np.dtype(dtype)}. Use randint.")
    return lift(emit(op, zeros(size), seed=_seed(seed)), dtype)


@function
def rand(*size: Extent | Sequence[Extent], dtype: DTypeLike = np.float32, seed: int | None = None) -> FunctionalTensor:
    """Draw numbers evenly from 0 up to 1, in a tensor of the shape `size`."""
    return _drawn("RandomUniformLike", unpacked(size), dtype, seed)


@function
def randn(*size: Extent | Sequence[Extent], dtype: DTypeLike = np.float32, seed: int | None = None) -> FunctionalTensor:
    """Draw numbers from the standard normal distribution, in a tensor of the shape `size`."""
    return _drawn("RandomNormalLike", unpacked(size), dtype, seed)


@function
def randint(
    low: int,
    high: int | Sequence[Extent],
    size: Sequence[Extent] | None = None,
    *,
    dtype: DTypeLike = np.int64,
    seed: int | None = None,
) -> FunctionalTensor:
    """Draw whole numbers from `low` up to `high`, which is never drawn. `randint(high, size)` starts from 0."""
    if isinstance(high, Sequence):
        return randint(0, low, high, dtype=dtype, seed=seed)
    if size is None or not 0 < high - low <= _EXACT_IN_A_FLOAT:
        raise InputError(f"It needs a size, and from 1 to {_EXACT_IN_A_FLOAT:,} numbers between {low} and {high}.")
    return lift(lift(floor(clamp(rand(size, seed=seed) * (high - low), max=high - low - 1)), np.int64) + low, dtype)


@function
def rand_like(x: Operand, *, dtype: DTypeLike | None = None, seed: int | None = None) -> FunctionalTensor:
    """Draw as `rand` does, with the shape and type of `x`."""
    x = lift(x)
    return with_shape(rand(sizes(x), dtype=dtype or x.dtype, seed=seed), x.shape)


@function
def randn_like(x: Operand, *, dtype: DTypeLike | None = None, seed: int | None = None) -> FunctionalTensor:
    """Draw as `randn` does, with the shape and type of `x`."""
    x = lift(x)
    return with_shape(randn(sizes(x), dtype=dtype or x.dtype, seed=seed), x.shape)


@function
def randint_like(
    x: Operand, low: int, high: int | None = None, *, dtype: DTypeLike | None = None, seed: int | None = None
) -> FunctionalTensor:
    """Draw as `randint` does, with the shape and type of `x`. `randint_like(x, high)` starts from 0."""
    x, (low, high) = lift(x), (0, low) if high is None else (low, high)
    return with_shape(randint(low, high, sizes(x), dtype=dtype or x.dtype, seed=seed), x.shape)


@function
def normal(
    mean: Operand, std: Operand = 1.0, size: Sequence[Extent] | None = None, *, seed: int | None = None
) -> FunctionalTensor:
    """Draw numbers from normal distributions with the given means and standard deviations."""
    centre, spread = floats(mean, std)
    size = sizes(broadcast_tensors(centre, spread)[0]) if size is None else size
    return add(randn(size, dtype=centre.dtype, seed=seed) * spread, centre)


@function
def randperm(n: Extent, *, seed: int | None = None) -> FunctionalTensor:
    """Give the numbers from 0 to `n - 1` in a random order."""
    return argsort(rand(n, seed=seed))


@function
def bernoulli(x: Operand, *, seed: int | None = None) -> FunctionalTensor:
    """Draw 1 or 0 for each element of `x`, which is the chance of a 1."""
    x = floating(x)
    return lift(rand_like(x, dtype=np.float32, seed=seed) < x, x.dtype)


@function
def multinomial(
    x: Operand, num_samples: int, replacement: bool = False, *, seed: int | None = None
) -> FunctionalTensor:
    """Draw `num_samples` indices, in proportion to the weights in a vector or in each row of a matrix.

    An index can be drawn twice only with `replacement`.
    """
    x = lift(x, np.float32)
    if not replacement:  # The order in which exponential clocks ring.
        return topk(log(x) - log(abs(log(rand_like(x, seed=seed)))), num_samples).indices
    settings = {"sample_size": num_samples, "dtype": onnx.TensorProto.INT64, "seed": _seed(seed)}
    drawn = emit("Multinomial", log(atleast_2d(x)), **settings)
    return drawn if x.ndim == 2 else drawn[0]


@function
def dropout(x: Operand, p: float = 0.5, training: bool = True, *, seed: int | None = None) -> FunctionalTensor:
    """Set each element to 0 with the chance `p`, and divide the rest by `1 - p`. `training=False` changes nothing."""
    x = floating(x)
    if not 0 <= p <= 1:
        raise InputError(f"The probability {p} is not from 0 to 1.")
    return where(rand_like(x, dtype=np.float32, seed=seed) < p, 0, x / (1 - p)) if training else x

"""Normalisation, as at inference."""

from collections.abc import Sequence

from framefit.inference.base.errors import InputError
from framefit.inference.functional.creation import full
from framefit.inference.functional.eager import function
from framefit.inference.functional.pointwise import clamp, rsqrt, square
from framefit.inference.functional.reductions import mean, norm, sum
from framefit.inference.functional.shaping import flatten, pad, reshape, sizes, unsqueeze
from framefit.inference.functional.tensors import (
    Dims,
    FunctionalTensor,
    Operand,
    emit,
    extent,
    floating,
    lift,
    may_match,
    with_shape,
)
from framefit.inference.functional.windows import avg_pool2d


def _parameter(given: Operand | None, default: float, x: FunctionalTensor, shape: Sequence[int]) -> FunctionalTensor:
    found = full(shape, default, dtype=x.dtype) if given is None else lift(given, x.dtype)
    if not may_match(found.shape, shape):
        raise InputError(f"{found} is not of the shape {tuple(shape)}, which {x} needs.")
    return found


def _per_channel(x: FunctionalTensor, *given: Operand | None) -> list[FunctionalTensor]:
    """A weight and a bias, and then perhaps a mean and a variance."""
    return [_parameter(each, default, x, [extent(x, 1)]) for each, default in zip(given, (1, 0, 0, 1), strict=False)]


def _last_axes(x: FunctionalTensor, normalized_shape: Dims) -> tuple[int, ...]:
    shape = (normalized_shape,) if isinstance(normalized_shape, int) else tuple(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise InputError(f"{x} does not end in the normalized_shape {shape}.")
    return shape


@function
def batch_norm(
    x: Operand,
    running_mean: Operand,
    running_var: Operand,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    eps: float = 1e-5,
) -> FunctionalTensor:
    """Normalise each channel by a stored mean and variance. Then multiply by `weight` and add `bias`."""
    x = floating(x)
    return emit("BatchNormalization", x, *_per_channel(x, weight, bias, running_mean, running_var), epsilon=float(eps))


@function
def instance_norm(
    x: Operand, *, weight: Operand | None = None, bias: Operand | None = None, eps: float = 1e-5
) -> FunctionalTensor:
    """Normalise each channel of each sample by its own mean and variance. Then apply `weight` and `bias`."""
    x = floating(x)
    return emit("InstanceNormalization", x, *_per_channel(x, weight, bias), epsilon=float(eps))


@function
def group_norm(
    x: Operand, num_groups: int, weight: Operand | None = None, bias: Operand | None = None, eps: float = 1e-5
) -> FunctionalTensor:
    """Normalise each of `num_groups` groups of a sample's channels. Then apply `weight` and `bias`."""
    x = floating(x)
    result = emit("GroupNormalization", x, *_per_channel(x, weight, bias), num_groups=num_groups, epsilon=float(eps))
    return with_shape(result, x.shape)


@function
def layer_norm(
    x: Operand, normalized_shape: Dims, weight: Operand | None = None, bias: Operand | None = None, eps: float = 1e-5
) -> FunctionalTensor:
    """Normalise over the last axes, whose shape is `normalized_shape`. Then apply `weight` and `bias`."""
    x = floating(x)
    shape = _last_axes(x, normalized_shape)
    gain, shift = _parameter(weight, 1, x, shape), None if bias is None else _parameter(bias, 0, x, shape)
    return emit("LayerNormalization", x, gain, shift, axis=-len(shape), epsilon=float(eps))


@function
def rms_norm(
    x: Operand, normalized_shape: Dims, weight: Operand | None = None, eps: float = 2**-23
) -> FunctionalTensor:
    """Divide by the root mean square of the last axes, whose shape is `normalized_shape`. Then apply `weight`."""
    x = floating(x)
    shape, wide = _last_axes(x, normalized_shape), lift(x, "float32") if x.dtype.itemsize < 4 else x
    result = lift(wide * rsqrt(mean(square(wide), range(-len(shape), 0), True) + eps), x.dtype)
    return result if weight is None else result * _parameter(weight, 1, x, shape)


@function
def local_response_norm(
    x: Operand, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> FunctionalTensor:
    """Divide each element by `(k + alpha * m) ** beta`, where m is the mean square of the `size` channels around it."""
    x = floating(x)
    # ONNX's own operator leans an even window the other way.
    squares = pad(unsqueeze(flatten(square(x), 2), 1), (0, 0, size // 2, (size - 1) // 2))
    return with_shape(x / (reshape(avg_pool2d(squares, (size, 1), 1), sizes(x)) * alpha + k) ** beta, x.shape)


@function
def normalize(x: Operand, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> FunctionalTensor:
    """Scale the vectors along `dim` to a `p`-norm of 1. A norm below `eps` counts as `eps`."""
    return floating(x) / clamp(norm(x, p, dim, True), eps)


@function
def cosine_similarity(x1: Operand, x2: Operand, dim: int = 1, eps: float = 1e-8) -> FunctionalTensor:
    """Give the cosine of the angle between the vectors of `x1` and `x2` along `dim`."""
    a, b = lift(x1).broadcast_tensors(x2)
    return sum(normalize(a, 2, dim, eps) * normalize(b, 2, dim, eps), dim)

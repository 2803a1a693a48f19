"""Normalisation and softmax. Half floats are widened inside each."""

from collections.abc import Sequence

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.graph.movement import cast, normalize_axes, normalize_axis, reshape
from framefit.inference.graph.reductions import normalize, reduce, softmax_terms, standardize
from framefit.inference.graph.value import Value, call
from framefit.inference.graph.windows import SlidingWindow, pool
from framefit.inference.model.onnx_types import numpy_type
from framefit.inference.operators.elementwise import absolute, where, wide
from framefit.inference.operators.reduction import mean_over
from framefit.inference.operators.registry import one_of, operator


def per_channel(parameter: Value, x: Value) -> Value:
    """Shape one number for each channel so that it broadcasts over (batch, channel, ...)."""
    if x.rank < 2 or parameter.shape != (x.shape[1],):
        raise ModelError(f"{parameter} is not one number for each channel of {x}")
    return reshape(cast(parameter, x.dtype), (-1, *[1] * (x.rank - 2)))


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    mean = mean_over(x, axes)
    deviation = x - mean
    return mean, mean_over(deviation * deviation, axes)


def _softmax_terms(x: Value, axis: int | Sequence[int]) -> tuple[Value, Value]:
    return softmax_terms(wide(x), normalize_axes([axis] if isinstance(axis, int) else axis, x.rank))


@operator("Softmax")
def softmax(x: Value, *, axis: int | Sequence[int] = -1) -> Value:
    shifted, total = _softmax_terms(x, axis)
    return cast(call("exp", shifted) / total, x.dtype)


@operator("LogSoftmax")
def log_softmax(x: Value, *, axis: int | Sequence[int] = -1) -> Value:
    shifted, total = _softmax_terms(x, axis)
    return cast(shifted - call("log", total), x.dtype)


@operator("InstanceNormalization")
def instance_norm(x: Value, gain: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    y = wide(x)
    return cast(normalize(y, tuple(range(2, x.rank)), epsilon, per_channel(gain, y), per_channel(bias, y)), x.dtype)


@operator("LayerNormalization")
def layer_norm(
    x: Value, gain: Value, bias: Value | None = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Value]:
    axes, y = range(normalize_axis(axis, x.rank), x.rank), wide(x)
    result = cast(standardize(y, tuple(axes), epsilon), x.dtype) * gain
    mean, variance = _moments(y, axes)
    extras = (mean, 1 / call("sqrt", variance + epsilon))
    return [result if bias is None else result + bias, *(cast(each, numpy_type(stash_type)) for each in extras)]


@operator("RMSNormalization")
def root_mean_square_norm(
    x: Value, gain: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    y = wide(x)
    size = call("sqrt", mean_over(y * y, range(normalize_axis(axis, x.rank), x.rank)) + epsilon)
    return cast(y / size, gain.dtype) * gain


@operator("GroupNormalization")
def group_norm(
    x: Value, gain: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    """Statistics have at least 32 bits, whatever `stash_type` asks."""
    groups = reshape(wide(x), (x.shape[0], num_groups, -1, *x.shape[2:]))
    gain, bias = (reshape(cast(each, groups.dtype), (num_groups, -1, *[1] * (x.rank - 2))) for each in (gain, bias))
    return cast(reshape(standardize(groups, tuple(range(2, groups.rank)), epsilon) * gain + bias, x.shape), x.dtype)


@operator("BatchNormalization")
def batch_norm(
    x: Value,
    gain: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> list[Value]:
    y = reshape(wide(x), (-1, 1)) if x.rank == 1 else wide(x)
    gain, bias, *kept = (per_channel(each, y) for each in (gain, bias, mean, variance))
    used = _moments(y, (0, *range(2, y.rank))) if training_mode else kept
    scale = gain / call("sqrt", used[1] + epsilon)
    results = [cast(reshape(y * scale + (bias - used[0] * scale), x.shape), x.dtype)]
    if training_mode:
        results += [
            reshape(cast(old * momentum + new * (1 - momentum), mean.dtype), (-1,))
            for old, new in zip(kept, used, strict=True)
        ]
    return results


@operator("MeanVarianceNormalization")
def mean_variance_norm(x: Value, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Value:
    mean, variance = _moments(wide(x), normalize_axes(axes, x.rank))
    return cast((wide(x) - mean) / (call("sqrt", variance) + epsilon), x.dtype)


@operator("LpNormalization")
def unit_length(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    one_of("p", p, 1, 2)
    y, axes = wide(x), [normalize_axis(axis, x.rank)]
    length = reduce("add", absolute(y), axes) if p == 1 else call("sqrt", reduce("add", y * y, axes))
    return cast(where(call("equal", length, 0), 0, y / length), x.dtype)


@operator("LRN")
def local_response_norm(x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Value:
    y = wide(x)
    window = SlidingWindow((size, 1), (1, 1), (1, 1), (((size - 1) // 2, size // 2), (0, 0)))
    sums = pool("add", reshape(y * y, (x.shape[0], 1, x.shape[1], int(np.prod(x.shape[2:])))), window)
    return cast(y / call("power", reshape(sums, x.shape) * (alpha / size) + bias, beta), x.dtype)

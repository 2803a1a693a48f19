"""Reductions, norms, softmax and matrix products."""

import math

import numpy as np

from framefit.inference.errors import ModelError
from framefit.inference.graph import reductions
from framefit.inference.graph.movement import cast, normalize_axes, normalize_axis, reshape, transpose
from framefit.inference.graph.reductions import normalize, reduce
from framefit.inference.graph.value import Shape, Value, call
from framefit.inference.operators.registry import Static, integers, one_of, operator


def per_channel(parameter: Value, x: Value) -> Value:
    """Shape one number for each channel so that it broadcasts over (batch, channel, ...)."""
    if x.rank < 2 or parameter.shape != (x.shape[1],):
        raise ModelError(f"{parameter} is not one number for each channel of {x}")
    return reshape(cast(parameter, x.dtype), (-1, *[1] * (x.rank - 2)))


def _wide(x: Value) -> Value:
    """Half floats would overflow or round between the steps of a sum or a norm."""
    return cast(x, np.float32) if x.dtype == np.float16 else x


def _mean(x: Value, axes: Shape) -> Value:
    return cast(reduce("add", _wide(x), axes) / math.prod(x.shape[axis] for axis in axes), x.dtype)


def _reduction(name: str, function: str) -> None:
    @operator(name)
    def lower(x: Value, axes: Static = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Value:
        chosen = normalize_axes(integers(axes), x.rank) or (() if noop_with_empty_axes else tuple(range(x.rank)))
        if x.dtype == bool:
            result = cast(reduce(function, cast(x, np.uint8), chosen), bool)
        else:
            result = _mean(x, chosen) if function == "mean" else reduce(function, x, chosen)
        return result if keepdims else reshape(result, [n for axis, n in enumerate(x.shape) if axis not in chosen])


_reduction("ReduceSum", "add")
_reduction("ReduceProd", "multiply")
_reduction("ReduceMax", "maximum")
_reduction("ReduceMin", "minimum")
_reduction("ReduceMean", "mean")


@operator("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return _mean(x, tuple(range(2, x.rank)))


@operator("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return reduce("maximum", x, range(2, x.rank))


@operator("Softmax")
def softmax(x: Value, *, axis: int | None = None, opset: int) -> Value:
    first = normalize_axis((1 if opset < 13 else -1) if axis is None else axis, x.rank)
    axes = range(first, x.rank) if opset < 13 else [first]
    wide = _wide(x)
    weights = call("exp", wide - reduce("maximum", wide, axes))
    return cast(weights / reduce("add", weights, axes), x.dtype)


@operator("InstanceNormalization")
def instance_norm(x: Value, gain: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    wide = _wide(x)
    return cast(
        normalize(wide, tuple(range(2, x.rank)), epsilon, per_channel(gain, wide), per_channel(bias, wide)), x.dtype
    )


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
    spatial: int = 1,
    training_mode: int = 0,
) -> Value:
    """`momentum` matters only in training."""
    one_of("spatial", spatial, 1)
    one_of("training_mode", training_mode, 0)
    wide = _wide(x)
    gain, bias, mean, variance = (per_channel(each, wide) for each in (gain, bias, mean, variance))
    scale = gain / call("sqrt", variance + epsilon)
    return cast(wide * scale + (bias - mean * scale), x.dtype)


@operator("MatMul")
def matmul(a: Value, b: Value) -> Value:
    return reductions.matmul(a, b)


@operator("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    if a.dtype.kind != "f" and (alpha % 1 or beta % 1):
        raise ModelError(f"alpha {alpha} and beta {beta} must be whole numbers for {a.dtype}")
    product = matmul(transpose(a, (1, 0) if transA else (0, 1)), transpose(b, (1, 0) if transB else (0, 1)))
    product = product if alpha == 1 else product * alpha
    return product if c is None or beta == 0 else product + (c if beta == 1 else c * beta)

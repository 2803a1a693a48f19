"""Quantisation, and exact products of 8-bit integers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from framefit.inference.graph.movement import cast, gather, iota, normalize_axis, reshape
from framefit.inference.graph.reductions import matmul, reduce
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.model.onnx_types import numpy_type
from framefit.inference.operators.convolution import convolution
from framefit.inference.operators.elementwise import where
from framefit.inference.operators.registry import operator

# 16 × 255 × this is below 2^24, so a float holds every partial sum exactly.
_LONGEST_EXACT_SUM = 4096


def _aligned(parameter: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or zero point for the whole tensor, for each index of an axis, or for each block along it."""
    if parameter.size == 1 and not block_size:
        return reshape(parameter, ())
    axis = normalize_axis(axis, x.rank)
    if block_size:
        return gather(parameter, iota(x.shape[axis]) / block_size, axis)
    return reshape(parameter, (-1, *[1] * (x.rank - axis - 1))) if parameter.rank == 1 else parameter


def _rounded(x: Value, zero: Value) -> Value:
    limits = np.iinfo(zero.dtype.name)
    whole = call("round", cast(x, np.float32)) + cast(zero, np.float32)
    # NaN becomes the lowest, as in ONNX Runtime. Casting it would give each device's own answer.
    return cast(where(whole > limits.min, call("minimum", whole, limits.max), limits.min), zero.dtype)


def _centered(x: Value, zero: Value | None, axis: int, block_size: int = 0) -> Value:
    return (
        cast(x, np.int32) if zero is None else cast(x, np.int32) - _aligned(cast(zero, np.int32), x, axis, block_size)
    )


@operator("QuantizeLinear")
def quantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    """`saturate` applies only to 8-bit floats, which are refused."""
    dtype = numpy_type(precision) if precision else scale.dtype
    offset = (
        constant(0, numpy_type(output_dtype) if output_dtype else np.uint8)
        if zero is None
        else _aligned(zero, x, axis, block_size)
    )
    return _rounded(cast(x, dtype) / _aligned(cast(scale, dtype), x, axis, block_size), offset)


@operator("DequantizeLinear")
def dequantize(
    x: Value, scale: Value, zero: Value | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Value:
    real = cast(_centered(x, zero, axis, block_size), np.float32) * _aligned(
        cast(scale, np.float32), x, axis, block_size
    )
    return cast(real, numpy_type(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear")
def quantize_dynamically(x: Value) -> list[Value]:
    low, high = (call(each, reshape(reduce(each, x, range(x.rank)), ()), 0) for each in ("minimum", "maximum"))
    scale = where(high > low, (high - low) / 255, 1)
    zero = _rounded(-low / scale, constant(0, np.uint8))
    return [_rounded(x / scale, zero), scale, zero]


def _exact(product: Callable[[Value, Value], Value], a: Value, b: Value, terms: int) -> Value:
    """Two products of floats, on the high and low four bits of `a`, use the tuned kernels and BLAS."""
    if terms > _LONGEST_EXACT_SUM:
        return product(a, b)
    weights = cast(b, np.float32)
    high, low = (
        cast(product(cast(half, np.float32), weights), np.int32) for half in (call("shift_right", a, 4), a & 15)
    )
    return high * 16 + low


@operator("MatMulInteger")
def integer_matmul(a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None) -> Value:
    return _exact(matmul, _centered(a, a_zero, -min(2, a.rank)), _centered(b, b_zero, -1), a.shape[-1])


@operator("QLinearMatMul")
def quantized_matmul(
    a: Value, a_scale: Value, a_zero: Value, b: Value, b_scale: Value, b_zero: Value, scale: Value, zero: Value
) -> Value:
    a_scale, b_scale, scale = (cast(each, np.float32) for each in (a_scale, b_scale, scale))
    factor = _aligned(a_scale, a, -min(2, a.rank)) * _aligned(b_scale, b, -1) / reshape(scale, ())
    return _rounded(cast(integer_matmul(a, b, a_zero, b_zero), np.float32) * factor, reshape(zero, ()))


@operator("ConvInteger", passes_to=convolution)
def integer_convolution(
    x: Value, weights: Value, x_zero: Value | None = None, weight_zero: Value | None = None, **attributes: Any
) -> Value:
    product = partial(convolution, **attributes)
    return _exact(product, _centered(x, x_zero, 1), _centered(weights, weight_zero, 0), math.prod(weights.shape[1:]))


@operator("QLinearConv", passes_to=convolution)
def quantized_convolution(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weights: Value,
    weight_scale: Value,
    weight_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
    **attributes: Any,
) -> Value:
    sums = integer_convolution(x, weights, x_zero, weight_zero, **attributes)
    sums = sums if bias is None else sums + _aligned(bias, sums, 1)
    factor = reshape(x_scale, ()) * _aligned(weight_scale, sums, 1) / reshape(scale, ())
    return _rounded(cast(sums, np.float32) * factor, reshape(zero, ()))

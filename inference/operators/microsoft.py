"""What ONNX Runtime's quantiser writes beside the standard operators: each is a float operator on 8-bit tensors."""

import numpy as np

from framefit.inference.errors import ModelError
from framefit.inference.graph.movement import cast, concat, reshape, transpose
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.operators.convolution import Numbers
from framefit.inference.operators.elementwise import leaky_relu, where
from framefit.inference.operators.norms import softmax
from framefit.inference.operators.pooling import average_pool
from framefit.inference.operators.quantized import dequantize, integer_matmul, quantize
from framefit.inference.operators.reduction import mean_over
from framefit.inference.operators.registry import operator


def _arithmetic(name: str, function: str) -> None:
    @operator(f"com.microsoft.{name}")
    def lower(
        a: Value, a_scale: Value, a_zero: Value, b: Value, b_scale: Value, b_zero: Value, scale: Value, zero: Value
    ) -> Value:
        return quantize(call(function, dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero)), scale, zero)


_arithmetic("QLinearAdd", "add")
_arithmetic("QLinearMul", "multiply")


@operator("com.microsoft.QLinearSigmoid")
def quantized_sigmoid(x: Value, x_scale: Value, x_zero: Value, scale: Value, zero: Value) -> Value:
    return quantize(call("sigmoid", dequantize(x, x_scale, x_zero)), scale, zero)


@operator("com.microsoft.QLinearLeakyRelu")
def quantized_leaky_relu(
    x: Value, x_scale: Value, x_zero: Value, scale: Value, zero: Value, *, alpha: float = 0.01
) -> Value:
    return quantize(leaky_relu(dequantize(x, x_scale, x_zero), alpha=alpha), scale, zero)


@operator("com.microsoft.QLinearSoftmax")
def quantized_softmax(
    x: Value, x_scale: Value, x_zero: Value, scale: Value, zero: Value, *, axis: int = -1, opset: int
) -> Value:
    return quantize(softmax(dequantize(x, x_scale, x_zero), axis=axis, opset=opset), scale, zero)


@operator("com.microsoft.QLinearGlobalAveragePool")
def quantized_global_average(
    x: Value, x_scale: Value, x_zero: Value, scale: Value, zero: Value, *, channels_last: int = 0
) -> Value:
    axes = range(1, x.rank - 1) if channels_last else range(2, x.rank)
    return quantize(mean_over(dequantize(x, x_scale, x_zero), axes), scale, zero)


@operator("com.microsoft.QLinearAveragePool")
def quantized_average_pool(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    scale: Value,
    zero: Value,
    *,
    kernel_shape: Numbers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    pads: Numbers = (),
    strides: Numbers = (),
) -> Value:
    means = average_pool(
        dequantize(x, x_scale, x_zero),
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        pads=pads,
        strides=strides,
    )
    return quantize(means, scale, zero)


@operator("com.microsoft.QLinearConcat")
def quantized_concat(scale: Value, zero: Value, *parts: Value, axis: int) -> Value:
    if not parts or len(parts) % 3:
        raise ModelError("each of its parts needs a tensor, a scale and a zero point")
    return concat([quantize(dequantize(*parts[at : at + 3]), scale, zero) for at in range(0, len(parts), 3)], axis)


@operator("com.microsoft.QLinearWhere")
def quantized_where(
    condition: Value,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    return quantize(where(condition, dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero)), scale, zero)


@operator("com.microsoft.QGemm")
def quantized_gemm(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    bias: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    """With no `scale`, the result is floats."""
    sums = integer_matmul(transpose(a, (1, 0)) if transA else a, transpose(b, (1, 0)) if transB else b, a_zero, b_zero)
    y = cast(sums if bias is None else sums + bias, np.float32) * (reshape(a_scale, ()) * b_scale * alpha)
    return y if scale is None else quantize(y, scale, zero or constant(0, a.dtype))

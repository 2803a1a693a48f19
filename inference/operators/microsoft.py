"""The quantised operators that ONNX Runtime's quantiser and optimiser write beside the standard ones."""

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.graph.movement import cast, concat, normalize_axis, reshape, take_ranges, transpose
from framefit.inference.graph.reductions import matmul
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.operators.convolution import Numbers
from framefit.inference.operators.elementwise import leaky_relu, where
from framefit.inference.operators.fused import embed_layer_norm, plus
from framefit.inference.operators.norms import softmax
from framefit.inference.operators.pooling import average_pool
from framefit.inference.operators.quantized import dequantize, integer_matmul, quantize, quantize_dynamically
from framefit.inference.operators.reduction import mean_over
from framefit.inference.operators.registry import one_of, operator

# These came before the standard ones took 16 bits.
operator("com.microsoft.QuantizeLinear")(quantize)
operator("com.microsoft.DequantizeLinear")(dequantize)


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
    """Its attribute `opset` says whose Softmax it is. Before 13, that took in the axes after `axis` too."""
    axes = range(normalize_axis(axis, x.rank), x.rank) if opset < 13 else [axis]
    return quantize(softmax(dequantize(x, x_scale, x_zero), axis=axes), scale, zero)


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
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: Numbers = (),
    strides: Numbers = (),
) -> Value:
    x = transpose(x, (0, x.rank - 1, *range(1, x.rank - 1))) if channels_last else x
    means = average_pool(
        dequantize(x, x_scale, x_zero),
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        pads=pads,
        strides=strides,
    )
    return quantize(transpose(means, (0, *range(2, x.rank), 1)) if channels_last else means, scale, zero)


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


@operator("com.microsoft.MatMulIntegerToFloat")
def integer_matmul_to_float(
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    factor = cast(a_scale, np.float32) * cast(b_scale, np.float32)
    return plus(cast(cast(integer_matmul(a, b, a_zero, b_zero), np.float32) * factor, a_scale.dtype), bias)


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamically_quantized_matmul(
    a: Value, b: Value, b_scale: Value, b_zero: Value | None = None, bias: Value | None = None
) -> Value:
    levels, a_scale, a_zero = quantize_dynamically(a)
    return integer_matmul_to_float(levels, b, a_scale, b_scale, a_zero, b_zero, bias)


def _unpacked(x: Value, rows: int, bits: int, count: int) -> Value:
    """The first `count` numbers in each row of bytes, from the low bits of each byte up."""
    if x.dtype != np.uint8 or rows < 1 or x.size % rows or not 0 < count * bits <= 8 * x.size // rows:
        raise ModelError(f"{x} does not hold {rows:,} rows of {count:,} numbers of {bits} bits")
    fields = call("shift_right", reshape(x, (rows, -1, 1)), constant(range(0, 8, bits), np.uint8)) & (1 << bits) - 1
    return take_ranges(reshape(fields, (rows, -1)), {1: range(count)})


@operator("com.microsoft.MatMulNBits")
def block_quantized_matmul(
    a: Value,
    b: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Value:
    """`accuracy_level` allows rounding `a`, and does not ask for it."""
    one_of("bits", bits, 2, 4, 8)
    one_of("weight_prepacked", weight_prepacked, 0)
    if groups is not None:
        raise ModelError("its input 'g_idx' is not supported")
    if block_size < 1 or b.size * 8 != N * (blocks := -(-K // block_size)) * block_size * bits:
        raise ModelError(f"{b} does not hold {N:,} by {K:,} weights of {bits} bits in blocks of {block_size:,}")
    levels = reshape(cast(_unpacked(b, N, bits, blocks * block_size), a.dtype), (N, blocks, block_size))
    if zeros is not None:
        zeros = reshape(zeros if zeros.dtype.kind == "f" else _unpacked(zeros, N, bits, blocks), (N, blocks, 1))
    weights = (levels - (1 << bits - 1 if zeros is None else cast(zeros, a.dtype))) * reshape(scales, (N, blocks, 1))
    return plus(matmul(a, transpose(take_ranges(reshape(weights, (N, -1)), {1: range(K)}), (1, 0))), bias)


@operator("com.microsoft.QEmbedLayerNormalization")
def quantized_embed_layer_norm(words: Value, *given: Value | None, epsilon: float = 1e-12) -> list[Value]:
    """It is given segments, three tables, a gain, a bias and a mask, and then the five weights' scales and zeros."""
    if len(given) != 17:
        raise ModelError(f"it takes 18 inputs, not {len(given) + 1}")
    if any(x is not None and scale is None for x, scale in zip(given[1:6], given[7:12], strict=True)):
        raise ModelError("each of its weights needs a scale")
    quantized = zip(given[1:6], given[7:12], given[12:], strict=True)
    vocabulary, places, kinds, gain, bias = (x and scale and dequantize(x, scale, zero) for x, scale, zero in quantized)
    return embed_layer_norm(words, given[0], vocabulary, places, kinds, gain, bias, given[6], epsilon=epsilon)[:2]

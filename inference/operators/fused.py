"""What ONNX Runtime's optimiser makes of a product or a norm and the steps around it.

Each is spelled out again here, and the compiler fuses it as it would the nodes that it came from.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.graph.counts import fixed_shape
from framefit.inference.graph.movement import cast, expand, gather, iota, normalize_axis, reshape, transpose
from framefit.inference.graph.reductions import matmul, reduce
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.operators.algebra import gemm
from framefit.inference.operators.convolution import convolution
from framefit.inference.operators.elementwise import clip, elu, gelu, hard_swish, softplus, where, wide
from framefit.inference.operators.norms import layer_norm, root_mean_square_norm
from framefit.inference.operators.recurrent import ACTIVATIONS
from framefit.inference.operators.reduction import mean_over
from framefit.inference.operators.registry import one_of, operator

_ACTIVATIONS: dict[str, Any] = ACTIVATIONS | {
    "clip": clip,
    "hardswish": hard_swish,
    "parametricsoftplus": lambda x, alpha, beta: softplus(x * beta) * alpha,
    "selu": lambda x, alpha=1.6732632, gamma=1.050701: elu(x, alpha=alpha) * gamma,
}


def _activated(x: Value, name: str, **numbers: float | None) -> Value:
    if not name:
        return x
    one_of("activation", name.lower(), *_ACTIVATIONS)
    result: Value = _ACTIVATIONS[name.lower()](x, **{key: each for key, each in numbers.items() if each is not None})
    return result


def plus(x: Value, bias: Value | None) -> Value:
    return x if bias is None else x + bias


@operator("com.microsoft.FusedConv", passes_to=convolution)
def fused_convolution(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Value:
    names = {"Clip": ("min", "max"), "HardSigmoid": ("alpha", "beta"), "LeakyRelu": ("alpha",)}.get(activation, ())
    if names and len(activation_params) != len(names):
        raise ModelError(f"{activation} takes {len(names)} activation_params, not {len(activation_params)}")
    y = convolution(x, weights, bias, **attributes)
    order = names or ("alpha", "beta")
    return _activated(plus(y, residual), activation, **dict(zip(order, activation_params, strict=False)))


@operator("com.microsoft.FusedGemm", passes_to=gemm)
def fused_gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **attributes: Any,
) -> Value:
    y = gemm(a, b, c, **attributes)
    return _activated(y, activation, alpha=activation_alpha, beta=activation_beta, gamma=activation_gamma)


def matrix_order(rank: int, swap: int, rows_come_first: int) -> Sequence[int]:
    if rank < 2:
        return range(rank)
    *batch, rows, columns = (*range(1, rank - 1), 0, rank - 1) if rows_come_first else range(rank)
    return (*batch, columns, rows) if swap else (*batch, rows, columns)


@operator("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def fused_matmul(
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    product = matmul(
        transpose(a, matrix_order(a.rank, transA, transBatchA)), transpose(b, matrix_order(b.rank, transB, transBatchB))
    )
    return product if alpha == 1 else product * alpha


@operator("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def biased_gelu(x: Value, bias: Value | None = None) -> Value:
    return gelu(plus(x, bias))


@operator("com.microsoft.FastGelu")
def fast_gelu(x: Value, bias: Value | None = None) -> Value:
    return gelu(plus(x, bias), approximate="tanh")


@operator("com.microsoft.QuickGelu")
def quick_gelu(x: Value, *, alpha: float = 1.702) -> Value:
    return x * call("sigmoid", x if alpha == 1 else x * alpha)


@operator("SimplifiedLayerNormalization")
def simplified_layer_norm(
    x: Value, gain: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Value]:
    """ONNX Runtime writes this in the standard domain."""
    squares = mean_over(wide(x) * wide(x), range(normalize_axis(axis, x.rank), x.rank))
    return [root_mean_square_norm(x, gain, axis=axis, epsilon=epsilon), 1 / call("sqrt", squares + epsilon)]


@operator("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    x: Value, skip: Value, gain: Value, shift: Value | None = None, bias: Value | None = None, *, epsilon: float = 1e-12
) -> list[Value]:
    total = wide(x) + wide(skip) if bias is None else wide(x) + wide(bias) + wide(skip)
    y, mean, scale = layer_norm(total, wide(gain), shift and wide(shift), epsilon=epsilon)
    return [cast(y, x.dtype), mean, scale, cast(total, x.dtype)]


@operator("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_simplified_layer_norm(
    x: Value, skip: Value, gain: Value, bias: Value | None = None, *, epsilon: float = 1e-12
) -> list[Value]:
    total = wide(x) + wide(skip) if bias is None else wide(x) + wide(bias) + wide(skip)
    y, scale = simplified_layer_norm(total, gain, epsilon=epsilon)
    return [y, expand(constant(0, scale.dtype), scale.shape), scale, cast(total, x.dtype)]


@operator("com.microsoft.EmbedLayerNormalization")
def embed_layer_norm(
    words: Value,
    segments: Value | None = None,
    word_table: Value | None = None,
    position_table: Value | None = None,
    segment_table: Value | None = None,
    gain: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    positions: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Value]:
    """The normalised embeddings, the length of each row by its mask, and the embeddings as they were."""
    if word_table is None or position_table is None or gain is None or (segments is None) != (segment_table is None):
        raise ModelError("it needs tables of words and positions, a gain, and a table of segments if it has their ids")
    batch, length = fixed_shape(words)
    total = gather(word_table, words, 0) + gather(position_table, positions or iota(length), 0)
    total = plus(total, segments and segment_table and gather(segment_table, segments, 0))
    ones = constant(0, np.int32) if mask is None else where(call("equal", mask, 1), constant(1, np.int32), 0)
    lengths = reshape(reduce("add", expand(ones, words.shape), [1]), (batch,))
    return [layer_norm(total, gain, bias, epsilon=epsilon)[0], lengths, total]

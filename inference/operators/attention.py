"""The attention of ONNX Runtime's optimised transformers. ONNX's own Attention is defined by other operators."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.graph.counts import fixed_shape
from framefit.inference.graph.movement import cast, concat, gather, iota, part, reshape, stack, take_ranges, transpose
from framefit.inference.graph.reductions import matmul, softmax_terms
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.operators.elementwise import where, wide
from framefit.inference.operators.fused import plus
from framefit.inference.operators.microsoft import integer_matmul_to_float
from framefit.inference.operators.registry import one_of, operator


@dataclass(frozen=True, kw_only=True)
class Heads:
    """The attributes that all these kinds of attention have."""

    num_heads: int
    mask_filter_value: float = -10000.0
    scale: float = 0.0
    unidirectional: int = 0


@dataclass(frozen=True, kw_only=True)
class SelfHeads(Heads):
    """Those of the kinds that make their queries, keys and values from one input."""

    do_rotary: int = 0
    past_present_share_buffer: int = 0

    def __post_init__(self) -> None:
        one_of("do_rotary", self.do_rotary, 0)
        one_of("past_present_share_buffer", self.past_present_share_buffer, 0)


def in_heads(x: Value, count: int) -> Value:
    """From (batch, length, hidden) to (batch, head, length, width)."""
    if x.rank != 3 or count < 1 or x.shape[2] % count:
        raise ModelError(f"{x} is not a batch of sequences in {count} heads")
    return transpose(reshape(x, (*x.shape[:2], count, x.shape[2] // count)), (0, 2, 1, 3))


def joined_heads(x: Value) -> Value:
    batch, heads, length, width = x.shape
    return reshape(transpose(x, (0, 2, 1, 3)), (batch, length, heads * width))


def query_key_value(x: Value, sizes: Sequence[int]) -> list[Value]:
    """The query's, the key's and the value's share of the last axis."""
    if len(sizes) != 3 or min(sizes) < 1 or sum(sizes) != x.shape[-1]:
        raise ModelError(f"{x} does not hold a query, a key and a value of the sizes {list(sizes)}")
    ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [take_ranges(x, {x.rank - 1: range(*each)}) for each in ends]


def three_biases(bias: Value | None, hidden: int) -> Sequence[Value | None]:
    return [None] * 3 if bias is None else query_key_value(bias, [hidden, hidden, bias.size - 2 * hidden])


def both_or_neither(past_key: Value | None, past_value: Value | None) -> list[Value]:
    if len(past := [each for each in (past_key, past_value) if each is not None]) == 1:
        raise ModelError("it needs both a past key and a past value, or neither")
    return past


def visible(mask: Value, batch: int, queries: int, keys: int) -> Value:
    """A mask is each row's end, its ends and then its starts, or a flag for each key or each query and key."""
    if mask.shape in ((batch,), (2 * batch,)):
        bounds, place = reshape(mask, (-1, batch, 1, 1, 1)), iota(keys, dtype=mask.dtype)
        before_end = place < part(bounds, 0, 0)
        return before_end if mask.size == batch else before_end & ~(place < part(bounds, 0, 1))
    if mask.shape in ((batch, keys), (batch, 1), (1, 1), (batch, queries, keys)):
        return reshape(mask, (mask.shape[0], 1, -1, mask.shape[-1])) > 0
    raise ModelError(f"the mask {mask} does not fit {batch} rows of {queries} queries and {keys} keys")


def _attend(parts: Sequence[Value], mask: Value | None, bias: Value | None, heads: Heads, earlier: int) -> Value:
    """`earlier` is how many keys came before the first query."""
    query, key, value = parts
    (batch, _, queries, width), keys = fixed_shape(query), fixed_shape(key)[2]
    scores = matmul(wide(query), transpose(wide(key), (0, 1, 3, 2))) * (heads.scale or width**-0.5)
    scores = plus(scores, bias and wide(bias))
    if mask is not None:
        scores = scores + where(visible(mask, batch, queries, keys), 0, constant(heads.mask_filter_value, scores.dtype))
    if heads.unidirectional and queries > 1:
        scores = where(iota(keys) > iota(queries, 0, 2) + earlier, float(np.finfo(np.float32).min), scores)
    shifted, total = softmax_terms(scores, (3,))
    return joined_heads(matmul(cast(call("exp", shifted) / total, value.dtype), value))


def _self_attention(
    parts: Sequence[Value], past: Value | None, mask: Value | None, bias: Value | None, heads: SelfHeads
) -> list[Value]:
    query, key, value = (in_heads(each, heads.num_heads) for each in parts)
    if past is not None:
        key, value = concat([part(past, 0, 0), key], 2), concat([part(past, 0, 1), value], 2)
    y = _attend((query, key, value), mask, bias, heads, key.shape[2] - query.shape[2])
    return [y, stack([key, value], 0)] if key.shape == value.shape else [y]


@operator("com.microsoft.Attention", passes_to=SelfHeads)
def attention(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    attention_bias: Value | None = None,
    *,
    qkv_hidden_sizes: Sequence[int] = (),
    **attributes: Any,
) -> list[Value]:
    parts = query_key_value(plus(matmul(x, weights), bias), qkv_hidden_sizes or [weights.shape[-1] // 3] * 3)
    return _self_attention(parts, past, mask, attention_bias, SelfHeads(**attributes))


@operator("com.microsoft.QAttention", passes_to=SelfHeads)
def quantized_attention(
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    weight_scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    past: Value | None = None,
    **attributes: Any,
) -> list[Value]:
    product = integer_matmul_to_float(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    parts = query_key_value(product, [weights.shape[-1] // 3] * 3)
    return _self_attention(parts, past, mask, None, SelfHeads(**attributes))


@operator("com.microsoft.MultiHeadAttention", passes_to=Heads)
def multi_head_attention(
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    **attributes: Any,
) -> list[Value]:
    """A key and a value that come in heads have had their bias already."""
    heads, biases = Heads(**attributes), three_biases(bias, query.shape[-1])
    parts = [query, key, value]
    for index in range(1 if key.rank == 4 else 3):
        parts[index] = in_heads(plus(parts[index], biases[index]), heads.num_heads)
    if past := both_or_neither(past_key, past_value):
        parts[1:] = (concat(pair, 2) for pair in zip(past, parts[1:], strict=True))
    return [_attend(parts, mask, attention_bias, heads, past[0].shape[2] if past else 0), *parts[1:]]


@operator("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    x: Value,
    positions: Value,
    cosines: Value,
    sines: Value,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Value:
    """A single position is that of the first of each sequence."""
    one_of("is_packed_batching", is_packed_batching, 0)
    one_of("scale", scale, 1.0)
    half = rotary_embedding_dim // 2 or cosines.shape[1]
    y = x if x.rank == 4 else in_heads(x, num_heads or x.shape[-1] // (2 * half))
    _, _, length, width = fixed_shape(y)
    if not 0 < 2 * half <= width or half > cosines.shape[1] or sines.shape != cosines.shape:
        raise ModelError(f"the tables {cosines} and {sines} do not fit {2 * half} of the {width} numbers in a head")
    places = reshape(positions, ()) + iota(length, dtype=positions.dtype) if positions.size == 1 else positions
    places = reshape(places, (-1, 1, length))
    cos, sin = (gather(take_ranges(table, {1: range(half)}), places, 0) for table in (cosines, sines))
    halves = (range(0, 2 * half, 2), range(1, 2 * half, 2)) if interleaved else (range(half), range(half, 2 * half))
    a, b = (take_ranges(y, {3: each}) for each in halves)
    turned = stack([a * cos - b * sin, a * sin + b * cos], 4 if interleaved else 3)
    y = concat([reshape(turned, (*y.shape[:3], 2 * half)), take_ranges(y, {3: range(2 * half, width)})], 3)
    return y if x.rank == 4 else joined_heads(y)

"""ONNX Runtime's fused attention, and its embeddings, on padded values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from framefit.inference.graph.lengths import Length, fixed
from framefit.inference.graph.movement import cast, iota, reshape
from framefit.inference.graph.padded import filled, held, true_shape
from framefit.inference.graph.value import Value, constant
from framefit.inference.operators.attention import (
    Heads,
    SelfHeads,
    both_or_neither,
    in_heads,
    joined_heads,
    query_key_value,
    three_biases,
    visible,
)
from framefit.inference.operators.elementwise import where, wide
from framefit.inference.operators.fused import plus
from framefit.inference.operators.sized.dispatch import Node, require_fixed, require_fixed_axes, sized_form


def _heads(node: Node, x: Value, like: Value, count: int) -> Value:
    """`x` has the room of `like`, which is a batch of sequences."""
    require_fixed_axes(like, [like.rank - 1])
    result, own = in_heads(x, count), true_shape(like)
    return node.result(result, [own[0], fixed(count), own[1], fixed(result.shape[3])])


def _over(node: Node, x: Value, shape: Sequence[Length]) -> Value:
    """What a value holds, ready to broadcast over a shape. Only a length that is always 1 broadcasts."""
    pairs = zip(true_shape(x), shape[len(shape) - x.rank :], strict=True)
    return node.matched(x, [own if own.key == 1 else full for own, full in pairs])


def _attend(
    node: Node, parts: Sequence[Value], mask: Value | None, bias: Value | None, heads: Heads, earlier: Length
) -> Value:
    query, key, value = (node.result(wide(held(each)), true_shape(each)) for each in parts)
    product = node.call("MatMul", query, node.call("Transpose", key, perm=(0, 1, 3, 2)))
    shape, (batch, _, queries, keys) = true_shape(product), product.shape
    scores = plus(held(product) * (heads.scale or query.shape[3] ** -0.5), bias and wide(_over(node, bias, shape)))
    if mask is not None:
        if mask.rank > 1:
            mask = _over(node, mask, [shape[0], *shape[5 - mask.rank :]])
        elif not shape[0].is_fixed:  # Starts after the ends would have no fixed place.
            mask = node.matched(mask, shape[:1])
        else:
            require_fixed(mask, reason="its mask can vary only with the batch")
        scores = scores + where(visible(mask, batch, queries, keys), 0, constant(heads.mask_filter_value, scores.dtype))
    if heads.unidirectional and queries > 1:
        later = iota(keys) > iota(queries, 0, 2) + node.sizes.value(earlier)
        scores = where(later & (node.sizes.value(shape[2]) > 1), float(np.finfo(np.float32).min), scores)
    y = node.call("MatMul", node.call("Softmax", node.result(scores, shape)), value)
    own = true_shape(y)
    return node.result(cast(joined_heads(held(y)), parts[2].dtype), [own[0], own[2], own[1] * own[3]])


def _self_attention(
    node: Node,
    product: Value,
    sizes: Sequence[int],
    past: Value | None,
    mask: Value | None,
    bias: Value | None,
    heads: SelfHeads,
) -> list[Value]:
    pieces = query_key_value(held(product), sizes or [product.shape[-1] // 3] * 3)
    query, key, value = (_heads(node, each, product, heads.num_heads) for each in pieces)
    if past is not None:
        key, value = (
            node.call("Concat", node.call("Gather", past, constant(index)), new, axis=2)
            for index, new in enumerate((key, value))
        )
    earlier = fixed(0) if past is None else true_shape(past)[3]
    y = _attend(node, (query, key, value), mask, bias, heads, earlier)
    if key.shape != value.shape:
        return [y]
    return [y, node.call("Concat", *(node.call("Unsqueeze", each, [0]) for each in (key, value)), axis=0)]


@sized_form("com.microsoft.Attention")
def attention(
    node: Node,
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
    require_fixed(weights, bias, reason="its weights cannot vary")
    product = node.call("MatMul", x, weights)
    product = node.result(plus(held(product), bias), true_shape(product))
    return _self_attention(node, product, qkv_hidden_sizes, past, mask, attention_bias, SelfHeads(**attributes))


@sized_form("com.microsoft.QAttention")
def quantized_attention(
    node: Node,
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
    operands = x, weights, x_scale, weight_scale, x_zero, weight_zero, bias
    product = node.call("com.microsoft.MatMulIntegerToFloat", *operands)
    return _self_attention(node, product, (), past, mask, None, SelfHeads(**attributes))


@sized_form("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    node: Node,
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
    require_fixed(bias, reason="its bias cannot vary")
    heads, biases = Heads(**attributes), three_biases(bias, query.shape[-1])
    parts = [query, key, value]
    for index in range(1 if key.rank == 4 else 3):
        parts[index] = _heads(node, plus(held(parts[index]), biases[index]), parts[index], heads.num_heads)
    if past := both_or_neither(past_key, past_value):
        parts[1:] = (node.call("Concat", *pair, axis=2) for pair in zip(past, parts[1:], strict=True))
    earlier = true_shape(past[0])[2] if past else fixed(0)
    return [_attend(node, parts, mask, attention_bias, heads, earlier), *parts[1:]]


@sized_form("com.microsoft.RotaryEmbedding")
def rotary_embedding(node: Node, x: Value, positions: Value, *tables: Value, **attributes: Any) -> Value:
    require_fixed_axes(x, [x.rank - 1])
    own = true_shape(x)
    if positions.size > 1:
        positions = _over(node, positions, [own[0], own[-2]])
    require_fixed(*tables, reason="its tables cannot vary")
    return node.result(node.plain(x, positions, *tables, **attributes)[0], own)


@sized_form("com.microsoft.EmbedLayerNormalization")
def embed_layer_norm(node: Node, words: Value, *given: Value | None, **attributes: Any) -> list[Value]:
    segments, *weights, mask, positions = (*given, *[None] * 8)[:8]
    require_fixed(*weights, reason="its tables cannot vary")
    shape = true_shape(words)

    def indices(x: Value) -> Value:
        return filled(node.sizes, node.result(node.matched(x, shape), shape), range(2), 0)

    positions = positions and _over(node, positions, shape)
    y, lengths, total = node.plain(
        indices(words), segments and indices(segments), *weights, mask and indices(mask), positions, **attributes
    )
    whole = [*shape, fixed(y.shape[-1])]
    return [node.result(y, whole), node.result(reshape(lengths, (-1,)), shape[:1]), node.result(total, whole)]

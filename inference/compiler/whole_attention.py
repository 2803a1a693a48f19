"""Finding attention among primitives, however a model spelled it, where it has few queries."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Literal

import numpy as np

from framefit.inference.compiler.fusion import LOOPING
from framefit.inference.graph.movement import Expand, Reshape, Slice, Transpose, reshape, transpose
from framefit.inference.graph.reductions import MatMul, Reduce, SoftmaxStatistics
from framefit.inference.graph.transformers import MOST_VECTORS, Attention, ScoreStep
from framefit.inference.graph.value import Elementwise, Value, apply, constant

_WIDEST_HEAD = 128  # A thread holds a query and a result in its registers.
_MOST_STEPS = 8
_MOST_MASKS = 3  # The bindings that queries, keys, values, the length and the result leave.
# The tiled products cannot stop at a cache's true length, so where that varies this kernel wins with more queries.
_MOST_QUERIES_OF_A_CACHE = 64


def whole_attention(values: list[Value], uses: Counter[Value]) -> Callable[[Value], Value | None]:
    """A pass of rewriting. It comes first, since the others move the steps that it looks for."""
    return lambda value: _attention(value) if isinstance(value.primitive, MatMul) else None


def _is(value: Value, function: str) -> bool:
    return value.primitive == Elementwise(function)


def _attention(result: Value) -> Value | None:
    last = result.rank - 1
    (weights, length), (values, rows) = _unfilled(result.inputs[0], last, 0), _unfilled(result.inputs[1], last - 1, 0)
    weights, zero_for = _without_zeroing(weights)
    if result.dtype != np.float32 or rows is not length or (scores := _behind_softmax(weights)) is None:
        return None
    if length is not None:
        scores, columns = _unfilled(scores, last, -math.inf)
        if columns is not length:
            return None
    if scores.shape[:-1] != result.shape[:-1] or (chain := _back_to_product(scores, _MOST_STEPS)) is None:
        return None
    product, steps, operands = chain
    queries, keys = product.inputs
    if _is(keys, "multiply") and keys.inputs[1].size == 1 and keys.inputs[1].array is not None:
        # PyTorch scales the keys, which would be a pass over the whole cache.
        steps, operands = [ScoreStep(Elementwise("multiply"), 0, 1), *steps], [keys.inputs[1], *operands]
        keys = keys.inputs[0]
    has_cache = length is not None and keys.shape[-1] > queries.shape[-2]
    if queries.shape[-2] > (_MOST_QUERIES_OF_A_CACHE if has_cache else MOST_VECTORS) or keys.rank != result.rank:
        return None
    if (
        max(queries.shape[-1], result.shape[-1]) > _WIDEST_HEAD
        or sum(x.uniform is None for x in operands) > _MOST_MASKS
    ):
        return None
    inputs = [queries, keys, values, length or constant(keys.shape[-1], np.int64), *operands]
    primitive = Attention(tuple(steps), zero_for)
    return _with_shared_heads(primitive, inputs, result) or apply(primitive, inputs, result.shape)


def _unfilled(x: Value, axis: int, fill: float) -> tuple[Value, Value | None]:
    """What a value was before all past some length on an axis was filled, and that length."""
    if isinstance(x.primitive, Reshape) and x.shape == (1,) * (added := x.rank - x.inputs[0].rank) + x.inputs[0].shape:
        inner, length = _unfilled(x.inputs[0], axis - added, fill) if axis >= added else (x, None)
        return (x, None) if length is None else (reshape(inner, x.shape), length)
    if not _is(x, "where") or x.inputs[2].uniform != fill or x.inputs[1].shape != x.shape:
        return x, None
    mask, extent = x.inputs[0], x.shape[axis]
    if mask.size != extent or mask.rank < x.rank - axis or mask.shape[axis - x.rank] != extent:
        return x, None
    mask = mask.inputs[0] if isinstance(mask.primitive, Reshape) else mask
    if not _is(mask, "less") or (places := mask.inputs[0].array) is None or places.dtype != np.int64:
        return x, None
    is_a_length = mask.inputs[1].rank == 0 and np.array_equal(places, np.arange(extent))
    return (x.inputs[1], mask.inputs[1]) if is_a_length else (x, None)


def _without_zeroing(x: Value) -> tuple[Value, Literal["hidden", "nan"] | None]:
    """The softmax behind weights that are zeroed for a query that sees no key, and how such a query is known."""
    if not _is(x, "where") or x.inputs[1].uniform != 0 or x.inputs[2].shape != x.shape:
        return x, None
    test, _, weights = x.inputs
    if _is(test, "isnan") and test.inputs == (weights,):
        return weights, "nan"
    if _is(test, "equal") and test.inputs[1].uniform == -math.inf and (scores := _behind_softmax(weights)):
        largest, last = test.inputs[0], x.rank - 1
        if largest.primitive == Reduce("maximum", (last,)):
            first, second = (_unfilled(each, last, -math.inf) for each in (largest.inputs[0], scores))
            return (weights, "hidden") if first == second else (x, None)
    return x, None


def _behind_softmax(weights: Value) -> Value | None:
    if not (_is(weights, "divide") and _is(power := weights.inputs[0], "exp") and _is(power.inputs[0], "subtract")):
        return None
    scores, largest = power.inputs[0].inputs
    for plane, part in enumerate((largest, weights.inputs[1])):
        taken = part.inputs[0] if isinstance(part.primitive, Reshape) else part
        if not isinstance(taken.primitive, Slice) or taken.primitive.ranges[0] != range(plane, plane + 1):
            return None
        found = taken.inputs[0]
        if found.primitive != SoftmaxStatistics((scores.rank - 1,)) or found.inputs != (scores,):
            return None
    return scores if scores.shape == weights.shape else None


def _back_to_product(scores: Value, most: int) -> tuple[Value, list[ScoreStep], list[Value]] | None:
    """The product that some scores come from, the steps since, and those steps' other operands."""
    primitive = scores.primitive
    if scores.dtype != np.float32:
        return None
    if isinstance(primitive, MatMul):
        return scores, [], []
    # The kernel would repeat a step's own loop for every key.
    if not isinstance(primitive, Elementwise) or not most or primitive in LOOPING:
        return None
    for place, source in enumerate(scores.inputs):
        if source.shape == scores.shape and (chain := _back_to_product(source, most - 1)):
            others = [*scores.inputs[:place], *scores.inputs[place + 1 :]]
            return chain[0], [*chain[1], ScoreStep(primitive, place, len(others))], [*chain[2], *others]
    return None


def _with_shared_heads(primitive: Attention, inputs: list[Value], result: Value) -> Value | None:
    """Where each head of the keys and values is repeated for a group of queries, read it in place."""
    queries, keys, values, length, *operands = inputs
    if result.rank != 4 or keys.primitive != Transpose((0, 1, 3, 2)):
        return None
    own_keys, own_values = _unrepeated(keys.inputs[0]), _unrepeated(values)
    if own_keys is None or own_values is None or own_keys.shape[1] != own_values.shape[1]:
        return None

    def grouped(x: Value) -> Value:
        batch, heads, *rest = (1,) * (4 - x.rank) + x.shape
        return reshape(x, (batch, min(heads, own_keys.shape[1]), -1, *rest))

    inputs = [grouped(queries), transpose(own_keys, (0, 1, 2, 4, 3)), own_values, length, *map(grouped, operands)]
    shape = (result.shape[0], own_keys.shape[1], result.shape[1] // own_keys.shape[1], *result.shape[2:])
    return reshape(apply(primitive, inputs, shape), result.shape)


def _unrepeated(x: Value) -> Value | None:
    """(batch, head, 1, length, width), from that expanded on its third axis and merged with the second."""
    if not isinstance(x.primitive, Reshape) or not isinstance((repeated := x.inputs[0]).primitive, Expand):
        return None
    own, (batch, _, *rest) = repeated.inputs[0], x.shape
    is_repeated = repeated.rank == 5 and own.shape == (batch, repeated.shape[1], 1, *rest)
    return own if is_repeated and repeated.shape[3:] == own.shape[3:] and repeated.shape[0] == batch else None

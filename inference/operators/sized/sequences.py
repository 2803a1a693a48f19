"""Recurrences, Einsum, and the fused and quantised layers of transformers, on padded values."""

from typing import Any

import numpy as np

from framefit.inference.graph.lengths import Length, fixed
from framefit.inference.graph.movement import cast, expand, normalize_axis, transpose
from framefit.inference.graph.padded import Padded, broadcast, filled, held, stretched, true_shape
from framefit.inference.graph.value import NeedsValue, Value, call
from framefit.inference.operators.algebra import parse_equation
from framefit.inference.operators.fused import matrix_order
from framefit.inference.operators.sized.arithmetic import elementwise
from framefit.inference.operators.sized.dispatch import Node, require_fixed, require_fixed_axes, sized_form
from framefit.inference.operators.sized.layers import layer_norm


def _microsoft(names: str) -> list[str]:
    return [f"com.microsoft.{name}" for name in names.split()]


sized_form(*_microsoft("BiasGelu FastGelu Gelu QuickGelu"))(elementwise)
sized_form("SimplifiedLayerNormalization")(layer_norm)


@sized_form("RNN", "GRU", "LSTM")
def recurrence(node: Node, x: Value, w: Value, r: Value, *given: Value | None, **attributes: Any) -> list[Value]:
    """Every step that there is room for is taken, and those past the true length keep the state."""
    bias, ends, *states = (*given, None, None)[: max(2, len(given))]
    require_fixed(w, r, bias, *states[2:], reason="its weights cannot vary")
    require_fixed_axes(x, [2])
    own, is_batch_first = true_shape(x), attributes.get("layout", 0)
    steps, batch = own[1::-1] if is_batch_first else own[:2]
    directions, hidden = fixed(r.shape[0]), fixed(r.shape[2])
    state = [batch, directions, hidden] if is_batch_first else [directions, batch, hidden]
    ends = ends and node.matched(ends, [batch])
    if not steps.is_fixed:
        last = cast(node.sizes.value(steps), np.int32)
        ends = expand(last, (batch.high,)) if ends is None else call("minimum", ends, last)
    states[:2] = [each and node.matched(each, state) for each in states[:2]]
    every, *finals = node.plain(x, w, r, bias, ends, *states, **attributes)
    shape = [batch, steps, directions, hidden] if is_batch_first else [steps, *state]
    return [node.result(every, shape), *(node.result(each, state) for each in finals)]


@sized_form("Einsum")
def einsum(node: Node, *operands: Value, equation: str) -> Value:
    terms, result = parse_equation(equation, operands)
    lengths: dict[str, Length] = {}
    for term, x in zip(terms, operands, strict=True):
        for label, length in zip(term, true_shape(x), strict=True):
            (lengths[label],) = broadcast(node.sizes, [[lengths.get(label, fixed(1))], [length]])
    ready = []
    for term, x in zip(terms, operands, strict=True):
        full = [lengths[label] for label in term]
        summed = [axis for axis, label in enumerate(term) if label not in result]
        # A summed axis that broadcasts is filled too, or its one element would be counted for all the room.
        wide = stretched(node.sizes, x, full)
        shape = [
            each if axis in summed or each.high == wide.shape[axis] else fixed(1) for axis, each in enumerate(full)
        ]
        wide = expand(wide, [each.high for each in shape])
        ready.append(filled(node.sizes, Padded(wide, shape), summed, 0))
    return node.result(node.plain(*ready, equation=equation)[0], [lengths[label] for label in result])


@sized_form("LpNormalization")
def unit_length(node: Node, x: Value, *, axis: int = -1, **attributes: Any) -> Value:
    data = filled(node.sizes, x, [normalize_axis(axis, x.rank)], 0)
    return node.result(node.plain(data, axis=axis, **attributes)[0], true_shape(x))


@sized_form(*_microsoft("SkipLayerNormalization SkipSimplifiedLayerNormalization"))
def skip_layer_norm(node: Node, x: Value, skip: Value, *rest: Any, **attributes: Any) -> list[Value]:
    require_fixed(*rest, reason="its weights cannot vary")
    require_fixed_axes(x, [x.rank - 1])
    shape = broadcast(node.sizes, [true_shape(x), true_shape(skip)])
    results = node.plain(*(stretched(node.sizes, each, shape) for each in (x, skip)), *rest, **attributes)
    return [node.result(each, [*shape[:-1], fixed(each.shape[-1])]) for each in results]


@sized_form("MatMulInteger", "QLinearMatMul", *_microsoft("FusedGemm MatMulIntegerToFloat MatMulNBits QGemm"))
def by_row(node: Node, x: Value, *rest: Any, **attributes: Any) -> Value:
    """Rows times one matrix."""
    require_fixed(*rest)
    require_fixed_axes(x, [x.rank - 1])
    (result,) = node.plain(x, *rest, **attributes)
    # Anything given for each row, or for each matrix of a batch, would have the room's length and not the true one.
    one_row = Value((1,) * (x.rank - 1) + x.shape[-1:], x.dtype)
    if attributes.get("transA") or node.plain(one_row, *rest, **attributes)[0].shape[:-1] != one_row.shape[:-1]:
        raise NeedsValue(x, "only rows that all meet one matrix can vary")
    return node.result(result, [*true_shape(x)[:-1], fixed(result.shape[-1])])


@sized_form("com.microsoft.DynamicQuantizeMatMul")
def dynamically_quantized_matmul(node: Node, x: Value, *rest: Any) -> Value:
    return by_row(node, Padded(filled(node.sizes, x, range(x.rank), 0), true_shape(x)), *rest)


@sized_form("DynamicQuantizeLinear")
def quantize_dynamically(node: Node, x: Value) -> list[Value]:
    """Its range always takes in zero, so zeros in the spare room change nothing."""
    levels, *factors = node.plain(filled(node.sizes, x, range(x.rank), 0))
    return [node.result(levels, true_shape(x)), *factors]


@sized_form(*_microsoft("FusedMatMul TransposeMatMul"))
def fused_matmul(node: Node, a: Value, b: Value, *, alpha: float = 1.0, **turns: int) -> Value:
    def as_matrices(x: Value, side: str) -> Value:
        order = matrix_order(x.rank, turns.get(f"trans{side}", 0), turns.get(f"transBatch{side}", 0))
        return node.result(transpose(held(x), order), [true_shape(x)[axis] for axis in order])

    product = node.call("MatMul", as_matrices(a, "A"), as_matrices(b, "B"))
    return product if alpha == 1 else node.result(held(product) * alpha, true_shape(product))

"""Rewriting a graph into a cheaper one with the same results, up to rounding."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from framefit.inference.base.steps import Steps, batches, gathered, portion
from framefit.inference.compiler.fusion import (
    TAKE_AN_EPILOGUE,
    has_tuned_kernel,
    only_repeats_pixels,
    pads_like_a_window,
)
from framefit.inference.compiler.stored_weights import read_as_stored
from framefit.inference.compiler.views import View
from framefit.inference.compiler.whole_attention import whole_attention
from framefit.inference.graph.movement import Concat, Pad, Reshape, Transpose, pad, part, reshape, transpose
from framefit.inference.graph.reductions import MatMul, Reduce, statistics
from framefit.inference.graph.resampling import Resample
from framefit.inference.graph.value import Elementwise, Value, apply, call, constant, walk
from framefit.inference.graph.windows import Convolution, Spread, convolve

# Gives a value to stand in for one whose inputs are already rewritten, or None to keep it.
Rule = Callable[[Value], Value | None]
Uses = Counter[Value]
Pass = Callable[[list[Value], Uses], Rule]

_FARTHEST_MOVE = 16  # Views and joins. An unrolled loop can chain thousands.


def rewrite(outputs: Sequence[Value], halves: bool = False) -> Steps[list[Value]]:
    """`halves` is whether weights will be stored as halves."""
    passes: list[Pass] = [_views_last, _whole_norms, partial(_folded_constants, halves=halves), _unrepeated_pixels]
    passes = [read_as_stored, whole_attention, *passes]
    for index, make_rule in enumerate(passes):
        outputs = yield from portion(_apply(make_rule, outputs), index / len(passes), (index + 1) / len(passes))
    return list(outputs)


def _apply(make_rule: Pass, outputs: Sequence[Value]) -> Steps[list[Value]]:
    values = [each for each in (yield from gathered(walk(outputs))) if each is not None and each.primitive is not None]
    uses = Counter(outputs)
    for batch in batches(values):
        uses.update(each for value in batch for each in value.inputs)
        yield 0
    rule = make_rule(values, uses)
    replaced: dict[Value, Value] = {}
    for index, value in enumerate(values):
        value.inputs = tuple(replaced.get(each, each) for each in value.inputs)
        if (better := rule(value)) is not None and better is not value:
            replaced[value] = better
            uses[better] += uses[value]
            better.label_with(value.origin)
        yield index / len(values)
    return [replaced.get(each, each) for each in outputs]


def _is(value: Value, function: str) -> bool:
    return value.primitive == Elementwise(function)


def _views_last(values: list[Value], uses: Uses) -> Rule:
    """Elementwise steps go before a transpose or a reshape, so that a kernel takes them and views cancel."""

    def rule(value: Value) -> Value | None:
        primitive = value.primitive
        if isinstance(primitive, Transpose) and isinstance(value.inputs[0].primitive, Transpose):
            return transpose(value.inputs[0], primitive.order)
        if isinstance(primitive, Reshape) and isinstance(value.inputs[0].primitive, Reshape):
            return reshape(value.inputs[0], value.shape)
        return _moved_earlier(value, uses) if isinstance(primitive, Elementwise) else None

    return rule


def _moved_earlier(value: Value, uses: Uses, depth: int = 0) -> Value | None:
    """An elementwise step on the far side of views and joins, if it meets a kernel there that will take it."""
    step, whole = value.primitive, [each for each in value.inputs if each.shape == value.shape and each.array is None]
    if step is None or not whole or not isinstance(view := whole[0].primitive, Transpose | Reshape | Concat):
        return None
    sources = whole[0].inputs
    if depth > _FARTHEST_MOVE:
        return None
    if isinstance(view, Concat):
        # A part that something else reads, as each step of a recurrence is, would need a pass of its own.
        shared = any(uses[each] > 1 for each in (whole[0], *sources))
        if shared or any(each.size > 1 for each in value.inputs if each is not whole[0]):
            return None
        rows: list[list[Value | None]] = [[part if x is whole[0] else x for x in value.inputs] for part in sources]
    elif all(each.primitive == view and each.inputs[0].shape == sources[0].shape for each in whole):
        rows = [[each.inputs[0] if each in whole else _before(whole[0], each) for each in value.inputs]]
    else:
        return None
    parts = []
    for source, operands in zip(sources, rows, strict=True):
        if None in operands:
            return None
        moved = apply(step, filter(None, operands), source.shape, value.dtype)
        takes_it = isinstance(source.primitive, (Elementwise, *TAKE_AN_EPILOGUE))
        parts.append(moved if takes_it else _moved_earlier(moved, uses, depth + 1))
    return None if None in parts else apply(view, filter(None, parts), value.shape)


def _before(viewed: Value, operand: Value) -> Value | None:
    """An operand that broadcasts over a view, as one that broadcasts over the view's source."""
    if isinstance(viewed.primitive, Transpose):
        padded = reshape(operand, (1,) * (viewed.rank - operand.rank) + operand.shape)
        return transpose(padded, np.argsort(viewed.primitive.order).tolist())
    moved = View.scratch(operand.shape, operand.dtype).broadcast(viewed.shape).reshaped(viewed.inputs[0].shape)
    if moved is None:
        return None
    return reshape(operand, [n if stride else 1 for n, stride in zip(moved.shape, moved.strides, strict=True)])


def _whole_norms(values: list[Value], uses: Uses) -> Rule:
    """A mean and a deviation that an exporter spelled out become one pass over the data."""
    norms = {found[0]: (value, found[1]) for value in values if (found := _spelled_deviation(value))}
    scales: dict[Value, Value] = {}  # By deviation.

    def rule(value: Value) -> Value | None:
        if value in norms:
            (deviation, epsilon), total = norms[value], value.inputs[0]
            assert isinstance(total.primitive, Reduce)
            found = statistics(total.inputs[0], total.primitive.axes, epsilon)
            scales[deviation] = part(found, 0, 0)
            return part(found, 0, 2)
        if value in scales:
            scales[deviation := 1 / scales[value]] = scales[value]
            return deviation
        if _is(value, "divide") and value.inputs[1] in scales:
            return value.inputs[0] * scales[value.inputs[1]]
        return None

    return rule


def _spelled_deviation(value: Value) -> tuple[Value, float] | None:
    """The mean and the epsilon in sqrt(mean((x - mean(x))²) + epsilon)."""
    if not (_is(value, "sqrt") and _is(value.inputs[0], "add")):
        return None
    variance, epsilon = sorted(value.inputs[0].inputs, key=lambda each: each.array is not None)
    if epsilon.uniform is None or value.shape != variance.shape or not (outer := _sum_behind_mean(variance)):
        return None
    square = outer.inputs[0]
    if not (_is(square, "multiply") and all(_is(each, "subtract") for each in square.inputs)):
        return None
    x, mean = square.inputs[0].inputs
    inner = _sum_behind_mean(mean)
    if inner and inner.primitive == outer.primitive and inner.inputs == (x,) and square.inputs[1].inputs == (x, mean):
        return (mean, float(epsilon.uniform)) if np.isfinite(epsilon.uniform) else None
    return None


def _sum_behind_mean(mean: Value) -> Value | None:
    if not _is(mean, "divide"):
        return None
    total, count = mean.inputs
    sums = isinstance(total.primitive, Reduce) and total.primitive.function == "add" and total.shape == mean.shape
    return total if sums and count.uniform == total.inputs[0].size // total.size else None


def _folded_constants(values: list[Value], uses: Uses, halves: bool) -> Rule:
    """A scale and a shift after a convolution or a matrix product, as a batch norm is, go into its weights and bias."""

    def rule(value: Value) -> Value | None:
        if value.dtype != np.float32 or not (split := _with_constant(value, "add", "multiply", "divide")):
            return None
        x, number = split
        product, bias = _with_constant(x, "add") or (x, None)
        if not isinstance(product.primitive, Convolution | MatMul) or uses[x] > 1 or uses[product] > 1:
            return None
        weights, axis = product.inputs[1], 1 if isinstance(product.primitive, Convolution) else product.rank - 1
        if not all(_varies_only_along(each, product, axis) for each in (number, bias) if each is not None):
            return None
        assert value.primitive is not None
        function = value.primitive.label
        if function == "add":
            return None if bias is None else product + (bias + number)
        # Weights that several layers share would be held once for each. In halves, scaled ones could underflow.
        if halves or weights.array is None or uses[weights] > 1 or getattr(product.primitive, "spread", None):
            return None
        scale = reshape(number, (-1, *[1] * (weights.rank - 1)) if axis < product.rank - 1 else (-1,))
        sizes = np.abs(np.asarray(scale.array))
        if not 1e-12 < sizes.max() < 1e12 or sizes.min() <= (1e-12 if function == "divide" else 0):
            return None
        scaled = apply(product.primitive, [product.inputs[0], call(function, weights, scale)], product.shape)
        scaled.origin = product.origin
        return scaled if bias is None else scaled + call(function, bias, number)

    return rule


def _with_constant(value: Value, *functions: str) -> tuple[Value, Value] | None:
    """The two operands, if the second is a constant that leaves the shape alone."""
    if not any(_is(value, function) for function in functions):
        return None
    x, number = value.inputs if value.inputs[0].array is None or _is(value, "divide") else value.inputs[::-1]
    return (x, number) if number.array is not None and x.shape == value.shape else None


def _varies_only_along(operand: Value, result: Value, axis: int) -> bool:
    return all(n == 1 or a == axis for a, n in enumerate(operand.shape, result.rank - operand.rank))


def _unrepeated_pixels(values: list[Value], uses: Uses) -> Rule:
    """A convolution over repeated pixels is a smaller one over the originals, with weights for each repeat."""

    def rule(value: Value) -> Value | None:
        primitive = value.primitive
        if not isinstance(primitive, Convolution) or primitive.spread or not has_tuned_kernel(value):
            return None
        (x, weights), window, mode = value.inputs, primitive.window, "constant"
        if isinstance(padding := x.primitive, Pad) and pads_like_a_window(x, padding, primitive):
            x, window, mode = x.inputs[0], window.padded_by(padding.widths[2:]), padding.mode
        plain = primitive.groups == 1 and window.strides == window.dilations == (1, 1) and weights.array is not None
        if not (plain and isinstance(x.primitive, Resample) and only_repeats_pixels(x, x.primitive)):
            return None
        source = x.inputs[0]
        factors = (x.shape[2] // source.shape[2], x.shape[3] // source.shape[3])
        axes = list(zip(window.size, factors, window.pads, strict=True))
        # Where tap t of repeat r falls among the originals.
        picks = [np.add.outer(range(factor), range(size)) // factor for size, factor, _ in axes]
        size = tuple(int(each.max()) + 1 for each in picks)
        mirrors_others = mode == "reflect" and any(max(pads) >= factor for _, factor, pads in axes)
        if mirrors_others or math.prod(size) >= math.prod(window.size):
            return None
        rows, columns = (np.eye(n, dtype=weights.dtype)[each] for n, each in zip(size, picks, strict=True))
        with np.errstate(all="ignore"):
            mixed = np.tensordot(np.asarray(weights.array), np.einsum("ayj,bxk->yxabjk", rows, columns), 2)
        if not np.isfinite(mixed).all():  # The sum of several half floats may not be one.
            return None
        merged = constant(mixed.transpose(2, 3, 0, 1, 4, 5).reshape(-1, weights.shape[1], *size))
        before = [-(-pads[0] // factor) for _, factor, pads in axes]
        cut = tuple(first * factor - pads[0] for first, (_, factor, pads) in zip(before, axes, strict=True))
        spread = Spread(factors, cut, value.shape[2:])
        small = spread.window(size, before, source.shape[2:])
        if mode != "constant":
            source = pad(source, dict(enumerate(small.pads, 2)), "edge")
            small = replace(small, pads=((0, 0), (0, 0)))
        return convolve(source, merged, small, 1, spread)

    return rule

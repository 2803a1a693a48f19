"""Elementwise operators, reductions and matrix products on padded values."""

from collections.abc import Sequence
from typing import Any

from framefit.inference.graph.lengths import Length, fixed, product
from framefit.inference.graph.movement import cast, normalize_axes, normalize_axis, reshape, transpose
from framefit.inference.graph.padded import Padded, broadcast, filled, fitted, held, stretched, true_shape
from framefit.inference.graph.reductions import filler, matmul, reduce
from framefit.inference.graph.value import NeedsValue, Value
from framefit.inference.operators.elementwise import wide
from framefit.inference.operators.registry import Static, integers
from framefit.inference.operators.sized.dispatch import Node, require_fixed, require_fixed_axes, sized_form

_ELEMENTWISE = """
Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast Ceil Celu Clip Cos
Cosh Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less
LessOrEqual Log Max Mean Min Mish Mod Mul Neg Not Or Pow PRelu Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh
Softplus Softsign Sqrt Sub Sum Tan Tanh ThresholdedRelu Where Xor
"""


@sized_form(*_ELEMENTWISE.split())
def elementwise(node: Node, *operands: Any, **attributes: Any) -> Value:
    largest_first = sorted((x for x in operands if isinstance(x, Value)), key=lambda x: -x.size)
    shape = broadcast(node.sizes, [true_shape(x) for x in largest_first])
    ready = [stretched(node.sizes, x, shape) if isinstance(x, Value) else x for x in operands]
    return node.result(node.plain(*ready, **attributes)[0], shape)


@sized_form("CastLike")
def cast_like(node: Node, x: Value, target: Value, **attributes: Any) -> Value:
    return node.result(node.plain(x, target, **attributes)[0], true_shape(x))


def _ignored_by(node: Node, function: str, x: Value, axes: Sequence[int]) -> Value:
    return filled(node.sizes, x, axes, filler(function, x))


def _folded(x: Value, axes: Sequence[int], keepdims: int) -> list[Length]:
    return [fixed(1) if a in axes else n for a, n in enumerate(true_shape(x)) if keepdims or a not in axes]


def _require_some(node: Node, x: Value, axes: Sequence[int]) -> None:
    for axis in axes:
        node.sizes.require(lambda n: n > 0, "it needs something to choose from, and has {}", true_shape(x)[axis])


def _reduction(name: str, function: str) -> None:
    @sized_form(name)
    def lower(node: Node, x: Value, axes: Static = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Value:
        chosen = normalize_axes(integers(axes), x.rank) or (() if noop_with_empty_axes else tuple(range(x.rank)))
        count, data = product([true_shape(x)[axis] for axis in chosen]), _ignored_by(node, function, x, chosen)
        if function in ("maximum", "minimum") and x.dtype.itemsize > 4 and x.dtype.kind != "f":
            _require_some(node, x, chosen)  # The answer for none would not fit in 32 bits.
        if name == "ReduceMean" and not count.is_fixed:
            total = reduce("add", wide(data), chosen)
            result = cast(total / cast(node.sizes.value(count.at_least(1)), total.dtype), x.dtype)
            result = result if keepdims else reshape(result, [n for a, n in enumerate(x.shape) if a not in chosen])
        else:
            (result,) = node.plain(data, chosen, keepdims=keepdims, noop_with_empty_axes=noop_with_empty_axes)
        return node.result(result, _folded(x, chosen, keepdims))


for _name in ("Sum", "Mean", "L1", "L2", "SumSquare", "LogSum"):
    _reduction(f"Reduce{_name}", "add")
for _name, _function in {"Prod": "multiply", "Max": "maximum", "Min": "minimum", "LogSumExp": "maximum"}.items():
    _reduction(f"Reduce{_name}", _function)


def _arg_reduction(name: str, function: str) -> None:
    @sized_form(name)
    def lower(node: Node, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
        axes = [normalize_axis(axis, x.rank)]
        require_fixed_axes(x, axes if select_last_index else [])
        _require_some(node, x, axes)
        data = _ignored_by(node, function, x, axes)
        (result,) = node.plain(data, axis=axis, keepdims=keepdims, select_last_index=select_last_index)
        return node.result(result, _folded(x, axes, keepdims))


_arg_reduction("ArgMax", "maximum")
_arg_reduction("ArgMin", "minimum")


@sized_form("Softmax", "LogSoftmax")
def softmax(node: Node, x: Value, *, axis: int | Sequence[int] = -1) -> Value:
    axes = normalize_axes([axis] if isinstance(axis, int) else axis, x.rank)
    return node.result(node.plain(_ignored_by(node, "maximum", x, axes), axis=axis)[0], true_shape(x))


@sized_form("CumSum")
def running_sum(node: Node, x: Value, axis: Static, **attributes: Any) -> Value:
    data = _ignored_by(node, "add", x, normalize_axes(integers(axis), x.rank))
    return node.result(node.plain(data, axis, **attributes)[0], true_shape(x))


@sized_form("TopK")
def top_k(node: Node, x: Value, k: Static, *, axis: int = -1, **attributes: Any) -> list[Value]:
    require_fixed(k)
    require_fixed_axes(x, [axis := normalize_axis(axis, x.rank)])
    shape = true_shape(x)
    shape[axis] = fixed(integers(k)[0])
    return [node.result(each, shape) for each in node.plain(x, k, axis=axis, **attributes)]


@sized_form("MatMul")
def matrix_product(node: Node, a: Value, b: Value) -> Value:
    sizes, first, second = node.sizes, true_shape(a), true_shape(b)
    inner = max(0, b.rank - 2)
    depth = sizes.agreed(first[-1], second[inner])
    batch = broadcast(sizes, [first[:-2], second[:-2]])

    def factor(x: Value, shape: list[Length], axis: int) -> Value:
        """Both are filled, since the spare room of either may hold NaN."""
        wanted = [*batch[len(batch) - len(shape[:-2]) :], *shape[-2:]]
        ready = stretched(sizes, x, wanted)
        kept = [own if own.high == 1 else full for own, full in zip(shape, wanted, strict=True)]
        kept[axis] = depth
        return filled(sizes, Padded(fitted(ready, kept), kept), [axis], 0)

    result = matmul(factor(a, first, a.rank - 1), factor(b, second, inner))
    return node.result(result, [*batch, *first[-2:-1], *(second[-1:] if b.rank > 1 else [])])


@sized_form("Gemm")
def gemm(
    node: Node,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    if (a.rank, b.rank) != (2, 2) or (a.dtype.kind != "f" and (alpha % 1 or beta % 1)):
        raise NeedsValue(a, "it needs two matrices, and factors of their type")
    a, b = (
        node.result(transpose(held(x), (1, 0)), true_shape(x)[::-1]) if turned else x
        for x, turned in ((a, transA), (b, transB))
    )
    result = matrix_product(node, a, b)
    shape, total = true_shape(result), held(result) if alpha == 1 else held(result) * alpha
    if c is not None and beta != 0:
        for full, own in zip(shape[::-1], true_shape(c)[::-1], strict=False):
            node.sizes.require(lambda a, b: (a == b) | (b == 1), "the length {1} must be {0} or 1", full, own)
        bias = stretched(node.sizes, c, shape)
        total = total + (bias if beta == 1 else bias * beta)
    return node.result(total, shape)

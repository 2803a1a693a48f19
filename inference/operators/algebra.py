"""Matrix products, Einsum, determinants and running sums."""

import math
import string
from collections import Counter

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.graph.movement import cast, normalize_axis, pad, reshape, take_ranges, transpose
from framefit.inference.graph.reductions import matmul, neutral, reduce, widened
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.operators.elementwise import wide
from framefit.inference.operators.registry import Static, integers, known, operator


@operator("MatMul")
def matrix_product(a: Value, b: Value) -> Value:
    return matmul(a, b)


@operator("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    if a.dtype.kind != "f" and (alpha % 1 or beta % 1):
        raise ModelError(f"alpha {alpha} and beta {beta} must be whole numbers for {a.dtype}")
    if transA and a.rank > 1:
        a = transpose(a, (*range(a.rank - 2), a.rank - 1, a.rank - 2))
    product = matmul(a, transpose(b, (1, 0) if transB else (0, 1)))
    product = product if alpha == 1 else product * alpha
    return product if c is None or beta == 0 else product + (c if beta == 1 else c * beta)


@operator("Det")
def determinant(x: Value) -> Value:
    return constant(np.linalg.det(widened(known(x, "Det has no GPU kernel"))), x.dtype)


def _running(name: str, function: str) -> None:
    @operator(name)
    def lower(x: Value, axis: Static, *, exclusive: int = 0, reverse: int = 0) -> Value:
        """Each step folds in the total from twice as far back, so there are only as many as the length has bits."""
        along, total = normalize_axis(integers(axis)[0], x.rank), wide(x)
        fill = constant(neutral(function, total.dtype))

        def shifted(by: int) -> Value:
            return pad(total, {along: (-by, by) if reverse else (by, -by)}, fill=fill)

        if exclusive and x.size:
            total = shifted(1)
        for bit in range(max(0, x.shape[along] - 1).bit_length()):
            total = call(function, total, shifted(1 << bit))
        return cast(total, x.dtype)


_running("CumSum", "add")
_running("CumProd", "multiply")


@operator("Einsum")
def einsum(*operands: Value, equation: str) -> Value:
    """Pair by pair, from the left, each as a batched matrix product."""
    terms, result = parse_equation(equation, operands)
    x, labels = _without_repeats(operands[0], terms[0])
    for index in range(1, len(operands)):
        x, labels = _contract(
            x, labels, *_without_repeats(operands[index], terms[index]), result + "".join(terms[index + 1 :])
        )
    x, labels = _summed(x, labels, result)
    return transpose(x, [labels.index(label) for label in result])


def parse_equation(equation: str, operands: tuple[Value, ...]) -> tuple[list[str], str]:
    """Digits stand for the axes of an ellipsis."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms, digits = left.split(","), string.digits
    hidden = [x.rank - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands, strict=True)]
    terms = [term.replace("...", digits[len(digits) - n :]) for term, n in zip(terms, hidden, strict=True)]
    if [len(term) for term in terms] != [x.rank for x in operands]:
        raise ModelError(f"the equation {equation!r} does not fit {', '.join(map(repr, operands))}")
    once = sorted(label for label, count in Counter("".join(terms)).items() if count == 1 and label.isalpha())
    return terms, (right if arrow else "..." + "".join(once)).replace("...", digits[len(digits) - max(hidden) :])


def _arranged(x: Value, labels: str, *groups: str) -> Value:
    """One axis for each group of labels."""
    moved = transpose(x, [labels.index(label) for group in groups for label in group])
    return reshape(moved, [math.prod(x.shape[labels.index(label)] for label in group) for group in groups])


def _without_repeats(x: Value, labels: str) -> tuple[Value, str]:
    """A repeated label takes the diagonal."""
    for label in labels:
        while labels.count(label) > 1:
            first, second = labels.index(label), labels.rindex(label)
            rest = [axis for axis in range(x.rank) if axis not in (first, second)]
            extent = x.shape[first]
            flat = reshape(transpose(x, (*rest, first, second)), (*(x.shape[axis] for axis in rest), extent * extent))
            x = take_ranges(flat, {len(rest): range(0, extent * extent, extent + 1)})
            labels = "".join(labels[axis] for axis in rest) + label
    return x, labels


def _summed(x: Value, labels: str, wanted: str) -> tuple[Value, str]:
    kept = "".join(label for label in labels if label in wanted)
    total = reduce("add", x, [axis for axis, label in enumerate(labels) if label not in wanted])
    return reshape(total, [x.shape[labels.index(label)] for label in kept]), kept


def _contract(a: Value, first: str, b: Value, second: str, wanted: str) -> tuple[Value, str]:
    for label in set(first) & set(second):  # An extent of 1 broadcasts, as if the axis were not there.
        left, right = a.shape[first.index(label)], b.shape[second.index(label)]
        if left == 1 != right:
            a, first = _summed(a, first, first.replace(label, ""))
        elif right == 1 != left:
            b, second = _summed(b, second, second.replace(label, ""))
    (a, first), (b, second) = _summed(a, first, wanted + second), _summed(b, second, wanted + first)
    batch = "".join(label for label in first if label in second and label in wanted)
    inner = "".join(label for label in first if label in second and label not in wanted)
    rows = "".join(label for label in first if label not in second)
    columns = "".join(label for label in second if label not in first)
    product = matmul(_arranged(a, first, batch, rows, inner), _arranged(b, second, batch, inner, columns))
    extents = dict(zip(first + second, a.shape + b.shape, strict=True))
    return reshape(product, [extents[label] for label in batch + rows + columns]), batch + rows + columns

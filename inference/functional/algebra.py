"""Products of vectors and matrices."""

import math

from framefit.inference.base.errors import InputError
from framefit.inference.functional.activations import softmax
from framefit.inference.functional.creation import ones
from framefit.inference.functional.eager import function
from framefit.inference.functional.indexing import diagonal, tril
from framefit.inference.functional.logic import where
from framefit.inference.functional.pointwise import add, mul
from framefit.inference.functional.reductions import norm, sum
from framefit.inference.functional.shaping import roll, size, transpose, unsqueeze
from framefit.inference.functional.tensors import FunctionalTensor, Operand, emit, extent, floats, lift, promote


def _of_rank(rank: int, *operands: Operand) -> list[FunctionalTensor]:
    found = promote(*operands)
    if any(each.ndim != rank for each in found):
        raise InputError(f"It needs tensors of rank {rank}, and has {' and '.join(map(repr, found))}.")
    return found


@function
def matmul(x: Operand, other: Operand) -> FunctionalTensor:
    return emit("MatMul", *promote(x, other))


@function
def dot(x: Operand, other: Operand) -> FunctionalTensor:
    return matmul(*_of_rank(1, x, other))


@function
def mm(x: Operand, mat2: Operand) -> FunctionalTensor:
    return matmul(*_of_rank(2, x, mat2))


@function
def bmm(x: Operand, mat2: Operand) -> FunctionalTensor:
    return matmul(*_of_rank(3, x, mat2))


@function
def addmm(x: Operand, mat1: Operand, mat2: Operand, *, beta: float = 1, alpha: float = 1) -> FunctionalTensor:
    return add(mul(x, beta) if beta else 0, mm(mat1, mat2), alpha=alpha)


@function
def baddbmm(x: Operand, batch1: Operand, batch2: Operand, *, beta: float = 1, alpha: float = 1) -> FunctionalTensor:
    return add(mul(x, beta) if beta else 0, bmm(batch1, batch2), alpha=alpha)


@function
def linear(x: Operand, weight: Operand, bias: Operand | None = None) -> FunctionalTensor:
    """`weight` is (outputs, inputs)."""
    data, matrix = promote(x, weight)
    product = matmul(data, matrix.T)
    return product if bias is None else product + bias


@function
def outer(x: Operand, vec2: Operand) -> FunctionalTensor:
    a, b = _of_rank(1, x, vec2)
    return unsqueeze(a, 1) * b


@function
def einsum(equation: str, *operands: Operand) -> FunctionalTensor:
    return emit("Einsum", *promote(*operands), equation=equation.replace(" ", ""))


@function
def cross(x: Operand, other: Operand, dim: int = -1) -> FunctionalTensor:
    a, b = promote(x, other)
    if (extent(a, dim), extent(b, dim)) != (3, 3):
        raise InputError(f"Axis {dim} of {a} and {b} must have three elements.")
    return roll(a, -1, dim) * roll(b, 1, dim) - roll(a, 1, dim) * roll(b, -1, dim)


@function
def trace(x: Operand) -> FunctionalTensor:
    return sum(diagonal(_of_rank(2, x)[0]))


@function
def cdist(x1: Operand, x2: Operand, p: float = 2.0) -> FunctionalTensor:
    """The distance from each row of one to each row of the other."""
    a, b = floats(x1, x2)
    return norm(unsqueeze(a, -2) - unsqueeze(b, -3), p, -1)


@function
def scaled_dot_product_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
) -> FunctionalTensor:
    """A mask of booleans says which keys take part, and one of floats is added to the scores."""
    q, k, v = floats(query, key, value)
    scores = matmul(q, transpose(k, -2, -1)) * (extent(q, -1) ** -0.5 if scale is None else scale)
    if is_causal:
        scores = where(tril(ones(size(q, -2), size(k, -2))) > 0, scores, -math.inf)
    if attn_mask is None:
        return matmul(softmax(scores, -1), v)
    scores = where(attn_mask, scores, -math.inf) if lift(attn_mask).dtype == bool else scores + attn_mask
    return matmul(where(scores.amax(-1, True) == -math.inf, 0, softmax(scores, -1)), v)

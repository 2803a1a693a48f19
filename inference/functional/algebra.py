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
    """Multiply matrices or vectors, as `x @ other` does. Axes before the last two are batches, and broadcast."""
    return emit("MatMul", *promote(x, other))


@function
def dot(x: Operand, other: Operand) -> FunctionalTensor:
    """Give the dot product of two vectors."""
    return matmul(*_of_rank(1, x, other))


@function
def mm(x: Operand, mat2: Operand) -> FunctionalTensor:
    """Multiply two matrices, each of rank 2."""
    return matmul(*_of_rank(2, x, mat2))


@function
def bmm(x: Operand, mat2: Operand) -> FunctionalTensor:
    """Multiply two batches of matrices, each of rank 3."""
    return matmul(*_of_rank(3, x, mat2))


@function
def addmm(x: Operand, mat1: Operand, mat2: Operand, *, beta: float = 1, alpha: float = 1) -> FunctionalTensor:
    """Give `beta * x + alpha * mm(mat1, mat2)`."""
    return add(mul(x, beta) if beta else 0, mm(mat1, mat2), alpha=alpha)


@function
def baddbmm(x: Operand, batch1: Operand, batch2: Operand, *, beta: float = 1, alpha: float = 1) -> FunctionalTensor:
    """Give `beta * x + alpha * bmm(batch1, batch2)`."""
    return add(mul(x, beta) if beta else 0, bmm(batch1, batch2), alpha=alpha)


@function
def linear(x: Operand, weight: Operand, bias: Operand | None = None) -> FunctionalTensor:
    """Give `x @ weight.T + bias`. The shape of `weight` is (outputs, inputs)."""
    data, matrix = promote(x, weight)
    product = matmul(data, matrix.T)
    return product if bias is None else product + bias


@function
def outer(x: Operand, vec2: Operand) -> FunctionalTensor:
    """Give the matrix that holds each element of one vector times each element of the other."""
    a, b = _of_rank(1, x, vec2)
    return unsqueeze(a, 1) * b


@function
def einsum(equation: str, *operands: Operand) -> FunctionalTensor:
    """Multiply and sum over the axes that `equation` names. For example, `"ij,jk->ik"` is a matrix product."""
    return emit("Einsum", *promote(*operands), equation=equation.replace(" ", ""))


@function
def cross(x: Operand, other: Operand, dim: int = -1) -> FunctionalTensor:
    """Give the cross products of the vectors along `dim`, which must have three elements."""
    a, b = promote(x, other)
    if (extent(a, dim), extent(b, dim)) != (3, 3):
        raise InputError(f"Axis {dim} of {a} and {b} must have three elements.")
    return roll(a, -1, dim) * roll(b, 1, dim) - roll(a, 1, dim) * roll(b, -1, dim)


@function
def trace(x: Operand) -> FunctionalTensor:
    """Add up the diagonal of a matrix."""
    return sum(diagonal(_of_rank(2, x)[0]))


@function
def cdist(x1: Operand, x2: Operand, p: float = 2.0) -> FunctionalTensor:
    """Give the distance from each row of `x1` to each row of `x2`, in the `p`-norm."""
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
    """Give `softmax(query @ key.T * scale) @ value`, over the last two axes.

    By default `scale` is 1 over the square root of the length of a query. An `attn_mask` of booleans says which keys
    take part, and one of floats is added to the scores. With `is_causal`, no query sees a key that comes after it.
    """
    q, k, v = floats(query, key, value)
    scores = matmul(q, transpose(k, -2, -1)) * (extent(q, -1) ** -0.5 if scale is None else scale)
    if is_causal:
        scores = where(tril(ones(size(q, -2), size(k, -2))) > 0, scores, -math.inf)
    if attn_mask is None:
        return matmul(softmax(scores, -1), v)
    scores = where(attn_mask, scores, -math.inf) if lift(attn_mask).dtype == bool else scores + attn_mask
    return matmul(where(scores.amax(-1, True) == -math.inf, 0, softmax(scores, -1)), v)

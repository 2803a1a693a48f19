"""Primitives for a transformer that works on a few tokens at a time. Only the compiler's rewriting makes them."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.graph.value import Elementwise, Primitive, Value

# With more rows than this a product is bound by arithmetic and not by reading, and the tiled kernels are faster.
MOST_VECTORS = 8
SMALLEST_MATRIX = 1 << 16  # Elements. A smaller one stays in a processor's cache.
_LONGEST_VECTOR = 1 << 14  # One thread may take a whole sum, which must be short enough to slice.


def is_vector_product(left: Value, inputs: int, outputs: int) -> bool:
    """Whether a few vectors meet a large matrix of that shape."""
    return left.size <= MOST_VECTORS * inputs and inputs * outputs >= SMALLEST_MATRIX and inputs <= _LONGEST_VECTOR


@dataclass(frozen=True)
class Stored(Primitive):
    """Its one input, which is a constant. It keeps the steps that widen a narrow weight from being folded."""

    def evaluate(self, *arrays: Array) -> Array:
        return arrays[0]


@dataclass(frozen=True)
class StoredProduct(Primitive):
    """Inputs: vectors, a constant matrix of 8 or 16 bits, and two rows that hold each column's zero and scale."""

    def evaluate(self, *arrays: Array) -> Array:
        vectors, levels, (zero, scale) = arrays
        return np.asarray(vectors @ ((levels - zero) * scale))

    def operations(self, value: Value) -> int:
        return 2 * value.size * value.inputs[0].shape[-1]

    @property
    def label(self) -> str:
        return "matmul"


@dataclass(frozen=True)
class ScoreStep:
    """An elementwise step on attention's scores, such as a scale or a mask."""

    primitive: Elementwise
    place: int  # Of the scores among its operands.
    others: int  # How many more operands it has.


@dataclass(frozen=True)
class Attention(Primitive):
    """softmax(steps(queries @ keys)) @ values, over the first `length` keys.

    Inputs: the queries, the keys as columns, the values, the length, and then the steps' other operands in order.
    """

    steps: tuple[ScoreStep, ...]
    # A query gives zeros if all its keys are "hidden", or if its softmax is "nan" for that or any other reason.
    zero_for: Literal["hidden", "nan"] | None

    def evaluate(self, *arrays: Array) -> Array:
        queries, keys, values, length, *operands = arrays
        scores = queries @ keys
        for step in self.steps:
            taken, operands = operands[: step.others], operands[step.others :]
            scores = step.primitive.evaluate(*taken[: step.place], scores, *taken[step.place :])
        scores = scores[..., : int(length)]
        weights = np.exp(scores - (largest := scores.max(-1, keepdims=True, initial=-np.inf)))
        weights /= weights.sum(-1, keepdims=True)
        if self.zero_for is not None:
            weights = np.where(np.isnan(weights) if self.zero_for == "nan" else largest == -np.inf, 0, weights)
        return np.asarray(weights @ values[..., : int(length), :])

    def operations(self, value: Value) -> int:
        width, keys = value.inputs[1].shape[-2:]
        return 2 * math.prod(value.shape[:-1]) * keys * (width + value.shape[-1])

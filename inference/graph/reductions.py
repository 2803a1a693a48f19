"""Primitives that sum along axes: reductions, the statistics of a norm, and the matrix product."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import ModelError
from framefit.inference.graph.movement import part, reshape
from framefit.inference.graph.value import Primitive, Value, apply, broadcast, constant

_REDUCERS = {"add": np.add, "multiply": np.multiply, "maximum": np.maximum, "minimum": np.minimum}


def widened(array: Array) -> Array:
    """Half floats cannot hold a long sum, and BLAS does not take them."""
    return array.astype(np.float32) if array.dtype == np.float16 else array


def neutral(function: str, dtype: np.dtype[np.generic]) -> Array:
    """The number that a reduction starts from."""
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype.name).min, np.iinfo(dtype.name).max)
    return np.asarray({"add": 0, "multiply": 1, "maximum": low, "minimum": high}[function], dtype)


def filler(function: str, x: Value) -> Value | bool:
    """What changes nothing among the elements of `x` in a reduction. The GPU holds integers in 32 bits."""
    if x.dtype == bool:
        return function in ("minimum", "multiply")
    return constant(neutral(function, np.dtype(f"{x.dtype.kind}{min(4, x.dtype.itemsize)}")), x.dtype)


@dataclass(frozen=True)
class Reduce(Primitive):
    """Folds `axes` down to extent 1 with an elementwise function."""

    function: str
    axes: Shape

    def evaluate(self, *arrays: Array) -> Array:
        x = widened(arrays[0])
        start = neutral(self.function, x.dtype)
        return np.asarray(_REDUCERS[self.function].reduce(x, self.axes, x.dtype, keepdims=True, initial=start))

    def operations(self, value: Value) -> int:
        return value.inputs[0].size

    @property
    def label(self) -> str:
        return f"reduce_{self.function}"


@dataclass(frozen=True)
class Statistics(Primitive):
    """From data, gain and bias: the scale and shift that normalise the data over `axes`, and its mean, stacked."""

    axes: Shape
    epsilon: float

    def evaluate(self, *arrays: Array) -> Array:
        x, gain, bias = map(widened, arrays)
        mean = x.mean(self.axes, keepdims=True)
        deviations = x - mean
        variance = np.square(deviations, out=deviations).mean(self.axes, keepdims=True)
        scale = gain / np.sqrt(variance + self.epsilon)
        return np.stack([scale, bias - mean * scale, mean])

    def operations(self, value: Value) -> int:
        return 3 * value.inputs[0].size


@dataclass(frozen=True)
class SoftmaxStatistics(Primitive):
    """The largest of the data over `axes`, and the sum of exp(data - largest), stacked."""

    axes: Shape

    def evaluate(self, *arrays: Array) -> Array:
        largest = arrays[0].max(self.axes, keepdims=True)
        shifted = arrays[0] - largest
        return np.stack([largest, np.exp(shifted, out=shifted).sum(self.axes, keepdims=True)])

    def operations(self, value: Value) -> int:
        return 4 * value.inputs[0].size

    @property
    def label(self) -> str:
        return "softmax_statistics"


@dataclass(frozen=True)
class MatMul(Primitive):
    """Both inputs have the result's rank, which is at least 2. Their leading axes broadcast."""

    def evaluate(self, *arrays: Array) -> Array:
        return np.asarray(widened(arrays[0]) @ widened(arrays[1]))

    def operations(self, value: Value) -> int:
        return 2 * value.size * value.inputs[0].shape[-1]


def _folded(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))


def reduce(function: str, x: Value, axes: Iterable[int]) -> Value:
    """The reduced axes stay, with extent 1."""
    folded = tuple(axis for axis in sorted(axes) if x.shape[axis] != 1)
    return apply(Reduce(function, folded), [x], _folded(x.shape, folded)) if folded else x


def statistics(x: Value, axes: Shape, epsilon: float, gain: Value | None = None, bias: Value | None = None) -> Value:
    shape, gain, bias = _folded(x.shape, axes), gain or constant(1, x.dtype), bias or constant(0, x.dtype)
    if broadcast(shape, gain.shape, bias.shape) != shape:
        raise ModelError(f"the gain {gain} and the bias {bias} do not fit {x}")
    if x.size == 0:
        return constant(np.zeros((3, *shape), x.dtype))
    return apply(Statistics(axes, epsilon), [x, gain, bias], (3, *shape))


def normalize(x: Value, axes: Shape, epsilon: float, gain: Value, bias: Value) -> Value:
    """Zero mean and unit variance over `axes`, then a gain and a bias that do not vary along them."""
    found = statistics(x, axes, epsilon, gain, bias)
    return x * part(found, 0, 0) + part(found, 0, 1)


def standardize(x: Value, axes: Shape, epsilon: float) -> Value:
    found = statistics(x, axes, epsilon)
    return (x - part(found, 0, 2)) * part(found, 0, 0)


def softmax_terms(x: Value, axes: Shape) -> tuple[Value, Value]:
    """The data less its largest over `axes`, and the sum of that's exponentials."""
    if x.size == 0:
        return x, x
    found = apply(SoftmaxStatistics(axes), [x], (2, *_folded(x.shape, axes)))
    return x - part(found, 0, 0), part(found, 0, 1)


def matmul(a: Value, b: Value) -> Value:
    """As in NumPy."""
    if 0 in (a.rank, b.rank) or a.dtype != b.dtype or a.shape[-1] != b.shape[max(0, b.rank - 2)]:
        raise ModelError(f"{a} and {b} cannot be multiplied as matrices")
    left = a.shape if a.rank > 1 else (1, *a.shape)
    right = b.shape if b.rank > 1 else (*b.shape, 1)
    batch = broadcast(left[:-2], right[:-2])
    factors = [reshape(x, (1,) * (len(batch) + 2 - len(shape)) + shape) for x, shape in ((a, left), (b, right))]
    product = apply(MatMul(), factors, (*batch, left[-2], right[-1]))
    return reshape(product, batch + a.shape[-2:-1] + (b.shape[-1:] if b.rank > 1 else ()))

"""Support vector machines, as LIBSVM lays them out."""

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table
from framefit.inference.graph.estimators import Couple
from framefit.inference.graph.movement import cast, gather, reshape
from framefit.inference.graph.reductions import matmul, reduce
from framefit.inference.graph.value import Value, apply, call, constant
from framefit.inference.operators.elementwise import clip, power_of, relu, where
from framefit.inference.operators.estimators import (
    Floats,
    Integers,
    as_rows,
    best_label,
    class_labels,
    numbers,
    transformed,
)
from framefit.inference.operators.registry import one_of, operator

# An exponent is the difference of terms up to this large, and keeps five digits.
_LARGEST_TERM = 100


@operator("com.microsoft.CDist")
def distances(a: Value, b: Value, *, metric: str = "sqeuclidean") -> Value:
    one_of("metric", metric, "sqeuclidean", "euclidean")
    if (a.rank, b.rank) != (2, 2) or a.shape[1] != b.shape[1]:
        raise ModelError(f"{a} and {b} are not rows of the same length")
    offsets = reshape(a, (a.shape[0], 1, a.shape[1])) - b
    squares = reshape(reduce("add", offsets * offsets, [2]), offsets.shape[:2])
    return call("sqrt", squares) if metric == "euclidean" else squares


def _squared_distances(rows: Value, vectors: Array, gamma: float) -> Value:
    """By a matrix product about the vectors' mean, unless the kernel is so narrow that its rounding would show."""
    mean = vectors.mean(0)
    lengths = np.square(vectors - mean).sum(1)
    if not abs(gamma) * lengths.max() < _LARGEST_TERM:
        return distances(rows, constant(vectors))
    rows = rows - constant(mean)
    return relu(matmul(rows, constant(2 * (mean - vectors).T)) + constant(lengths) + reduce("add", rows * rows, [1]))


def _kernel(x: Value, support_vectors: Floats, count: int, kind: str, parameters: Floats) -> Value:
    """How like each support vector each row is."""
    one_of("kernel_type", kind, "LINEAR", "POLY", "RBF", "SIGMOID")
    rows, vectors = as_rows(x), numbers("support_vectors", support_vectors, np.float32)
    if count < 1 or vectors.size != count * rows.shape[1]:
        raise ModelError(f"its {count:,} support vectors, of {vectors.size:,} numbers in all, do not fit {x}")
    vectors = vectors.reshape(count, -1)
    gamma, shift, degree = numbers("kernel_params", parameters, np.float32, 3).tolist()
    if kind == "RBF":
        return call("exp", _squared_distances(rows, vectors, gamma) * -gamma)
    product = matmul(rows, constant(vectors.T))
    if kind == "LINEAR":
        return product
    return power_of(product * gamma + shift, degree) if kind == "POLY" else call("tanh", product * gamma + shift)


@operator("ai.onnx.ml.SVMRegressor")
def support_vector_regressor(
    x: Value,
    *,
    coefficients: Floats,
    rho: Floats,
    kernel_params: Floats = (0, 0, 0),
    kernel_type: str = "LINEAR",
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: str = "NONE",
    support_vectors: Floats = (),
) -> Value:
    one_of("post_transform", post_transform, "NONE")
    likeness = _kernel(x, support_vectors, n_supports, kernel_type, kernel_params)
    weights = numbers("coefficients", coefficients, np.float32, n_supports)
    y = matmul(likeness, constant(weights[:, None])) + constant(numbers("rho", rho, np.float32, 1))
    return where(y > 0, constant(1, y.dtype), -1) if one_class else y


def _weights_of_pairs(coefficients: Array, counts: Array) -> Array:
    """A column for each pair of classes. A support vector has a coefficient for each class but its own."""
    first, second = np.triu_indices(len(counts), 1)
    owner, table = np.repeat(np.arange(len(counts)), counts)[:, None], coefficients.reshape(len(counts) - 1, -1).T
    return np.where(owner == first, table[:, second - 1], np.where(owner == second, table[:, first], 0))


def _by_pair(x: Value, classes: int) -> Value:
    """From a number for each pair of classes to a symmetric matrix, whose diagonal means nothing."""
    places = np.zeros((classes, classes), np.int32)
    places[np.triu_indices(classes, 1)] = np.arange(x.shape[1])
    return gather(x, constant(places + places.T), 1)


def _probabilities(scores: Value, slopes: Array, shifts: Array, classes: int) -> Value:
    """Platt's sigmoid says how likely each of a pair is to win, and those are made to agree."""
    first = _by_pair(clip(call("sigmoid", scores * constant(-slopes) - constant(shifts)), 1e-7, 1 - 1e-7), classes)
    diagonal, below = constant(np.eye(classes, dtype=bool)), constant(np.tri(classes, dtype=bool))
    loses = where(diagonal, 0, where(below, first, 1 - first))
    matrix = where(diagonal, reduce("add", loses * loses, [2]), first * (first - 1))
    return apply(Couple(classes), [matrix], matrix.shape[:2])


@operator("ai.onnx.ml.SVMClassifier")
def support_vector_classifier(
    x: Value,
    *,
    coefficients: Floats,
    rho: Floats,
    classlabels_ints: Integers = (),
    kernel_params: Floats = (0, 0, 0),
    kernel_type: str = "LINEAR",
    post_transform: str = "NONE",
    prob_a: Floats = (),
    prob_b: Floats = (),
    support_vectors: Floats = (),
    vectors_per_class: Integers = (),
) -> list[Value]:
    """Each pair of classes has a score, and a vote for its first if that is positive."""
    labels = class_labels(classlabels_ints, least=2)
    classes, pairs = labels.size, labels.size * (labels.size - 1) // 2
    counts = numbers("vectors_per_class", vectors_per_class, np.int64, classes)
    if counts.min() < 0:
        raise ModelError("its attribute 'vectors_per_class' has a negative count")
    count = sum(counts.tolist())
    check_table(max(count, classes), pairs)
    likeness = _kernel(x, support_vectors, count, kernel_type, kernel_params)
    weights = _weights_of_pairs(numbers("coefficients", coefficients, np.float32, (classes - 1) * count), counts)
    scores = matmul(likeness, constant(weights)) + constant(numbers("rho", rho, np.float32, pairs))

    first, second = (np.eye(classes, dtype=np.float32)[each] for each in np.triu_indices(classes, 1))
    votes = matmul(cast(scores > 0, np.float32), constant(first - second)) + constant(second.sum(0))
    slopes = numbers("prob_a", prob_a, np.float32, pairs, 0)
    if (shifts := numbers("prob_b", prob_b, np.float32, slopes.size)).size:
        scores = _probabilities(scores, slopes, shifts, classes)
    elif classes == 2:
        one_of("post_transform", post_transform, "NONE")
        scores = scores * constant([-1, 1], np.float32)
    return [best_label(labels, votes), transformed(scores, post_transform)]

"""What the classifiers and regressors of `ai.onnx.ml` have in common, and the linear ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.graph.movement import cast, gather, reshape
from framefit.inference.graph.reductions import matmul, softmax_terms
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.operators.registry import one_of, operator
from framefit.inference.operators.selection import arg_max

Floats = Sequence[float]
Integers = Sequence[int]


def numbers(name: str, given: ArrayLike, dtype: DTypeLike, *lengths: int) -> Array:
    """An attribute that lists numbers. If there are `lengths`, it must have one of them."""
    array, whole = np.asarray(given), np.dtype(dtype).kind == "i"
    if array.ndim != 1 or (array.size and array.dtype.kind not in ("iu" if whole else "iuf")):
        raise ModelError(f"its attribute {name!r} must be a list of {'integers' if whole else 'numbers'}")
    if lengths and array.size not in lengths:
        wanted = " or ".join(f"{each:,}" for each in dict.fromkeys(lengths))
        raise ModelError(f"its attribute {name!r} has {array.size:,} numbers, and needs {wanted}")
    return array.astype(dtype, copy=False)


def as_rows(x: Value, dtype: DTypeLike = np.float32) -> Value:
    """A vector is one sample."""
    if x.rank not in (1, 2):
        raise ModelError(f"it takes a row of features for each sample, not {x}")
    return cast(x if x.rank == 2 else reshape(x, (1, x.size)), dtype)


def class_labels(given: Integers, least: int = 1) -> Value:
    labels = numbers("classlabels", given, np.int64)
    if labels.size < least:
        raise ModelError(f"it has {labels.size} class labels, and needs at least {least}")
    return constant(labels)


def best_label(labels: Value, scores: Value) -> Value:
    return gather(labels, arg_max(scores, 1), 0)


def transformed(scores: Value, post_transform: str) -> Value:
    one_of("post_transform", post_transform, "NONE", "LOGISTIC", "SOFTMAX")
    if post_transform == "SOFTMAX":
        shifted, total = softmax_terms(scores, (1,))
        return call("exp", shifted) / total
    return call("sigmoid", scores) if post_transform == "LOGISTIC" else scores


def _linear(x: Value, coefficients: Floats, intercepts: Floats, count: int) -> Value:
    rows = as_rows(x)
    weights = numbers("coefficients", coefficients, np.float32)
    if count < 1 or weights.size != count * rows.shape[1]:
        raise ModelError(f"its {weights.size:,} coefficients do not make {count:,} scores from the features {x}")
    shifts = numbers("intercepts", intercepts, np.float32, count, 0)
    product = matmul(rows, constant(weights.reshape(count, -1).T))
    return product + constant(shifts) if shifts.size else product


@operator("ai.onnx.ml.LinearRegressor")
def linear_regressor(
    x: Value, *, coefficients: Floats, intercepts: Floats = (), post_transform: str = "NONE", targets: int = 1
) -> Value:
    one_of("post_transform", post_transform, "NONE")
    return _linear(x, coefficients, intercepts, targets)


@operator("ai.onnx.ml.LinearClassifier")
def linear_classifier(
    x: Value,
    *,
    coefficients: Floats,
    classlabels_ints: Integers = (),
    intercepts: Floats = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> list[Value]:
    """`multi_class` only says how it was trained."""
    labels = class_labels(classlabels_ints)
    scores = _linear(x, coefficients, intercepts, labels.size)
    return [best_label(labels, scores), transformed(scores, post_transform)]

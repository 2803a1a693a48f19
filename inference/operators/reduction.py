"""Reductions."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from framefit.inference.graph.lengths import MOST_LENGTHS, as_array, unknown
from framefit.inference.graph.movement import cast, normalize_axes, part, reshape
from framefit.inference.graph.reductions import reduce
from framefit.inference.graph.value import Elementwise, Value, call
from framefit.inference.operators.elementwise import absolute, power_of, where, wide
from framefit.inference.operators.registry import Static, arguments_behind, integers, operator

Axes = Sequence[int]


def mean_over(x: Value, axes: Axes) -> Value:
    """ONNX leaves the mean of nothing open. It is 0, as in ONNX Runtime."""
    return cast(reduce("add", wide(x), axes) / max(1, math.prod(x.shape[axis] for axis in axes)), x.dtype)


def _real(x: Value) -> Value:
    return x if x.dtype.kind == "f" else cast(x, np.float64)


def _log_sum_exp(x: Value, axes: Axes) -> Value:
    largest = reduce("maximum", x, axes)
    largest = where(absolute(largest) < np.inf, largest, 0)
    return call("log", reduce("add", call("exp", x - largest), axes)) + largest


def as_tally(total: Value, x: Value) -> Value:
    """A sum of flags, such as how many scores pass a threshold, has bounds, and so may serve as a length."""
    of_flags = x.primitive == Elementwise("cast") and x.inputs[0].dtype == bool and x.dtype.itemsize >= 4
    if of_flags and total.array is None and total.size <= MOST_LENGTHS and not arguments_behind(total):
        flat, most = reshape(total, (-1,)), x.size // total.size
        total.lengths = as_array((unknown(part(flat, 0, i), 0, most) for i in range(total.size)), total.shape)
    return total


def _reduction(name: str, fold: Callable[[Value, Axes], Value]) -> None:
    @operator(name)
    def lower(x: Value, axes: Static = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Value:
        chosen = normalize_axes(integers(axes), x.rank) or (() if noop_with_empty_axes else tuple(range(x.rank)))
        result = cast(fold(cast(x, np.uint8) if x.dtype == bool else wide(x), chosen), x.dtype)
        result = result if keepdims else reshape(result, [n for axis, n in enumerate(x.shape) if axis not in chosen])
        return as_tally(result, x) if name == "ReduceSum" and x.count is None else result


_reduction("ReduceSum", lambda x, axes: reduce("add", x, axes))
_reduction("ReduceProd", lambda x, axes: reduce("multiply", x, axes))
_reduction("ReduceMax", lambda x, axes: reduce("maximum", x, axes))
_reduction("ReduceMin", lambda x, axes: reduce("minimum", x, axes))
_reduction("ReduceMean", mean_over)
_reduction("ReduceL1", lambda x, axes: reduce("add", absolute(x), axes))
_reduction("ReduceL2", lambda x, axes: call("sqrt", _real(reduce("add", x * x, axes))))
_reduction("ReduceSumSquare", lambda x, axes: reduce("add", x * x, axes))
_reduction("ReduceLogSum", lambda x, axes: call("log", _real(reduce("add", x, axes))))
_reduction("ReduceLogSumExp", lambda x, axes: _log_sum_exp(_real(x), axes))


@operator("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return mean_over(x, range(2, x.rank))


@operator("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return reduce("maximum", x, range(2, x.rank))


@operator("GlobalLpPool")
def global_norm_pool(x: Value, *, p: int = 2) -> Value:
    return cast(power_of(reduce("add", power_of(absolute(wide(x)), p), range(2, x.rank)), 1 / p), x.dtype)

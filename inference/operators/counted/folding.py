"""Reducing and ranking along a counted axis. The rows past the count are filled with what changes nothing."""

from typing import Any

import numpy as np

from framefit.inference.graph.counts import filled, real_shape, shaped
from framefit.inference.graph.lengths import product
from framefit.inference.graph.movement import cast, normalize_axes, normalize_axis
from framefit.inference.graph.reductions import filler
from framefit.inference.graph.value import Value
from framefit.inference.operators import algebra, norms, selection  # noqa: F401
from framefit.inference.operators.counted.dispatch import counted_form
from framefit.inference.operators.elementwise import wide
from framefit.inference.operators.reduction import as_tally
from framefit.inference.operators.registry import OPERATORS, Static, integers, lengths


def _ignored_by(function: str, x: Value) -> Value:
    return filled(x, filler(function, x))


def _folded_axes(x: Value, axes: Static, noop_with_empty_axes: int) -> tuple[int, ...]:
    """None at all, unless the counted axis is among them."""
    chosen = normalize_axes(integers(axes), x.rank) or (() if noop_with_empty_axes else tuple(range(x.rank)))
    return chosen if x.count is not None and x.count.axis in chosen else ()


def _reduction(name: str, function: str) -> None:
    @counted_form(ordinary := OPERATORS[name].function)
    def lower(x: Value, axes: Static = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Value | None:
        if not (chosen := _folded_axes(x, axes, noop_with_empty_axes)):
            return None
        result = ordinary(_ignored_by(function, x), chosen, keepdims=keepdims)
        assert isinstance(result, Value)
        return as_tally(result, x) if name == "ReduceSum" else result


for _name in ("Sum", "L1", "L2", "SumSquare", "LogSum"):
    _reduction(f"Reduce{_name}", "add")
for _name, _function in {"Prod": "multiply", "Max": "maximum", "Min": "minimum", "LogSumExp": "maximum"}.items():
    _reduction(f"Reduce{_name}", _function)


@counted_form(OPERATORS["ReduceMean"].function)
def mean(x: Value, axes: Static = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Value | None:
    if not (chosen := _folded_axes(x, axes, noop_with_empty_axes)):
        return None
    total = OPERATORS["ReduceSum"].function(wide(filled(x, 0)), chosen, keepdims=keepdims)
    assert isinstance(total, Value)
    count = product([real_shape(x)[axis] for axis in chosen]).at_least(1)
    return cast(total / cast(count.value, total.dtype), x.dtype)


def _arg_reduction(name: str, function: str) -> None:
    @counted_form(ordinary := OPERATORS[name].function)
    def lower(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        if select_last_index or not _folded_axes(x, [axis], 0):
            return None
        return ordinary(_ignored_by(function, x), axis=axis, keepdims=keepdims)


_arg_reduction("ArgMax", "maximum")
_arg_reduction("ArgMin", "minimum")


def _of_one_shape(name: str, function: str) -> None:
    @counted_form(ordinary := OPERATORS[name].function)
    def lower(x: Value, *rest: Value, **attributes: Any) -> Value:
        result = ordinary(_ignored_by(function, x), *rest, **attributes)
        assert isinstance(result, Value)
        return shaped(result, real_shape(x))


for _name, _function in {"CumSum": "add", "Softmax": "maximum", "LogSoftmax": "maximum"}.items():
    _of_one_shape(_name, _function)


@counted_form(selection.top_k)
def top_k(x: Value, k: Static, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Value] | None:
    """Among equals the first wins, so a row past the count never goes before a real one. NaN sorts last."""
    axis, shape, (wanted,) = normalize_axis(axis, x.rank), real_shape(x), lengths(k)
    if wanted.high < 0 or wanted.low > shape[axis].high:
        return None
    shape[axis] = wanted.at_most(shape[axis]).at_least(0)
    by_nan = x.dtype.kind == "f" and not largest
    keys = filled(x, np.nan) if by_nan else _ignored_by("maximum" if largest else "minimum", x)
    return [shaped(each, shape) for each in selection.top_k(keys, [shape[axis].high], axis=axis, largest=largest)]

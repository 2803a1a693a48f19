"""Which arithmetic must be rounded correctly, though it takes longer.

GLSL lets quotients and roots be a few units off in the last place, and lets drivers regroup sums and products.
"""

from collections.abc import Sequence

from framefit.inference.base.steps import Steps, batches
from framefit.inference.compiler.fusion import Layer
from framefit.inference.graph.custom import Custom
from framefit.inference.graph.estimators import Descend
from framefit.inference.graph.ordering import Argsort, Suppress
from framefit.inference.graph.reductions import MatMul, SoftmaxStatistics, Statistics
from framefit.inference.graph.value import Elementwise, Value
from framefit.inference.graph.windows import Convolution

_ROUGH_FUNCTIONS = ("divide", "sqrt")
_REGROUPED_FUNCTIONS = ("add", "subtract", "multiply")
_FUNCTIONS_WITH_STEPS = ("floor", "ceil", "round", "remainder", "less", "equal", "cast", "bitcast")
_FUNCTIONS_WITH_EDGES = ("sqrt", "log", "log1p", "power")  # One unit past the edge of its domain, each is NaN.
_PRIMITIVES_WITH_STEPS = (Argsort, Descend, Custom, Suppress)
_LONG_SUMS = (Convolution, MatMul, SoftmaxStatistics, Statistics)  # Their own rounding hides that of their operands.
_MOST_SETTINGS = 16  # An output this small may be scales or limits, from which the CPU works out a shape.


def values_to_round_exactly(layers: Sequence[Layer], outputs: Sequence[Value]) -> Steps[frozenset[Value]]:
    """Those that lead to a step, such as an index or a quantised level, where the last bit can change a whole unit.

    Whatever reads an output may take such a step too.
    """
    # Some compilers carry `precise` back through all that a value came from, which would slow a layer's long sums.
    beside_sums = {value for layer in layers if _is_long_sum(layer.core) for value in layer.values}
    sensitive = {output for output in outputs if output.size <= _MOST_SETTINGS or output not in beside_sums}
    for batch in batches(value for layer in reversed(layers) for value in reversed(layer.values)):
        yield 0
        for value in batch:
            if _has_steps(value) or (value in sensitive and not _is_long_sum(value)):
                sensitive.update(value.inputs)
    floats = [value for value in sensitive if value.dtype.kind == "f"]
    regrouped = {value for value in floats if _function(value) in _REGROUPED_FUNCTIONS} - beside_sums
    return frozenset(value for value in floats if _function(value) in _ROUGH_FUNCTIONS) | regrouped


def _is_long_sum(value: Value | None) -> bool:
    return value is not None and isinstance(value.primitive, _LONG_SUMS)


def _has_steps(value: Value) -> bool:
    function = _function(value)
    if function == "cast" and value.dtype.kind == "f":
        return value.dtype.itemsize < 4
    in_function = function in _FUNCTIONS_WITH_STEPS or function in _FUNCTIONS_WITH_EDGES
    return in_function or isinstance(value.primitive, _PRIMITIVES_WITH_STEPS)


def _function(value: Value) -> str | None:
    return value.primitive.function if isinstance(value.primitive, Elementwise) else None

"""Which quotients and roots must be rounded correctly, though GLSL does not promise it and it takes longer."""

from collections.abc import Sequence

from framefit.inference.compiler.fusion import Layer
from framefit.inference.graph.reductions import MatMul, SoftmaxStatistics, Statistics
from framefit.inference.graph.value import Elementwise, Value
from framefit.inference.graph.windows import Convolution

_ROUGH_FUNCTIONS = ("divide", "sqrt")
_FUNCTIONS_WITH_STEPS = ("floor", "ceil", "round", "remainder", "less", "equal", "cast", "bitcast")
_LONG_SUMS = (Convolution, MatMul, SoftmaxStatistics, Statistics)  # Their own rounding hides that of their operands.
_MOST_SETTINGS = 16  # An output this small may be scales or limits, from which the CPU works out a shape.


def values_to_round_exactly(layers: Sequence[Layer], outputs: Sequence[Value]) -> frozenset[Value]:
    """Those that lead to a step, such as an index or a quantised level, where the last bit can change a whole unit."""
    sensitive = {output for output in outputs if output.size <= _MOST_SETTINGS}
    for value in (value for layer in reversed(layers) for value in reversed(layer.values)):
        if _has_steps(value) or (value in sensitive and not isinstance(value.primitive, _LONG_SUMS)):
            sensitive.update(value.inputs)
    return frozenset(value for value in sensitive if value.dtype.kind == "f" and _function(value) in _ROUGH_FUNCTIONS)


def _has_steps(value: Value) -> bool:
    function = _function(value)
    return function in _FUNCTIONS_WITH_STEPS and not (function == "cast" and value.dtype.kind == "f")


def _function(value: Value) -> str | None:
    return value.primitive.function if isinstance(value.primitive, Elementwise) else None

"""Which GLSL function computes an elementwise step."""

import math
from collections.abc import Sequence

from framefit.inference.base.errors import ModelError
from framefit.inference.compiler.plan import NoKernel
from framefit.inference.compiler.views import glsl_type
from framefit.inference.graph.value import Elementwise, Value


def function_of(value: Value, vector: str, exact: bool) -> str:
    """`vector` is the GLSL type of the result."""
    assert value.primitive is not None
    function = value.primitive.label
    if function == "cast":
        return _cast(value, vector)
    if function == "bitcast":
        return _bitcast(value, vector)
    if function == "shift_left" and value.dtype.itemsize > 4:
        raise NoKernel("a 64-bit shift to the left may not fit in the GPU's 32 bits")
    return f"op_exact_{function}" if exact else f"op_{function}"


def invites_a_shortcut(value: Value, operand: Value, expression: Sequence[Value]) -> bool:
    """Compilers take `x * 0` for 0, and `a < b ? a : b` for a minimum, which is wrong at infinity and NaN."""
    if operand.dtype.kind != "f":
        return False
    if value.primitive == Elementwise("where"):
        compared = [x for each in expression if each.primitive == Elementwise("less") for x in each.inputs]
        return operand in compared and all(x in compared or x.uniform is not None for x in value.inputs[1:])
    scales = value.primitive in (Elementwise("multiply"), Elementwise("divide"))
    return scales and operand.uniform is not None and not 0 < abs(operand.uniform) < math.inf


def _cast(value: Value, vector: str) -> str:
    if value.dtype == bool:
        return "to_bool"
    truncates = value.inputs[0].dtype.kind == "f" and value.dtype.kind != "f"
    return f"float_to_{glsl_type(value.dtype)}" if truncates else vector


def _bitcast(value: Value, vector: str) -> str:
    kinds, size = value.inputs[0].dtype.kind + value.dtype.kind, value.dtype.itemsize
    if size > 4:  # A fallback would not help: its operand and its result pass through the GPU.
        raise ModelError(f"{value.origin} needs all 64 bits, and the GPU holds 32. Use the CPU backend.")
    if size < 4 and "f" in kinds:
        raise NoKernel("the GPU does not hold the bits of a half float")
    floats = {"fi": "floatBitsToInt", "fu": "floatBitsToUint", "if": "intBitsToFloat", "uf": "uintBitsToFloat"}
    return floats.get(kinds, vector)

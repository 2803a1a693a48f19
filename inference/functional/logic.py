"""Comparisons, logic and bits."""

import numpy as np

from framefit.inference.base.errors import InputError
from framefit.inference.functional.eager import function
from framefit.inference.functional.tensors import FunctionalTensor, Operand, emit, floating, floats, lift, promote


def _compare(op: str, x: Operand, other: Operand) -> FunctionalTensor:
    return emit(op, *promote(x, other, at_least=np.int32))


@function
def eq(x: Operand, other: Operand) -> FunctionalTensor:
    """Tell where `x` equals `other`."""
    return _compare("Equal", x, other)


@function
def ne(x: Operand, other: Operand) -> FunctionalTensor:
    """Tell where `x` differs from `other`."""
    return ~eq(x, other)


@function
def lt(x: Operand, other: Operand) -> FunctionalTensor:
    """Tell where `x` is less than `other`."""
    return _compare("Less", x, other)


@function
def le(x: Operand, other: Operand) -> FunctionalTensor:
    """Tell where `x` is at most `other`."""
    return _compare("LessOrEqual", x, other)


@function
def gt(x: Operand, other: Operand) -> FunctionalTensor:
    """Tell where `x` is greater than `other`."""
    return _compare("Greater", x, other)


@function
def ge(x: Operand, other: Operand) -> FunctionalTensor:
    """Tell where `x` is at least `other`."""
    return _compare("GreaterOrEqual", x, other)


@function
def isnan(x: Operand) -> FunctionalTensor:
    """Tell which elements are NaN."""
    return emit("IsNaN", floating(x))


@function
def isinf(x: Operand) -> FunctionalTensor:
    """Tell which elements are infinite."""
    return emit("IsInf", floating(x))


@function
def isfinite(x: Operand) -> FunctionalTensor:
    """Tell which elements are neither NaN nor infinite."""
    return ~(isnan(x) | isinf(x))


@function
def isclose(
    x: Operand, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> FunctionalTensor:
    """Tell where `x` is within `atol + rtol * abs(other)` of `other`. With `equal_nan`, two NaNs are close."""
    a, b = floats(x, other)
    close = eq(a, b) | (isfinite(a - b) & le(abs(a - b), abs(b) * rtol + atol))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


@function
def where(condition: Operand, x: Operand, other: Operand) -> FunctionalTensor:
    """Take each element from `x` where `condition` is true, and from `other` elsewhere."""
    condition, (a, b) = lift(condition), promote(x, other)
    if condition.dtype != bool:
        raise InputError(f"The condition holds {condition.dtype}, not booleans.")
    # ONNX Runtime has no Where on booleans.
    return (condition & a) | (~condition & b) if a.dtype == bool else emit("Where", condition, a, b)


@function
def masked_fill(x: Operand, mask: Operand, value: Operand) -> FunctionalTensor:
    """Give a copy of `x` that holds `value` where `mask` is true."""
    x = lift(x)
    return where(mask, lift(value, x.dtype), x)


@function
def logical_not(x: Operand) -> FunctionalTensor:
    """Tell which elements are false or 0."""
    return emit("Not", lift(x, bool))


@function
def logical_and(x: Operand, other: Operand) -> FunctionalTensor:
    """Tell where both are true. Any number but 0 counts as true."""
    return emit("And", lift(x, bool), lift(other, bool))


@function
def logical_or(x: Operand, other: Operand) -> FunctionalTensor:
    """Tell where at least one of the two is true. Any number but 0 counts as true."""
    return emit("Or", lift(x, bool), lift(other, bool))


@function
def logical_xor(x: Operand, other: Operand) -> FunctionalTensor:
    """Tell where exactly one of the two is true. Any number but 0 counts as true."""
    return emit("Xor", lift(x, bool), lift(other, bool))


def _integers(*operands: Operand) -> list[FunctionalTensor]:
    found = promote(*operands)
    if found[0].dtype.kind == "f":
        raise InputError(f"It is for booleans and integers, not {found[0].dtype}.")
    return found


def _bitwise(op: str, *operands: Operand) -> FunctionalTensor:
    found = _integers(*operands)
    return emit(op if found[0].dtype == bool else f"Bitwise{op}", *found)


@function
def bitwise_not(x: Operand) -> FunctionalTensor:
    """Give `~x`, for integers or booleans."""
    return _bitwise("Not", x)


@function
def bitwise_and(x: Operand, other: Operand) -> FunctionalTensor:
    """Give `x & other`, for integers or booleans."""
    return _bitwise("And", x, other)


@function
def bitwise_or(x: Operand, other: Operand) -> FunctionalTensor:
    """Give `x | other`, for integers or booleans."""
    return _bitwise("Or", x, other)


@function
def bitwise_xor(x: Operand, other: Operand) -> FunctionalTensor:
    """Give `x ^ other`, for integers or booleans."""
    return _bitwise("Xor", x, other)


def _shifted(x: FunctionalTensor, bits: FunctionalTensor, direction: str) -> FunctionalTensor:
    """ONNX shifts only unsigned numbers."""
    unsigned = np.uint64 if x.dtype.itemsize > 4 else np.uint32
    return lift(emit("BitShift", lift(x, unsigned), lift(bits, unsigned), direction=direction), x.dtype)


@function
def bitwise_left_shift(x: Operand, other: Operand) -> FunctionalTensor:
    """Give `x << other`, for integers."""
    a, bits = _integers(x, other)
    # As a product, a 64-bit shift stays on the GPU.
    return _shifted(a, bits, "LEFT") if a.dtype.itemsize <= 4 else a * 2**bits


@function
def bitwise_right_shift(x: Operand, other: Operand) -> FunctionalTensor:
    """Give `x >> other`, for integers. A negative number keeps its sign."""
    a, bits = _integers(x, other)
    if a.dtype.kind == "u":
        return _shifted(a, bits, "RIGHT")
    sign = -lift(a < 0, a.dtype)
    return _shifted(a ^ sign, bits, "RIGHT") ^ sign

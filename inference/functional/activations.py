"""Activations."""

from framefit.inference.functional.eager import function
from framefit.inference.functional.logic import where
from framefit.inference.functional.pointwise import clamp, expm1, on_floats, tanh
from framefit.inference.functional.shaping import split
from framefit.inference.functional.tensors import (
    FunctionalTensor,
    Operand,
    choice,
    emit,
    extent,
    floating,
    floats,
    lift,
)

sigmoid = on_floats("sigmoid", "Sigmoid", "Give `1 / (1 + exp(-x))`, which lies from 0 to 1.")
softsign = on_floats("softsign", "Softsign", "Give `x / (1 + abs(x))`.")
selu = on_floats("selu", "Selu", "Give about `1.0507 * elu(x, 1.6733)`.")
mish = on_floats("mish", "Mish", "Give `x * tanh(softplus(x))`.")
hardswish = on_floats("hardswish", "HardSwish", "Give `x * hardsigmoid(x)`.")


@function
def relu(x: Operand) -> FunctionalTensor:
    """Replace each negative element with 0."""
    x = lift(x)
    return emit("Relu", x) if x.dtype.kind == "f" else clamp(x, 0)


@function
def relu6(x: Operand) -> FunctionalTensor:
    """Clamp each element to the range from 0 to 6."""
    return clamp(x, 0, 6)


@function
def hardtanh(x: Operand, min_val: float = -1, max_val: float = 1) -> FunctionalTensor:
    """Clamp each element to the range from `min_val` to `max_val`."""
    return clamp(x, min_val, max_val)


@function
def leaky_relu(x: Operand, negative_slope: float = 0.01) -> FunctionalTensor:
    """Multiply each negative element by `negative_slope`."""
    return emit("LeakyRelu", floating(x), alpha=float(negative_slope))


@function
def prelu(x: Operand, weight: Operand) -> FunctionalTensor:
    """Multiply each negative element by `weight`, which is one slope or one for each channel."""
    data, slope = floats(x, weight)
    return emit("PRelu", data, slope.reshape((-1, *[1] * (data.ndim - 2)) if data.ndim > 1 else ()))


@function
def elu(x: Operand, alpha: float = 1.0) -> FunctionalTensor:
    """Replace each negative element with `alpha * (exp(x) - 1)`."""
    return emit("Elu", floating(x), alpha=float(alpha))


@function
def celu(x: Operand, alpha: float = 1.0) -> FunctionalTensor:
    """Replace each negative element with `alpha * (exp(x / alpha) - 1)`."""
    return where(floating(x) > 0, x, expm1(floating(x) / alpha) * alpha)


@function
def gelu(x: Operand, approximate: str = "none") -> FunctionalTensor:
    """Multiply each element by the chance that a standard normal number is below it.

    `approximate="tanh"` uses the common approximation by `tanh`.
    """
    choice("approximate", approximate, "none", "tanh")
    return emit("Gelu", floating(x), approximate=approximate)


@function
def silu(x: Operand) -> FunctionalTensor:
    """Give `x * sigmoid(x)`, which is also known as Swish."""
    return sigmoid(x) * x


@function
def hardsigmoid(x: Operand) -> FunctionalTensor:
    """Give `x / 6 + 0.5`, clamped to the range from 0 to 1."""
    return emit("HardSigmoid", floating(x), alpha=1 / 6)


@function
def softplus(x: Operand, beta: float = 1.0, threshold: float = 20.0) -> FunctionalTensor:
    """Give `log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is above `threshold`."""
    scaled = floating(x) * beta
    return where(scaled > threshold, x, emit("Softplus", scaled) / beta)


@function
def logsigmoid(x: Operand) -> FunctionalTensor:
    """Give `log(sigmoid(x))`."""
    return -emit("Softplus", -floating(x))


@function
def hardshrink(x: Operand, lambd: float = 0.5) -> FunctionalTensor:
    """Replace each element that is within `lambd` of 0 with 0."""
    x = floating(x)
    return where(abs(x) <= lambd, 0, x)


@function
def softshrink(x: Operand, lambd: float = 0.5) -> FunctionalTensor:
    """Move each element towards 0 by `lambd`, but not past it."""
    return floating(x) - clamp(x, -lambd, lambd)


@function
def tanhshrink(x: Operand) -> FunctionalTensor:
    """Give `x - tanh(x)`."""
    return floating(x) - tanh(x)


@function
def threshold(x: Operand, threshold: float, value: float) -> FunctionalTensor:
    """Replace each element that is at most `threshold` with `value`."""
    x = lift(x)
    return where(x <= threshold, value, x)


@function
def glu(x: Operand, dim: int = -1) -> FunctionalTensor:
    """Split `x` in two along `dim`, and multiply the first half by the sigmoid of the second."""
    x = floating(x)
    first, second = split(x, [extent(x, dim) // 2] * 2, dim)
    return first * sigmoid(second)


@function
def softmax(x: Operand, dim: int) -> FunctionalTensor:
    """Turn the elements along `dim` into shares that add up to 1, in proportion to `exp(x)`."""
    return emit("Softmax", floating(x), axis=dim)


@function
def softmin(x: Operand, dim: int) -> FunctionalTensor:
    """Give `softmax(-x, dim)`, so that the smallest element gets the largest share."""
    return softmax(-floating(x), dim)


@function
def log_softmax(x: Operand, dim: int) -> FunctionalTensor:
    """Give the logarithm of `softmax(x, dim)`."""
    return emit("LogSoftmax", floating(x), axis=dim)

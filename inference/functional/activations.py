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

sigmoid, softsign = on_floats("sigmoid", "Sigmoid"), on_floats("softsign", "Softsign")
selu, mish, hardswish = on_floats("selu", "Selu"), on_floats("mish", "Mish"), on_floats("hardswish", "HardSwish")


@function
def relu(x: Operand) -> FunctionalTensor:
    x = lift(x)
    return emit("Relu", x) if x.dtype.kind == "f" else clamp(x, 0)


@function
def relu6(x: Operand) -> FunctionalTensor:
    return clamp(x, 0, 6)


@function
def hardtanh(x: Operand, min_val: float = -1, max_val: float = 1) -> FunctionalTensor:
    return clamp(x, min_val, max_val)


@function
def leaky_relu(x: Operand, negative_slope: float = 0.01) -> FunctionalTensor:
    return emit("LeakyRelu", floating(x), alpha=float(negative_slope))


@function
def prelu(x: Operand, weight: Operand) -> FunctionalTensor:
    """`weight` is one slope, or one for each channel."""
    data, slope = floats(x, weight)
    return emit("PRelu", data, slope.reshape((-1, *[1] * (data.ndim - 2)) if data.ndim > 1 else ()))


@function
def elu(x: Operand, alpha: float = 1.0) -> FunctionalTensor:
    return emit("Elu", floating(x), alpha=float(alpha))


@function
def celu(x: Operand, alpha: float = 1.0) -> FunctionalTensor:
    return where(floating(x) > 0, x, expm1(floating(x) / alpha) * alpha)


@function
def gelu(x: Operand, approximate: str = "none") -> FunctionalTensor:
    choice("approximate", approximate, "none", "tanh")
    return emit("Gelu", floating(x), approximate=approximate)


@function
def silu(x: Operand) -> FunctionalTensor:
    return sigmoid(x) * x


@function
def hardsigmoid(x: Operand) -> FunctionalTensor:
    return emit("HardSigmoid", floating(x), alpha=1 / 6)


@function
def softplus(x: Operand, beta: float = 1.0, threshold: float = 20.0) -> FunctionalTensor:
    scaled = floating(x) * beta
    return where(scaled > threshold, x, emit("Softplus", scaled) / beta)


@function
def logsigmoid(x: Operand) -> FunctionalTensor:
    return -emit("Softplus", -floating(x))


@function
def hardshrink(x: Operand, lambd: float = 0.5) -> FunctionalTensor:
    x = floating(x)
    return where(abs(x) <= lambd, 0, x)


@function
def softshrink(x: Operand, lambd: float = 0.5) -> FunctionalTensor:
    return floating(x) - clamp(x, -lambd, lambd)


@function
def tanhshrink(x: Operand) -> FunctionalTensor:
    return floating(x) - tanh(x)


@function
def threshold(x: Operand, threshold: float, value: float) -> FunctionalTensor:
    x = lift(x)
    return where(x <= threshold, value, x)


@function
def glu(x: Operand, dim: int = -1) -> FunctionalTensor:
    x = floating(x)
    first, second = split(x, [extent(x, dim) // 2] * 2, dim)
    return first * sigmoid(second)


@function
def softmax(x: Operand, dim: int) -> FunctionalTensor:
    return emit("Softmax", floating(x), axis=dim)


@function
def softmin(x: Operand, dim: int) -> FunctionalTensor:
    return softmax(-floating(x), dim)


@function
def log_softmax(x: Operand, dim: int) -> FunctionalTensor:
    return emit("LogSoftmax", floating(x), axis=dim)

"""Quantised tensors are computed as the real numbers that they stand for, and rounded after each operator.

This is plain arithmetic, and not QuantizeLinear. ONNX Runtime would turn that into 8-bit kernels, whose sums saturate
on many x86 processors.
"""

from dataclasses import replace

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.model.formats.tflite_file.expressions import Value, cast, clip, constant, elementwise
from framefit.inference.model.formats.tflite_file.records import Tensor


def real(levels: Value, tensor: Tensor) -> Value:
    """What the contents of a tensor stand for."""
    if (quantization := tensor.quantization) is None:
        return levels
    if levels.stored is not None:
        return Value(np.dtype(np.float32), stored=levels.stored, quantization=quantization, levels=levels)
    centered = cast(levels, np.float32)
    if quantization.zero.any():
        centered -= constant(quantization.zero)
    return replace(centered * constant(quantization.scale), levels=levels)


def rounded(x: Value, tensor: Tensor) -> Value:
    """The nearest numbers that a tensor can hold."""
    if (quantization := tensor.quantization) is None:
        return x
    if quantization.scale.ndim:
        raise ModelError("its result is quantised for each channel, which is supported only for weights")
    limits, scale, zero = np.iinfo(tensor.dtype), float(quantization.scale), float(quantization.zero)
    centered = clip(elementwise("Round", cast(x, np.float32) * (1 / scale)), limits.min - zero, limits.max - zero)
    return replace(centered * scale, levels=cast(centered + zero, tensor.dtype))


def contents(x: Value, tensor: Tensor) -> Value:
    """The inverse of `real`."""
    if tensor.quantization is None:
        return x
    levels = x.levels or rounded(x, tensor).levels
    assert levels is not None
    return levels


def signed(weights: Value) -> Value:
    """TensorFlow 1 declared the weights of a layer with float activations as uint8, though they are int8."""
    if weights.stored is None or weights.quantization is None or weights.stored.dtype != np.uint8:
        return weights
    quantization = replace(weights.quantization, zero=np.zeros((), np.float32))
    return Value(weights.dtype, stored=weights.stored.view(np.int8), quantization=quantization, name=weights.name)


def same_levels(a: Tensor, b: Tensor) -> bool:
    first, second = a.quantization, b.quantization
    if first is None or second is None or a.dtype != b.dtype or first.scale.ndim or second.scale.ndim:
        return False
    return bool(first.scale == second.scale and first.zero == second.zero)

"""Random numbers: a hash of the element, the node and the run, so both backends and any slicing draw the same."""

import math
import secrets
from collections.abc import Sequence

import numpy as np

from framefit.inference.graph.counts import fixed_shape
from framefit.inference.graph.movement import cast, expand, iota, reshape
from framefit.inference.graph.value import Value, call, constant
from framefit.inference.model.onnx_types import numpy_type
from framefit.inference.operators.elementwise import where
from framefit.inference.operators.registry import Static, as_value, known, operator
from framefit.inference.operators.scope import Scope
from framefit.inference.operators.selection import arg_max


def _mixed(x: Value) -> Value:
    """MurmurHash3's finaliser."""
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        x = (x ^ call("shift_right", x, shift)) * factor
    return x ^ call("shift_right", x, 16)


def _uniform(shape: Sequence[int], seed: float | None, scope: Scope) -> Value:
    """Between 0 and 1, and never either."""
    scope.context.random_nodes += 1
    bits = secrets.randbits(32) if seed is None else int(np.float32(seed).view(np.uint32))
    key = _mixed(scope.context.run_number + _mixed(_mixed(constant(bits, np.uint32)) + scope.context.random_nodes))
    hashed = _mixed(_mixed(iota(math.prod(shape), dtype=np.uint32) + key) ^ key)
    return reshape((cast(call("shift_right", hashed, 9), np.float32) + 0.5) / 2**23, shape)


@operator("RandomUniform")
def uniform(
    *,
    shape: Sequence[int],
    dtype: int = 1,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    scope: Scope,
) -> Value:
    return cast(_uniform(shape, seed, scope) * (high - low) + low, numpy_type(dtype))


@operator("RandomUniformLike")
def uniform_like(
    x: Value, *, dtype: int = 0, low: float = 0.0, high: float = 1.0, seed: float | None = None, scope: Scope
) -> Value:
    drawn = uniform(shape=fixed_shape(x), low=low, high=high, seed=seed, scope=scope)
    return cast(drawn, numpy_type(dtype) if dtype else x.dtype)


@operator("RandomNormal")
def normal(
    *,
    shape: Sequence[int],
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    scope: Scope,
) -> Value:
    """By the method of Box and Muller."""
    radius = call("sqrt", call("abs", call("log", _uniform(shape, seed, scope))) * 2)
    return cast(radius * call("cos", _uniform(shape, seed, scope) * math.tau) * scale + mean, numpy_type(dtype))


@operator("RandomNormalLike")
def normal_like(
    x: Value, *, dtype: int = 0, mean: float = 0.0, scale: float = 1.0, seed: float | None = None, scope: Scope
) -> Value:
    drawn = normal(shape=fixed_shape(x), mean=mean, scale=scale, seed=seed, scope=scope)
    return cast(drawn, numpy_type(dtype) if dtype else x.dtype)


@operator("Bernoulli")
def bernoulli(chance: Value, *, dtype: int = 0, seed: float | None = None, scope: Scope) -> Value:
    return cast(
        _uniform(chance.shape, seed, scope) < cast(chance, np.float32), numpy_type(dtype) if dtype else chance.dtype
    )


@operator("Multinomial")
def multinomial(
    logits: Value, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None, scope: Scope
) -> Value:
    """The largest logit after adding Gumbel noise is a fair draw."""
    batch, classes = logits.shape
    noise = call("log", call("abs", call("log", _uniform((batch, sample_size, classes), seed, scope))))
    return cast(arg_max(reshape(cast(logits, np.float32), (batch, 1, classes)) - noise, 2), numpy_type(dtype))


@operator("Dropout")
def dropout(
    x: Value, ratio: Value | float = 0.5, training_mode: Static | None = None, *, seed: int | None = None, scope: Scope
) -> tuple[Value, Value]:
    if training_mode is None or not known(training_mode).any():
        kept = expand(constant(True), x.shape) if x.count is None else call("equal", x, x) | True
        return x, kept
    ratio = cast(as_value(ratio, x), np.float32)
    kept = _uniform(x.shape, seed, scope) > ratio
    return where(kept, x / cast(1 - ratio, x.dtype), 0), kept

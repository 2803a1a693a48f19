"""Inputs that are fixed when a model is built, and so may decide its shapes and branches."""

import math
from dataclasses import replace

import moderngl
import numpy as np

from framefit.engine.ml.inputs import InputPort
from framefit.engine.ml.placeholders import InputPlaceholder, name_of
from framefit.inference import InputError, Tensor, TensorInfo
from framefit.inference.embedding import Array, Gpu, Steps, Value, fits


def constant_of(info: TensorInfo, placeholder: InputPlaceholder) -> Array:
    """A copy in the input's type and shape. One number fills any shape that is known."""
    given = np.asarray(placeholder.constant)
    with np.errstate(all="ignore"):
        array = given.astype(info.dtype)
    is_kept = np.isfinite(array) == np.isfinite(given) if array.dtype.kind == "f" else array == given
    if not is_kept.all():
        raise InputError(f"The input {info} cannot hold the constant {placeholder.constant!r}.")
    if placeholder.shape is not None or placeholder.transformer is not None:
        raise InputError(f"The input {info.name!r} is a constant, so it takes no picture's shape or transformer.")
    shape = info.fixed_shape if placeholder.tensor_shape is None else tuple(placeholder.tensor_shape)
    if shape is not None and (array.ndim == 0 or array.size == math.prod(shape) == 1):
        array = np.full(shape, array.flat[0])
    if not fits(info, array.shape) or shape not in (None, array.shape):
        wanted = info if shape is None or not fits(info, shape) else replace(info, shape=shape)
        raise InputError(f"A constant of the shape {list(array.shape)} does not fit the input {wanted}.")
    array.flags.writeable = False
    return array


class SealedPort(InputPort):
    """An input that scripts cannot give a texture or a tensor."""

    kind: str

    def warm_up(self) -> Steps[None]:
        self.accept(self.placeholder.texture or self.placeholder.tensor)
        yield 1

    def accept(self, source: moderngl.Texture | Tensor | None) -> None:
        if source is not None:
            name = name_of(self.placeholder)
            raise InputError(f"The input {name!r} was built as {self.kind}, so it takes no texture or tensor.")


class ConstantPort(SealedPort):
    kind = "a constant"

    def __init__(self, placeholder: InputPlaceholder, value: Value, gpu: Gpu, array: Array) -> None:
        super().__init__(placeholder, value, None, gpu, None)
        self.data = array

"""Checking what a caller gives a model."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import InputError
from framefit.inference.devices.cpu.device import as_memory
from framefit.inference.devices.device import Device, Memory
from framefit.inference.model.model import Model, TensorInfo, index_of
from framefit.inference.tensors.tensor import Tensor, as_array, memory_of

InputValue = Tensor | ArrayLike
Inputs = InputValue | Mapping[str, InputValue]


def by_index(model: Model, given: Any) -> dict[int, Any]:
    """A dict by name, or one thing for the first input."""
    pairs = given.items() if isinstance(given, Mapping) else [(0, given)]
    return {index_of(model, "input", key): value for key, value in pairs}


def in_model_order(model: Model, given: Mapping[int, Any]) -> list[Any]:
    if missing := [str(info) for index, info in enumerate(model.inputs) if index not in given]:
        raise InputError(f"{model.name} has no value for its input {' or '.join(missing)}.")
    return [given[index] for index in range(len(model.inputs))]


def fits(info: TensorInfo, shape: Shape) -> bool:
    if info.shape is None:
        return True
    axes = zip(info.shape, shape, strict=False)
    return len(shape) == len(info.shape) and all(a == b for a, b in axes if isinstance(a, int))


def check_shape(model: Model, info: TensorInfo, shape: Shape) -> None:
    if not fits(info, shape):
        raise InputError(f"{model.name}: the input {info} was given the shape {list(shape)}.")


def checked_input(model: Model, index: int, value: InputValue) -> Tensor | Array:
    info = model.inputs[index]
    if not isinstance(value, Tensor):
        value = as_array(value, info.dtype, f"{model.name}: the input {info.name!r}")
    elif value.dtype != info.dtype:
        raise InputError(f"{model.name}: the input {info} was given a tensor of {value.dtype}.")
    check_shape(model, info, value.shape)
    return value


def input_memory(value: Tensor | Array, device: Device) -> Memory:
    memory = memory_of(value) if isinstance(value, Tensor) else as_memory(value)
    if not device.can_read(memory):
        raise InputError("This tensor is on another GL context than the model.")
    return memory

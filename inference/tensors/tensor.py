"""An array on the CPU or the GPU."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

import moderngl
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import InputError, StateError
from framefit.inference.base.limits import MOST_ELEMENTS
from framefit.inference.base.observing import waiting
from framefit.inference.base.steps import complete
from framefit.inference.devices.choosing import choose_device
from framefit.inference.devices.device import Backend, Device, Memory, Reading
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.finding import find_gpu
from framefit.inference.devices.opengl.memory import GpuMemory, on_gpu
from framefit.inference.graph.value import Value
from framefit.inference.model.onnx_types import NUMPY_TYPES
from framefit.inference.tensors.readback import Readback

MAX_RANK = 8

# The functional API is built on tensors. It puts its functions here, for their operators.
FUNCTIONS: dict[str, Callable[..., Any]] = {}


def _arithmetic(name: str, reflected: bool = False) -> Callable[[Tensor, Any], Any]:
    def method(x: Tensor, other: Any) -> Any:
        function = FUNCTIONS[name]
        return function(other, x) if reflected else function(x, other)

    return method


class Tensor:
    """An array on the CPU or the GPU, with up to 8 axes. It copies the array that it is given.

    On the GPU every element has 32 bits, whatever its `dtype`. Arithmetic operators give new tensors, and a CPU tensor
    can be indexed.
    """

    def __init__(self, array: ArrayLike, backend: Backend | str = Backend.CPU) -> None:
        data = as_array(array)
        shape, device = checked_shape(data.shape), complete(choose_device(backend))
        self._attach(device.allocate(data.size, data.dtype), shape, data.dtype)
        self.upload(data)

    @classmethod
    def zeros(cls, shape: Sequence[int], dtype: DTypeLike = np.float32, backend: Backend | str = Backend.CPU) -> Self:
        """Make a tensor that is filled with zeros."""
        try:
            return cls(np.zeros(checked_shape(shape), np.dtype(dtype)), backend)
        except TypeError:
            raise InputError(f"{dtype!r} is not a type. The arguments are shape, dtype and backend.") from None

    def _attach(self, memory: Memory, shape: Shape, dtype: np.dtype[Any]) -> None:
        self._memory: Memory | None = memory
        self._shape, self._dtype, self._capacity, self._backend = shape, dtype, memory.capacity, memory.device.backend
        self._gone_because = "This tensor has been disposed."
        self._request: tuple[Reading, Shape] | None = None
        self._was_read = False

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of its elements."""
        return self._dtype

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self._shape)

    @property
    def capacity(self) -> int:
        """The most elements that it can hold."""
        return self._capacity

    @property
    def backend(self) -> Backend:
        """Whether it is on the GPU or the CPU."""
        return self._backend

    @property
    def buffer(self) -> moderngl.Buffer:
        """A moderngl buffer of its elements, in row-major order and with 32 bits each.

        A CPU tensor uploads to it now, and at each later `upload`.
        """
        return buffer_of(self).buffer

    @waiting
    def to(self, backend: Backend | str) -> Tensor:
        """Give a copy on a backend. It is a copy even if the tensor is there already."""
        return copy_of(self, complete(choose_device(backend)))

    def take_ownership(self) -> Self:
        """Keep an output that `Worker.peek_output` lent, so that it outlives later runs and its worker."""
        self._live()
        return self

    def upload(self, array: ArrayLike) -> None:
        """Replace its contents and its shape with those of an array, which must fit in `capacity`."""
        data = as_array(array, self._dtype, "This tensor")
        shape = self._fitting(data.shape)
        self._live().write(data)
        self._shape = shape
        self._changed()

    def reshape(self, shape: Sequence[int]) -> Self:
        """Change its shape in place, within `capacity`, and return it. One length may be -1.

        The elements stay where they are in memory.
        """
        memory, extents = self._live(), list(_whole_numbers(shape))
        if extents.count(-1) == 1 and (rest := -math.prod(extents)) > 0 and self.size % rest == 0:
            extents[extents.index(-1)] = self.size // rest
        new = self._fitting(extents)
        if math.prod(new) != self.size:
            self._request, self._was_read = None, False
            memory.settle()
        self._shape = new
        return self

    @waiting
    def numpy(self) -> Array:
        """Wait for its contents, and give a copy as an array.

        After `readback_request`, it gives what was there then.
        """
        if self._request is None:
            array = self._live().fetch(self._shape, self._dtype).reshape(self._shape)
        else:
            request, shape = self._request
            array = request.result().reshape(self._shape if math.prod(shape) == self.size else shape)
        self._request, self._was_read = None, True
        return array

    def readback_and_clone(self) -> Tensor:
        """Wait for its contents, and give a copy as a CPU tensor."""
        return Tensor(self.numpy())

    @waiting
    def readback_request(self) -> None:
        """Start bringing the contents to the CPU, for `numpy`. It never waits."""
        self._request = self._snapshot()

    def is_readback_done(self) -> bool:
        """Tell whether the contents have reached the CPU. On the GPU, call `readback_request` first. It never waits."""
        return self._request[0].done() if self._request else self._live().is_at_hand() or self._was_read

    @waiting
    def readback_async(self) -> Readback:
        """Give a future of the contents as they are now. It never waits."""
        request, shape = self._snapshot()
        return Readback(request, lambda array: array.reshape(shape))

    def dispose(self) -> None:
        """Free its memory now, as the end of a `with` block does. A second call does nothing.

        An output of a command buffer or of a component is freed with its owner instead.
        """
        if self._memory is not None:
            self._memory.free()
        self._memory = self._request = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.dispose()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InputError("A tensor cannot become an array without a copy.")
        return np.asarray(self.numpy(), dtype)

    def __getitem__(self, index: Any) -> Any:
        return self._live().in_place(self._shape)[index].copy()

    def __setitem__(self, index: Any, value: ArrayLike) -> None:
        self._live().in_place(self._shape)[index] = value
        self._changed()

    def __bool__(self) -> bool:
        return bool(self._only_element())

    def __int__(self) -> int:
        return int(self._only_element())

    def __float__(self) -> float:
        return float(self._only_element())

    def __neg__(self) -> Any:
        return FUNCTIONS["neg"](self)

    def __abs__(self) -> Any:
        return FUNCTIONS["abs"](self)

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", True)
    __truediv__, __rtruediv__ = _arithmetic("div"), _arithmetic("div", True)
    __floordiv__, __rfloordiv__ = _arithmetic("floor_divide"), _arithmetic("floor_divide", True)
    __mod__, __rmod__ = _arithmetic("remainder"), _arithmetic("remainder", True)
    __pow__, __rpow__ = _arithmetic("pow"), _arithmetic("pow", True)
    __matmul__, __rmatmul__ = _arithmetic("matmul"), _arithmetic("matmul", True)

    def __repr__(self) -> str:
        return f"<Tensor {self._dtype}{list(self._shape)} on the {self._backend.upper()}>"

    def _live(self) -> Memory:
        if self._memory is None:
            raise StateError(self._gone_because)
        self._memory.device.activate()
        return self._memory

    def _only_element(self) -> Any:
        if self.size != 1:
            raise InputError(f"{self} is not one number. Reduce it, as with functional.any, or test it with `is None`.")
        return self.numpy().item()

    def _snapshot(self) -> tuple[Reading, Shape]:
        return self._live().read(self._shape, self._dtype), self._shape

    def _changed(self) -> None:
        self._request, self._was_read = None, False
        self._live().refresh_mirror(self._shape, self._dtype)

    def _fitting(self, shape: Sequence[int]) -> Shape:
        checked = checked_shape(shape)
        if math.prod(checked) > self._capacity:
            raise InputError(
                f"The shape {checked} needs {math.prod(checked)} elements, and the capacity is {self._capacity}."
            )
        return checked


class BorrowedTensor(Tensor):
    """A run's output, in memory that the next run writes to."""

    def __init__(self, memory: Memory, value: Value) -> None:
        self._attach(memory, value.shape, value.dtype)
        self.is_on_loan = True

    def take_ownership(self) -> Self:
        memory = self._live()
        if self.is_on_loan:
            self._memory, self.is_on_loan = memory.device.allocate(self._capacity, self._dtype), False
            self._memory.copy_from(memory, self._shape, self._dtype)
        return self

    def dispose(self) -> None:
        self.expire(self._gone_because)
        super().dispose()

    def expire(self, because: str) -> None:
        """End the loan. A readback that was requested before still completes."""
        if self.is_on_loan:
            self._memory, self._gone_because, self.is_on_loan = None, because, False


class SharedTensor(Tensor):
    """An output of a command buffer or a component, which writes to it again and again."""

    def __init__(self, device: Device, value: Value) -> None:
        self._attach(device.allocate(value.size, value.dtype), value.shape, value.dtype)

    def take_ownership(self) -> Self:
        raise StateError("Every run writes to this same tensor. Keep its contents with copy_output or to().")

    def dispose(self) -> None:
        """It is freed with its owner instead."""

    def free(self) -> None:
        super().dispose()


# These are the library's own ways into a tensor, and no part of the public API.


def memory_of(tensor: Tensor) -> Memory:
    return tensor._live()  # noqa: SLF001


def fill(tensor: Tensor, source: Memory, shape: Shape, dtype: np.dtype[Any]) -> None:
    """Give a tensor a result, growing it if need be. A readback that was requested before still completes."""
    memory, request = memory_of(tensor), tensor._request  # noqa: SLF001
    if math.prod(shape) > tensor.capacity or dtype != tensor.dtype:
        memory = memory.device.allocate(2 * math.prod(shape), dtype)
    if source is not memory:
        memory.copy_from(source, shape, dtype)
    if memory.is_at_hand() and not (memory.arriving and memory.arriving.exception()):
        memory.refresh_mirror(shape, dtype)
    tensor._attach(memory, shape, dtype)  # noqa: SLF001
    tensor._request = request  # noqa: SLF001


def copy_of(tensor: Tensor, device: Device) -> Tensor:
    memory = device.allocate(tensor.size, tensor.dtype)
    memory.copy_from(memory_of(tensor), tensor.shape, tensor.dtype)
    copy = Tensor.__new__(Tensor)
    copy._attach(memory, tensor.shape, tensor.dtype)  # noqa: SLF001
    return copy


def buffer_of(tensor: Tensor, gpu: Gpu | None = None) -> GpuMemory:
    """The tensor's memory, or an up-to-date copy of it on the GPU."""
    memory = memory_of(tensor)
    buffer = on_gpu(memory, gpu or find_gpu(memory.device.context), tensor.dtype)
    buffer.copy_from(memory, tensor.shape, tensor.dtype)
    return buffer


def _whole_numbers(shape: Sequence[int]) -> Shape:
    try:
        return tuple(map(operator.index, shape))
    except TypeError:
        raise InputError(f"A shape is a sequence of whole numbers, not {shape!r}.") from None


def checked_shape(shape: Sequence[int]) -> Shape:
    extents = _whole_numbers(shape)
    if len(extents) > MAX_RANK or min(extents, default=0) < 0:
        raise InputError(f"A shape has at most {MAX_RANK} extents, none negative. {extents} is not one.")
    if math.prod(filter(None, extents)) > MOST_ELEMENTS:
        raise InputError(f"The shape {extents} is over the limit of {MOST_ELEMENTS:,} elements.")
    return extents


def as_array(data: ArrayLike, dtype: np.dtype[Any] | None = None, what: str = "") -> Array:
    """An array keeps its type, which must be `dtype` if that is given. Plain numbers and lists take it."""
    try:
        array = np.asarray(data)
        if dtype is not None and not hasattr(data, "dtype") and (array.size == 0 or _takes(dtype, array.dtype)):
            array = np.asarray(data, dtype)
    except (ValueError, OverflowError) as error:
        raise InputError(f"This is not an array of numbers that fit: {error}.") from error
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype not in NUMPY_TYPES.values():
        raise InputError(f"A tensor holds booleans, integers or floats, not {array.dtype}.")
    if dtype is not None and array.dtype != dtype:
        raise InputError(f"{what} holds {dtype}, and was given {array.dtype}. Convert it with astype('{dtype}').")
    return array


def _takes(wanted: np.dtype[Any], found: np.dtype[Any]) -> bool:
    return found.kind in {"f": "fiub", "i": "iub", "u": "iub"}.get(wanted.kind, "b")

"""An array on the CPU or the GPU."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Self

import moderngl
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import InputError, StateError
from framefit.inference.base.limits import MOST_ELEMENTS
from framefit.inference.devices.choosing import Backend, choose_gpu
from framefit.inference.devices.cpu.memory import HostMemory, Memory, Snapshot, copy_into, snapshot
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.memory import DeviceMemory
from framefit.inference.model.onnx_types import NUMPY_TYPES
from framefit.inference.runtime.readback import Readback

MAX_RANK = 8


def _arithmetic(name: str, reflected: bool = False) -> Callable[[Tensor, Any], Any]:
    def method(x: Tensor, other: Any) -> Any:
        function = _function(name)
        return function(other, x) if reflected else function(x, other)

    return method


def _function(name: str) -> Any:
    from framefit.inference import functional  # It is built on this module.

    return getattr(functional, name)


class Tensor:
    """It copies the array that it is given. On the GPU every element has 32 bits, whatever its `dtype`."""

    def __init__(self, array: ArrayLike, backend: Backend | str = Backend.CPU) -> None:
        data = as_array(array)
        self._attach(new_memory(choose_gpu(backend), data.size, data.dtype), checked_shape(data.shape), data.dtype)
        self.upload(data)

    @classmethod
    def zeros(cls, shape: Sequence[int], dtype: DTypeLike = np.float32, backend: Backend | str = Backend.CPU) -> Self:
        try:
            return cls(np.zeros(checked_shape(shape), np.dtype(dtype)), backend)
        except TypeError:
            raise InputError(f"{dtype!r} is not a type. The arguments are shape, dtype and backend.") from None

    @classmethod
    def _over(cls, memory: Memory, shape: Shape, dtype: np.dtype[Any], borrowed: bool = False) -> Self:
        tensor = cls.__new__(cls)
        tensor._attach(memory, shape, dtype, borrowed)
        return tensor

    @classmethod
    def _shared(cls, gpu: Gpu | None, shape: Shape, dtype: np.dtype[Any]) -> Self:
        tensor = cls._over(new_memory(gpu, math.prod(shape), dtype), shape, dtype)
        tensor._is_shared = True
        return tensor

    def _attach(self, memory: Memory, shape: Shape, dtype: np.dtype[Any], borrowed: bool = False) -> None:
        self._memory: Memory | None = memory
        self._shape, self._dtype, self._capacity = shape, dtype, memory.capacity
        self._backend = Backend.GPU if isinstance(memory, DeviceMemory) else Backend.CPU
        self._borrowed = borrowed
        self._gone_because = ""
        self._is_shared = False  # It belongs to a command buffer or a component, which writes to it again and again.
        self._request: tuple[Snapshot, Shape] | None = None
        self._was_read = False

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def capacity(self) -> int:
        """The most elements that it can hold."""
        return self._capacity

    @property
    def backend(self) -> Backend:
        return self._backend

    @property
    def buffer(self) -> moderngl.Buffer:
        """Row-major, with 32-bit elements. A CPU tensor uploads to it now, and at each later `upload`."""
        return self._on_device().buffer

    def to(self, backend: Backend | str) -> Tensor:
        """A copy, even on the same backend."""
        return self._copy(choose_gpu(backend))

    def take_ownership(self) -> Self:
        """Make a borrowed output the caller's, so that it outlives later runs and its worker."""
        memory = self._live()
        if self._is_shared:
            raise StateError("Every run writes to this same tensor. Keep its contents with copy_output or to().")
        if self._borrowed:
            self._memory = new_memory(
                memory.gpu if isinstance(memory, DeviceMemory) else None, self._capacity, self._dtype
            )
            copy_into(self._memory, memory, self._shape, self._dtype)
            self._borrowed = False
        return self

    def upload(self, array: ArrayLike) -> None:
        """Replace the contents and the shape, within `capacity`."""
        data = as_array(array, self._dtype, "This tensor")
        shape = self._fitting(data.shape)
        copy_into(self._live(), data, shape, self._dtype)
        self._shape = shape
        self._changed()

    def reshape(self, shape: Sequence[int]) -> Self:
        """In place, within `capacity`. The elements stay where they are in memory. One extent may be -1."""
        memory, extents = self._live(), list(_whole_numbers(shape))
        if extents.count(-1) == 1 and (rest := -math.prod(extents)) > 0 and self.size % rest == 0:
            extents[extents.index(-1)] = self.size // rest
        new = self._fitting(extents)
        if math.prod(new) != self.size:
            self._changed()
            if isinstance(memory, HostMemory):
                memory.elements()
        self._shape = new
        return self

    def numpy(self) -> Array:
        """Waits, and gives a copy. After `readback_request` it gives what was requested then."""
        request, shape = self._request or self._snapshot()
        array = self._owned(request, self._shape if math.prod(shape) == self.size else shape)(request.result())
        self._request, self._was_read = None, True
        return array

    def readback_and_clone(self) -> Tensor:
        """Waits, and gives a copy as a CPU tensor."""
        return Tensor(self.numpy())

    def readback_request(self) -> None:
        """Start bringing the contents to the CPU, for `numpy`. It never waits."""
        self._request = self._snapshot()

    def is_readback_done(self) -> bool:
        """Whether the contents have arrived. On the GPU that takes a request. It never waits."""
        if self._request is not None:
            return self._request[0].done()
        memory = self._live()
        return memory.pending is None or memory.pending.done() if isinstance(memory, HostMemory) else self._was_read

    def readback_async(self) -> Readback:
        request, shape = self._snapshot()
        return Readback(request, self._owned(request, shape))

    def dispose(self) -> None:
        """Free it now. Twice is fine. An output of a command buffer or a component is freed with those instead."""
        if not self._is_shared:
            self._free()

    def _free(self) -> None:
        if self._memory is not None and not self._borrowed:
            self._memory.free()
        self._memory, self._request, self._gone_because = None, None, "This tensor has been disposed."

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.dispose()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InputError("A tensor cannot become an array without a copy.")
        return np.asarray(self.numpy(), dtype)

    def __getitem__(self, index: Any) -> Any:
        return self._indexable()[index].copy()

    def __setitem__(self, index: Any, value: ArrayLike) -> None:
        self._indexable()[index] = value
        assert isinstance(self._memory, HostMemory)
        self._memory.refresh_mirror(self.size)
        self._changed()

    def __bool__(self) -> bool:
        return bool(self._only_element())

    def __int__(self) -> int:
        return int(self._only_element())

    def __float__(self) -> float:
        return float(self._only_element())

    def __neg__(self) -> Any:
        return _function("neg")(self)

    def __abs__(self) -> Any:
        return _function("abs")(self)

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
        if isinstance(self._memory, DeviceMemory):
            self._memory.gpu.activate()
        return self._memory

    def _only_element(self) -> Any:
        if self.size != 1:
            raise InputError(f"{self} is not one number. Reduce it, as with functional.any, or test it with `is None`.")
        return self.numpy().item()

    def _snapshot(self) -> tuple[Snapshot, Shape]:
        return snapshot(self._live(), self._shape, self._dtype), self._shape

    def _on_device(self) -> DeviceMemory:
        memory = self._live()
        return memory if isinstance(memory, DeviceMemory) else memory.uploaded(self.size)

    def _fill(self, source: Memory, shape: Shape, dtype: np.dtype[Any]) -> None:
        """Take a run's result, growing if need be. A readback that was requested before still completes."""
        memory = self._live()
        if math.prod(shape) > self._capacity or dtype != self._dtype:
            self._capacity = 2 * math.prod(shape)
            self._memory = memory = new_memory(
                memory.gpu if isinstance(memory, DeviceMemory) else None, self._capacity, dtype
            )
        if source is not memory:
            copy_into(memory, source, shape, dtype)
        self._shape, self._dtype, self._was_read = shape, dtype, False

    def _expire(self, because: str) -> None:
        if self._borrowed and self._memory is not None:
            self._memory, self._gone_because = None, because

    def _changed(self) -> None:
        self._request, self._was_read = None, False

    def _copy(self, gpu: Gpu | None) -> Tensor:
        source, memory = self._live(), new_memory(gpu, self.size, self._dtype)
        copy_into(memory, source, self._shape, self._dtype)
        return Tensor._over(memory, self._shape, self._dtype)

    def _fitting(self, shape: Sequence[int]) -> Shape:
        checked = checked_shape(shape)
        if math.prod(checked) > self._capacity:
            raise InputError(
                f"The shape {checked} needs {math.prod(checked)} elements, and the capacity is {self._capacity}."
            )
        return checked

    def _indexable(self) -> Array:
        memory = self._live()
        if isinstance(memory, DeviceMemory):
            raise StateError(
                "A GPU tensor cannot be indexed. Read it with numpy(), readback_and_clone(), readback_request() or "
                "readback_async(), and write it with upload()."
            )
        return memory.elements()[: self.size].reshape(self._shape)

    @staticmethod
    def _owned(request: Snapshot, shape: Shape) -> Callable[[Array], Array]:
        """A thread's result may be shared with other tensors. A download is nobody else's."""
        return lambda array: np.array(array, order="C", copy=isinstance(request, Future) or None).reshape(shape)


def new_memory(gpu: Gpu | None, capacity: int, dtype: np.dtype[Any]) -> Memory:
    return HostMemory(capacity, dtype) if gpu is None else DeviceMemory(gpu, capacity)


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

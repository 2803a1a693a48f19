"""A tensor's memory on the GPU, and reading it back without waiting."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, cast

import moderngl
import numpy as np

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import DeviceError
from framefit.inference.compiler.device_record import Barrier
from framefit.inference.compiler.narrowing import for_device
from framefit.inference.compiler.views import ELEMENT_BYTES, device_type
from framefit.inference.devices.commands import TRANSFER_ELEMENTS, Command, Cost, Dependency, Work
from framefit.inference.devices.device import Memory, Reading
from framefit.inference.devices.opengl import gl
from framefit.inference.devices.opengl.context import Gpu, is_released

_SPARE_STAGING_BUFFERS = 3
_LARGEST_BUFFER = 2**31 - 1  # moderngl passes sizes as 32-bit integers.


def _add_buffer(gpu: Gpu, elements: int, owned: list[moderngl.Buffer], *, for_reading: bool = False) -> None:
    """In the GPU's own memory, unless it is for the CPU to read.

    Drivers place a buffer by its usage hint, and may keep a dynamic one in host memory, where each read by a kernel
    crosses the bus. So all that kernels use is static, even an input: it is written once a run, and read many times.
    """
    size = max(1, elements) * ELEMENT_BYTES
    if size > _LARGEST_BUFFER:
        raise DeviceError(f"A buffer of {size:,} bytes is over the limit of {_LARGEST_BUFFER:,}. Use a smaller input.")
    gpu.context.clear_errors()
    owned.append(gpu.context.buffer(reserve=size, dynamic=False))  # At once, so that an interruption leaks nothing.
    if for_reading:
        gpu.gl.prepare_for_reading(owned[-1])
    if gpu.context.error == "GL_OUT_OF_MEMORY":
        owned.pop().release()
        raise DeviceError(f"The GPU has no room for {size:,} more bytes. Use a smaller input or model.")


class GpuMemory(Memory):
    """A buffer of 32-bit elements, with the texture views and staging buffers made for it."""

    def __init__(self, gpu: Gpu, capacity: int) -> None:
        super().__init__(gpu, capacity)
        self.gpu = gpu
        own: list[moderngl.Buffer] = []
        self._views: dict[tuple[int, int, int], int] = {}
        self._staging: list[moderngl.Buffer] = []
        views, staging = self._views, self._staging

        def free() -> None:
            for view in views.values():
                gpu.gl.delete("Textures", view)
            for each in (*own, *staging):
                each.release()

        self._free = gpu.own(self, free)
        _add_buffer(gpu, capacity, own)
        self.buffer = own[0]

    def write(self, array: Array, first: int = 0, what: str = "The tensor") -> None:
        if array.size:
            self.make_visible()
            self.buffer.write(for_device(array, what), first * ELEMENT_BYTES)

    def read(self, shape: Shape, dtype: np.dtype[Any]) -> Reading:
        return Download(self, shape, dtype)

    def fetch(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """A driver may move a buffer that the CPU reads to host memory, so a real GPU is read through a copy."""
        if not (self.gpu.blocks and self.gpu.record.is_software and dtype.itemsize == ELEMENT_BYTES):
            return super().fetch(shape, dtype)
        array = np.empty(shape, dtype)
        if array.size:
            self.make_visible()
            self.buffer.read_into(array.reshape(-1), array.nbytes)
            self.gpu.gl.check_not_lost()
        return array

    def copy_from(self, source: Memory, shape: Shape, dtype: np.dtype[Any]) -> None:
        if not isinstance(source, GpuMemory):
            super().copy_from(source, shape, dtype)
        elif math.prod(shape) and source is not self:
            self.make_visible()
            self.gpu.context.copy_buffer(self.buffer, source.buffer, math.prod(shape) * ELEMENT_BYTES)

    def receive(self, result: Future[Array], cost: Cost) -> Iterator[Command]:
        yield Dependency(result)
        array = result.result()
        flat = array.reshape(-1) if array.flags.c_contiguous else array.flat

        def submit(first: int, count: int) -> None:
            start = first * TRANSFER_ELEMENTS
            self.write(flat[start : start + count * TRANSFER_ELEMENTS], start, "A result from the CPU")

        yield Work(submit, cost, -(-array.size // TRANSFER_ELEMENTS))

    def free(self) -> None:
        super().free()
        self._free()

    def make_visible(self) -> None:
        """The user's own shaders may have written to a tensor's buffer."""
        if self.gpu.record.has_compute:
            self.gpu.gl.memory_barrier(Barrier.ANY_USE)

    def texture_view(self, texel_format: int, offset: int, size: int) -> int:
        key, calls = (texel_format, offset, size), self.gpu.gl
        if key not in self._views:
            self._views[key] = calls.generate("Textures")
            with calls.host_state():
                calls.active_texture(gl.TEXTURE0 + self.gpu.record.first_texture_unit)
                calls.bind_texture(gl.TEXTURE_BUFFER, self._views[key])
                calls.attach_buffer_range(gl.TEXTURE_BUFFER, texel_format, self.buffer.glo, offset, size)
        return self._views[key]

    def reserve_reading(self) -> None:
        if not self._staging:
            _add_buffer(self.gpu, self.capacity, self._staging, for_reading=True)

    def borrow_staging(self) -> tuple[moderngl.Buffer, Callable[[], None]]:
        self.reserve_reading()
        staging, spares, source = self._staging.pop(), self._staging, self.buffer

        def give_back() -> None:
            if is_released(source) or len(spares) >= _SPARE_STAGING_BUFFERS:
                staging.release()
            else:
                spares.append(staging)

        return staging, give_back


class Download(Reading):
    def __init__(self, memory: GpuMemory, shape: Shape, dtype: np.dtype[Any]) -> None:
        self._gpu = gpu = memory.gpu
        self._shape, self._dtype = shape, dtype
        self._staging, give_back = memory.borrow_staging()
        if count := math.prod(shape):
            memory.make_visible()
            gpu.context.copy_buffer(self._staging, memory.buffer, count * ELEMENT_BYTES)
        self._fence = fence = gpu.gl.fence()
        gpu.gl.flush()
        self._array: Array | None = None

        def free() -> None:
            gpu.gl.delete_fence(fence)
            give_back()

        self._free = gpu.own(self, free)

    def done(self) -> bool:
        if self._array is not None:
            return True
        self._gpu.activate()
        return self._gpu.gl.fence_passed(self._fence)

    def result(self, into: Array | None = None) -> Array:
        if self._array is None:
            self._gpu.activate()
            narrow = device_type(self._dtype)
            array = into if into is not None and into.dtype == narrow else np.empty(self._shape, narrow)
            if array.size:
                self._staging.read_into(array.reshape(-1), array.nbytes)
                self._gpu.gl.check_not_lost()  # A dead context reads as zeros.
            with np.errstate(over="ignore"):
                self._array = array.astype(self._dtype, copy=False)
            self._free()
        if into is not None and into is not self._array:
            into[...] = self._array
        return self._array


def on_gpu(memory: Memory, gpu: Gpu, dtype: np.dtype[Any]) -> GpuMemory:
    """The memory itself, or its mirror."""
    return cast(GpuMemory, memory.on(gpu, dtype))

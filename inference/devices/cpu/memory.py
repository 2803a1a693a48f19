"""A tensor's memory on the CPU, and moving data between the two kinds."""

import math
from concurrent.futures import Future
from typing import Any

import numpy as np

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.compiler.narrowing import for_device
from framefit.inference.devices.opengl.context import Gpu, find_gpu
from framefit.inference.devices.opengl.memory import DeviceMemory, Download

Snapshot = Download | Future[Array]


class HostMemory:
    """Flat elements. They may still be on their way from the CPU backend's thread."""

    def __init__(self, capacity: int, dtype: np.dtype[Any], pending: Future[Array] | None = None) -> None:
        self.capacity = capacity
        self.pending = pending
        self._dtype = dtype
        self._elements: Array | None = None
        self._mirror: DeviceMemory | None = None

    def elements(self) -> Array:
        """Waits if it must."""
        if self._elements is None:
            self._elements = np.zeros(self.capacity, self._dtype)
        if self.pending is not None:
            result = self.pending.result()
            self._elements[: result.size].reshape(result.shape)[...] = result
            self.pending = None
        return self._elements

    def write(self, array: Array) -> None:
        self.pending = None
        self.elements()[: array.size].reshape(array.shape)[...] = array
        self.refresh_mirror(array.size)

    def expect(self, pending: Future[Array]) -> None:
        self.pending = pending
        if pending.done() and pending.exception() is None:
            self.refresh_mirror(pending.result().size)

    def mirror(self, gpu: Gpu | None = None) -> DeviceMemory:
        """A buffer of the same size on the GPU. It is kept, so that vertex arrays made from it stay valid."""
        gpu = gpu or find_gpu()
        if self._mirror is None or self._mirror.gpu is not gpu:
            self._mirror = DeviceMemory(gpu, self.capacity)
        return self._mirror

    def uploaded(self, count: int, gpu: Gpu | None = None) -> DeviceMemory:
        mirror = self.mirror(gpu)
        mirror.write(for_device(self.elements()[:count]))
        return mirror

    def free(self) -> None:
        if self._mirror is not None:
            self._mirror.free()
        self.pending = self._elements = self._mirror = None

    def refresh_mirror(self, count: int) -> None:
        if self._mirror is not None and not self._mirror.gpu.is_closed:
            self._mirror.gpu.activate()
            self.uploaded(count, self._mirror.gpu)


Memory = HostMemory | DeviceMemory


def snapshot(source: Memory | Array, shape: Shape, dtype: np.dtype[Any]) -> Snapshot:
    """The contents as they are now, for the CPU. It never waits. The result is shared, so must not be written to."""
    if isinstance(source, DeviceMemory):
        return Download(source, shape, dtype)
    if isinstance(source, HostMemory):
        if source.pending is not None:
            return source.pending
        source = source.elements()[: math.prod(shape)].reshape(shape)
    done: Future[Array] = Future()
    done.set_result(source.copy())
    return done


def copy_into(
    destination: Memory, source: Memory | Array, shape: Shape, dtype: np.dtype[Any], what: str = "The tensor"
) -> None:
    """It waits only to go between the GPU and the CPU."""
    count = math.prod(shape)
    if isinstance(destination, HostMemory):
        if isinstance(source, np.ndarray):
            destination.write(source)
        elif isinstance(contents := snapshot(source, shape, dtype), Future):
            destination.expect(contents)
        else:
            destination.write(contents.result())
    elif isinstance(source, DeviceMemory):
        destination.copy_from(source, count)
    else:
        destination.write(for_device(source.elements()[:count] if isinstance(source, HostMemory) else source, what))

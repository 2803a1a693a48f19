"""Memory that NumPy holds."""

import math
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import Any

import numpy as np

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.devices.commands import Command, Cost
from framefit.inference.devices.device import Device, Memory, Reading


class HostReading(Reading):
    future: Future[Array]

    def __init__(self, future: Future[Array]) -> None:
        self.future = future

    def done(self) -> bool:
        return self.future.done()

    def result(self, into: Array | None = None) -> Array:
        if into is None:
            return np.array(self.future.result(), order="C")
        into[...] = self.future.result()
        return into


class HostMemory(Memory):
    def __init__(
        self, device: Device, capacity: int, dtype: np.dtype[Any], contents: Array | Future[Array] | None = None
    ) -> None:
        """An array that is given is not copied."""
        super().__init__(device, capacity)
        self._dtype = dtype
        self._elements = contents.reshape(-1) if isinstance(contents, np.ndarray) else None
        self.arriving = contents if isinstance(contents, Future) else None

    def write(self, array: Array) -> None:
        self.arriving = None
        self.in_place(array.shape)[...] = array

    def read(self, shape: Shape, dtype: np.dtype[Any]) -> Reading:
        return HostReading(self.arriving or finished(self.in_place(shape).copy()))

    def fetch(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        return self.in_place(shape).copy() if self.arriving is None else super().fetch(shape, dtype)

    def peek(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        return self.in_place(shape)

    def copy_from(self, source: Memory, shape: Shape, dtype: np.dtype[Any]) -> None:
        if source.arriving is None:
            super().copy_from(source, shape, dtype)
        else:
            self.arriving = source.arriving

    def receive(self, result: Future[Array], cost: Cost) -> Iterator[Command]:
        self.arriving = result
        yield from ()

    def in_place(self, shape: Shape) -> Array:
        if self._elements is None:
            self._elements = np.zeros(self.capacity, self._dtype)
        self.settle()
        return self._elements[: math.prod(shape)].reshape(shape)

    def is_at_hand(self) -> bool:
        return self.arriving is None or self.arriving.done()

    def settle(self) -> None:
        if self.arriving is not None:
            self.write(self.arriving.result())

    def free(self) -> None:
        super().free()
        self._elements = None


def fail_results(references: Iterable[weakref.ref[Future[Array]]], error: Exception) -> None:
    """Give an error to those results of a run that somebody still waits for."""
    for reference in references:
        if (result := reference()) is not None and not result.done():
            result.set_exception(error)


def finished(array: Array) -> Future[Array]:
    future: Future[Array] = Future()
    future.set_result(array)
    return future

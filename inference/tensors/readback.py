"""The future that `Tensor.readback_async` returns."""

import asyncio
import threading
from collections.abc import Callable, Generator
from typing import Any

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import StateError
from framefit.inference.devices.commands import Pending

_ASYNCIO_POLL_SECONDS = 0.001


class _Watched(threading.local):
    def __init__(self) -> None:
        self.readbacks: dict[Readback, None] = {}


_watched = _Watched()


class Readback:
    """A tensor's contents at the moment that they were asked for. Poll it, give it a callback, or await it."""

    def __init__(self, pending: Pending, finish: Callable[[Array], Array]) -> None:
        self._pending = pending
        self._finish = finish
        self._array: Array | None = None
        self._callbacks: list[Callable[[Readback], object]] = []

    def done(self) -> bool:
        """Never waits."""
        try:
            done = self._pending.done()
        except StateError:
            done = True  # Its context is gone. `result` says so.
        if done:
            self._call_back()
        return done

    def result(self) -> Array:
        """Waits if it must. If the run failed, this raises its error."""
        try:
            if self._array is None:
                self._array = self._finish(self._pending.result())
            return self._array
        finally:
            self._call_back()

    def add_done_callback(self, callback: Callable[["Readback"], object]) -> None:
        """It is called with this future, on this thread, when something first sees that the data is here.

        An `App` looks every frame, and a worker at every `schedule` and `advance`. So does `poll_readbacks`.
        """
        self._callbacks.append(callback)
        _watched.readbacks[self] = None
        self.done()

    def __await__(self) -> Generator[Any, None, Array]:
        while not self.done():
            try:
                asyncio.get_running_loop()
            except RuntimeError:
                yield self
            else:
                yield from asyncio.sleep(_ASYNCIO_POLL_SECONDS).__await__()
        return self.result()

    def _call_back(self) -> None:
        while self._callbacks:
            self._callbacks.pop(0)(self)
        _watched.readbacks.pop(self, None)


def poll_readbacks() -> None:
    """Call the callbacks of the readbacks that have arrived. Call it once a frame in a loop of your own."""
    for readback in list(_watched.readbacks):
        readback.done()

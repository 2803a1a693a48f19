"""The future that `Tensor.readback_async` returns."""

import asyncio
import threading
from collections.abc import Callable, Generator
from typing import Any

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError, StateError
from framefit.inference.base.observing import counts_as, name_of, waiting
from framefit.inference.devices.commands import Pending

_ASYNCIO_POLL_SECONDS = 0.001


class _Watched(threading.local):
    def __init__(self) -> None:
        self.readbacks: dict[Readback, None] = {}


_watched = _Watched()


class Readback:
    """A future of a tensor's contents, as they were when they were asked for.

    Poll `done`, give it a callback, or await it in a component or in asyncio.
    """

    def __init__(self, pending: Pending, finish: Callable[[Array], Array]) -> None:
        self._pending = pending
        self._finish = finish
        self._array: Array | None = None
        self._callbacks: list[Callable[[Readback], object]] = []

    def done(self) -> bool:
        """Tell whether the contents have arrived. It never waits."""
        try:
            done = self._pending.done()
        except StateError:
            done = True  # Its context is gone. `result` says so.
        if done:
            self._call_back()
        return done

    def result(self) -> Array:
        """Give the contents as an array, waiting for them if need be. If the run failed, this raises its error."""
        try:
            if self._array is None:
                self._array = self._fetch()
            return self._array
        finally:
            self._call_back()

    def add_done_callback(self, callback: Callable[["Readback"], object]) -> None:
        """Have a function called with this future, on this thread, once something sees that the contents are here.

        An `App` looks in every frame, and a worker at every `schedule` and `advance`. So does `poll_readbacks`.
        """
        if not callable(callback):
            raise InputError(f"add_done_callback takes a function, not {callback!r}.")
        self._callbacks.append(callback)
        _watched.readbacks[self] = None
        self.done()

    def __await__(self) -> Generator[Any, None, Array]:
        while not self.done():
            yield pause_for(self)
        return self.result()

    @waiting
    def _fetch(self) -> Array:
        return self._finish(self._pending.result())

    def _call_back(self) -> None:
        while self._callbacks:
            callback = self._callbacks.pop(0)
            counts_as(name_of(callback), "script")(callback)(self)
        _watched.readbacks.pop(self, None)


class _Pause(asyncio.Future[None]):
    """A moment's wait, for whoever runs the coroutine. A running loop does not show that asyncio is the one.

    An asyncio task adds a callback, and is woken by a timer. A frame loop, which may be holding up asyncio's, asks
    `done` in its next frame.
    """

    def add_done_callback(self, callback: Callable[[Any], object], /, *, context: Any = None) -> None:
        super().add_done_callback(callback, context=context)
        self.get_loop().call_later(_ASYNCIO_POLL_SECONDS, self._wake)

    def done(self) -> bool:
        return True

    def result(self) -> None:
        if self.cancelled():
            super().result()

    def _wake(self) -> None:
        if not self.cancelled():
            self.set_result(None)


def pause_for(awaited: object) -> object:
    """What the `__await__` of something that is polled yields. When it is resumed, it must look again."""
    try:
        pause = _Pause(loop=asyncio.get_running_loop())
    except RuntimeError:
        return awaited
    pause._asyncio_future_blocking = True  # noqa: SLF001  This is how a future tells a task that it is awaited.
    return pause


def poll_readbacks() -> None:
    """Call the callbacks of the readbacks that have arrived. Call it once a frame in a loop of your own."""
    for readback in list(_watched.readbacks):
        readback.done()

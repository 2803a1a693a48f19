"""What framefit keeps for each GL context, and finding the context to use."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import moderngl

from framefit.inference.base.errors import DeviceError, InputError, StateError
from framefit.inference.devices.opengl.affinity import spread_renderer_threads
from framefit.inference.devices.opengl.describing import describe_device
from framefit.inference.devices.opengl.gl import GL, current_context_handle
from framefit.inference.devices.opengl.headless import make_not_current, open_headless_context
from framefit.inference.devices.opengl.probing import probe
from framefit.inference.devices.opengl.timers import DeviceTimers

T = TypeVar("T")


class Gpu:
    """One GL context, with its device record and the helpers that its users share."""

    def __init__(self, context: moderngl.Context) -> None:
        self.context = context
        self.gl = GL(context)
        self.timers = DeviceTimers(self.gl)
        spread_renderer_threads()
        declared = describe_device(context, self.gl)
        self.queue, loop_iterations = probe(context, self.gl, self.timers, declared)
        self.device = replace(declared, loop_iterations=loop_iterations)
        self.blocks = self.queue.blocks
        # Slow checks for tests: new memory is full of NaN, and GL errors raise.
        self.debug = os.environ.get("FRAMEFIT_DEBUG", "0") != "0"
        self.handle = current_context_handle()
        self._mark = self.gl.leave_mark()
        self._is_lost = False
        self._thread = threading.get_ident()
        self._services: dict[Callable[[Gpu], Any], Any] = {}
        self._garbage: deque[Callable[[], None]] = deque()

    @property
    def is_closed(self) -> bool:
        return self._is_lost or is_released(self.context)

    def activate(self) -> None:
        """Check that GL may be called now, and free what was forgotten. Every entry point calls this first."""
        if threading.get_ident() != self._thread:
            raise StateError("OpenGL works on one thread. Make this call from the thread that made the context.")
        if self.is_closed:
            raise StateError("The GL context that this belongs to has been closed.")
        if not self._make_current():
            raise StateError(
                "This belongs to a GL context that is not the current one. "
                "Open the window first, and make workers and tensors after it."
            )
        self.gl.check_not_lost(lately=True)
        self._collect_garbage()

    def submit_queued(self) -> None:
        """Get the commands so far under way. A device that blocks does them now, so that they count as work."""
        if self.blocks:
            self.context.finish()
        else:
            self.timers.flush()

    def check(self, doing: str) -> None:
        if self.debug and (error := self.context.error) != "GL_NO_ERROR":
            raise DeviceError(f"OpenGL reported {error} {doing}.")

    def service(self, make: Callable[["Gpu"], T]) -> T:
        """The one object that `make` gives for this context. It lives as long as the context."""
        if make not in self._services:
            self._services[make] = make(self)
        service: T = self._services[make]
        return service

    def own(self, owner: object, free: Callable[[], None]) -> Callable[[], object]:
        """Arrange for `free` to run once, on the GL thread: by the returned call, or after `owner` is collected."""
        finalizer = weakref.finalize(owner, self._garbage.append, free)
        finalizer.atexit = False

        def release() -> None:
            finalizer()
            if threading.get_ident() == self._thread and not self.is_closed and self._make_current():
                self._collect_garbage()

        return release

    def _collect_garbage(self) -> None:
        while self._garbage:
            self._garbage.popleft()()

    def _make_current(self) -> bool:
        if current_context_handle() == self.handle:
            return True
        if self is _headless and _live_handle() == 0:
            self.context.mglo.__enter__()
            return True
        return False


_known: list[Gpu] = []
_headless: Gpu | None = None


def find_gpu(context: moderngl.Context | None = None) -> Gpu:
    """The current context, which a given one must be, or else the shared headless one."""
    if context is not None and (not isinstance(context, moderngl.Context) or is_released(context)):
        raise InputError(f"A context is a moderngl.Context that has not been released, not {context!r}.")
    handle = _live_handle()
    if _headless is not None and context is _headless.context:
        return headless_gpu()
    if handle == 0:
        if context is not None:
            raise StateError("The given GL context is not current on this thread.")
        return headless_gpu()
    # Several moderngl objects can stand for one context, and a new context can have the address of a dead one.
    for gpu in _known:
        gpu._is_lost |= gpu.handle == handle and not gpu.gl.has_mark(gpu._mark)
    _known[:] = [gpu for gpu in _known if not gpu.is_closed]
    found = next((gpu for gpu in _known if gpu.handle == handle), None)
    if found is None:
        found = Gpu(context or wrap_current_context())
        _known.append(found)
    found.activate()
    return found


def _live_handle() -> int:
    """A standalone context stays current after its release, but is as good as none."""
    handle = current_context_handle()
    released = (
        gpu for gpu in _known if gpu.handle == handle and is_released(gpu.context) and gpu.context.screen is None
    )
    return 0 if any(gpu.gl.has_mark(gpu._mark) for gpu in released) else handle


def headless_gpu() -> Gpu:
    """The context with no window, which every user shares and which lasts as long as the process."""
    global _headless
    if _headless is None:
        if _live_handle():
            raise DeviceError("A headless context cannot be opened while another GL context is current.")
        _headless = Gpu(open_headless_context())
        _known.append(_headless)
    _headless.activate()
    return _headless


def leave_headless_context() -> None:
    """Call this before opening a window of your own, if a worker or a GPU tensor was made with none open.

    On X11 the process is killed if a window's context is made current while the headless one is.
    """
    if _headless is not None and current_context_handle() == _headless.handle:
        make_not_current(_headless.context)


def wrap_current_context() -> moderngl.Context:
    """moderngl's object for the current context. Its default is the last that it made, which may be another."""
    context = moderngl.get_context()
    if any(gpu.context is context and gpu.handle != current_context_handle() for gpu in _known):
        moderngl.init_context()
    return moderngl.get_context()


def is_released(thing: Any) -> bool:
    return isinstance(thing.mglo, moderngl.InvalidObject)

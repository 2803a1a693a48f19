"""What framefit keeps for each GL context."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self, TypeVar

import moderngl

from framefit.inference.base.errors import DeviceError, InputError, StateError
from framefit.inference.devices.device import Backend, Device
from framefit.inference.devices.opengl.affinity import spread_renderer_threads
from framefit.inference.devices.opengl.describing import describe_device
from framefit.inference.devices.opengl.gl import GL, current_context_handle
from framefit.inference.devices.opengl.probing import probe
from framefit.inference.devices.opengl.timers import DeviceTimers

T = TypeVar("T")


class Gpu(Device):
    """One GL context, with its device record and the helpers that its users share."""

    backend = Backend.GPU
    context: moderngl.Context
    is_replaced = False  # Another context has taken its address.
    is_shared_headless = False

    def __init__(self, context: moderngl.Context) -> None:
        self.context = context
        self.gl = GL(context)
        self.timers = DeviceTimers(self.gl)
        spread_renderer_threads()
        declared = describe_device(context, self.gl)
        self.queue, loop_iterations = probe(context, self.gl, self.timers, declared)
        self.record = replace(declared, loop_iterations=loop_iterations)
        self.title = f"the GPU, {declared.renderer}"
        self.blocks = self.queue.blocks
        self._keeps_fence, self._kept_fence = self.record.renderer.startswith("llvmpipe"), 0
        # Slow checks for tests: new memory is full of NaN, and GL errors raise.
        self.debug = os.environ.get("FRAMEFIT_DEBUG", "0") != "0"
        self.handle = current_context_handle()
        self._mark = self.gl.leave_mark()
        _MET.add(context)
        self._thread = threading.get_ident()
        self._services: dict[object, Any] = {}
        self._garbage: deque[Callable[[], None]] = deque()

    @property
    def is_closed(self) -> bool:  # type: ignore[override]
        return self.is_replaced or is_released(self.context)

    def activate(self) -> None:
        """Check that GL may be called now, and free what was forgotten. Every entry point calls this first."""
        if threading.get_ident() != self._thread:
            raise StateError("OpenGL works on one thread. Make this call from the thread that made the context.")
        if self.is_closed:
            raise StateError("The GL context that this belongs to has been closed.")
        if current_context_handle() != self.handle and not self._make_current():
            raise StateError(
                "This belongs to a GL context that is not the current one. "
                "Open the window first, and make workers and tensors after it."
            )
        self.gl.check_not_lost(lately=True)
        if self._garbage:
            self._collect_garbage()

    def has_its_mark(self) -> bool:
        """Whether the current context is really this one."""
        return self.gl.has_mark(self._mark)

    @contextmanager
    def submitting(self) -> Iterator[None]:
        self.activate()
        if self.blocks:  # The host's queued drawing would otherwise be done, and timed, inside our first slice.
            self.finish()
        with self.gl.host_state():
            yield
        self.check("during a run")

    def finish(self) -> None:
        """llvmpipe can report drawing as done while its thread still holds the lock of that drawing's fence.

        If the thread then stalls, the next drawing frees the fence, and the thread writes to freed memory. So the
        latest fence is kept until a later one has passed.
        """
        self.context.finish()
        if self._keeps_fence:
            earlier, self._kept_fence = self._kept_fence, self.gl.fence()
            self.gl.delete_fence(earlier)  # Deleting 0 does nothing.

    def submit_queued(self) -> None:
        """Get the commands so far under way. A device that blocks does them now, so that they count as work."""
        if self.blocks:
            self.finish()
        else:
            self.timers.flush()

    def check(self, doing: str) -> None:
        if self.debug and (error := self.context.error) != "GL_NO_ERROR":
            raise DeviceError(f"OpenGL reported {error} {doing}.")

    def service(self, make: Callable[[Self], T]) -> T:
        """The one object that `make` gives for this context. It lives as long as the context."""
        if make not in self._services:
            self._services[make] = make(self)
        service: T = self._services[make]
        return service

    def has_service(self, make: Callable[[Self], object]) -> bool:
        return make in self._services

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
        if self.is_shared_headless and live_handle() == 0:
            self.context.mglo.__enter__()
            return True
        return False


KNOWN: list[Gpu] = []  # Every context that has been met, and may still be open.
_MET: weakref.WeakSet[moderngl.Context] = weakref.WeakSet()  # The closed ones are here too.


def live_handle() -> int:
    """A standalone context stays current after its release, but is as good as none."""
    handle = current_context_handle()
    released = (
        gpu for gpu in KNOWN if gpu.handle == handle and is_released(gpu.context) and gpu.context.screen is None
    )
    return 0 if any(gpu.has_its_mark() for gpu in released) else handle


def is_released(thing: Any) -> bool:
    return isinstance(thing.mglo, moderngl.InvalidObject)


def check_alive(texture: moderngl.Texture) -> None:
    """GL knows a texture by a number, which in any other context stands for another texture."""
    if is_released(texture):
        raise StateError("This texture has been released.")
    owner = next((gpu for gpu in reversed(KNOWN) if gpu.context is texture.ctx), None)
    if is_released(texture.ctx) or (texture.ctx in _MET if owner is None else owner.is_closed):
        raise StateError("The GL context that this texture belongs to has been closed.")
    if owner is not None and owner.handle != current_context_handle() and live_handle():
        raise InputError("This texture is on another GL context than the current one.")

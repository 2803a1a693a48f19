"""Finding the GL context to use."""

import sys

import moderngl

from framefit.inference.base.errors import DeviceError, InputError, StateError
from framefit.inference.devices.opengl.context import KNOWN, Gpu, is_released, live_handle
from framefit.inference.devices.opengl.device import OpenGlDevice
from framefit.inference.devices.opengl.gl import current_context_handle
from framefit.inference.devices.opengl.headless import make_not_current, open_headless_context

_ASK_FOR_MORE = (
    "Some drivers give only the version that is asked for, so ask for 4.3 if you make the context yourself: "
    "by GL_CONTEXT_MAJOR_VERSION and GL_CONTEXT_MINOR_VERSION in pygame, by window hints in GLFW, "
    "or with require=430 in moderngl. "
)

_headless: Gpu | None = None


def find_gpu(context: moderngl.Context | None = None) -> Gpu:
    """The current context, which a given one must be, or else the shared headless one."""
    if context is not None and (not isinstance(context, moderngl.Context) or is_released(context)):
        raise InputError(f"A context is a moderngl.Context that has not been released, not {context!r}.")
    handle = live_handle()
    if _headless is not None and context is _headless.context:
        return headless_gpu()
    if handle == 0:
        if context is not None:
            raise StateError("The given GL context is not current on this thread.")
        return headless_gpu()
    # Several moderngl objects can stand for one context, and a new context can have the address of a dead one.
    for gpu in KNOWN:
        gpu.is_replaced |= gpu.handle == handle and not gpu.has_its_mark()
    KNOWN[:] = [gpu for gpu in KNOWN if not gpu.is_closed]
    found = next((gpu for gpu in KNOWN if gpu.handle == handle), None)
    if found is None:
        found = OpenGlDevice(context or wrap_current_context())
        KNOWN.append(found)
    found.activate()
    return found


def find_compute_gpu(context: moderngl.Context | None = None) -> Gpu:
    gpu = find_gpu(context)
    if not gpu.record.has_compute:
        raise DeviceError(
            f"The GPU backend needs OpenGL 4.3, and {gpu.record.renderer} gives {gpu.record.version / 100:.1f}. "
            f"{_ASK_FOR_MORE if sys.platform != 'darwin' else ''}Use the CPU backend."
        )
    return gpu


def headless_gpu() -> Gpu:
    """The context with no window, which every user shares and which lasts as long as the process."""
    global _headless
    if _headless is None:
        if live_handle():
            raise DeviceError("A headless context cannot be opened while another GL context is current.")
        _headless = OpenGlDevice(open_headless_context())
        _headless.is_shared_headless = True
        KNOWN.append(_headless)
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
    if any(gpu.context is context and gpu.handle != current_context_handle() for gpu in KNOWN):
        moderngl.init_context()
    return moderngl.get_context()

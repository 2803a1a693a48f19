"""Opening a GL context with no window, on the best device."""

import ctypes
import sys
from typing import Any

import moderngl

from framefit.inference.errors import DeviceError
from framefit.inference.gpu.device import is_software

_MOST_DEVICES = 16


def driver_advice() -> str:
    if sys.platform.startswith("linux"):
        return (
            "Install your GPU's driver, or Mesa. Debian and Ubuntu: 'sudo apt install libegl1 libgl1 libgl1-mesa-dri'. "
            "Fedora: 'sudo dnf install mesa-libEGL mesa-libGL mesa-dri-drivers'. Arch: 'sudo pacman -S mesa'."
        )
    return "Install the graphics driver from the maker of your GPU."


def open_headless_context() -> moderngl.Context:
    """Make a context and leave it current."""
    try:
        return _open_best_egl_device() if sys.platform.startswith("linux") else _open()
    except Exception as error:  # glcontext raises plain Exception.
        raise DeviceError(f"No OpenGL driver was found ({error}). {driver_advice()}") from error


def make_not_current(context: moderngl.Context) -> None:
    """Leave this thread with no context, given the headless one that is current.

    On macOS and Windows, glcontext's `__exit__` goes back to whatever the last `__enter__` found. That is an unset
    pointer if there was none, and this same context after a `with` block on it.
    """
    if sys.platform == "darwin":
        ctypes.CDLL("/System/Library/Frameworks/OpenGL.framework/OpenGL").CGLSetCurrentContext(None)
    elif sys.platform == "win32":
        ctypes.WinDLL("opengl32").wglMakeCurrent(None, None)
    else:
        context.mglo.__exit__(None, None, None)


def _open(**settings: Any) -> moderngl.Context:
    return moderngl.create_context(standalone=True, **settings)


def _open_best_egl_device() -> moderngl.Context:
    """EGL's first device can be a software renderer even where the second is a GPU."""
    ranks: dict[int, tuple[bool, bool]] = {}
    for index in range(_MOST_DEVICES):
        try:
            context = _open(backend="egl", device_index=index)
        except Exception:
            continue  # No such device, or one without desktop GL. If none opens, the last line reports why.
        ranks[index] = (context.version_code >= 430, not is_software(context.info["GL_RENDERER"]))
        if all(ranks[index]):
            return context
        context.release()
    return _open(backend="egl", device_index=max(ranks, key=ranks.__getitem__, default=0))

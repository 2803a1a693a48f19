"""Opening a GL context with no window, on the best device."""

import ctypes
import logging
import sys
from contextlib import suppress
from typing import Any

import moderngl

from framefit.inference.base.errors import DeviceError
from framefit.inference.compiler.device_record import is_software

_MOST_DEVICES = 16
_COMPUTING, _DRAWING = 430, 330
_log = logging.getLogger("framefit")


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
    """Some drivers, such as NVIDIA's, give just the version that is asked for."""
    # macOS ignores the request and gives 4.1, which moderngl would refuse without releasing it.
    if sys.platform != "darwin":
        with suppress(Exception):
            return moderngl.create_context(require=_COMPUTING, standalone=True, **settings)
    return moderngl.create_context(require=_DRAWING, standalone=True, **settings)


def _open_best_egl_device() -> moderngl.Context:
    """The first GPU with compute shaders, or else a software renderer with them, or else a GPU without.

    EGL's first device can be a software renderer even where the second is a GPU.
    """
    ranks: dict[int, tuple[bool, bool]] = {}
    old_gpus = []
    for index in range(_MOST_DEVICES):
        try:
            context = _open(backend="egl", device_index=index)
        except Exception:
            continue  # No such device, or one without desktop GL. If none opens, opening the first reports why.
        renderer = context.info["GL_RENDERER"]
        computes, is_gpu = ranks[index] = (context.version_code >= _COMPUTING, not is_software(renderer))
        if computes and is_gpu:
            return context
        if is_gpu:
            old_gpus.append(renderer)
        context.release()
    context = _open(backend="egl", device_index=max(ranks, key=ranks.__getitem__, default=0))
    if old_gpus and is_software(renderer := context.info["GL_RENDERER"]):
        _log.warning("%s lacks OpenGL 4.3, so the software renderer %s is used.", old_gpus[0], renderer)
    return context

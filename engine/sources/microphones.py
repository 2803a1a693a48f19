"""Recording through the SDL that pygame brings, with any kind of window or none.

pygame's own `AudioDevice` calls Python from SDL's thread and holds the GIL while it closes, so closing can deadlock.
SDL's queue needs no callback, and ctypes lets go of the GIL.
"""

import ctypes
import sys
from collections.abc import Callable
from numbers import Integral

import numpy as np

from framefit.engine.core.samples import Samples
from framefit.engine.core.sdl import INIT_AUDIO, load_sdl, sdl_error, start_subsystem
from framefit.engine.sources.feed import Frames
from framefit.inference import DeviceError, InputError

# These are from SDL_audio.h.
_STOPPED, _CAPTURE = 0, 1
_FLOAT32 = 0x8120 if sys.byteorder == "little" else 0x9120
_CHUNKS_A_SECOND = 60  # At least. A chunk is heard only when it is whole.


class _AudioSpec(ctypes.Structure):
    _fields_ = (
        ("freq", ctypes.c_int),
        ("format", ctypes.c_uint16),
        ("channels", ctypes.c_uint8),
        ("silence", ctypes.c_uint8),
        ("samples", ctypes.c_uint16),
        ("padding", ctypes.c_uint16),
        ("size", ctypes.c_uint32),
        ("callback", ctypes.c_void_p),
        ("userdata", ctypes.c_void_p),
    )


def record(device: int | str | None, rate: int, put: Callable[[Samples], None]) -> Frames:
    """For a feed's thread. Call it on the main one, where SDL must be started."""
    return _recording(load_sdl(), start_subsystem(INIT_AUDIO), device, rate, put)


def _recording(
    sdl: ctypes.CDLL, problem: str | None, device: int | str | None, rate: int, put: Callable[[Samples], None]
) -> Frames:
    if problem is not None:
        raise DeviceError(f"No microphone can be opened, because the system's sound did not start: {problem}.")
    chunk = 2 ** ((rate // _CHUNKS_A_SECOND).bit_length() - 1)
    wanted = _AudioSpec(freq=rate, format=_FLOAT32, channels=1, samples=chunk)
    # With no changes allowed, SDL converts from whatever the device gives.
    if not (handle := sdl.SDL_OpenAudioDevice(_name_of(sdl, device), _CAPTURE, ctypes.byref(wanted), None, 0)):
        raise DeviceError(f"The microphone cannot be opened: {sdl_error()}. Is one connected, and is its use allowed?")
    try:
        sdl.SDL_PauseAudioDevice(handle, 0)
        while sdl.SDL_GetAudioDeviceStatus(handle) != _STOPPED:
            if count := sdl.SDL_GetQueuedAudioSize(handle) // 4:
                samples = np.empty(count, np.float32)
                put(samples[: sdl.SDL_DequeueAudio(handle, ctypes.c_void_p(samples.ctypes.data), samples.nbytes) // 4])
            yield None
        raise DeviceError("The microphone has stopped. It may have been unplugged.")
    finally:
        sdl.SDL_CloseAudioDevice(handle)


def _name_of(sdl: ctypes.CDLL, device: int | str | None) -> bytes | None:
    if device is None:
        return None
    found: list[bytes] = [sdl.SDL_GetAudioDeviceName(i, _CAPTURE) for i in range(sdl.SDL_GetNumAudioDevices(_CAPTURE))]
    names = [name.decode(errors="replace") for name in found]
    if isinstance(device, Integral | int) and 0 <= int(device) < len(found):
        return found[int(device)]
    if device in names:
        return found[names.index(str(device))]
    listed = ", ".join(f"{index} is {name!r}" for index, name in enumerate(names)) or "none is connected"
    raise InputError(f"There is no microphone {device!r}: {listed}.")

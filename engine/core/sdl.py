"""The SDL that pygame brings, for what pygame offers only with a window of its own, or only while it holds the GIL."""

import ctypes
import importlib
import os
import sys
from functools import cache

INIT_AUDIO, INIT_GAMEPADS = 0x10, 0x2000  # These are from SDL.h.


def library(module: str, name: str) -> ctypes.CDLL:
    """A library that a module of pygame's links to."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    # Windows finds a loaded library by its name. Elsewhere, a module's handle reaches all that it links to.
    path = importlib.import_module(module).__file__
    return ctypes.CDLL(f"{name}.dll" if sys.platform == "win32" else path)


@cache
def load_sdl() -> ctypes.CDLL:
    sdl = library("pygame.base", "SDL2")
    for function in sdl.SDL_GetError, sdl.SDL_GetAudioDeviceName, sdl.SDL_GetCurrentAudioDriver, sdl.SDL_GetHint:
        function.restype = ctypes.c_char_p
    return sdl


def start_subsystem(flag: int) -> str | None:
    """Call it on the main thread. It gives the cause of a failure. SDL counts the users of each subsystem."""
    sdl = load_sdl()
    # SDL would otherwise turn SIGTERM into an event, which only a pygame window reads.
    hint = sdl.SDL_GetHint(b"SDL_NO_SIGNAL_HANDLERS") or b"0"
    sdl.SDL_SetHint(b"SDL_NO_SIGNAL_HANDLERS", b"1")
    problem = sdl_error() if sdl.SDL_InitSubSystem(flag) else None
    sdl.SDL_SetHint(b"SDL_NO_SIGNAL_HANDLERS", hint)
    return problem


def sdl_error() -> str:
    text: bytes = load_sdl().SDL_GetError()
    return text.decode(errors="replace").rstrip(".")

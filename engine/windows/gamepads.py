"""Reading gamepads through SDL, which knows the layouts of most, beside either kind of window."""

import ctypes
import itertools
import logging
from dataclasses import dataclass

from framefit.engine.core.gamepads import DIGITAL_BUTTONS, SIDES
from framefit.engine.core.input import Input
from framefit.engine.core.sdl import INIT_GAMEPADS, load_sdl, sdl_error, start_subsystem

_log = logging.getLogger("framefit")

_AXES = 6  # SDL has x and y of each stick, and then the triggers.
_FULL = 32_767


@dataclass
class _Device:
    number: int
    handle: ctypes.c_void_p
    buttons: tuple[int, ...] = (0,) * len(DIGITAL_BUTTONS)
    axes: tuple[float, ...] = (0.0,) * _AXES


class Gamepads:
    def __init__(self) -> None:
        self._sdl = sdl = load_sdl()
        self._devices: dict[int, _Device | None] = {}  # By SDL's id. One that cannot be read is None.
        if problem := start_subsystem(INIT_GAMEPADS):
            _log.warning("Gamepads cannot be read: %s.", problem)
        self._is_open = not problem
        sdl.SDL_GameControllerOpen.restype = ctypes.c_void_p
        sdl.SDL_JoystickNameForIndex.restype = sdl.SDL_GameControllerName.restype = ctypes.c_char_p
        sdl.SDL_GameControllerGetAxis.restype = ctypes.c_int16
        sdl.SDL_GameControllerGetButton.restype = ctypes.c_uint8
        # Their state is read, and beside a GLFW window nothing would empty the queue of their events.
        sdl.SDL_JoystickEventState(0)
        sdl.SDL_GameControllerEventState(0)

    def poll(self, events: Input) -> None:
        sdl = self._sdl
        self._is_open &= bool(sdl.SDL_WasInit(INIT_GAMEPADS))  # `pygame.quit` frees every handle.
        if not self._is_open:
            return
        sdl.SDL_GameControllerUpdate()
        present = {sdl.SDL_JoystickGetDeviceInstanceID(index): index for index in range(sdl.SDL_NumJoysticks())}
        for gone in self._devices.keys() - present.keys():
            if (device := self._devices.pop(gone)) is not None:
                sdl.SDL_GameControllerClose(device.handle)
                events.disconnect_gamepad(device.number)
        for identity, index in present.items():
            if identity not in self._devices:
                self._devices[identity] = self._open(index, events)
            if (device := self._devices[identity]) is not None:
                self._read(device, events)

    def close(self) -> None:
        if self._is_open and self._sdl.SDL_WasInit(INIT_GAMEPADS):
            for device in filter(None, self._devices.values()):
                self._sdl.SDL_GameControllerClose(device.handle)
            self._sdl.SDL_QuitSubSystem(INIT_GAMEPADS)
        self._is_open = False

    def _open(self, index: int, events: Input) -> _Device | None:
        if not (address := self._sdl.SDL_GameControllerOpen(index)):
            cause, name = sdl_error(), (self._sdl.SDL_JoystickNameForIndex(index) or b"").decode(errors="replace")
            _log.warning("%r cannot be read as a gamepad: %s.", name, cause)
            return None
        taken = {device.number for device in self._devices.values() if device}
        device = _Device(next(number for number in itertools.count() if number not in taken), ctypes.c_void_p(address))
        name = (self._sdl.SDL_GameControllerName(device.handle) or b"Gamepad").decode(errors="replace")
        events.connect_gamepad(device.number, name)
        return device

    def _read(self, device: _Device, events: Input) -> None:
        sdl, number = self._sdl, device.number
        buttons = tuple(sdl.SDL_GameControllerGetButton(device.handle, index) for index in range(len(DIGITAL_BUTTONS)))
        for name, before, now in zip(DIGITAL_BUTTONS, device.buttons, buttons, strict=True):
            if now != before:
                (events.press if now else events.release)(name, number)
        axes = tuple(max(sdl.SDL_GameControllerGetAxis(device.handle, index) / _FULL, -1) for index in range(_AXES))
        if axes != device.axes:
            for index, side in enumerate(SIDES):
                events.move_stick(side, axes[2 * index], axes[2 * index + 1], number)
                events.move_trigger(side, max(axes[4 + index], 0), number)
        device.buttons, device.axes = buttons, axes

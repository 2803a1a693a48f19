"""From the name of a backend to a device."""

import logging
from collections.abc import Callable
from functools import cache

import moderngl

from framefit.inference.base.errors import DeviceError, InputError
from framefit.inference.base.steps import Steps
from framefit.inference.devices.cpu.device import CPU
from framefit.inference.devices.device import Backend, Device
from framefit.inference.devices.opengl.finding import find_compute_gpu

_log = logging.getLogger("framefit")

# Each takes the caller's GL context, if one was given, and raises DeviceError if its device is not there.
DEVICES: dict[str, Callable[[moderngl.Context | None], Device]] = {
    Backend.GPU: find_compute_gpu,
    Backend.CPU: lambda context: CPU,
}


def choose_device(
    backend: Backend | str, context: moderngl.Context | None = None, halves: bool | None = None
) -> Steps[Device]:
    """With `halves` given, the device must also pass its self-test in that precision."""
    names = [*DEVICES, Backend.AUTO]
    if not isinstance(backend, str) or backend not in names:
        raise InputError(f"The backend {backend!r} is not one of {', '.join(names)}.")
    try:
        device = DEVICES[Backend.GPU if backend == Backend.AUTO else backend](context)
        if halves is not None:
            yield from device.self_test(halves)
    except DeviceError as error:
        if backend != Backend.AUTO:
            raise
        _say_once(str(error).removesuffix(" Use the CPU backend."))
        return CPU
    return device


@cache
def _say_once(reason: str) -> None:
    _log.warning("Running on the CPU. %s", reason)

"""Trying a device's kernels against NumPy before trusting it, since a driver can be wrong with no error."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from framefit import shaders
from framefit.inference.base.errors import DeviceError, FramefitWarning
from framefit.inference.base.files import replace_file
from framefit.inference.base.steps import Steps
from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.trial import wrong_answers
from framefit.inference.devices.opengl.user_cache import cache_folder, device_key

_log = logging.getLogger("framefit")


class SelfTest:
    """One for each context. A verdict is what a family got wrong, and is empty for one that passed."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        folder, key = cache_folder(), device_key(gpu.record.renderer, gpu.record.driver)
        self._path = folder and folder / f"self-test-{key}.json"
        self._stored = _read(self._path)
        self.verdicts = dict(self._stored)

    def choose_kernels(self, halves: bool) -> Steps[None]:
        """Leave the device record naming a family that passes, or raise DeviceError."""
        gpu, faults = self._gpu, []
        for device in candidates(gpu.record, halves):
            for precision in sorted({False, halves}):
                if verdict := (yield from self._verdict(device, precision)):
                    faults.append(f"{family_name(device, precision)} {verdict}")
                    break
            else:
                if faults:
                    gpu.record = device
                    message = f"On {device.renderer}, {faults[0]}. So {family_name(device, halves)} are used instead."
                    warnings.warn(message, FramefitWarning, stacklevel=2)
                return
        raise DeviceError(
            f"{gpu.record.renderer} failed its self-test: {'; '.join(dict.fromkeys(faults))}. "
            "A newer driver may pass. Use the CPU backend."
        )

    def _verdict(self, device: DeviceRecord, halves: bool) -> Steps[str]:
        name = family_name(device, halves)
        if name not in self.verdicts:
            self.verdicts[name], lasts = yield from try_family(self._gpu, device, halves)
            if lasts:
                self._stored[name] = self.verdicts[name]
                self._store()
        return self.verdicts[name]

    def _store(self) -> None:
        if self._path is not None:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                text = json.dumps({"shaders": shaders.digest(), "verdicts": self._stored}, indent=1)
                replace_file(self._path, [text.encode()])
            except OSError as error:
                _log.info("The self-test will run again next time, since it cannot be kept: %s", error)


def try_family(gpu: Gpu, device: DeviceRecord, halves: bool) -> Steps[tuple[str, bool]]:
    """The verdict, and whether it is worth keeping. An error may be only a passing want of memory."""
    try:
        wrong = yield from wrong_answers(gpu, device, halves)
    except DeviceError as error:
        gpu.gl.check_not_lost()
        return f"could not run ({' '.join(str(error).split()).rstrip('.')})", False
    return f"gave wrong answers for {', '.join(wrong)}" if wrong else "", True


def candidates(device: DeviceRecord, halves: bool) -> Iterator[DeviceRecord]:
    """The best first."""
    for kind in sorted(KernelFamily, key=lambda kind: kind is not device.family):
        yield (candidate := replace(device, family=kind))
        if halves and device.half_arithmetic:
            yield candidate.without_half_arithmetic()


def family_name(device: DeviceRecord, halves: bool) -> str:
    precision = " in float16" + " arithmetic" * bool(device.half_arithmetic) if halves else ""
    return f"the kernels for {device.family.value}{precision}"


def _read(path: Path | None) -> dict[str, str]:
    """A file that is missing, damaged or made for other shaders only means that the test runs again."""
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        if path is not None and (stored := json.loads(path.read_bytes()))["shaders"] == shaders.digest():
            return {name: verdict for name, verdict in stored["verdicts"].items() if isinstance(verdict, str)}
    return {}

"""Finding the faults in users' kernels before moderngl meets them, since it never frees one that fails to compile."""

import hashlib

from framefit.inference.base.errors import DeviceError
from framefit.inference.compiler.plan import Dispatch
from framefit.inference.devices.opengl.context import Gpu


class CustomKernels:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._sound: set[bytes] = set()

    def vet(self, dispatch: Dispatch) -> None:
        if dispatch.template != "custom":
            return
        if (digest := hashlib.sha256(dispatch.source.encode(errors="replace")).digest()) not in self._sound:
            if (log := self._gpu.gl.fault_in_kernel(dispatch.source)) is not None:
                raise DeviceError(f"{self._gpu.record.renderer} could not compile a kernel: {log}")
            self._sound.add(digest)

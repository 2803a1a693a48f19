"""One model in ONNX Runtime."""

import re
from collections.abc import Mapping
from typing import Any

from framefit.inference.base.arrays import Array
from framefit.inference.base.cores import usable_cores
from framefit.inference.base.errors import DeviceError
from framefit.inference.devices.cpu.exporting import Exported
from framefit.inference.devices.cpu.providers import NativeRuntime

_SETTINGS = {
    # Its threads would otherwise keep their cores busy for some time after each run.
    "session.force_spinning_stop": "1",
    # Sums of 8-bit products would otherwise saturate on processors without VNNI.
    "session.x64quantprecision": "1",
    # It would otherwise turn float layers between quantising nodes into integer ones, which round differently.
    "session.disable_quant_qdq": "1",
}
_WRONG_REWRITES = ["DivMulFusion"]  # It makes b / a of (1 / a) * b, for integers too.
_FATAL_ONLY = 4  # Its errors reach us as exceptions, so its log would only repeat them.


def thread_count(spares_a_core: bool) -> int:
    cores = usable_cores()
    # On a larger processor, half are usually second threads of one core, or slow cores that the rest would wait for.
    return max(1, min(cores - spares_a_core, max(4, cores // 2)))


def cause_of(error: BaseException) -> str:
    """ONNX Runtime's message, on one line and without the places in its own source."""
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : |\S+\.(cc|h):\d+ (.*?::.*?\)( const)? )?", "", str(error))
    return " ".join(text.split())[:300].rstrip(".")


class Sessions:
    """A session's threads are fixed, so there is one for runs that leave the game a core and one for the rest."""

    def __init__(self, runtime: NativeRuntime, exported: Exported) -> None:
        self.runtime, self._exported = runtime, exported
        self._sessions: dict[int, tuple[Any, list[Any]]] = {}  # By threads, each with the weights that it may refer to.
        self._threads = thread_count(False), thread_count(True)
        self._used: set[int] = set()

    def is_open(self, spares_a_core: bool) -> bool:
        return self._threads[spares_a_core] in self._sessions

    def open(self, spares_a_core: bool) -> None:
        """It takes long, with the GIL released. It raises whatever ONNX Runtime does for a model that it refuses."""
        if self.is_open(spares_a_core):
            return
        package, providers = self.runtime.package, self.runtime.providers
        options = package.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = _FATAL_ONLY, self._threads[spares_a_core]
        options.enable_mem_pattern = "DmlExecutionProvider" not in providers  # DirectML forbids it.
        for key, value in _SETTINGS.items():
            options.add_session_config_entry(key, value)
        weights = [package.OrtValue.ortvalue_from_numpy(array) for array in self._exported.weights.values()]
        options.add_external_initializers(list(self._exported.weights), weights)
        session = package.InferenceSession(
            self._exported.message,
            options,
            [(name, dict(settings)) for name, settings in providers.items()],
            disabled_optimizers=_WRONG_REWRITES,
            enable_fallback=0,
        )
        if idle := [name for name in providers if name not in session.get_providers()]:
            raise DeviceError(f"ONNX Runtime could not start the provider {idle[0]!r}. Check its driver and libraries.")
        # One that was opened in advance and never used would only hold memory.
        kept = {threads: each for threads, each in self._sessions.items() if threads in self._used}
        self._sessions = kept | {self._threads[spares_a_core]: (session, weights)}

    def run(self, names: list[str], arrays: Mapping[str, Array], spares_a_core: bool, options: Any) -> list[Array]:
        """On a session that is open."""
        self._used.add(threads := self._threads[spares_a_core])
        results: list[Array] = self._sessions[threads][0].run(names, arrays, options)
        return results

    def free(self) -> None:
        self._sessions = {}

"""What the parts of one app share, and scripts do not see."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from framefit.engine.core.clock import Time
from framefit.engine.core.script_errors import ScriptErrors
from framefit.inference import StateError
from framefit.inference.embedding import Gpu

T = TypeVar("T")


class Loop:
    """The app adds its parts here, and a component finds one by its class: `loop[Budgets]`."""

    def __init__(self, gpu: Gpu, now: Callable[[], float], period: Callable[[], float], errors: ScriptErrors) -> None:
        self.gpu, self.now, self.errors = gpu, now, errors
        self.period = period  # It gives the seconds that a frame should take.
        self.time = Time()
        self.frame_start: float | None = None
        self.in_frame = self.is_closed = False
        self.watchers: list[Callable[[], None]] = []  # Each is called at the top of a frame, to look at its files.
        self._thread = threading.get_ident()
        self._parts: dict[type, Any] = {}

    def add(self, part: T) -> T:
        self._parts[type(part)] = part
        return part

    def __getitem__(self, kind: type[T]) -> T:
        part: T = self._parts[kind]
        return part

    def check_thread(self) -> None:
        if threading.get_ident() != self._thread:
            raise StateError("An app and its scene are used from one thread: the one that made the app.")

    def check_open(self) -> None:
        self.check_thread()
        if self.is_closed:
            raise StateError("This app has been closed.")

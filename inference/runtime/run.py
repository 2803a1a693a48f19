"""One run of a model, advanced a piece at a time."""

import math
import time
from numbers import Integral, Real
from typing import Self

from framefit.inference.base.errors import InputError
from framefit.inference.runtime.job import Blocking, Job
from framefit.inference.tensors.readback import poll_readbacks


def check_limits(ms: float | None, layers: int | None) -> None:
    if ms is not None and not (isinstance(ms, Real) and ms > 0):
        raise InputError(f"ms must be a number above 0, not {ms!r}.")
    if layers is not None and not (isinstance(layers, Integral) and layers > 0):
        raise InputError(f"layers must be a whole number above 0, not {layers!r}.")


class Run:
    """One run of a model, which you submit a piece at a time. Get it from `Worker.start_manual_schedule`.

    Call `advance` in each frame. Or iterate over it, which submits one layer at a time and gives that layer's
    description.
    """

    def __init__(self, job: Job) -> None:
        self._job = job

    @property
    def progress(self) -> float:
        """The share of the run that has been submitted, from 0 to 1."""
        return self._job.progress

    def advance(self, ms: float | None = None, layers: int | None = None) -> bool:
        """Submit about `ms` of device time or `layers` layers, whichever ends first, and return whether all is done.

        It returns True once the whole run has been submitted. With no limit it submits all that it can. It never waits,
        so it returns False while a value that it needs is on its way. With `ms`, the CPU backend also returns False
        until its thread has computed the outputs.
        """
        check_limits(ms, layers)
        poll_readbacks()
        if not self._job.drive(math.inf if ms is None else ms / 1000, math.inf if layers is None else layers):
            return False
        if ms is not None and self._job.is_computing():
            time.sleep(0)  # A loop that does nothing but ask again would keep the GIL from the thread.
            return False
        return True

    def cancel(self) -> None:
        """Drop the part that has not been submitted. A finished run stays as it is."""
        self._job.cancel()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        self._job.drive(layers=1, blocking=Blocking.ALWAYS)
        if not self._job.layers_touched:
            raise StopIteration
        return self._job.label

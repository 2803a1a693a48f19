"""Inputs that run every window of a stream of sound, in order."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from framefit.engine.core.lifecycle import find_state
from framefit.engine.core.samples import Listener
from framefit.engine.ml.constants import SealedPort
from framefit.engine.ml.inputs import Captured
from framefit.engine.ml.placeholders import InputPlaceholder, name_of
from framefit.inference import InputError
from framefit.inference.embedding import Array, Gpu, Value, input_memory


def check_stream(placeholder: InputPlaceholder) -> None:
    name = name_of(placeholder)
    if placeholder.stream is None:
        if placeholder.hop is not None:
            raise InputError(f"The input {name!r} has a hop, and no stream.")
        return
    settings = {each: getattr(placeholder, each) for each in ("constant", "state", "shape", "transformer")}
    others = [each for each, value in settings.items() if value is not None]
    others += [
        each
        for each, neutral in (("resizable", False), ("scale", 1), ("bias", 0))
        if np.any(np.not_equal(getattr(placeholder, each), neutral))
    ]
    if others:
        raise InputError(f"The input {name!r} is a stream, so it cannot have {' or '.join(others)} too.")


class StreamPort(SealedPort):
    """A window is passed only when its run has finished, so one that is cancelled or fails is run again."""

    kind = "a stream"

    def __init__(self, placeholder: InputPlaceholder, value: Value, gpu: Gpu, listener: Listener) -> None:
        super().__init__(placeholder, value, None, gpu, None)
        name, self.hop = name_of(placeholder), placeholder.hop or value.size
        if value.dtype.kind != "f" or not value.size or max(value.shape, default=1) != value.size:
            raise InputError(
                f"The input {name!r} is {value.dtype}{list(value.shape)}. A stream fills one row of floats, such as "
                "[1, 512]. A model that takes a spectrogram needs one put in front of it."
            )
        if self.hop > value.size:
            raise InputError(f"The hop of {name!r} is {self.hop}, so its window of {value.size} would miss samples.")
        if find_state(listener.source) is None:
            kind = type(listener.source).__name__
            raise InputError(f"The {kind} of the input {name!r} is not in a scene. Add it with add_component.")
        self.listener = listener
        self.seconds: float | None = None  # The window that made the current outputs ends here.
        self.data.flags.writeable = False
        self._running: tuple[Array, int] | None = None

    def open(self) -> None:
        self.listener.open(name_of(self.placeholder), math.prod(self.shape), self.hop)

    def capture(self) -> Captured:
        window = self.listener.window().astype(self.data.dtype, copy=False).reshape(self.shape)
        window.flags.writeable = False
        self._running = window, self.listener.position + self.hop
        return Captured(input_memory(window, self._gpu))

    def publish(self) -> None:
        if self._running is not None:
            (self.data, end), self._running = self._running, None
            self.listener.dropped -= self.listener.position >= end  # It was counted as lost while it ran.
            self.listener.pass_to(end)
            self.seconds = end / self.listener.source.sample_rate


def check_in_step(ports: Sequence[StreamPort]) -> None:
    """A run takes one window of each. With two hops on one source, one input would fall ever further behind."""
    for one, other in combinations(ports, 2):
        if one.listener.source is other.listener.source and one.hop != other.hop:
            raise InputError(
                f"The inputs {name_of(one.placeholder)!r} and {name_of(other.placeholder)!r} hear one source with "
                f"hops of {one.hop} and {other.hop}, so they would drift apart. Give them the same hop."
            )

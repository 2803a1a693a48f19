"""Sound on its way from a source to the models that listen to it."""

import logging
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from framefit.engine.core.component import Component

Samples = NDArray[np.float32]
NO_SAMPLES: Samples = np.zeros(0, np.float32)

_log = logging.getLogger("framefit")


class SampleSource(Component):
    """All that a model's input knows of a source of sound."""

    sample_rate: int = 16_000
    """The samples a second that the sound is converted to."""
    max_backlog: float = 10.0
    """How many seconds a model may fall behind. Past that, a file waits and a microphone drops sound."""

    @cached_property
    def _engine_listeners(self) -> list["Listener"]:
        return []

    @property
    def is_finished(self) -> bool:
        """Whether no more samples are to come."""
        return self.is_destroyed


def listeners_of(source: SampleSource) -> list["Listener"]:
    return source._engine_listeners  # noqa: SLF001


class Listener:
    """The samples that one input has yet to run, cut into windows. Each window ends a hop after the last.

    It collects samples while its model loads, which is before the size of a window is known.
    """

    def __init__(self, source: SampleSource) -> None:
        self.source = source
        self.dropped = 0  # This counts windows.
        self.position = 0  # The next window's new samples start at this one, counted from the first that it heard.
        self._samples = NO_SAMPLES
        self._hop = self._overlap = 0  # The samples start with `_overlap` that have been run, or with so many zeros.
        self._name, self._is_dropping = "", False
        listeners_of(source).append(self)

    @property
    def is_open(self) -> bool:
        return self._hop > 0

    @property
    def backlog(self) -> int:
        """The windows that are ready. At the end of the sound, what is left of a hop makes one."""
        return -(-self._waiting // self._hop) if self.source.is_finished else self._waiting // self._hop

    @property
    def room(self) -> int:
        """So many more samples fit."""
        return max(round(self.source.max_backlog * self.source.sample_rate), 2 * self._hop, 1) - self._waiting

    def open(self, name: str, window: int, hop: int) -> None:
        self._name, self._hop, self._overlap = name, hop, window - hop
        self._samples = np.concatenate([np.zeros(self._overlap, np.float32), self._samples])

    def push(self, samples: Samples) -> None:
        """What is past the limit pushes out the oldest windows. A source that can wait keeps within `room`."""
        self._samples = np.concatenate([self._samples, samples])
        if (excess := -self.room) > 0:
            self.dropped += (windows := -(-excess // self._hop))
            self.pass_to(self.position + windows * self._hop)
            if not self._is_dropping:
                self._is_dropping = True
                _log.warning(
                    "The input %r is over %g s behind its stream, so its oldest windows are being dropped. "
                    "Its placeholder counts them in dropped. Give the model a larger budget or hop.",
                    self._name,
                    self.source.max_backlog,
                )

    def window(self) -> Samples:
        """The next one, which stays until it is passed."""
        window = np.zeros(self._overlap + self._hop, np.float32)
        heard = self._samples[: len(window)]
        window[: len(heard)] = heard
        return window

    def pass_to(self, position: int) -> None:
        if position > self.position:
            self._samples, self.position = self._samples[position - self.position :], position
            self._is_dropping &= self._waiting >= self._hop  # Once it has caught up, the next loss is news again.

    def close(self) -> None:
        if self in listeners_of(self.source):
            listeners_of(self.source).remove(self)

    @property
    def _waiting(self) -> int:
        return max(0, len(self._samples) - self._overlap)

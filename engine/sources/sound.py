"""The components that give sound, from a file or a microphone, as mono floats."""

import logging
import os
from collections import deque
from pathlib import Path

import numpy as np

from framefit.engine.core.samples import NO_SAMPLES, Samples, SampleSource, listeners_of
from framefit.engine.sources.feed import Feed, Frames
from framefit.engine.sources.microphones import record
from framefit.engine.sources.settings import check_setting
from framefit.engine.sources.sound_files import decode
from framefit.engine.sources.threaded import ThreadedSource
from framefit.inference import InputError

_log = logging.getLogger("framefit")


class _Blocks:
    """Samples between a thread, which puts them, and the frame. Each count has one writer, so no lock is needed."""

    def __init__(self) -> None:
        self._blocks: deque[Samples] = deque()
        self.put_count = self.taken_count = 0

    def __len__(self) -> int:
        return self.put_count - self.taken_count

    def put(self, samples: Samples) -> None:
        self._blocks.append(samples)
        self.put_count += len(samples)

    def take(self, most: int) -> Samples:
        parts, left = [NO_SAMPLES], min(most, len(self))
        self.taken_count += left
        while left > 0:
            block = self._blocks.popleft()
            if len(block) > left:
                self._blocks.appendleft(block[left:])
            parts.append(block[:left])
            left -= len(parts[-1])
        return np.concatenate(parts)


class _SoundSource(ThreadedSource, SampleSource):
    _FIXED: tuple[str, ...] = ("sample_rate", "max_backlog")
    _samples = NO_SAMPLES
    _count = 0
    _is_spent = _can_wait = False

    @property
    def samples(self) -> Samples:
        """The samples that came in this frame's `update`, as one channel of floats. Full scale is -1 and 1."""
        return self._samples

    @property
    def seconds(self) -> float:
        """How many seconds of sound it has given."""
        return self._count / self.sample_rate

    @property
    def is_finished(self) -> bool:
        return self._is_spent or self.is_destroyed

    def awake(self) -> None:
        super().awake()
        self._blocks = _Blocks()

    def update(self) -> None:
        self._samples = NO_SAMPLES
        if self._feed is None or self._is_spent:
            return
        has_ended = self._feed.is_spent  # This is asked first, since the thread may put more just before it ends.
        self._give(self._due())
        if has_ended and not self._blocks:
            self._is_spent = True
            if self._feed.error is not None:
                self._report(self._feed.error)

    def on_disable(self) -> None:
        self._samples = NO_SAMPLES

    def _due(self) -> Samples:
        raise NotImplementedError

    def _run(self, work: Frames) -> None:
        self._feed, self._has_started = Feed(), True
        self._feed.decode(work)

    def _give(self, samples: Samples) -> None:
        samples.flags.writeable = False
        self._samples, self._count = samples, self._count + len(samples)
        for listener in listeners_of(self) if len(samples) else ():
            if listener.is_open or self._can_wait:  # Live sound would be stale by the time that a model has loaded.
                listener.push(samples)


class AudioSource(_SoundSource):
    """The sound of a file, by the scene's time. It is for models and scripts, and does not reach the speakers.

    It waits for a model that has fallen `max_backlog` behind, so nothing is lost. Disable it to pause.
    """

    path: str | os.PathLike[str] | None = None
    """Any sound or video file that FFmpeg reads. It needs the `video` extra."""
    loop: bool = False
    """Whether the file starts again at its end."""
    realtime: bool = True
    """Whether it keeps the scene's time. If not, it goes as fast as the models that listen can take it."""

    _LIVE = ("on_failed", "realtime")
    _FIXED = ("sample_rate", "max_backlog", "path", "loop")
    _can_wait = True
    _owed = 0.0  # These are samples whose time has come.
    _has_waited = False

    def awake(self) -> None:
        super().awake()
        if self.path is None:
            raise InputError("An AudioSource needs a path.")
        blocks, ahead = self._blocks, max(1.0, self.max_backlog) * self.sample_rate
        path = Path(self.path).absolute()
        self._run(decode(path, int(self.sample_rate), bool(self.loop), blocks.put, lambda: len(blocks) >= ahead))

    def _due(self) -> Samples:
        room = min((listener.room for listener in listeners_of(self)), default=None)
        if not self.realtime:
            return self._blocks.take(room or 0)
        if self._blocks.put_count:  # Its time runs from when the first samples are there.
            self._owed += self.time.delta * self.sample_rate
        if room is not None and room < self._owed:
            self._owed = room
            if not self._has_waited and len(self._blocks) > room:
                self._has_waited = True
                _log.warning(
                    "A model is %g s behind %r, so the file waits for it. Give the model a larger budget or hop.",
                    self.max_backlog,
                    str(self.path),
                )
        samples = self._blocks.take(int(self._owed + 1e-6))
        self._owed -= len(samples)
        return samples


class MicrophoneSource(_SoundSource):
    """The sound from a microphone, for models and scripts. Disabling it lets go of the device."""

    device: int | str | None = None
    """The microphone's number, or the system's name for it. None leaves the choice to the system."""

    _FIXED = ("sample_rate", "max_backlog", "device")

    def on_enable(self) -> None:
        self._blocks, self._is_spent = _Blocks(), False
        self._run(record(self.device, int(self.sample_rate), self._blocks.put))

    def on_disable(self) -> None:
        super().on_disable()
        if self._feed is not None:
            self._feed.close()

    def _check(self, name: str, value: object) -> None:
        check_setting(type(self).__name__, name, value, "microphone" if name == "device" else None)

    def _due(self) -> Samples:
        return self._blocks.take(len(self._blocks))

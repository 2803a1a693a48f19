"""The components that play sound."""

import os
from collections.abc import Callable
from typing import Any

from framefit.engine.audio.clips import Clip, find_clip
from framefit.engine.audio.mixer import Voice, shared_mixer
from framefit.engine.core.checks import checked_between
from framefit.engine.core.component import Component
from framefit.engine.core.lifecycle import state_of
from framefit.engine.sources.settings import check_setting
from framefit.inference import InputError, StateError

_LEAST = {"volume": 0, "pan": -1}


class _Player(Component):
    """Disabling it pauses its sound, and destroying it stops it."""

    path: str | os.PathLike[str] | None = None
    """A file in WAV, AIFF, Ogg Vorbis, Opus, FLAC or MP3."""
    volume: float = 1.0
    """How loud it is, from 0 to 1. It can change while the sound plays."""
    loop: bool = False
    """Whether the sound repeats until it is stopped."""
    auto_play: bool = False
    """Whether it starts to play in its first frame."""
    on_failed: Callable[[Exception], object] | None = None
    """A function that is called with the error if the file cannot be decoded. Without one, the error is raised."""

    _IS_STREAMED = False
    _clip: Clip | None = None
    _is_reported = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _LEAST:
            value = checked_between(f"{type(self).__name__}.{name}", value, _LEAST[name], 1)
        elif name in ("path", "loop", "on_failed"):
            check_setting(type(self).__name__, name, value)
        if name == "path" and self._clip is not None:
            self._load(value)
        super().__setattr__(name, value)

    @property
    def is_playing(self) -> bool:
        """Whether a sound has started and not yet ended. It stays true while the component is paused."""
        return self._clip is not None and not all(voice.is_over for voice in self._voices)

    def stop(self) -> None:
        """End whatever it is playing. To pause instead, disable the component."""
        if self._clip is not None:
            for voice in self._voices:
                voice.is_over = True
            shared_mixer().wake()

    def awake(self) -> None:
        self._voices: dict[Voice, tuple[float, float]] = {}  # Each has the volume and the pan that `play` was given.
        self._load(self.path)

    def start(self) -> None:
        if self.auto_play:
            self._play(1, 0)

    def late_update(self) -> None:
        for voice, given in list(self._voices.items()):
            if voice.is_over:
                del self._voices[voice]
            elif (gains := self._gains(*given)) != voice.gains:
                voice.gains = gains
                shared_mixer().wake()
        if self._clip is not None and self._clip.error is not None and not self._is_reported:
            self._is_reported = True
            if self.on_failed is None:
                raise self._clip.error
            state_of(self).call_back(self.on_failed, self._clip.error)

    def on_enable(self) -> None:
        self._pause(False)

    def on_disable(self) -> None:
        self._pause(True)

    def on_destroy(self) -> None:
        self.stop()

    def _load(self, path: str | os.PathLike[str] | None) -> None:
        if path is None:
            raise InputError(f"{type(self).__name__} needs a path.")
        self._clip, self._is_reported = find_clip(path, self._IS_STREAMED), False
        shared_mixer().add(self._clip)

    def _play(self, volume: float, pan: float) -> None:
        state_of(self).loop.check_open()
        if self._clip is None or not self.is_active:
            raise StateError(f"This {type(self).__name__} is disabled or destroyed, so it cannot play.")
        if self.loop:
            self.stop()
        voice = Voice(self._clip, bool(self.loop), self._gains(volume, pan))
        self._voices[voice] = (volume, pan)
        shared_mixer().add(voice)

    def _pause(self, is_paused: bool) -> None:
        for voice in self._voices:
            voice.is_paused = is_paused
        shared_mixer().wake()

    def _gains(self, volume: float, pan: float) -> tuple[float, float]:
        volume *= self.volume * self.app.volume
        return volume * min(1, 1 - pan), volume * min(1, 1 + pan)


class SoundEffect(_Player):
    """A short sound, which is held in memory. It can play over itself."""

    pan: float = 0.0
    """Which side it comes from. The left is -1, the middle is 0, and the right is 1."""

    def play(self, volume: float = 1.0, pan: float = 0.0) -> None:
        """Play the sound. For this one playing, `volume` multiplies the component's own, and `pan` adds to its own."""
        self._play(checked_between("The volume of play", volume, 0, 1), checked_between("The pan of play", pan, -1, 1))

    def _gains(self, volume: float, pan: float) -> tuple[float, float]:
        return super()._gains(volume, min(max(self.pan + pan, -1), 1))


class Music(_Player):
    """A long sound, which is read as it plays. Starting one stops any other."""

    loop: bool = True
    auto_play: bool = True

    _IS_STREAMED = True

    def play(self) -> None:
        """Play it from its start."""
        self._play(1, 0)

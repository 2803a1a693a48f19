"""pygame's mixer, on a thread of its own.

Opening the device, decoding a file and any call that meets either can take many frames. So the frame only says what it
wants to hear, as voices, and the thread makes it so.
"""

import atexit
import importlib
import logging
import sys
import threading
from collections import deque
from dataclasses import dataclass
from functools import cache
from typing import Any

from framefit.engine.audio.clips import Clip
from framefit.engine.core.sdl import INIT_AUDIO, library, sdl_error, start_subsystem
from framefit.inference import InputError

_log = logging.getLogger("framefit")

CHANNELS = 32
_RATE, _CHUNK = 48_000, 512  # A chunk of this many samples is 11 ms.
_INT16 = 0x8010 if sys.byteorder == "little" else 0x9010  # This is from SDL_audio.h.
_POLL_SECONDS = 0.02
_SECONDS_TO_STOP = 2


@dataclass(eq=False)
class Voice:
    """One playing of a clip. After a change, call `Mixer.wake`."""

    clip: Clip
    loop: bool
    gains: tuple[float, float]  # Left and right.
    is_paused: bool = False
    is_over: bool = False  # The frame sets it to stop the voice, and the thread sets it when the voice ends.


class Mixer:
    def __init__(self) -> None:
        self._library = library("pygame.mixer", "SDL2_mixer")
        self._pygame: Any = importlib.import_module("pygame")
        self._requests: deque[Clip | Voice] = deque()
        self._woken = threading.Event()
        self._is_closed = False
        self._free: list[Any] = []  # These are pygame's channels. Only the thread uses them, and `_playing`.
        self._playing: dict[Voice, Any] = {}
        self._thread = threading.Thread(
            target=self._run, args=(start_subsystem(INIT_AUDIO),), name="framefit sound", daemon=True
        )
        self._thread.start()
        atexit.register(self._close)

    def add(self, request: Clip | Voice) -> None:
        """Load a clip, or start a voice."""
        self._requests.append(request)
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    def _close(self) -> None:
        """pygame closes the device after this, and the thread must not be using it then."""
        self._is_closed = True
        self.wake()
        self._thread.join(_SECONDS_TO_STOP)

    def _run(self, problem: str | None) -> None:
        if problem := problem or self._open():
            _log.warning("There is no sound, because no sound device can be opened: %s.", problem)
        while not self._is_closed:
            self._woken.wait(_POLL_SECONDS if self._playing else None)
            self._woken.clear()
            if not (problem or self._pygame.mixer.get_init()):
                _log.warning("There is no more sound, because %s.", problem := "pygame's mixer has been closed")
            if problem:
                for voice in self._playing:
                    voice.is_over = True
                self._playing.clear()
            for voice in list(self._playing):
                self._follow(voice)
            while self._requests and not self._is_closed:
                request = self._requests.popleft()
                if not problem:
                    self._serve(request)
                if isinstance(request, Voice) and request not in self._playing:
                    request.is_over = True

    def _open(self) -> str | None:
        # `pygame.mixer.init` holds the GIL while the device opens, and opens nothing if a microphone came first.
        mixer = self._pygame.mixer
        if not mixer.get_init() and self._library.Mix_OpenAudioDevice(_RATE, _INT16, 2, _CHUNK, None, 0):
            return sdl_error()
        mixer.init()
        first = mixer.get_num_channels()  # Those are left to a program that uses the mixer itself.
        mixer.set_num_channels(first + CHANNELS)
        self._free = [mixer.Channel(first + index) for index in range(CHANNELS)]
        return None

    def _serve(self, request: Clip | Voice) -> None:
        clip = request.clip if isinstance(request, Voice) else request
        if clip.error is not None:
            return
        try:
            if not clip.is_streamed and clip.sound is None:
                clip.sound = self._pygame.mixer.Sound(str(clip.path))
                if not clip.sound.get_length():
                    raise ValueError("it has no sound in it")
            if isinstance(request, Voice) and not request.is_over:
                (self._start_music if clip.is_streamed else self._start_effect)(request)
                self._follow(request)
        except (self._pygame.error, OSError, ValueError, MemoryError) as error:
            clip.error = InputError(f"{clip.path} cannot be played, and may be damaged: {str(error).rstrip('.')}.")

    def _start_music(self, voice: Voice) -> None:
        for other in [each for each in self._playing if each.clip.is_streamed]:
            self._end(other)
        music = self._pygame.mixer.music
        music.load(str(voice.clip.path), voice.clip.format)
        music.set_volume(voice.gains[0])
        music.play(-1 if voice.loop else 0)
        self._playing[voice] = music

    def _start_effect(self, voice: Voice) -> None:
        if not self._free:  # The oldest gives way, but a loop only if there are nothing but loops.
            effects = (each for each in self._playing if not each.clip.is_streamed)
            self._end(min(effects, key=lambda each: each.loop))
        self._playing[voice] = channel = self._free.pop()
        channel.set_volume(*voice.gains)
        channel.play(voice.clip.sound, -1 if voice.loop else 0)

    def _follow(self, voice: Voice) -> None:
        player, is_paused = self._playing[voice], voice.is_paused
        if not voice.is_over:
            player.set_volume(*voice.gains[: 1 if voice.clip.is_streamed else 2])
            (player.pause if is_paused else player.unpause)()
        if voice.is_over or not (is_paused or player.get_busy()):
            self._end(voice)

    def _end(self, voice: Voice) -> None:
        player, voice.is_over = self._playing.pop(voice), True
        player.stop()
        if voice.clip.is_streamed:
            player.unload()  # That lets go of the file.
        else:
            self._free.append(player)


@cache
def shared_mixer() -> Mixer:
    """A process has one, which starts with its first sound."""
    return Mixer()

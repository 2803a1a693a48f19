"""Sound files: the checks that need no device, and one decoded copy of each."""

import os
import re
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from framefit.engine.rendering.files import check_file
from framefit.engine.sources.files import Warner
from framefit.inference import InputError

_LARGEST_EFFECT = 16 * 2**20  # In bytes of the file. Decoded, it may be ten times that.
# How each format starts, under SDL's name for it. The content decides, since a file's extension may be wrong.
_FORMATS = {
    "wav": rb"RIFF....WAVE|FORM....AIF[FC]",
    "opus": rb"OggS.{24}OpusHead",
    "ogg": rb"OggS.{24}\x01vorbis",
    "flac": rb"fLaC",
    "mp3": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
}


@dataclass(eq=False)
class Clip:
    path: Path
    format: str
    stamp: tuple[int, int]  # The file's size, and when it was changed.
    is_streamed: bool
    sound: Any = None  # The mixer's thread sets this, or the error.
    error: InputError | None = None


_clips: WeakValueDictionary[tuple[Path, bool], Clip] = WeakValueDictionary()
_latest: deque[Clip] = deque(maxlen=16)  # These outlast their components, so each new bullet need not decode its own.


def find_clip(given: str | os.PathLike[str], is_streamed: bool) -> Clip:
    """It reads only the start of the file."""
    check_file(path := Path(given).absolute())
    status = path.stat()
    stamp = (status.st_size, status.st_mtime_ns)
    if (known := _clips.get((path, is_streamed))) is not None and known.stamp == stamp:
        return known
    with path.open("rb") as file:
        head = file.read(64)
    kind = next((name for name, start in _FORMATS.items() if re.match(start, head, re.DOTALL)), None)
    if kind is None:
        raise InputError(f"{path} is not a WAV, AIFF, Ogg Vorbis, Opus, FLAC or MP3 file. Convert it to one of those.")
    if not is_streamed and status.st_size > _LARGEST_EFFECT:
        raise InputError(f"{path} is over {_LARGEST_EFFECT >> 20} MiB, the limit of a SoundEffect. Play it as Music.")
    # A program that writes to a pipe cannot know the length, and gives one of 2 GiB or more.
    if head.startswith(b"RIFF") and status.st_size < int.from_bytes(head[4:8], "little") < 2**31 - 2**16:
        Warner(path)("is cut short. What it has will be played.")
    _clips[path, is_streamed] = clip = Clip(path, kind, stamp, is_streamed)
    _latest.append(clip)
    return clip

"""Playing a video file or an animated picture, round and round."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from framefit.engine.rendering.files import check_file
from framefit.engine.rendering.textures import Pixels
from framefit.engine.sources.feed import Controls, Frame, Frames
from framefit.engine.sources.files import Warner
from framefit.engine.sources.pictures import is_animation, is_picture, read_animation, read_picture
from framefit.engine.sources.timestamps import Timestamps
from framefit.inference import InputError

_SHORTEST_LAP = 0.04  # Seconds.
_MOST_SKIPPED = 7  # Late frames in a row, so that a video which cannot keep up still moves.


class _Shot(NamedTuple):
    """A frame that has been decoded, and is converted only if it is to be shown."""

    seconds: float  # From the start of the file.
    period: float
    pixels: Callable[[], Pixels]


def import_av(purpose: str) -> ModuleType:
    try:
        import av
    except ImportError:
        raise InputError(f"{purpose} needs PyAV. Install it with: pip install av") from None
    return av


def video_frames(path: Path, controls: Controls, max_side: int, warn: Warner) -> Frames:
    """Each frame is due at its own time, so a varying frame rate keeps its pace."""
    check_file(path)
    if is_animation(path):
        reel: _Animation | _Video = _Animation(path, max_side, warn)
    elif is_picture(path):  # FFmpeg would show one tile of some, and ignore the tags of others.
        yield Frame(0, read_picture(path, max_side), is_last=True)
        return
    else:
        reel = _Video(path, max_side, warn)
    start, skipped = 0.0, _MOST_SKIPPED
    while True:
        with closing(reel.shots()) as shots:
            for shot, following in pairwise(chain(shots, [None])):
                assert shot is not None
                if following is None:
                    yield Frame(start + shot.seconds, shot.pixels(), is_last=True, is_cut=reel.is_cut)
                    start += max(shot.seconds + shot.period, _SHORTEST_LAP)
                elif start + following.seconds <= controls.seconds and skipped < _MOST_SKIPPED:
                    skipped += 1
                else:
                    skipped = 0
                    yield Frame(start + shot.seconds, shot.pixels())
        if not controls.loop:
            return
        if reel.is_cut:
            warn("is cut short, so it loops over the part that is there.")
        check_file(path)


class _Animation:
    def __init__(self, path: Path, max_side: int, warn: Warner) -> None:
        self.is_cut = False
        self._read = partial(read_animation, path, max_side, warn)

    def shots(self) -> Generator[_Shot]:
        seconds = 0.0
        try:
            for pixels, period in self._read():
                yield _Shot(seconds, period, partial(np.asarray, pixels))
                seconds += period
        except InputError:
            if not seconds:
                raise
            self.is_cut = True  # Each frame is drawn over the one before, so nothing after a bad one can be had.


class _Video:
    def __init__(self, path: Path, max_side: int, warn: Warner) -> None:
        import_av(f"Playing {path.name}")
        from framefit.engine.sources.conversion import FrameConverter

        self.is_cut = False
        self._path, self._warn, self._converter = path, warn, FrameConverter(path, max_side, warn)

    def shots(self) -> Generator[_Shot]:
        from framefit.engine.sources.decoding import Decoder

        decoder, stamps = Decoder(self._path, self._warn), Timestamps()
        with closing(decoder.frames()) as frames:
            for each, following in pairwise(chain(frames, [None])):
                assert each is not None
                next_stamp = None if following is None else following.stamp
                seconds = stamps.place(each.stamp, each.period, next_stamp, decoder.stamps_can_jump)
                yield _Shot(
                    seconds, each.period, partial(self._converter.pixels, each.frame, each.pixel_aspect, each.crop)
                )
        self.is_cut = decoder.is_cut

"""Frames on their way from a decoding thread to the main one."""

import atexit
import math
import threading
import time
from collections import deque
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

import numpy as np

from framefit.engine.rendering.textures import Pixels

_FRAMES_AHEAD = 4
_SECONDS_TO_STOP = 0.5  # A camera that has hung must not hang the app.
AT_ONCE = -math.inf
POLL_SECONDS = 0.004


class Frame(NamedTuple):
    seconds: float  # When it is due. A live frame is due `AT_ONCE`, and replaces any that has not been shown.
    pixels: Pixels  # RGBA.
    is_last: bool = False  # Of a file, which may then loop.
    is_cut: bool = False  # The file should have gone on after this last frame.


@dataclass
class Controls:
    """What a decoding thread follows as it goes. It has no hold on the source, which can go while the thread lasts."""

    seconds: float = 0.0  # How far a video has played.
    loop: bool = False
    mirror: bool = False


# None means that no frame is ready, and that the next is to be asked for in `POLL_SECONDS`.
Frames = Generator[Frame | None, None, None]


class Feed:
    def __init__(self) -> None:
        self.error: Exception | None = None
        self._frames: deque[Frame] = deque()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._is_decoding = self._is_closed = False
        self._stopped_by = math.inf

    @property
    def is_empty(self) -> bool:
        return not self._frames

    @property
    def is_spent(self) -> bool:
        with self._changed:
            return self._is_closed or not (self._is_decoding or self._frames)

    def decode(self, frames: Frames) -> None:
        self._is_decoding = True
        self._thread = threading.Thread(target=self._run, args=(frames,), name="framefit source", daemon=True)
        _decoding.add(self)
        self._thread.start()

    def put(self, frame: Frame) -> None:
        """It keeps the pixels, and puts them in the order that GL wants, so the main thread only has to upload them."""
        words = frame.pixels.view(np.uint32)[::-1, :, 0]  # Whole pixels turn and mirror several times quicker.
        frame = frame._replace(pixels=np.ascontiguousarray(words)[::-1, :, None].view(np.uint8))
        with self._changed:
            if frame.seconds == AT_ONCE:
                self._frames.clear()
            self._changed.wait_for(lambda: len(self._frames) < _FRAMES_AHEAD or self._is_closed)
            if not self._is_closed:
                self._frames.append(frame)
            self._changed.notify_all()

    def take(self, seconds: float, stops_at_last: bool = False) -> Frame | None:
        """The latest frame that is due by then. Those before it are dropped."""
        with self._changed:
            frame = None
            while self._frames and self._frames[0].seconds <= seconds:
                frame = self._frames.popleft()
                if frame.is_last and stops_at_last:
                    break
            self._changed.notify_all()
            return frame

    def wait(self) -> None:
        """Until there is a frame, or none is coming."""
        with self._changed:
            self._changed.wait_for(lambda: self._frames or self._is_closed or not self._is_decoding)

    def close(self) -> None:
        """It never waits. The thread ends, and closes its file, when its next frame comes."""
        with self._changed:
            self._is_closed = True
            self._stopped_by = min(self._stopped_by, monotonic() + _SECONDS_TO_STOP)
            self._frames.clear()
            self._changed.notify_all()

    def wait_if_closed(self) -> None:
        if self._is_closed and self._thread not in (None, threading.current_thread()):
            assert self._thread is not None
            self._thread.join(max(0, self._stopped_by - monotonic()))

    def _run(self, frames: Frames) -> None:
        try:
            with closing(frames):
                for frame in frames:
                    if frame is None:
                        time.sleep(POLL_SECONDS)
                    else:
                        self.put(frame)
                    if self._is_closed:
                        break
        except Exception as error:
            self.error = error
        finally:
            with self._changed:
                self._is_decoding = False
                self._changed.notify_all()
            _decoding.discard(self)


_decoding: set[Feed] = set()


def wait_for_closed_feeds() -> None:
    """Until their threads have let go of their files and cameras, or have had long enough."""
    for feed in _decoding.copy():
        feed.wait_if_closed()


@atexit.register
def _close_all() -> None:
    """A decoder that is still at work when its library is unloaded can crash the process."""
    for feed in _decoding.copy():
        feed.close()
    wait_for_closed_feeds()

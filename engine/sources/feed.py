"""Frames on their way from a decoding thread to the main one."""

import math
import threading
import time
from collections import deque
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from framefit.engine.rendering.textures import Pixels

_FRAMES_AHEAD = 4
_SECONDS_TO_STOP = 1.0  # A camera that has hung must not hang the app.
AT_ONCE = -math.inf
POLL_SECONDS = 0.004


class Frame(NamedTuple):
    seconds: float  # When it is due. A live frame is due `AT_ONCE`, and replaces any that has not been shown.
    pixels: Pixels  # RGBA.


# None means that no frame is ready, and that the next is to be asked for in `POLL_SECONDS`.
Frames = Generator[Frame | None, None, None]


class Feed:
    def __init__(self) -> None:
        self.error: Exception | None = None
        self._frames: deque[Frame] = deque()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._is_decoding = self._is_closed = False

    @property
    def is_empty(self) -> bool:
        return not self._frames

    @property
    def is_spent(self) -> bool:
        with self._changed:
            return not (self._is_decoding or self._frames)

    def decode(self, frames: Frames) -> None:
        self._is_decoding = True
        self._thread = threading.Thread(target=self._run, args=(frames,), name="framefit source", daemon=True)
        self._thread.start()

    def put(self, frame: Frame) -> None:
        """It copies the pixels, into the order that GL wants, so that the main thread only has to upload them."""
        frame = Frame(frame.seconds, np.array(frame.pixels[::-1], order="C")[::-1])
        with self._changed:
            if frame.seconds == AT_ONCE:
                self._frames.clear()
            self._changed.wait_for(lambda: len(self._frames) < _FRAMES_AHEAD or self._is_closed)
            if not self._is_closed:
                self._frames.append(frame)
            self._changed.notify_all()

    def take(self, seconds: float) -> Pixels | None:
        """The latest frame that is due by then. Those before it are dropped."""
        with self._changed:
            pixels = None
            while self._frames and self._frames[0].seconds <= seconds:
                pixels = self._frames.popleft().pixels
            self._changed.notify_all()
            return pixels

    def wait(self) -> None:
        """Until there is a frame, or none is coming."""
        with self._changed:
            self._changed.wait_for(lambda: self._frames or not self._is_decoding)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._frames.clear()
            self._changed.notify_all()
        if self._thread is not None:
            self._thread.join(_SECONDS_TO_STOP)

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

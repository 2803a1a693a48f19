"""The components that keep a texture filled from a picture, a video, a camera or arrays."""

import math
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import moderngl
import numpy as np
from numpy.typing import ArrayLike

from framefit.engine.component import Component
from framefit.engine.rendering.textures import new_texture, texture_size, upload
from framefit.engine.sources.feed import AT_ONCE, Feed, Frame, Frames
from framefit.engine.sources.pictures import as_rgba, is_still_picture, read_picture
from framefit.engine.sources.video import camera_frames, video_frames
from framefit.inference.errors import InputError, StateError
from framefit.inference.textures.transform import check_choice


class TextureSource(Component):
    """The base of the sources. Each starts to decode, on a thread, when it is added, and reads its settings then.

    A failure calls `on_failed` with the error, or with no callback is raised as any script's would be.
    """

    on_failed: Callable[[Exception], object] | None = None

    _feed: Feed | None = None
    _texture: moderngl.Texture | None = None
    _seconds = 0.0
    _has_reported = False

    @property
    def is_ready(self) -> bool:
        """Whether the first frame is here. It never waits."""
        return self._texture is not None or not self._opened().is_empty

    @property
    def texture(self) -> moderngl.Texture:
        """Always the same RGBA texture. It waits for the first frame, and raises if that cannot be had."""
        feed = self._opened()
        if self._texture is None:
            feed.wait()
        self._show_what_is_due()
        if self._texture is None:
            raise feed.error or StateError(f"This {type(self).__name__} has had no frame.")
        return self._texture

    def awake(self) -> None:
        self._feed = Feed()

    def late_update(self) -> None:
        self._show_what_is_due()
        feed = self._opened()
        if feed.error is not None and feed.is_spent and not self._has_reported:
            self._has_reported = True
            if self.on_failed is None:
                raise feed.error
            self.on_failed(feed.error)

    def on_destroy(self) -> None:
        if self._feed is not None:
            self._feed.close()

    @property
    def _is_loading(self) -> bool:
        return not (self._opened().is_spent or self.is_ready)

    def _opened(self) -> Feed:
        if self._feed is None:
            raise StateError(f"This {type(self).__name__} is not in a scene yet. Add it with add_component first.")
        return self._feed

    def _show_what_is_due(self) -> None:
        if (pixels := self._opened().take(self._seconds)) is not None:
            if self._texture is None:
                self._texture = new_texture(self.app._gpu, (pixels.shape[1], pixels.shape[0]), "A frame")
            upload(self._texture, pixels)


class _DecodedSource(TextureSource):
    max_side: int | None = None  # A larger picture is shrunk to this. None is the most that the device takes.

    def awake(self) -> None:
        super().awake()
        if self.max_side is not None and self.max_side < 1:
            raise InputError(f"max_side is at least 1, not {self.max_side}.")
        largest = self.app.context.info["GL_MAX_TEXTURE_SIZE"]
        self._opened().decode(self._frames(min(self.max_side or largest, largest)))

    def _frames(self, max_side: int) -> Frames:
        raise NotImplementedError


class _FileSource(_DecodedSource):
    path: str | os.PathLike[str] | None = None

    def _file(self) -> Path:
        if self.path is None:
            raise InputError(f"A {type(self).__name__} needs a path.")
        return Path(self.path).absolute()


class PictureSource(_FileSource):
    """A picture file, upright and in sRGB."""

    def _frames(self, max_side: int) -> Frames:
        return (Frame(AT_ONCE, read_picture(path, max_side)) for path in [self._file()])


class VideoSource(_FileSource):
    """A video file, played by the scene's time, with no sound. Disable it to pause."""

    loop: bool = True
    speed: float = 1.0  # It can change at any time.

    @property
    def is_finished(self) -> bool:
        """Whether the last frame is showing."""
        return self._opened().is_spent

    def update(self) -> None:
        if not 0 <= self.speed < math.inf:
            raise InputError(f"A video's speed is 0 or more, not {self.speed}.")
        if self._texture is not None:
            self._seconds += self.time.delta * self.speed

    def _frames(self, max_side: int) -> Frames:
        return video_frames(self._file(), self.loop, max_side)


class WebcamSource(_DecodedSource):
    """The newest picture from a camera."""

    device: int | str = 0  # Its number, or the system's name for it.
    size: tuple[int, int] | None = None  # What to ask it for.
    mirror: bool = False

    def _frames(self, max_side: int) -> Frames:
        return camera_frames(self.device, self.size, self.mirror, max_side)


class ArraySource(TextureSource):
    """The newest of the arrays that it is given, by `push` or from `frames`. The top row comes first."""

    frames: Iterable[ArrayLike] | None = None  # Read on a thread, as fast as they come.
    channel_order: Literal["RGB", "BGR"] = "RGB"  # OpenCV gives BGR. A fourth channel is alpha.
    size: tuple[int, int] | None = None  # None takes the first frame's. With a size it starts black.

    def awake(self) -> None:
        super().awake()
        check_choice("channel_order", self.channel_order, "RGB", "BGR")
        if self.size is not None:
            self.size = texture_size(self.app._gpu, self.size, "A frame")
            self.push(np.zeros(self.size[::-1], np.uint8))
        if self.frames is not None:
            self._opened().decode(self._frame(array) for array in self.frames)

    def push(self, frame: ArrayLike) -> None:
        """From any thread. The array is copied."""
        self._opened().put(self._frame(frame))

    def _frame(self, array: ArrayLike) -> Frame:
        pixels = as_rgba(array, self.channel_order == "BGR")
        height, width = pixels.shape[:2]
        self.size = self.size or (width, height)
        if (width, height) != tuple(self.size):
            raise InputError(
                f"This source's frames are {self.size[0]}×{self.size[1]}, and this one is {width}×{height}."
            )
        return Frame(AT_ONCE, pixels)


def source_for(name: str | os.PathLike[str] | int, *, max_side: int | None = None) -> TextureSource:
    """The right source for what a user typed or dropped: a picture, a video, `camera`, `camera:1` or a number."""
    text = str(name)
    if (camera := re.fullmatch(r"(?i)camera(?::(.+))?|([0-9]+|/dev/video[0-9]+)", text)) and not Path(text).is_file():
        device = camera[1] or camera[2] or "0"
        return WebcamSource(device=int(device) if device.isdecimal() else device, max_side=max_side)
    kind: type[_FileSource] = PictureSource if is_still_picture(Path(text)) else VideoSource
    return kind(path=Path(text), max_side=max_side)

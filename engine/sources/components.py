"""The components that keep a texture filled from a picture, a video, a camera or arrays."""

import os
import re
import weakref
from collections.abc import Callable, Iterable
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import moderngl
import numpy as np
from numpy.typing import ArrayLike

from framefit.engine.core.lifecycle import state_of
from framefit.engine.rendering.textures import new_texture, texture_size, upload
from framefit.engine.sources.arrays import as_rgba
from framefit.engine.sources.cameras import camera_frames
from framefit.engine.sources.feed import AT_ONCE, Controls, Feed, Frame, Frames
from framefit.engine.sources.files import Warner, cut_short
from framefit.engine.sources.pictures import is_still_picture, read_picture
from framefit.engine.sources.threaded import ThreadedSource
from framefit.engine.sources.video import video_frames
from framefit.inference import InputError, StateError

_ROUNDING = 0.001  # Seconds. A frame whose stamp was rounded up must not wait a whole frame more.


class TextureSource(ThreadedSource):
    """The base of the components that keep a texture filled with a picture.

    Each starts to decode, on a thread, when it is added. Inputs that decide the texture, such as a path, cannot change
    after that.
    """

    _texture: moderngl.Texture | None = None
    _has_reported = False

    @property
    def is_ready(self) -> bool:
        """Whether the first frame has come. Asking never waits."""
        return self._texture is not None or not self._opened().is_empty

    @property
    def texture(self) -> moderngl.Texture:
        """Its RGBA texture, which is always the same object.

        Asking waits for the first frame, and raises an error if there can be none.
        """
        feed = self._opened()
        if self._texture is None:
            feed.wait()
        self._show_what_is_due()
        if self._texture is None:
            ending = "was destroyed before its first frame" if self.is_destroyed else "has had no frame"
            raise feed.error or StateError(f"This {type(self).__name__} {ending}.")
        return self._texture

    def awake(self) -> None:
        self._feed = Feed()
        super().awake()
        self._begin()
        self._has_started = True

    def late_update(self) -> None:
        self._show_what_is_due()
        if not self._has_reported and (error := self._failure()) is not None:
            self._has_reported = True
            self._report(error)

    def _opened(self) -> Feed:
        if self._feed is None:
            raise StateError(f"This {type(self).__name__} is not in a scene yet. Add it with add_component first.")
        return self._feed

    def _begin(self) -> None:
        """Start to decode."""

    def _failure(self) -> Exception | None:
        """It comes after the frames that were decoded before it."""
        return self._opened().error if self._opened().is_spent else None

    def _due_frame(self) -> Frame | None:
        return self._opened().take(0)

    def _show_what_is_due(self) -> None:
        if (frame := self._due_frame()) is not None:
            size = frame.pixels.shape[1], frame.pixels.shape[0]
            if self._texture is None:
                self._texture = new_texture(state_of(self).loop.gpu, size, "A frame")
            if size != self._texture.size:
                raise StateError(f"The file of this {type(self).__name__} has been replaced by one of another size.")
            upload(self._texture, frame.pixels)


feed_of = TextureSource._opened  # noqa: SLF001  Scene files and the command line wait for first frames.


def is_loading(source: TextureSource) -> bool:
    return not (feed_of(source).is_spent or source.is_ready)


class _DecodedSource(TextureSource):
    max_side: int | None = None
    """A picture with a longer side is shrunk to this many pixels. None means the most that the device takes."""

    def _begin(self) -> None:
        largest = self.app.context.info["GL_MAX_TEXTURE_SIZE"]
        self._opened().decode(self._frames(int(min(self.max_side or largest, largest))))

    def _frames(self, max_side: int) -> Frames:
        raise NotImplementedError


class _FileSource(_DecodedSource):
    path: str | os.PathLike[str] | None = None
    """The file to show."""

    _FIXED = ("max_side", "path")
    _found: Path | None = None

    def _file(self) -> Path:
        if self.path is None:
            raise InputError(f"A {type(self).__name__} needs a path.")
        self._found = self._found or Path(self.path).absolute()  # The working folder may change later.
        return self._found


class PictureSource(_FileSource):
    """Shows a picture file as a texture, turned upright and converted to sRGB."""

    def _frames(self, max_side: int) -> Frames:
        return (Frame(AT_ONCE, read_picture(path, max_side)) for path in [self._file()])


class VideoSource(_FileSource):
    """Plays a video or an animated picture into a texture, by the scene's time and with no sound.

    Disable it to pause. A video needs the `video` extra.
    """

    loop: bool = True
    """Whether it starts again at its end."""
    speed: float = 1.0
    """How fast it plays, where 1 is its own speed."""

    _LIVE = ("on_failed", "loop", "speed")
    _controls: Controls | None = None
    _warn: Warner | None = None
    _is_playing = False  # A frame of this feed has been shown, so its time runs.
    _is_on_last = _is_cut = False
    _may_have_ended = False  # `loop` has been off, so the feed may not go round again.

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "loop" and self._controls is not None:
            self._controls.loop = bool(value)
            self._may_have_ended |= not value

    @property
    def is_finished(self) -> bool:
        """Whether the last frame is showing, and no other is to come."""
        if self.loop:
            return self._opened().is_spent and not self._must_replay()
        return self._opened().is_spent or self._is_on_last

    def update(self) -> None:
        if self._must_replay():
            self._feed, self._has_reported = Feed(), False
            self._begin()
        elif self._is_playing and self._controls is not None:
            self._controls.seconds += self.time.delta * self.speed

    def _must_replay(self) -> bool:
        return bool(self.loop) and self._may_have_ended and self._is_on_last and self._opened().is_spent

    def _frames(self, max_side: int) -> Frames:
        self._controls, self._warn = Controls(loop=bool(self.loop)), self._warn or Warner(self._file())
        self._may_have_ended, self._is_playing, self._is_on_last = not self.loop, False, False
        return video_frames(self._file(), self._controls, max_side, self._warn)

    def _due_frame(self) -> Frame | None:
        feed = self._opened()
        if self._controls is None:
            return None
        due = self._controls.seconds + _ROUNDING
        frame = None if self._is_on_last and not self.loop else feed.take(due, not self.loop)
        if frame is not None:
            self._is_playing, self._is_on_last, self._is_cut = True, frame.is_last, frame.is_cut
        if self._is_on_last and not self.loop:
            feed.close()
        return frame

    def _failure(self) -> Exception | None:
        if self._is_on_last and not self.loop:
            return cut_short(self._file()) if self._is_cut else None
        return super()._failure()


class WebcamSource(_DecodedSource):
    """Keeps the newest picture from a camera in a texture. It needs the `video` extra."""

    device: int | str = 0
    """The camera's number from 0, or the system's name for it."""
    size: tuple[int, int] | None = None
    """The (width, height) to ask the camera for. None leaves the choice to the camera."""
    mirror: bool = False
    """Whether left and right are swapped, as in a mirror."""

    _LIVE = ("on_failed", "mirror")
    _FIXED = ("max_side", "device", "size")
    _controls: Controls | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "mirror" and self._controls is not None:
            self._controls.mirror = bool(value)

    def _frames(self, max_side: int) -> Frames:
        self._controls = Controls(mirror=bool(self.mirror))
        device = int(self.device) if isinstance(self.device, Integral | int) else os.fspath(self.device)
        return camera_frames(device, self.size, self._controls, max_side)


class ArraySource(TextureSource):
    """Keeps the newest array from `push` or `frames` in a texture. An array's first row is the top."""

    frames: Iterable[ArrayLike] | None = None
    """Arrays to show. They are read on a thread, as fast as they come."""
    channel_order: Literal["RGB", "BGR"] = "RGB"
    """The order of the arrays' colours. OpenCV gives "BGR". A fourth channel is alpha."""
    size: tuple[int, int] | None = None
    """The (width, height) of every frame. With a size it starts black, and None takes that of the first frame."""

    _LIVE = ("on_failed", "channel_order")
    _FIXED = ("frames", "size")

    def __setattr__(self, name: str, value: Any) -> None:
        is_first_size = name == "size" and self._has_started and self.size is None and value is not None
        super().__setattr__(name, texture_size(state_of(self).loop.gpu, value, "A frame") if is_first_size else value)
        if is_first_size:
            self._start_black()

    def push(self, frame: ArrayLike) -> None:
        """Show a copy of an array of (height, width, channels). You can call this from any thread."""
        self._opened().put(self._frame(frame))

    def _is_fixed(self, name: str) -> bool:
        return name == "frames" or (name == "size" and self.size is not None)

    def _begin(self) -> None:
        if self.size is not None:
            self.size = texture_size(state_of(self).loop.gpu, self.size, "A frame")
            self._start_black()
        if self.frames is not None:
            self._opened().decode(_read_arrays(self.frames, weakref.WeakMethod(self._frame)))

    def _start_black(self) -> None:
        assert self.size is not None
        self.push(np.zeros(self.size[::-1], np.uint8))

    def _frame(self, array: ArrayLike) -> Frame:
        pixels = as_rgba(array, self.channel_order == "BGR")
        height, width = pixels.shape[:2]
        if self.size is None:
            vars(self)["size"] = width, height
        elif (width, height) != self.size:
            raise InputError(
                f"This source's frames are {self.size[0]}×{self.size[1]}, and this one is {width}×{height}."
            )
        return Frame(AT_ONCE, pixels)


def _read_arrays(arrays: Iterable[ArrayLike], converter: Callable[[], Callable[[ArrayLike], Frame] | None]) -> Frames:
    """While it waits for an array, perhaps for ever, it must not keep its source and that source's texture alive."""
    for array in arrays:
        if (convert := converter()) is None:
            return
        frame = convert(array)
        del convert
        yield frame


def source_for(name: str | os.PathLike[str] | int, *, max_side: int | None = None) -> TextureSource:
    """Make the right source for what a user typed or dropped.

    `name` is the path of a picture or a video, "camera", "camera:1", or a camera's number.
    """
    if not isinstance(name, str | os.PathLike | Integral | int):
        raise InputError(f"source_for takes a path, 'camera' or a camera's number, not {name!r:.80}.")
    text = os.fspath(name) if isinstance(name, os.PathLike) else str(name)
    if (camera := re.fullmatch(r"(?i)camera(?::(.+))?|([0-9]+|/dev/video[0-9]+)", text)) and not Path(text).is_file():
        device = camera[1] or camera[2] or "0"
        return WebcamSource(device=int(device) if device.isdecimal() else device, max_side=max_side)
    kind: type[_FileSource] = PictureSource if is_still_picture(Path(text)) else VideoSource
    return kind(path=Path(text), max_side=max_side)

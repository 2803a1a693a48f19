"""Sending frames to a virtual camera, so that another program can use them in a call."""

import math
import threading
from collections import deque
from numbers import Integral
from typing import Any, ClassVar

import moderngl
import numpy as np

from framefit.engine.core import rules
from framefit.engine.core.lifecycle import state_of
from framefit.engine.rendering.capture import FrameReader, as_rgb
from framefit.engine.rendering.draw import set_target
from framefit.engine.rendering.target import RenderTarget
from framefit.engine.rendering.textures import TextureLike, current_texture
from framefit.engine.vision import settings
from framefit.engine.vision.failures import Fallible
from framefit.inference import DeviceError, StateError
from framefit.inference.embedding import Array, Reading

_MOST_UNDER_WAY = 3  # Readbacks. A GPU that is further behind than this has frames left out.
_SECONDS_TO_STOP = 0.5
_FIXED = ("size", "fps", "device", "backend")
_INSTALL = 'In your clone of framefit, run: pip install ".[virtual-camera]"'
_ADVICE = "It needs OBS Studio on Windows and macOS, and the v4l2loopback module on Linux."


def _is_size(value: Any) -> bool:
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    return value is None or (
        is_pair and all(isinstance(side, Integral) and int(side) > 0 and side % 2 == 0 for side in value)
    )


class VirtualCamera(Fallible):
    """Sends the frame to other programs as a webcam's picture, without ever waiting for the GPU.

    It sends the frame as the post effects leave it, without what `on_render` and the overlay draw. It needs the
    `virtual-camera` extra, and a device such as OBS Studio's or v4l2loopback's.
    """

    texture: TextureLike | None = None
    """A picture to send in place of the frame."""
    size: tuple[int, int] | None = None
    """The (width, height) to send, in even numbers. None takes the first picture's. Other shapes get black bars."""
    fps: float = 30
    """How many frames it sends in a second."""
    device: str | None = None
    """The system's name for the virtual camera. None takes the first that there is."""
    backend: str | None = None
    """The name of one of pyvirtualcam's backends. None leaves the choice to pyvirtualcam."""

    execution_order = 1_000_000  # It comes after the other post effects.
    _RULES: ClassVar[dict[str, rules.Rule]] = Fallible._RULES | {  # noqa: SLF001
        "texture": settings.PICTURE,
        "size": ("(width, height), each an even number of pixels", _is_size),
        "fps": rules.number(1, 1000),
        "device": settings.TEXT,
        "backend": settings.TEXT,
    }
    _sender: "_Sender | None" = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and self._sender is not None and value != getattr(self, name):
            raise StateError(f"VirtualCamera.{name} cannot change once it is sending. Destroy it, and add another.")
        super().__setattr__(name, value)

    @property
    def frames_sent(self) -> int:
        """How many frames it has sent."""
        return 0 if self._sender is None else self._sender.count

    def awake(self) -> None:
        self._reader = FrameReader(state_of(self).loop.gpu)
        self._under_way: deque[Reading] = deque()
        self._due = -math.inf

    def late_update(self) -> None:
        if (sender := self._sender) is None:
            return
        while self._under_way and self._under_way[0].done():
            sender.put(self._under_way.popleft().result())
        self._report_once(sender.error)

    def on_render_image(self, source: moderngl.Texture, destination: moderngl.Framebuffer) -> None:
        self.app.draw.image(source)
        picture, now = current_texture(source if self.texture is None else self.texture), self.time.unscaled_elapsed
        if picture is None or self._has_reported or len(self._under_way) >= _MOST_UNDER_WAY:
            return
        if now >= self._due - 0.25 / self.fps:  # An app at the camera's own rate must not lose frames to jitter.
            self._due = max(self._due, now - 0.5 / self.fps) + 1 / self.fps
            self._read(picture)
            destination.use()

    def on_destroy(self) -> None:
        self._under_way.clear()
        self._reader.free()
        if self._sender is not None:
            self._target.dispose()
            self._sender.close(wait=not self.app.is_running)

    def _read(self, picture: moderngl.Texture) -> None:
        if self._sender is None:
            width, height = self.size or (side + side % 2 for side in picture.size)
            self._target = RenderTarget((width, height))
            self._sender = _Sender(width, height, self.fps, device=self.device, backend=self.backend)
        framebuffer, size = self._target.framebuffer, self._target.size
        framebuffer.use()
        if picture.size != size:
            framebuffer.clear(0, 0, 0, 1)
        set_target(self.app.draw, size)
        try:
            self.app.draw.image(picture, fit="contain")
        finally:
            set_target(self.app.draw, self.app.size)
        self._under_way.append(self._reader.request(framebuffer, size))


class _Sender:
    """Opens the device and feeds it on a thread. A frame that has not been sent gives way to the next."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        self.error: Exception | None = None
        self.count = 0
        self._changed = threading.Condition()
        self._frame: Array | None = None
        self._is_closed = False
        self._thread = threading.Thread(None, self._run, "framefit virtual camera", arguments, keywords, daemon=True)
        self._thread.start()

    def put(self, texels: Array) -> None:
        with self._changed:
            self._frame = texels
            self._changed.notify()

    def close(self, wait: bool) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        if wait:
            self._thread.join(_SECONDS_TO_STOP)

    def _take(self) -> Array | None:
        with self._changed:
            self._changed.wait_for(lambda: self._frame is not None or self._is_closed)
            frame, self._frame = self._frame, None
            return None if self._is_closed else frame

    def _run(self, *arguments: Any, **keywords: Any) -> None:
        try:
            import pyvirtualcam
        except ImportError:
            self.error = DeviceError(f"A virtual camera needs pyvirtualcam. {_INSTALL}")
            return
        if keywords["backend"] not in (None, *(known := pyvirtualcam.camera.BACKENDS)):
            self.error = DeviceError(f"pyvirtualcam has no backend {keywords['backend']!r}. Here it has {list(known)}.")
            return
        try:
            with pyvirtualcam.Camera(*arguments, **keywords) as camera:
                while (texels := self._take()) is not None:
                    camera.send(np.ascontiguousarray(as_rgb(texels)))
                    self.count += 1
        except Exception as error:  # Each of its backends raises what it likes.
            self.error = DeviceError(
                f"The virtual camera failed: {str(error).rstrip('.')}. {_ADVICE * (not self.count)}"
            )

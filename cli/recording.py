"""`--record`: frames go from the GPU to an encoding thread, and the frame waits for neither."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np
from PIL import GifImagePlugin, Image, ImageChops, ImageOps, ImageStat

from framefit.engine import App
from framefit.engine.rendering.textures import Pixels
from framefit.engine.sources.video import import_av
from framefit.inference import InputError, Readback

_BYTES_IN_WAITING = 256 << 20  # Past this the frame does wait, rather than lose pictures or fill the memory.
_GIF_RATE = 30  # At most. Viewers slow down much quicker ones.
_UNCHANGED = 255  # A GIF's transparent colour, which lets the frame before show through.


class _Encoder(Protocol):
    def add(self, picture: Image.Image, tick: int) -> None: ...

    def finish(self, tick: int) -> None: ...


def check_recording(path: Path) -> None:
    if path.suffix.lower() == ".mp4":
        import_av("Recording an MP4")
    elif path.suffix.lower() != ".gif":
        raise InputError(f"{path} is not the name of a recording. End it with .gif or .mp4.")


class Recording:
    """Time is counted in ticks of the target frame rate. A late frame lasts several, so a stutter is recorded too."""

    def __init__(self, app: App, path: Path, file: BinaryIO) -> None:
        self._app, self._size, self._rate = app, app.size, max(1, round(app.fps or 60))
        is_gif = path.suffix.lower() == ".gif"
        self._encoder: _Encoder = _Gif(file, self._rate) if is_gif else _Mp4(file, self._rate, app.size)
        self._least_ticks = -(-self._rate // _GIF_RATE) if is_gif else 1
        self._thread = ThreadPoolExecutor(1, "framefit recording")
        self._reading: deque[tuple[Readback, int]] = deque()
        self._encoding: deque[Future[None]] = deque()
        self._tick = self._next_tick = 0
        self._wanted: Readback | None = app.capture_frame_async()

    def after_frame(self) -> None:
        self._tick += max(1, round(self._app.time.unscaled_delta * self._rate)) if self._tick else 1
        if self._wanted is not None:
            self._reading.append((self._wanted, self._tick - 1))
            self._next_tick = self._tick + self._least_ticks
        self._wanted = self._app.capture_frame_async() if self._tick + 1 >= self._next_tick else None
        self._hand_over(wait=False)

    def finish(self) -> None:
        with self._thread:
            self._hand_over(wait=True)
        if not self._tick:
            raise InputError("The run ended before there was a frame to record.")
        self._encoder.finish(max(self._tick, self._next_tick - 1))

    def _hand_over(self, wait: bool) -> None:
        while self._reading and (wait or self._reading[0][0].done()):
            readback, tick = self._reading.popleft()
            self._encoding.append(self._thread.submit(self._encode, readback.result(), tick))
        room = 0 if wait else _BYTES_IN_WAITING // (4 * self._size[0] * self._size[1])
        while self._encoding and (len(self._encoding) > room or self._encoding[0].done()):
            self._encoding.popleft().result()

    def _encode(self, pixels: Pixels, tick: int) -> None:
        picture = Image.fromarray(np.dstack([pixels[..., channel] for channel in range(3)]))  # The quickest copy.
        self._encoder.add(picture if picture.size == self._size else ImageOps.pad(picture, self._size), tick)


class _Mp4:
    def __init__(self, file: BinaryIO, rate: int, size: tuple[int, int]) -> None:
        self._av = import_av("Recording an MP4")
        self._container = self._av.open(file, "w", format="mp4")
        self._stream = self._container.add_stream(
            "h264", rate=rate, options={"preset": "veryfast", "crf": "20", "bf": "0"}
        )
        # The colour format that every player takes needs even sides.
        self._stream.width, self._stream.height = self._size = (size[0] + size[0] % 2, size[1] + size[1] % 2)
        self._stream.pix_fmt = "yuv420p"
        self._stream.codec_context.colorspace = 6  # BT.601, which the conversion from RGB uses.
        self._time_base = Fraction(1, rate)

    def add(self, picture: Image.Image, tick: int) -> None:
        spare = ((0, self._size[1] - picture.height), (0, self._size[0] - picture.width), (0, 0))
        frame = self._av.VideoFrame.from_ndarray(np.pad(np.asarray(picture), spare, "edge"), "rgb24")
        frame.pts, frame.time_base = tick, self._time_base
        self._container.mux(self._stream.encode(frame))

    def finish(self, tick: int) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()


class _Gif:
    """Written a frame at a time, since Pillow's `save` would hold them all. Only the pixels that change are stored."""

    def __init__(self, file: BinaryIO, rate: int) -> None:
        self._file, self._rate = file, rate
        self._palette: Image.Image | None = None
        self._palette_error = 0.0
        self._indices: Pixels | None = None
        self._waiting: tuple[Image.Image, int] | None = None  # A frame's length is known only when the next comes.

    def add(self, picture: Image.Image, tick: int) -> None:
        sample = picture.resize((160, 90), Image.Resampling.NEAREST)
        # The palette is kept while it serves, so that colours do not flicker.
        if self._palette is None or _error(sample, self._palette) > 1.5 * self._palette_error + 0.25:
            self._palette, self._indices = sample.quantize(_UNCHANGED, Image.Quantize.MAXCOVERAGE, kmeans=2), None
            self._palette_error = _error(sample, self._palette)
        frame = _mapped(picture, self._palette)
        before, self._indices = self._indices, np.asarray(frame)
        if before is not None:
            frame.paste(_UNCHANGED, mask=Image.fromarray(self._indices == before))
        frame.putpalette(bytes(self._palette.getpalette() or ()).ljust(3 * 256, b"\0"))
        self._file.writelines(
            self._data_until(tick) if self._waiting else GifImagePlugin.getheader(frame, info={"loop": 0})[0]
        )
        self._waiting = frame, tick

    def finish(self, tick: int) -> None:
        self._file.writelines([*self._data_until(tick), b";"])

    def _data_until(self, tick: int) -> Iterator[bytes]:
        if self._waiting is not None:
            frame, start = self._waiting
            hundredths = round(100 * tick / self._rate) - round(100 * start / self._rate)
            settings = {"transparency": _UNCHANGED, "disposal": 1, "include_color_table": True}
            parts = GifImagePlugin.getdata(frame, (0, 0), duration=10 * min(hundredths, 0xFFFF), **settings)
            yield from parts
            parts.clear()  # The list belongs to a class, which only a full garbage collection frees.


def _mapped(picture: Image.Image, palette: Image.Image) -> Image.Image:
    return picture.quantize(palette=palette, dither=Image.Dither.NONE)


def _error(sample: Image.Image, palette: Image.Image) -> float:
    return max(ImageStat.Stat(ImageChops.difference(sample, _mapped(sample, palette).convert("RGB"))).rms)

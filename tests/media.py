"""Writing videos by the standards' own formulas, and reading back what a source would show."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from framefit.engine.sources.feed import Controls
from framefit.engine.sources.files import Warner
from framefit.engine.sources.video import video_frames

MILLISECOND = Fraction(1, 1000)
WEIGHTS = {1: (0.2126, 0.0722), 5: (0.299, 0.114), 6: (0.299, 0.114), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
# From linear sRGB to other primaries. The first is in ITU-R BT.2087, and the second is Display P3.
GAMUTS = {
    9: np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]),
    12: np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]),
}
QUICK_AND_CLEAN = {
    "libx264": {"qp": "1", "preset": "veryfast"},
    # With its usual blocks, x265 encodes unwritten memory into a picture that is 32 pixels wide.
    "libx265": {"preset": "ultrafast", "x265-params": "qp=1:log-level=none:pools=none:frame-threads=1:ctu=16"},
    "libvpx-vp9": {"lossless": "1", "cpu-used": "8", "deadline": "realtime"},
    "libvpx": {"qmin": "0", "qmax": "1", "b": "20M", "auto-alt-ref": "0", "deadline": "realtime"},
    "mpeg4": {"qmin": "1", "qmax": "1", "bf": "2"},
    "mpeg2video": {"qmin": "1", "qmax": "1", "bf": "2"},
    "mjpeg": {"qmin": "1", "qmax": "1"},
}


def pq(nits):
    power = (nits / 10000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def signal_of(srgb, primaries=1, curve=1):
    """What a camera with these tags would record of colours from 0 to 1. HDR's white is 203 nits."""
    light = np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    light = light @ GAMUTS.get(primaries, np.eye(3)).T
    if curve == 16:
        return pq(203 * light)
    if curve == 18:
        scene = 0.203 * light * (0.203 * light @ (0.2627, 0.678, 0.0593))[..., None] ** (-0.2 / 1.2)
        upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        return np.where(scene <= 1 / 12, (3 * scene) ** 0.5, upper)
    return light if curve == 8 else np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def yuv_frame(signal, size, form="yuv420p", matrix=6, is_full=False):
    """A grid of colours stretched to a size, by the formulas of ITU-T H.273. A fourth channel is alpha."""
    (kr, kb), (r, g, b) = WEIGHTS[matrix], np.moveaxis(signal[..., :3], -1, 0)
    y = kr * r + (1 - kr - kb) * g + kb * b
    u, v = (b - y) / (2 - 2 * kb), (r - y) / (2 - 2 * kr)
    frame = av.VideoFrame(*size, form)
    bits = frame.format.components[0].bits
    top, step = 2**bits - 1, 2 ** (bits - 8)
    if is_full:
        codes = [top * y, 128 * step + top * u, 128 * step + top * v]
    else:
        codes = [step * (16 + 219 * y), step * (128 + 224 * u), step * (128 + 224 * v)]
    for plane, code in zip(frame.planes, [*codes, top * signal[..., -1]], strict=False):
        rows, columns = (np.arange(n) * m // n for n, m in zip((plane.height, plane.width), code.shape, strict=True))
        values = np.frombuffer(plane, "u1" if bits == 8 else "<u2").reshape(plane.height, -1)
        values[:, : plane.width] = np.rint(code).clip(0, top).astype(values.dtype)[rows][:, columns]
    return frame


def numbered(count, size=(32, 32), form="yuv420p"):
    """Grey frames whose brightness is ten times their number."""
    return [yuv_frame(np.full((1, 1, 3), n / 25.5), size, form, is_full="j" in form) for n in range(count)]


def write(path, frames, codec="libx264", times=None, muxer=None, options=None, prepare=None, **settings):
    """`times` are in milliseconds, and `settings` are the encoder's attributes."""
    with av.open(str(path), "w", options=muxer or {}) as file:
        stream = file.add_stream(codec, 25, options=QUICK_AND_CLEAN.get(codec, {}) | (options or {}))
        stream.width, stream.height, stream.pix_fmt = frames[0].width, frames[0].height, frames[0].format.name
        stream.codec_context.thread_count = 1
        if times is not None:
            stream.time_base = stream.codec_context.time_base = MILLISECOND
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        if prepare is not None:
            prepare(stream)
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base = (number, Fraction(1, 25)) if times is None else (times[number], MILLISECOND)
            for name in settings.keys() & {"colorspace", "color_range", "color_primaries", "color_trc"}:
                setattr(frame, name, settings[name])
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return Path(path)


def played(path, max_side=4096):
    """Every frame of one pass, with its time."""
    return list(video_frames(path, Controls(), max_side, Warner(path)))


def numbers(frames):
    return [round(frame.pixels[4, 4, 1] / 10) for frame in frames]


def centres(pixels, rows=2, columns=2):
    """The middle of each cell of a grid."""
    height, width = pixels.shape[:2]
    return pixels[(2 * np.arange(rows) + 1) * height // (2 * rows)][
        :, (2 * np.arange(columns) + 1) * width // (2 * columns)
    ].astype(int)


def add(app, component):
    return app.scene.create_object().add_component(component)

"""A decoded frame as a player shows it: cropped, with square pixels, upright, and in sRGB. It needs PyAV."""

import math
import struct
from functools import lru_cache
from typing import NamedTuple

import av
import av.filter
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from framefit.engine.rendering.textures import Pixels
from framefit.engine.sources import colors
from framefit.engine.sources.colors import BT709, BT2020, HLG, PQ, SRGB, UNTAGGED, ColorSpace, Floats
from framefit.engine.sources.containers import Crop
from framefit.engine.sources.files import Warner
from framefit.inference import InputError

_BT601 = 6
_MATRICES = (BT709, 4, 5, _BT601, 7, BT2020)  # Those that FFmpeg's scaler has.
_NO_MATRIX = (0, UNTAGGED, 3)
_MATRIX_NAMES = {8: "YCgCo", 10: "BT.2020 with constant luminance", 14: "ICtCp"}
_NO_CROP = Crop()
# A table of colours has 64 steps a side, and FFmpeg takes it as a square picture. It holds linear light, with room
# beyond black and white, since values that had been clipped or put on sRGB's steep curve would interpolate badly.
_STEPS, _TABLE_SIDE = 64, 512
_DARKEST, _BRIGHTEST = -1.0, 2.0


class _Input(NamedTuple):
    """All that a chain of filters is made for."""

    size: tuple[int, int]
    format: str
    matrix: int
    range: int
    space: ColorSpace
    scaled: tuple[int, int]
    crop: Crop


class FrameConverter:
    """Every frame comes out at the size of the first. One of another shape is fitted into that, between black bars."""

    def __init__(self, name: object, max_side: int, warn: Warner, is_camera: bool = False) -> None:
        self._name, self._max_side, self._warn, self._is_camera = name, max_side, warn, is_camera
        self._size: tuple[int, int] | None = None
        self._filters: _Filters | None = None

    def pixels(self, frame: av.VideoFrame, pixel_aspect: float, crop: Crop = _NO_CROP) -> Pixels:
        is_transposed, across, down = self._orientation(frame)
        shape = (frame.width - crop.left - crop.right) * pixel_aspect, frame.height - crop.top - crop.bottom
        width, height = self._fitted(*(shape[::-1] if is_transposed else shape))
        matrix = self._matrix(frame)
        primaries = BT2020 if frame.color_primaries == UNTAGGED and matrix == BT2020 else frame.color_primaries
        space = ColorSpace.tagged(primaries, frame.color_trc)
        scaled = (height, width) if is_transposed else (width, height)
        given = _Input((frame.width, frame.height), frame.format.name, matrix, frame.color_range, space, scaled, crop)
        try:
            if self._filters is None or self._filters.input != given:
                self._filters = _Filters(given, self._table(frame, space))
            pixels = self._filters.apply(frame)
        except av.FFmpegError as error:
            kind = f"{frame.width}×{frame.height} in {given.format}"
            raise InputError(f"{self._name} has frames of {kind}, which cannot be shown: {error.strerror}.") from None
        return self._between_bars((pixels.swapaxes(0, 1) if is_transposed else pixels)[::down, ::across])

    def _orientation(self, frame: av.VideoFrame) -> tuple[bool, int, int]:
        """Whether rows become columns, and then the steps across and down. ISO 14496-12 gives the matrix."""
        if (matrix := _side_data(frame, "DISPLAYMATRIX")) is None:
            return False, 1, 1
        a, b, _, c, d = struct.unpack_from("5i", matrix)  # The point (x, y) goes to (ax + cy, bx + dy).
        is_transposed = abs(b) > abs(a)
        if min(abs(a), abs(b)) > max(abs(a), abs(b)) * math.tan(math.radians(1)):
            self._warn("is tagged with a turn that is not a right angle, so it is shown at the nearest one.")
        across, down = (c, b) if is_transposed else (a, d)
        return is_transposed, -1 if across < 0 else 1, -1 if down < 0 else 1

    def _fitted(self, width: float, height: float) -> tuple[int, int]:
        if self._size is None:
            scale = min(1, self._max_side / max(width, height))
            self._size = max(1, round(width * scale)), max(1, round(height * scale))
        scale = min(self._size[0] / width, self._size[1] / height)
        fitted = max(1, round(width * scale)), max(1, round(height * scale))
        # Encoders round their sizes, and a shape that is all but the same should have no sliver of a bar.
        is_alike = all(side >= min(0.98 * whole, whole - 1) for side, whole in zip(fitted, self._size, strict=True))
        return self._size if is_alike or 1 in self._size else fitted

    def _between_bars(self, pixels: Pixels) -> Pixels:
        assert self._size is not None
        (width, height), (rows, columns) = self._size, pixels.shape[:2]
        if (columns, rows) == self._size:
            return pixels
        whole = np.zeros((height, width, 4), np.uint8)
        whole[..., 3] = 255
        whole[(height - rows) // 2 :, (width - columns) // 2 :][:rows, :columns] = pixels
        return whole

    def _matrix(self, frame: av.VideoFrame) -> int:
        """With no tag, players take high definition for BT.709. Cameras send BT.601 at any size."""
        if frame.format.is_rgb or frame.format.has_palette:
            return 0
        if frame.colorspace in _MATRICES:
            return frame.colorspace
        if frame.colorspace not in _NO_MATRIX:
            name = _MATRIX_NAMES.get(frame.colorspace, f"number {frame.colorspace}")
            raise InputError(f"{self._name} has a colour matrix that cannot be shown, {name}. Export it as BT.709.")
        if frame.color_primaries == BT2020 or frame.color_trc in (PQ, HLG):
            return BT2020
        return BT709 if (frame.width >= 1280 or frame.height > 576) and not self._is_camera else _BT601

    def _table(self, frame: av.VideoFrame, space: ColorSpace) -> NDArray[np.uint16] | None:
        """None where the colours are sRGB's already."""
        if frame.color_trc == UNTAGGED and _side_data(frame, "DOVI_METADATA") is not None:
            self._warn("is Dolby Vision with no HDR10 or HLG beneath it, so its colours are shown wrongly.")
        if space != SRGB:
            return _table_of_space(space, _peak_nits(frame))
        if (profile := _side_data(frame, "ICC_PROFILE")) is None:
            return None
        grid = Image.fromarray(np.rint(_grid() * 255).astype(np.uint8))
        shown = np.asarray(colors.through_profile(grid, profile, self._warn))[..., :3]
        is_srgb = np.abs(shown.astype(np.int16) - np.asarray(grid)).max() <= 2
        return None if is_srgb else _stored(colors.from_srgb(shown / 255))


class _Filters:
    """FFmpeg does the work on every pixel, on its own threads and without Python's lock."""

    def __init__(self, given: _Input, table: NDArray[np.uint16] | None) -> None:
        self.input, self._count = given, 0
        self._graph = graph = av.filter.Graph()
        (width, height), crop = given.size, given.crop
        tags = f"pix_fmt={given.format}:colorspace={given.matrix}:range={given.range}"
        chain = [graph.add("buffer", f"video_size={width}x{height}:time_base=1:{tags}")]
        if any(crop):
            kept = f"{width - crop.left - crop.right}:{height - crop.top - crop.bottom}"
            chain.append(graph.add("crop", f"{kept}:{crop.left}:{crop.top}:exact=1"))
        chain.append(graph.add("scale", "{}:{}:flags=bilinear".format(*given.scaled)))
        self._has_table = table is not None
        if table is None:
            chain += graph.add("format", "rgba"), graph.add("vflip")  # So the scaler writes rows in the order of GL.
        else:
            has_alpha = any(each.is_alpha for each in av.VideoFormat(given.format).components)
            chain += graph.add("format", "gbrap16le" if has_alpha else "gbrp16le"), graph.add("haldclut", "clut=first")
        self._source, self._sink = chain[0], graph.add("buffersink")
        graph.link_nodes(*chain, self._sink)
        if table is not None:
            feeder = graph.add("buffer", f"video_size={_TABLE_SIDE}x{_TABLE_SIDE}:time_base=1:pix_fmt=rgb48le")
            feeder.link_to(chain[-1], 0, 1)
            picture = av.VideoFrame.from_ndarray(table, "rgb48le")
            picture.pts = 0
            feeder.push(picture)
            feeder.push(None)

    def apply(self, frame: av.VideoFrame) -> Pixels:
        done = self.filtered(frame)
        if not self._has_table:
            return np.asarray(done.to_ndarray(), np.uint8)[::-1]
        pixels = np.full((done.height, done.width, 4), 255, np.uint8)[::-1]
        for channel, values in zip((*_channels_of_planes(), 3), _planes(done), strict=False):
            pixels[..., channel] = values >> 8 if channel == 3 else _shown_levels()[values]
        return pixels

    def filtered(self, frame: av.VideoFrame) -> av.VideoFrame:
        frame.pts, self._count = self._count, self._count + 1
        # The scaler refuses some of these tags, and would take seconds to make a table of its own for others.
        frame.colorspace, frame.color_primaries, frame.color_trc = self.input.matrix, UNTAGGED, UNTAGGED
        self._source.push(frame)
        done = self._sink.pull()
        assert isinstance(done, av.VideoFrame)
        return done


def _planes(frame: av.VideoFrame) -> list[NDArray[np.uint16]]:
    return [np.frombuffer(memoryview(each), "<u2").reshape(frame.height, -1)[:, : frame.width] for each in frame.planes]


@lru_cache(maxsize=1)
def _channels_of_planes() -> tuple[int, ...]:
    """FFmpeg 8.1 mixes up the channels of a planar table. Trying one finds the order, with or without that fault."""
    table = np.full((_TABLE_SIDE, _TABLE_SIDE, 3), (0, 10_000, 20_000), np.uint16)
    filters = _Filters(_Input((8, 8), "rgb24", 0, 0, SRGB, (8, 8), _NO_CROP), table)
    done = filters.filtered(av.VideoFrame.from_ndarray(np.zeros((8, 8, 3), np.uint8), "rgb24"))
    return tuple(round(plane[0, 0] / 10_000) for plane in _planes(done))


def _side_data(frame: av.VideoFrame, kind: str) -> bytes | None:
    data = frame.side_data.get(kind)
    return None if data is None else bytes(data)


def _peak_nits(frame: av.VideoFrame) -> float:
    """That of the brightest pixel in the video, or else that of the screen that it was made on."""
    if (levels := _side_data(frame, "CONTENT_LIGHT_LEVEL")) and (peak := struct.unpack_from("I", levels)[0]):
        return float(peak)
    if screen := _side_data(frame, "MASTERING_DISPLAY_METADATA"):
        nits, unit, _, has_luminance = struct.unpack_from("4i", screen, 72)  # After 8 coordinates and the darkest.
        if has_luminance and nits > 100 * unit > 0:
            return float(nits / unit)
    return colors.USUAL_PEAK_NITS


def _grid() -> Floats:
    """Every colour of a table, with red changing fastest."""
    steps = np.indices((_STEPS,) * 3, np.float32)[::-1] / (_STEPS - 1)
    return np.ascontiguousarray(np.moveaxis(steps, 0, -1)).reshape(_TABLE_SIDE, _TABLE_SIDE, 3)


@lru_cache(maxsize=2)
def _table_of_space(space: ColorSpace, peak_nits: float) -> NDArray[np.uint16]:
    return _stored(space.light(_grid(), peak_nits))


def _stored(light: Floats) -> NDArray[np.uint16]:
    shares = (light.clip(_DARKEST, _BRIGHTEST) - _DARKEST) / (_BRIGHTEST - _DARKEST)
    return np.asarray(shares * 65535 + 0.5, np.uint16)


@lru_cache(maxsize=1)
def _shown_levels() -> Pixels:
    return colors.to_srgb_bytes(np.linspace(_DARKEST, _BRIGHTEST, 65536))

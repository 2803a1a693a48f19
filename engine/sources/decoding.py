"""The frames of a video file in order, with their time stamps, stepping over damage. It needs PyAV."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
import av.filter
from av.container import InputContainer

from framefit.engine.sources.containers import Crop, crop_of, is_cut_short
from framefit.engine.sources.files import Warner
from framefit.inference import InputError

_USUAL_RATE = 25  # For a stream with no times of its own.
_MOST_BAD_READS = 100  # In a row.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own leave out WebM's alpha.
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would draw these as a terminal does.


class Decoded(NamedTuple):
    frame: av.VideoFrame
    stamp: float | None  # In seconds, as the file has it.
    period: float  # How long it seems to last.
    pixel_aspect: float
    crop: Crop


class Decoder:
    """One pass through a file."""

    def __init__(self, path: Path, warn: Warner) -> None:
        self.is_cut = False  # Known once `frames` has ended.
        self.stamps_can_jump = False  # Whether the format is one for broadcasts, whose pieces each have their clock.
        self._path, self._warn = path, warn
        self._newest_packet: int | None = None
        self._newest_frame: int | None = None
        self._error: av.FFmpegError | None = None

    def frames(self) -> Generator[Decoded]:
        self.is_cut, has_frames = is_cut_short(self._path), False
        try:
            for each in _deinterlaced(self._all_frames()):
                has_frames = True
                yield each
        except av.FFmpegError as error:
            self._error = error
            self.is_cut = self.is_cut or has_frames
        if has_frames:
            return
        if self.is_cut:
            raise InputError(f"{self._path} is cut short, and none of it can be played.")
        if self._error is not None:
            raise InputError(f"{self._path} is not a video, or is damaged or cut short: {self._error.strerror}.")
        raise InputError(f"{self._path} has no video in it.")

    def _all_frames(self) -> Iterator[Decoded]:
        yield from self._pass("AUTO", None)
        # When frames are decoded side by side, a bad one near the end takes all those after it along.
        last, wanted = self._newest_frame, self._newest_packet
        if wanted is not None and (last is None or last < wanted):
            yield from self._pass("SLICE", last)

    def _pass(self, threads: str, after: int | None) -> Iterator[Decoded]:
        # A playlist in a video's clothing must not reach for the network.
        with av.open(str(self._path), options={"protocol_whitelist": "file"}, metadata_errors="replace") as container:
            if (stream := self._stream(container)) is None:
                return
            self.stamps_can_jump = bool(av.format.Flags(container.format.flags) & av.format.Flags.ts_discont)
            decoder = _decoder(stream)
            decoder.thread_type = threads
            size, unit = (stream.codec_context.width, stream.codec_context.height), float(stream.time_base)
            crop = crop_of(self._path, container.streams.video.index(stream), size)
            period = 1 / float(stream.guessed_rate or stream.average_rate or _USUAL_RATE)
            aspects: dict[object, float] = {}  # The container outranks the first that the codec gives, and no other.
            if after is not None and not self.stamps_can_jump:  # The others' seeks do not look for a key frame.
                container.seek(after, stream=stream)
            for frame in self._decode(container, stream, decoder):
                if after is not None and (frame.pts is None or frame.pts <= after):
                    continue
                self._newest_frame = _later(self._newest_frame, frame.pts)
                if (coded := decoder.sample_aspect_ratio) not in aspects:
                    aspects[coded] = float((coded if aspects else stream.sample_aspect_ratio) or 1)
                yield Decoded(
                    frame,
                    None if frame.best_effort_timestamp is None else frame.best_effort_timestamp * unit,
                    frame.duration * unit if frame.duration > 0 else period,
                    aspects[coded],
                    crop if (frame.width, frame.height) == size else Crop(),
                )

    def _stream(self, container: InputContainer) -> Any:
        if container.format.name in _TEXT_FORMATS:
            raise InputError(f"{self._path} is not a video, but text.")
        stream = container.streams.best("video")
        if stream is not None and stream.codec_context is None:
            raise InputError(f"{self._path} has video in a codec that FFmpeg cannot decode. Export it as H.264.")
        return stream

    def _decode(self, container: InputContainer, stream: Any, decoder: Any) -> Iterator[av.VideoFrame]:
        for packet in self._packets(container, stream):
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError as error:
                self._error = error
                self._note_damage()
                continue
            for frame in frames:
                if frame.is_corrupt:  # The decoder has patched it up.
                    self._note_damage()
                yield frame

    def _note_damage(self) -> None:
        if not self.is_cut:  # The last frame of such a file is bound to be, and the cut is reported.
            self._warn("has a damaged frame. What cannot be decoded is skipped.")

    def _packets(self, container: InputContainer, stream: Any) -> Iterator[Any]:
        """And last None, which brings out the frames that the decoder holds."""
        bad_reads = 0
        while bad_reads < _MOST_BAD_READS:
            try:
                for packet in container.demux(stream):
                    if packet.size:  # An empty one repeats the frame before, and a decoder would take it for the end.
                        bad_reads = 0
                        if not packet.is_discard:
                            self._newest_packet = _later(self._newest_packet, packet.pts)
                        if packet.is_corrupt:
                            self._note_damage()
                        yield packet
                break
            except av.FFmpegError as error:
                self._error, bad_reads = error, bad_reads + 1
                self._note_damage()
        else:
            self.is_cut = True
        yield None


def _later(one: int | None, other: int | None) -> int | None:
    return other if one is None else one if other is None else max(one, other)


def _decoder(stream: Any) -> Any:
    has_alpha = any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items())
    if has_alpha and (name := _ALPHA_DECODERS.get(stream.codec_context.name)):
        decoder: Any = av.CodecContext.create(name, "r")
        for tag in ("colorspace", "color_range", "color_primaries", "color_trc"):
            setattr(decoder, tag, getattr(stream.codec_context, tag))
        return decoder
    return stream.codec_context


def _deinterlaced(frames: Iterator[Decoded]) -> Iterator[Decoded]:
    """Each frame that is marked as two fields becomes one whole picture. The filter gives it out one frame late."""
    graph: av.filter.Graph | None = None
    held: Decoded | None = None
    made_for = None
    for count, each in enumerate(frames):
        frame = each.frame
        kind = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}"
        kind += f":colorspace={frame.colorspace}:range={frame.color_range}"
        if graph is not None and held is not None and kind != made_for:
            yield _exchanged(graph, None, held)
            graph = held = None
        if graph is None and frame.interlaced_frame and min(frame.width, frame.height) >= 8:
            graph, made_for = av.filter.Graph(), kind
            source = graph.add("buffer", f"{kind}:time_base=1")
            graph.link_nodes(source, graph.add("bwdif", "mode=send_frame:deint=interlaced"), graph.add("buffersink"))
        if graph is None:
            yield each
            continue
        frame.pts = count
        if held is None:
            graph.vpush(frame)
        else:
            yield _exchanged(graph, frame, held)
        held = each
    if graph is not None and held is not None:
        yield _exchanged(graph, None, held)


def _exchanged(graph: av.filter.Graph, frame: av.VideoFrame | None, held: Decoded) -> Decoded:
    graph.vpush(frame)
    return held._replace(frame=graph.vpull())

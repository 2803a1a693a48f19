"""What a file's framing says, and PyAV and Pillow do not pass on: whether it is whole, its crop, its colour tags."""

import io
import struct
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

_MOST_PARTS = 200_000  # At one level. It bounds the time that a file of nonsense can take.
_SEGMENT, _CLUSTER, _TRACKS, _TRACK, _VIDEO = map(bytes.fromhex, ("18538067", "1f43b675", "1654ae6b", "ae", "e0"))
_PIXEL_CROPS = [bytes.fromhex(name) for name in ("54cc", "54bb", "54dd", "54aa")]
_TRANSPORT_PACKETS = {188: 0, 192: 4, 204: 0}  # Their sizes, and where the sync byte lies in each.
# Boxes with fields of their own before the boxes inside them. Those of a video's sample description take 78 bytes.
_FIELDS = {b"meta": 4, b"stsd": 8}


class Crop(NamedTuple):
    """The pixels to take off each side, before any turn."""

    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0


class _Part(NamedTuple):
    """A box of MP4 or HEIF, an element of Matroska, or a chunk of PNG. The places are those of its contents."""

    name: bytes
    start: int
    end: int


_Walk = Callable[[BinaryIO, int, int], Iterator[_Part]]


def is_cut_short(path: Path) -> bool:
    """Whether the file ends in the middle of something. A format that gives no lengths never seems to."""
    with path.open("rb") as file:
        head, size = file.read(1024), file.seek(0, io.SEEK_END)
        if _is_mp4(head):  # Some phones put data of their own after the last box.
            return any(box.end > size and box.name in (b"mdat", b"moof", b"moov") for box in _boxes(file, 0, size))
        if _is_matroska(head):
            return any(each.end > size and each.name in (_SEGMENT, _CLUSTER) for each in _elements(file, 0, size))
        if head.startswith(b"RIFF"):
            return _riff_is_cut(file, size)
        if head.startswith(b"FLV"):  # Each tag is followed by its length, which its 11 bytes of header also give.
            length = int.from_bytes(_read(file, size - 4, 4))
            return length > size - 4 or int.from_bytes(_read(file, size - 3 - length, 3)) != length - 11
        for packet, sync in _TRANSPORT_PACKETS.items():
            if head[sync::packet][:4] == b"GGGG":
                return size % packet != 0
    return False


def crop_of(path: Path, track: int, size: tuple[int, int]) -> Crop:
    """MP4's clean aperture or Matroska's pixel crop. `track` counts video tracks only."""
    with path.open("rb") as file:
        head, end = file.read(12), file.seek(0, io.SEEK_END)
        whole, crop = _Part(b"", 0, end), Crop()
        if _is_mp4(head):
            crop = _clean_aperture(file, whole, track, size)
        elif _is_matroska(head):
            for video in islice(_find(file, _elements, whole, _SEGMENT, _TRACKS, _TRACK, _VIDEO), track, track + 1):
                values = {each.name: _contents(file, each, 8) for each in _elements(file, video.start, video.end)}
                crop = Crop(*(int.from_bytes(values.get(name, b"")) for name in _PIXEL_CROPS))
                break
    fits = min(crop) >= 0 and crop.left + crop.right < size[0] and crop.top + crop.bottom < size[1]
    return crop if fits else Crop()


def color_tags(path: Path) -> tuple[int, int] | None:
    """The primaries and the curve of a PNG or an AVIF, by their numbers in ITU-T H.273."""
    with path.open("rb") as file:
        head, end = file.read(12), file.seek(0, io.SEEK_END)
        if head.startswith(b"\x89PNG"):
            for chunk in _find(file, _chunks, _Part(b"", 8, end), b"cICP"):
                if len(tags := _contents(file, chunk, 2)) == 2:
                    return tags[0], tags[1]
        elif _is_mp4(head):
            for box in _find(file, _boxes, _Part(b"", 0, end), b"meta", b"iprp", b"ipco", b"colr"):
                if (tags := _contents(file, box, 8)).startswith(b"nclx"):
                    return int.from_bytes(tags[4:6]), int.from_bytes(tags[6:])
    return None


def is_heic(path: Path) -> bool:
    """A still picture in HEIF. An AVIF is one too, but Pillow reads that."""
    with path.open("rb") as file:
        head = file.read(256)
    brands = head[8 : int.from_bytes(head[:4])] if head[4:8] == b"ftyp" else b""
    return brands[:4] in (b"heic", b"heix", b"heim", b"heis", b"mif1") and b"avif" not in brands


def _is_mp4(head: bytes) -> bool:
    return head[4:8] in (b"ftyp", b"styp", b"moov", b"mdat", b"wide", b"free", b"skip")


def _is_matroska(head: bytes) -> bool:
    return head.startswith(b"\x1a\x45\xdf\xa3")


def _clean_aperture(file: BinaryIO, whole: _Part, track: int, size: tuple[int, int]) -> Crop:
    videos = (
        media
        for media in _find(file, _boxes, whole, b"moov", b"trak", b"mdia")
        if any(_contents(file, box, 12)[8:] == b"vide" for box in _find(file, _boxes, media, b"hdlr"))
    )
    for media in islice(videos, track, track + 1):
        for table in _find(file, _boxes, media, b"minf", b"stbl", b"stsd"):
            for entry in islice(_boxes(file, table.start, table.end), 1):
                for box in _find(file, _boxes, entry._replace(start=entry.start + 78), b"clap"):
                    numbers = struct.unpack(">8i", _contents(file, box, 32).ljust(32, b"\0"))
                    if all(numbers[1::2]):  # Four fractions: its size, and its centre's offset from the picture's.
                        width, height, x, y = (numbers[at] / numbers[at + 1] for at in (0, 2, 4, 6))
                        left, top = int((size[0] - width) / 2 + x), int((size[1] - height) / 2 + y)
                        return Crop(left, top, size[0] - left - round(width), size[1] - top - round(height))
    return Crop()


def _riff_is_cut(file: BinaryIO, size: int) -> bool:
    """An AVI of over a gigabyte is several chunks. One that was written to a pipe has no lengths."""
    at = 0
    while (head := _read(file, at, 8)).startswith(b"RIFF") and head[4:] not in (bytes(4), b"\xff" * 4):
        at += 8 + int.from_bytes(head[4:], "little")
    return at > size


def _find(file: BinaryIO, walk: _Walk, parent: _Part, name: bytes, *deeper: bytes) -> Iterator[_Part]:
    for part in walk(file, parent.start, parent.end):
        if part.name == name:
            yield from _find(file, walk, part, *deeper) if deeper else [part]


def _boxes(file: BinaryIO, at: int, end: int) -> Iterator[_Part]:
    for _ in range(_MOST_PARTS):
        if at + 8 > end or len(head := _read(file, at, 16)) < 8:
            return
        length, name, header = int.from_bytes(head[:4]) or end - at, head[4:8], 8
        if length == 1:
            length, header = int.from_bytes(head[8:]), 16
        if length < header:
            return
        yield _Part(name, at + header + _FIELDS.get(name, 0), at := at + length)


def _elements(file: BinaryIO, at: int, end: int) -> Iterator[_Part]:
    """An element of unknown length, as a live recorder writes them, is followed by its own contents."""
    for _ in range(_MOST_PARTS):
        if at >= end or len(head := _read(file, at, 12)) < 2:
            return
        named = 9 - head[0].bit_length()  # The leading zeros of a number give its length.
        if named > min(4, len(head) - 1) or not head[named]:
            return
        counted = 9 - head[named].bit_length()
        unknown = (1 << 7 * counted) - 1
        length, start = int.from_bytes(head[named : named + counted]) & unknown, at + named + counted
        yield _Part(head[:named], start, end if length == unknown else start + length)
        at = start if length == unknown else start + length


def _chunks(file: BinaryIO, at: int, end: int) -> Iterator[_Part]:
    """Those before the pixels."""
    while at + 8 <= end and (head := _read(file, at, 8))[4:] != b"IDAT":
        yield _Part(head[4:], at + 8, at := at + 8 + int.from_bytes(head[:4]))
        at += 4


def _contents(file: BinaryIO, part: _Part, most: int) -> bytes:
    return _read(file, part.start, max(0, min(most, part.end - part.start)))


def _read(file: BinaryIO, at: int, count: int) -> bytes:
    if not 0 <= at < file.seek(0, io.SEEK_END):
        return b""
    file.seek(at)
    return file.read(count)

"""Decoding video files and cameras, with PyAV."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from framefit.engine.rendering.textures import Pixels
from framefit.engine.sources.feed import AT_ONCE, POLL_SECONDS, Frame, Frames
from framefit.engine.sources.pictures import check_file
from framefit.inference.errors import DeviceError, InputError

_USUAL_RATE = 25  # For a stream with no times of its own.
_SILENT_SECONDS = 10  # A camera that sends nothing for this long is taken to have gone.
_log = logging.getLogger("framefit")


def import_av(purpose: str) -> ModuleType:
    try:
        import av
    except ImportError:
        raise InputError(f"{purpose} needs PyAV. Install it with: pip install av") from None
    return av


def video_frames(path: Path, loops: bool, max_side: int) -> Frames:
    """Each frame is due at its own time stamp, so a varying frame rate keeps its pace."""
    check_file(path)
    av, start, size = import_av(f"Playing {path.name}"), 0.0, None
    while True:
        first = end = None
        try:
            # A playlist in a video's clothing must not reach for the network.
            with av.open(str(path), options={"protocol_whitelist": "file"}, metadata_errors="replace") as container:
                stream = _video_stream(container)
                for frame in () if stream is None else container.decode(stream):
                    period = float(frame.duration * frame.time_base) if frame.duration and frame.time_base else 0
                    seconds = (end or 0.0) if frame.time is None else frame.time
                    first = seconds if first is None else first
                    end = seconds + (period or 1 / float(stream.average_rate or _USUAL_RATE))
                    size = size or _shown_size(stream, frame, max_side)
                    yield Frame(start + seconds - first, _upright(frame, size))
        except av.FFmpegError as error:
            raise InputError(f"{path} is not a video, or is damaged or cut short: {error.strerror}.") from None
        if first is None or end is None:
            raise InputError(f"{path} has no video in it.")
        if not loops:
            return
        start += max(end - first, 1 / _USUAL_RATE)


def camera_frames(device: int | str, size: tuple[int, int] | None, mirror: bool, max_side: int) -> Frames:
    av, (address, driver), shown = import_av("A camera"), camera_address(device), None
    options = {"video_size": "{}x{}".format(*size)} if size else {}
    if driver == "avfoundation":
        options["framerate"] = "30"  # Its default is 29.97, which cameras refuse.
    name = address if driver == "v4l2" else device
    try:
        with av.open(address, format=driver, options=options) as container:
            stream = _video_stream(container)
            for frame in () if stream is None else _live_frames(container, stream):
                if frame is None:
                    yield None
                else:
                    shown = shown or _shown_size(stream, frame, max_side)
                    yield Frame(AT_ONCE, _upright(frame, shown)[:, :: -1 if mirror else 1])
    except (av.FFmpegError, ValueError) as error:
        raise DeviceError(f"The camera {name} cannot be read: {getattr(error, 'strerror', error)}.") from None
    raise DeviceError(f"The camera {name} has stopped sending pictures.")


def camera_address(device: int | str) -> tuple[str, str]:
    """FFmpeg's name for a camera, and its driver's."""
    if sys.platform == "darwin":
        return str(device), "avfoundation"
    if sys.platform == "win32":
        return _numbered_windows_camera(device) if isinstance(device, int) else (f"video={device}", "dshow")
    return f"/dev/video{device}" if isinstance(device, int) else device, "v4l2"


def _numbered_windows_camera(number: int) -> tuple[str, str]:
    """DirectShow opens a camera only by name. The listed name is unique, even between two cameras of one make."""
    av = import_av("A camera")
    if not hasattr(av, "enumerate_input_devices"):
        return _unlisted_windows_camera(number, "This PyAV cannot list cameras; `pip install -U av` gets one that can.")
    try:
        cameras = [each for each in av.enumerate_input_devices("dshow") if "video" in each.media_types]
    except av.FFmpegError as error:
        cause = f"Cameras cannot be listed ({error.strerror}), as happens where Windows has no camera or no microphone."
        return _unlisted_windows_camera(number, cause)
    if not 0 <= number < len(cameras):
        listed = ", ".join(f"{index} ({each.description})" for index, each in enumerate(cameras))
        raise DeviceError(
            f"There is no camera {number}. " + (f"The cameras are: {listed}." if cameras else "Windows lists none.")
        )
    return f"video={cameras[number].name}", "dshow"


def _unlisted_windows_camera(number: int, cause: str) -> tuple[str, str]:
    if number != 0:
        raise DeviceError(f"{cause} Give the name of camera {number}, not its number.") from None
    _log.warning("%s Trying the default camera.", cause)
    return "0", "vfwcap"  # This number picks a driver, and the driver picks the camera.


def _video_stream(container: Any) -> Any:
    if (stream := container.streams.best("video")) is not None:
        stream.thread_type = "AUTO"
    return stream


def _live_frames(container: Any, stream: Any) -> Iterator[Any]:
    """It gives None whenever no frame is ready. A macOS camera says so between frames, and for ever once unplugged."""
    polls = 0
    while polls * POLL_SECONDS < _SILENT_SECONDS:
        try:
            for frame in container.decode(stream):
                polls = 0
                yield frame
            return
        except BlockingIOError:
            polls += 1
        yield None


def _shown_size(stream: Any, frame: Any, max_side: int) -> tuple[int, int]:
    """With square pixels, and turned as its tag says. Later frames are scaled to this, should their size change."""
    width, height = frame.width * float(stream.sample_aspect_ratio or 1), frame.height
    shrink = min(1, max_side / max(width, height))
    width, height = max(1, round(width * shrink)), max(1, round(height * shrink))
    return (height, width) if _quarter_turns(frame) % 2 else (width, height)


def _quarter_turns(frame: Any) -> int:
    """Anticlockwise."""
    return int(round(frame.rotation / 90) % 4)


def _upright(frame: Any, size: tuple[int, int]) -> Pixels:
    turns = _quarter_turns(frame)
    width, height = size[::-1] if turns % 2 else size
    pixels: Pixels = frame.to_ndarray(width=width, height=height, format="rgba")
    return np.rot90(pixels, turns)

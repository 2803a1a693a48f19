"""Finding cameras and reading them, with PyAV."""

import logging
import sys
from collections.abc import Iterator
from typing import Any

from framefit.engine.sources.feed import AT_ONCE, POLL_SECONDS, Controls, Frame, Frames, wait_for_closed_feeds
from framefit.engine.sources.files import Warner
from framefit.engine.sources.video import import_av
from framefit.inference import DeviceError, InputError

_SILENT_SECONDS = 10  # A camera that sends nothing for this long is taken to have gone.
_ADVICE = "Is it connected, allowed and not in use? With no camera, give a video or a picture as the source."
_log = logging.getLogger("framefit")


def camera_frames(device: int | str, size: tuple[int, int] | None, controls: Controls, max_side: int) -> Frames:
    av, (address, driver) = import_av("A camera"), camera_address(device)
    from framefit.engine.sources.conversion import FrameConverter

    options = {"video_size": "{}x{}".format(*size)} if size else {}
    if driver == "avfoundation":
        options["framerate"] = "30"  # Its default is 29.97, which cameras refuse.
    name = f"The camera {address if driver == 'v4l2' else device}"
    converter = FrameConverter(name, max_side, warn := Warner(name), is_camera=True)
    wait_for_closed_feeds()  # A source that was destroyed just now may still hold this camera.
    try:
        with av.open(address, format=driver, options=options) as container:
            if (stream := container.streams.best("video")) is not None:
                stream.thread_type = "AUTO"
                for frame in _live_frames(container, stream, warn):
                    if frame is None:
                        yield None
                    else:
                        pixels = converter.pixels(frame, float(stream.sample_aspect_ratio or 1))
                        yield Frame(AT_ONCE, pixels[:, :: -1 if controls.mirror else 1])
    except InputError:
        raise
    except (av.FFmpegError, ValueError) as error:
        raise DeviceError(f"{name} cannot be read: {getattr(error, 'strerror', error)}. {_ADVICE}") from None
    raise DeviceError(f"{name} has stopped sending pictures.")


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


def _live_frames(container: Any, stream: Any, warn: Warner) -> Iterator[Any]:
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
        except import_av("A camera").InvalidDataError:  # A USB camera's first frames often are.
            polls += 1
            warn("has sent a damaged frame, which is skipped.")
        yield None

"""Cameras as FFmpeg gives them on macOS and Windows, imitated with its generated input."""

import errno
import itertools
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import av
import pytest

from framefit.engine.sources import cameras, feed
from framefit.engine.sources.feed import Controls, Feed
from framefit.inference import DeviceError

THREE_FRAMES = "color=black:s=16x8:r=3:d=1,format=gbrp,geq=r='50*N':g=0:b=0"
DSHOW_DEVICES = [
    av.DeviceInfo("@device_pnp_usb1", "Webcam", False, ["video"]),
    av.DeviceInfo("@device_cm_wave", "Microphone", False, ["audio"]),
    av.DeviceInfo("@device_pnp_usb2", "Webcam", False, ["video", "audio"]),
]


@pytest.fixture
def camera(monkeypatch):
    """`ready` says for each read whether a frame is there. Sleeps are recorded, and take no time."""
    camera = SimpleNamespace(ready=itertools.repeat(True), opened=[], sleeps=[], is_closed=False)
    real_open = av.open

    @contextmanager
    def open_camera(address, format, options):
        camera.opened.append((address, format))
        with real_open(THREE_FRAMES, format="lavfi") as container:

            def decode(stream):
                while next(camera.ready):
                    if not (frames := next(container.demux(stream)).decode()):
                        return
                    yield from frames
                av.error.err_check(-errno.EAGAIN)

            try:
                yield SimpleNamespace(streams=container.streams, decode=decode)
            finally:
                camera.is_closed = True

    monkeypatch.setattr(av, "open", open_camera)
    monkeypatch.setattr(av, "enumerate_input_devices", {"dshow": DSHOW_DEVICES}.__getitem__)
    monkeypatch.setattr(feed, "time", SimpleNamespace(sleep=camera.sleeps.append), raising=False)
    return camera


def frames_on(platform, monkeypatch, device=0):
    monkeypatch.setattr(cameras, "sys", SimpleNamespace(platform=platform))
    return cameras.camera_frames(device, None, Controls(), 64)


def play(frames):
    """The red of each frame, and the error at the end."""
    reds, played = [], Feed()
    played.put = lambda frame: reds.append(frame.pixels[0, 0, 0])
    played.decode(frames)
    played.wait()
    return reds, str(played.error)


def test_a_macos_camera_is_waited_for_between_frames(camera, monkeypatch):
    # The gaps add up to more than a camera may be silent for at once.
    camera.ready = itertools.cycle([False] * 1000 + [True])
    assert play(frames_on("darwin", monkeypatch)) == ([0, 50, 100], "The camera 0 has stopped sending pictures.")
    assert len(camera.sleeps) == 4000
    assert 0.001 <= min(camera.sleeps) <= max(camera.sleeps) <= 0.005


def test_a_macos_camera_that_is_unplugged_fails(camera, monkeypatch):
    camera.ready = itertools.chain([True], itertools.repeat(False))
    assert play(frames_on("darwin", monkeypatch)) == ([0], "The camera 0 has stopped sending pictures.")
    assert sum(camera.sleeps) == pytest.approx(10, abs=0.01)


def test_a_silent_camera_can_be_closed(camera, monkeypatch):
    camera.ready, played, asleep, closed = itertools.repeat(False), Feed(), threading.Event(), threading.Event()
    monkeypatch.setattr(feed.time, "sleep", lambda seconds: asleep.set() or closed.wait())
    played.decode(frames_on("darwin", monkeypatch))
    assert asleep.wait(30)
    played.close()
    closed.set()
    played._thread.join(30)
    assert camera.is_closed and played.error is None


@pytest.mark.parametrize(
    ("device", "address"), [(0, "video=@device_pnp_usb1"), (1, "video=@device_pnp_usb2"), ("Webcam", "video=Webcam")]
)
def test_a_windows_number_picks_a_camera(device, address, camera, monkeypatch):
    reds, ending = play(frames_on("win32", monkeypatch, device))
    assert camera.opened == [(address, "dshow")]
    assert (reds, ending) == ([0, 50, 100], f"The camera {device} has stopped sending pictures.")


@pytest.mark.parametrize("number", [2, -1])
def test_a_windows_number_out_of_range_lists_the_cameras(number, camera, monkeypatch):
    with pytest.raises(DeviceError, match=rf"no camera {number}\. The cameras are: 0 \(Webcam\), 1 \(Webcam\)\."):
        next(frames_on("win32", monkeypatch, number))
    monkeypatch.setattr(av, "enumerate_input_devices", lambda driver: DSHOW_DEVICES[1:2])
    with pytest.raises(DeviceError, match="Windows lists none"):
        next(frames_on("win32", monkeypatch, number))


@pytest.mark.parametrize("cause", ["no microphone", "pip install -U av"])
def test_windows_has_its_default_camera_where_none_can_be_listed(cause, camera, monkeypatch, caplog):
    monkeypatch.setattr(av, "enumerate_input_devices", lambda driver: av.error.err_check(-errno.EIO))
    if cause != "no microphone":
        monkeypatch.delattr(av, "enumerate_input_devices")
    assert play(frames_on("win32", monkeypatch))[0] == [0, 50, 100]
    assert camera.opened == [("0", "vfwcap")] and "Trying the default camera" in caplog.text
    with pytest.raises(DeviceError, match=f"{cause}.* Give the name of camera 1"):
        next(frames_on("win32", monkeypatch, 1))

"""The virtual camera, through pyvirtualcam, whose only backend here is a stand-in."""

import queue
import sys

import numpy as np
import pytest

from framefit.engine import PostEffect, ScreenImage, ScreenText, VirtualCamera
from framefit.inference import DeviceError, InputError, StateError

PICTURE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


@pytest.fixture
def device(monkeypatch):
    import pyvirtualcam.camera

    class Device:
        events = queue.Queue()

        def __init__(self, *, width, height, fps, fourcc, device):
            if device == "busy":
                raise RuntimeError("the device is in use")
            self.shape = height, width, 3

        def send(self, frame):
            self.events.put(frame.reshape(self.shape).copy())

        def close(self):
            self.events.put("closed")

    monkeypatch.setattr(pyvirtualcam.camera, "BACKENDS", {"stand-in": Device})
    return Device.events


def test_it_sends_the_frame_after_effects_and_without_text_and_never_waits(app, add, show, device, slow_fences):
    camera = add(VirtualCamera(fps=60))
    add(ScreenImage(texture=show(PICTURE)))
    add(PostEffect(code="void main() { color = vec4(texture(source, uv).bgr, 1); }"))
    add(ScreenText(text="MMM"))
    app.run(6)
    assert device.empty() and len(camera._under_way) == 3
    slow_fences.open = True
    frame = app.capture_frame()
    assert (device.get(timeout=30) == PICTURE[..., ::-1]).all()
    assert (frame[30:] == PICTURE[30:, :, ::-1]).all() and (frame != PICTURE[..., ::-1]).any()
    with pytest.raises(StateError, match="cannot change"):
        camera.size = (32, 32)
    camera.destroy()
    app.step()
    while not isinstance(device.get(timeout=30), str):
        pass


def test_it_keeps_its_own_size_and_rate(app, add, show, device, monkeypatch):
    camera, read = add(VirtualCamera(texture=show(PICTURE), size=(80, 48), fps=20)), []
    real = camera._read
    monkeypatch.setattr(camera, "_read", lambda picture: (read.append(1), real(picture)))
    app.run(60)
    frame = device.get(timeout=30)
    assert (frame[:, 8:72] == PICTURE).all() and not frame[:, :8].any() and len(read) in (20, 21)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"device": "busy"}, "in use.*v4l2loopback"),
        ({"backend": "nope"}, "no backend 'nope'"),
        ({}, r'pip install "\.\[virtual-camera]"'),
    ],
)
def test_a_failure_names_its_cause(app, add, device, monkeypatch, inputs, message):
    if not inputs:
        monkeypatch.setitem(sys.modules, "pyvirtualcam", None)
    camera = add(VirtualCamera(**inputs))
    app.step()
    camera._sender._thread.join(30)
    with pytest.raises(DeviceError, match=message):
        app.step()
    app.step()
    with pytest.raises(InputError, match="even number"):
        VirtualCamera(size=(641, 360))

"""Pictures, videos, cameras and arrays, as people have them."""

import io
import threading
import time
from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms

from framefit.engine import ArraySource, PictureSource, ScreenImage, VideoSource, WebcamSource, source_for
from framefit.engine.sources import cameras, components, feed
from framefit.inference import DeviceError, InputError, StateError
from support import live_gl_objects, picture_of

# Seven wide, so that no row is a multiple of four bytes.
RGB = np.random.default_rng(0).integers(0, 256, (5, 7, 3), "u1")
GREY = RGB[..., 0]
CLEAR_CORNER = np.where(GREY[0, 0] == GREY, 0, 255)


def add(app, component):
    return app.scene.create_object().add_component(component)


def rgba(colors, alpha=255):
    return np.dstack([np.broadcast_to(np.atleast_3d(colors), (5, 7, 3)), np.broadcast_to(alpha, (5, 7))])


def palette():
    picture = Image.fromarray(np.arange(35, dtype="u1").reshape(5, 7))
    picture.putpalette(RGB.tobytes())
    return picture


def tagged(orientation):
    tags = Image.Exif()
    tags[0x112] = orientation
    return {"exif": tags}


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


of = Image.fromarray
PICTURES = {
    "Été à la mer.PNG": (of(RGB), {}, rgba(RGB)),
    "grey.Bmp": (of(GREY), {}, rgba(GREY)),
    "one bit.png": (of(GREY > 99), {}, rgba((GREY > 99) * 255)),
    "palette.gif": (palette(), {}, rgba(RGB)),
    "clear palette.png": (palette(), {"transparency": 0}, rgba(RGB, np.arange(35).reshape(5, 7).clip(0, 1) * 255)),
    "16 bits.png": (of(GREY * np.uint16(257)), {}, rgba(GREY)),
    "clear 16 bits.png": (of(GREY * np.uint16(257)), {"transparency": int(GREY[0, 0]) * 257}, rgba(GREY, CLEAR_CORNER)),
    "16 bits.pgm": (of(GREY * np.int32(257)), {}, rgba(GREY)),
    "big end first.tif": (of((GREY * np.uint16(257)).astype(">u2")), {}, rgba(GREY)),
    "floats.tiff": (of(GREY / np.float32(255)), {}, rgba(GREY)),
    "cmyk.JPG": (of(RGB).convert("CMYK"), {"quality": 100}, rgba(RGB)),
    "alpha.webp": (of(np.dstack([RGB, GREY | 1])), {"lossless": True}, rgba(RGB, GREY | 1)),
    "grey and alpha.png": (of(RGB[..., :2].copy()), {}, rgba(GREY, RGB[..., 1])),
    "turned.jpeg": (of(np.rot90(GREY)), tagged(6) | {"quality": 100}, rgba(GREY)),
    "turned.tif": (of(np.rot90(RGB, -1)), tagged(8), rgba(RGB)),
    "mirrored.png": (of(RGB[:, ::-1]), tagged(2), rgba(RGB)),
    "profile.png": (of(np.dstack([RGB[..., ::-1], GREY])), {"icc_profile": swapped_profile()}, rgba(RGB, GREY)),
    "broken profile.png": (of(RGB), {"icc_profile": b"junk"}, rgba(RGB)),
    "misnamed.jpg": (of(RGB), {"format": "PNG"}, rgba(RGB)),
}


@pytest.mark.parametrize("name", PICTURES)
def test_an_ordinary_picture_looks_as_in_a_viewer(app, tmp_path, name):
    picture, settings, expected = PICTURES[name]
    picture.save(tmp_path / name, **settings)
    is_exact = not name.lower().endswith(("jpg", "jpeg")) and name != "profile.png"
    assert_allclose(picture_of(add(app, source_for(tmp_path / name)).texture), expected, atol=0 if is_exact else 2)


def test_a_picture_too_large_for_the_device_or_for_max_side_is_shrunk(app, tmp_path):
    largest = app.context.info["GL_MAX_TEXTURE_SIZE"]
    Image.new("L", (2 * largest, 4)).save(tmp_path / "wide.png")
    assert add(app, PictureSource(path=tmp_path / "wide.png")).texture.size == (largest, 2)
    assert add(app, source_for(tmp_path / "wide.png", max_side=100)).texture.size == (100, 1)


def encoded(picture, kind):
    picture.save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("gone.png", None, "cannot be read"),
        ("gone.mp4", None, "cannot be read"),
        ("", None, "cannot be read"),
        ("empty.jpg", b"", "is empty"),
        ("page.jpg", b"\n<!DOCTYPE html><html>", "is a web page"),
        ("pointer.mp4", b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        ("words.png", b"hello", "is not a picture"),
        ("short.png", encoded(of(RGB), "PNG")[:-50], "is damaged or cut short"),
        ("huge.ppm", b"P6 90000 90000 255 ...", "is too large"),
        ("words.mov", b"hello" * 99, "is not a video"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(app, tmp_path, name, contents, cause):
    if contents is not None:
        (tmp_path / name).write_bytes(contents)
    failures, source = [], add(app, source_for(tmp_path / name))
    source.on_failed = failures.append
    with pytest.raises(InputError, match=f"{name} {cause}") as raised:
        _ = source.texture
    app.run(2)
    assert failures == [raised.value]


def test_frames_go_on_while_a_picture_decodes(app, monkeypatch):
    gate = threading.Event()
    monkeypatch.setattr(components, "read_picture", lambda *_: gate.wait(30) and np.full((2, 2, 4), 255, "u1"))
    source = add(app, PictureSource(path="slow.png"))
    add(app, ScreenImage(texture=source))
    assert not app.capture_frame().any()
    assert not source.is_ready
    gate.set()
    assert source.texture.size == (2, 2)
    assert app.capture_frame()[24, 32].tolist() == [255] * 3


def write_video(path, frames, milliseconds, rotation=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", rate=10, options={"qp": "0"})
        stream.height, stream.width = frames[0].shape[:2]
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels, moment in zip(frames, milliseconds, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = moment, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def shown_after(app, clock, source, seconds):
    """The number of the frame, which is its brightness in fifties."""
    until(lambda: len(source._feed._frames) == 4 or not source._feed._is_decoding)
    clock.seconds += seconds
    app.step()
    return round(picture_of(source.texture)[0, 0, 0] / 50)


NUMBERED = [np.full((16, 32, 3), 50 * number, "u1") for number in range(5)]


def test_a_video_with_a_varying_frame_rate_keeps_its_pace(app, clock, tmp_path):
    path = write_video(tmp_path / "Vidéo 1.MP4", NUMBERED, [500, 520, 540, 940, 1040])
    source = add(app, VideoSource(path=path, loop=False))
    texture = source.texture
    assert [shown_after(app, clock, source, step) for step in (0, 0.01, 0.04, 0.2, 0.18, 0.02)] == [0, 0, 2, 2, 2, 3]
    assert not source.is_finished
    assert shown_after(app, clock, source, 0.2) == 4
    assert source.is_finished
    assert source.texture is texture


def test_at_a_videos_own_rate_each_frame_shows_once_though_its_stamp_is_rounded(app, clock, tmp_path):
    source = add(app, VideoSource(path=write_video(tmp_path / "v.mkv", NUMBERED, [0, 33, 67, 100, 133])))
    assert source.texture.size == (32, 16)
    assert [shown_after(app, clock, source, step) for step in (0, *[1 / 30] * 4)] == [0, 1, 2, 3, 4]


def test_a_video_loops_pauses_and_changes_speed(app, clock, tmp_path):
    source = add(app, source_for(write_video(tmp_path / "v.mkv", NUMBERED[:3], [0, 100, 200])))
    assert source.texture.size == (32, 16)
    assert [shown_after(app, clock, source, step) for step in (0, 0.15, 0.1, 0.1, 0.1)] == [0, 1, 2, 0, 1]
    source.enabled = False
    assert shown_after(app, clock, source, 0.1) == 1
    source.enabled, source.speed = True, 2
    assert shown_after(app, clock, source, 0.1) == 0


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_a_video_is_turned_as_its_tag_says(app, tmp_path, degrees):
    upright = np.zeros((32, 16, 3), "u1")
    upright[:8, :8] = 200
    path = write_video(tmp_path / "phone.MOV", [np.rot90(upright, -degrees // 90)], [0], degrees)
    assert_allclose(picture_of(add(app, source_for(path)).texture)[..., :3], upright, atol=3)


def test_an_animated_gif_is_a_video(tmp_path):
    of(RGB).save(tmp_path / "a.gif", save_all=True, append_images=[of(255 - RGB)])
    assert type(source_for(tmp_path / "a.gif")) is VideoSource


def test_a_destroyed_video_leaves_no_thread_and_no_texture(app, gpu, tmp_path):
    before = live_gl_objects(gpu)
    source = add(app, VideoSource(path=write_video(tmp_path / "v.mp4", NUMBERED[:2], [0, 100])))
    assert source.texture.size == (32, 16)
    thread = source._feed._thread
    source.scene_object.destroy()
    del source
    app.step()
    thread.join(30)
    assert not thread.is_alive()
    assert live_gl_objects(gpu) == before


def test_a_camera_gives_its_newest_frame_and_says_when_it_stops(app, monkeypatch):
    graph = "color=black:s=16x8:r=10:d=1,format=gbrp,geq=r='lt(X,8)*20*N':g=0:b=0"
    monkeypatch.setattr(cameras, "camera_address", lambda device: (graph, "lavfi"))
    source = add(app, WebcamSource(mirror=True))
    until(lambda: source._feed.error)
    assert picture_of(source.texture)[0, ::15, 0].tolist() == [0, 180]
    with pytest.raises(DeviceError, match="stopped sending"):
        app.step()


def test_a_missing_camera_is_named(app, tmp_path):
    assert [source_for(name).device for name in ("camera", "Camera:2", 1, "camera:Front")] == [0, 2, 1, "Front"]
    with pytest.raises(DeviceError, match=r"video9 cannot be read.*Is it connected.*a video or a picture"):
        _ = add(app, WebcamSource(device=str(tmp_path / "video9"))).texture


@pytest.mark.parametrize(
    ("order", "frame", "expected"),
    [
        ("RGB", RGB, rgba(RGB)),
        ("BGR", RGB[..., ::-1], rgba(RGB)),
        ("BGR", np.dstack([RGB[..., ::-1], GREY]), rgba(RGB, GREY)),
        ("BGR", GREY, rgba(GREY)),
        ("RGB", RGB / 255, rgba(RGB)),
    ],
)
def test_arrays_from_another_thread(app, order, frame, expected):
    source, frame = add(app, ArraySource(channel_order=order, size=(7, 5))), frame.copy()
    texture = source.texture
    (thread := threading.Thread(target=source.push, args=(frame,))).start()
    thread.join()
    frame[...] = 0
    app.step()
    assert_array_equal(picture_of(texture), expected)


def test_arrays_from_an_iterable_and_wrong_ones(app):
    assert_array_equal(picture_of(add(app, ArraySource(frames=[RGB])).texture), rgba(RGB))
    source = add(app, ArraySource())
    with pytest.raises(StateError, match="no frame"):
        _ = source.texture
    source.push(RGB)
    for frame, message in (RGB[1:], "7×4"), (RGB.T, "channels last"), (RGB * 1.0, "0 to 1"), (RGB.astype(int), "int64"):
        with pytest.raises(InputError, match=message):
            source.push(frame)


def test_a_new_kind_of_source_only_has_to_give_its_frames(app):
    class Flat(components.TextureSource):
        level: int = 0

        def _begin(self):
            pictures = [np.full((2, 3, 4), self.level, "u1")]
            self._opened().decode(feed.Frame(feed.AT_ONCE, pixels) for pixels in pictures)

    assert add(app, Flat(level=70)).texture.read() == bytes([70] * 24)

"""Damaged and cut videos, and time stamps as they really come."""

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from framefit.engine.sources.feed import Controls
from framefit.engine.sources.files import Warner
from framefit.engine.sources.timestamps import Timestamps
from framefit.engine.sources.video import video_frames
from framefit.inference import InputError
from media import numbered, numbers, played, write, yuv_frame

ALL_KEYS = {"g": "1", "bf": "0"}


@pytest.mark.parametrize("bad", [0, 5, 17, 18, 19])
@pytest.mark.parametrize(
    ("name", "codec", "form"),
    [("v.avi", "mjpeg", "yuvj420p"), ("v.mp4", "libx264", "yuv420p"), ("v.webm", "libvpx-vp9", "yuv420p")],
)
def test_one_bad_frame_is_skipped_with_a_warning(tmp_path, caplog, name, codec, form, bad):
    path = write(tmp_path / name, numbered(20, form=form), codec, options=ALL_KEYS)
    with av.open(path) as file:
        packet = list(file.demux(video=0))[bad]
        contents, place = bytes(packet), packet.pos
    data = bytearray(path.read_bytes())
    start = data.index(contents, place)
    data[start : start + len(contents)] = b"\x7f" * len(contents)
    path.write_bytes(data)
    shown, good = played(path), [number for number in range(20) if number != bad]
    assert numbers(shown) == good
    assert_allclose([frame.seconds for frame in shown], (np.array(good) - good[0]) * 0.04, atol=0.001)
    assert caplog.text.count(f"{name} has a damaged frame") == 1
    assert not shown[-1].is_cut


def noisy(form):
    """Numbered at the top, and large enough that most of the file is frames."""
    cells = np.random.default_rng(0).random((20, 32, 32, 3))
    cells[:, :16] = np.arange(20)[:, None, None, None] / 25.5
    return [yuv_frame(each, (32, 32), form, is_full="j" in form) for each in cells]


@pytest.mark.parametrize(
    ("name", "codec", "muxer"),
    [
        ("v.mp4", "libx264", {"movflags": "faststart"}),
        ("v.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        ("v.mkv", "libx264", {}),
        ("v.webm", "libvpx-vp9", {}),
        ("v.webm", "libvpx-vp9", {"live": "1"}),
        ("v.ts", "libx264", {}),
        ("v.m2ts", "libx264", {}),
        ("v.flv", "libx264", {}),
        ("v.avi", "mjpeg", {}),
    ],
)
def test_a_cut_video_plays_what_it_has_and_a_whole_one_is_not_accused(tmp_path, name, codec, muxer):
    path = write(tmp_path / name, noisy("yuvj420p" if codec == "mjpeg" else "yuv420p"), codec, None, muxer, ALL_KEYS)
    whole, data = played(path), path.read_bytes()
    assert numbers(whole) == list(range(20)) and not whole[-1].is_cut
    for share in 0.51, 0.8:
        path.write_bytes(data[: int(len(data) * share) | 1])
        shown = played(path)
        assert 20 * share - 5 <= len(shown) < 20 and shown[-1].is_cut
        assert numbers(shown[:-1]) == list(range(len(shown) - 1))


def test_a_phones_own_data_after_the_video_is_not_a_cut(tmp_path):
    path = write(tmp_path / "v.mp4", numbered(2))
    path.write_bytes(path.read_bytes() + b"\x7f\x00\x01\x0aImage_UTC_Data SEFT")
    assert not played(path)[-1].is_cut


def test_a_video_that_lost_its_index_or_is_text_is_named(tmp_path):
    path = write(tmp_path / "v.mp4", noisy("yuv420p"))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"v\.mp4 is cut short, and none of it"):
        played(path)
    (tmp_path / "notes.txt").write_text("Some words.\n" * 500)
    with pytest.raises(InputError, match=r"notes\.txt is not a video"):
        played(tmp_path / "notes.txt")


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.avi"])
def test_random_damage_gives_frames_or_an_input_error(tmp_path, name):
    path, rng, outcomes = write(tmp_path / name, numbered(4)), np.random.default_rng(0), set()
    data = np.frombuffer(path.read_bytes(), "u1")
    for _ in range(25):
        damaged = data.copy()
        damaged[rng.integers(len(data), size=len(data) // 150)] = rng.integers(256)
        path.write_bytes(damaged)
        try:
            outcomes.add(bool(played(path, 64)))
        except InputError as error:
            assert name in str(error)
    assert outcomes == {True}


@pytest.mark.parametrize(
    ("stamps", "can_jump", "expected"),
    [
        ([-2, -1, 0, 5], False, [0, 1, 2, 7]),
        ([None, None, None], False, [0, 1, 2]),
        ([None, 50, None, 52], False, [0, 1, 2, 3]),
        ([0, 0, 0, 0], False, [0, 1, 2, 3]),
        ([0, 1, 1, 3], False, [0, 1, 2, 3]),
        ([0, 2, 1, 3], False, [0, 2, 2, 3]),
        ([50, 51, 0, 1], False, [0, 1, 2, 3]),
        ([0, 1, 90000, 3, 4], False, [0, 1, 2, 3, 4]),
        ([50, 51, 0, 53, 54], False, [0, 1, 2, 3, 4]),
        ([0, 1, 900, 901], False, [0, 1, 900, 901]),
        ([0, 1, 900, 901], True, [0, 1, 2, 3]),
    ],
)
def test_time_stamps_in_frames(stamps, can_jump, expected):
    timeline, seconds = Timestamps(), [None if stamp is None else stamp * 0.04 for stamp in stamps]
    placed = [
        timeline.place(now, 0.04, then, can_jump) for now, then in zip(seconds, [*seconds[1:], None], strict=True)
    ]
    assert_allclose(placed, np.array(expected) * 0.04, atol=1e-9)


def test_frames_that_are_already_late_are_not_all_converted(tmp_path):
    path = write(tmp_path / "v.mp4", numbered(20))
    assert numbers(video_frames(path, Controls(seconds=0.5), 64, Warner(path))) == [0, 8, *range(12, 20)]


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp", "a.avif"])
def test_an_animated_picture_keeps_its_pace_and_its_alpha(tmp_path, name):
    pixels = np.full((4, 16, 16, 4), [[[(10 * number,) * 3 + (255,)]] for number in range(1, 5)], "u1")
    pixels[:, 8:, :8] = 0
    first, *rest = map(Image.fromarray, pixels)
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=[50, 200, 10, 30], lossless=True, speed=10)
    shown = played(tmp_path / name)
    assert numbers(shown) == [1, 2, 3, 4] and not shown[-1].is_cut
    assert_allclose([frame.seconds for frame in shown], [0, 0.05, 0.25, 0.35])
    assert all(frame.pixels[::12, 0, 3].tolist() == [255, 0] for frame in shown)


def test_a_cut_gif_plays_what_it_has(tmp_path):
    first, *rest = map(Image.fromarray, np.random.default_rng(0).integers(0, 256, (6, 32, 32), "u1"))
    first.save(path := tmp_path / "a.gif", save_all=True, append_images=rest)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 12])
    shown = played(path)
    assert len(shown) == 3 and shown[-1].is_cut

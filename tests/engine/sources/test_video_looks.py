"""What a video shows is the picture that was encoded."""

import itertools
import random
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import ImageCms

from framefit.engine import source_for
from framefit.inference import InputError
from media import add, centres, numbered, played, pq, signal_of, write, yuv_frame
from support import picture_of

CORNERS = np.array([[(0.7, 0.15, 0.15), (0.15, 0.65, 0.2)], [(0.1, 0.2, 0.7), (0.6, 0.6, 0.6)]])
EIGHT, TEN = ("yuv420p",), ("yuv420p10le",)
# Each codec's containers and pixel formats.
CODECS = {
    "libx264": (("mp4", "mov", "mkv", "ts", "flv", "avi", "h264"), (*EIGHT, *TEN, "yuv422p", "yuv444p")),
    "libx265": (("mp4", "mkv", "ts"), EIGHT + TEN),
    "libvpx-vp9": (("webm", "mp4"), (*EIGHT, "yuv444p")),
    "libvpx": (("webm",), EIGHT),
    "mpeg4": (("avi", "mp4"), EIGHT),
    "mpeg2video": (("mpg", "ts"), EIGHT),
    "mjpeg": (("avi", "mov"), ("yuvj420p", "yuvj422p")),
    "prores_ks": (("mov",), ("yuv422p10le",)),
    "ffv1": (("mkv",), (*EIGHT, *TEN, "yuv444p")),
}
# The matrix, the primaries, the curve, and whether the range is full.
TAGS = [None, (1, 1, 1, False), (6, 6, 6, False), (5, 5, 6, True), (1, 1, 13, True), (7, 7, 7, False)]
WIDE_TAGS = [(1, 12, 1, False), (9, 9, 14, False), (9, 9, 16, False), (9, 9, 18, False), (9, 9, 16, True)]
TIMES = {"steady": None, "late": [7000, 7040, 7080, 7120], "varying": [0, 17, 250, 290], "still": [0, 40, 4000, 4040]}


def combinations():
    rng = random.Random(0)
    pairs = [(codec, container) for codec, (containers, _) in CODECS.items() for container in containers]
    tags, wide, times = itertools.cycle(TAGS), itertools.cycle(WIDE_TAGS), itertools.cycle(TIMES)
    for codec, container in pairs * 3:
        form, tag, timing = rng.choice(CODECS[codec][1]), next(tags), next(times)
        size = rng.choice([(64, 48), (50, 70), (98, 34), (1280, 32), (32, 600)])
        if codec in ("libvpx", "libvpx-vp9", "ffv1", "mjpeg") and rng.random() < 0.5:
            size = size[0] + 1, size[1] + 1
        if "10" in form:
            tag = next(wide)
        if codec in ("mjpeg", "libvpx"):  # These have one matrix, whatever the size.
            tag = (5, 2, 2, codec == "mjpeg")
        elif codec in ("mpeg4", "mpeg2video") and tag:  # These have one range, and AVI has no tags.
            tag = None if container == "avi" else (*tag[:3], False)
        if container in ("avi", "h264") or codec == "mpeg2video":  # These have one frame rate.
            timing = "steady"
        yield pytest.param(
            codec, container, form, size, tag, timing, id=f"{codec} {container} {form} {size} {tag} {timing}"
        )


@pytest.mark.parametrize(("codec", "container", "form", "size", "tag", "timing"), list(combinations()))
def test_a_video_shows_what_was_encoded_when_it_was_meant(tmp_path, caplog, codec, container, form, size, tag, timing):
    matrix, primaries, curve, is_full = tag or (1 if size[0] >= 1280 or size[1] > 576 else 6, 1, 1, False)
    pictures = [np.rot90(CORNERS, turns) for turns in range(4)]
    frames = [yuv_frame(signal_of(each, primaries, curve), size, form, matrix, is_full) for each in pictures]
    tags = {"colorspace": matrix, "color_primaries": primaries, "color_trc": curve, "color_range": 1 + is_full}
    shown = played(write(tmp_path / f"v.{container}", frames, codec, TIMES[timing], **(tags if tag else {})))
    times = np.array(TIMES[timing] or [0, 40, 80, 120])
    assert_allclose([frame.seconds for frame in shown], (times - times[0]) / 1000, atol=0.001)
    for frame, picture in zip(shown, pictures, strict=True):
        assert frame.pixels.shape == (size[1], size[0], 4) and frame.pixels[..., 3].min() == 255
        # FFmpeg's quick conversion of 8 bits is itself up to 3 levels out. A wrong matrix is 9 or more.
        assert_allclose(centres(frame.pixels)[..., :3], 255 * picture, atol=4.5)
        assert_allclose(frame.pixels[:: size[1] - 1, :: size[0] - 1, :3], 255 * picture, atol=6)
    assert not shown[-1].is_cut and not caplog.text


def test_the_texture_holds_the_converted_picture(app, tmp_path):
    frame = yuv_frame(signal_of(CORNERS, 9, 18), (64, 48), "yuv420p10le", 9)
    path = write(
        tmp_path / "IMG_1.MOV", [frame], prepare=lambda stream: stream.set_display_rotation(-90), color_trc=18
    )  # With only the curve tagged, the rest is BT.2020.
    pixels = picture_of(add(app, source_for(path)).texture)
    assert pixels.shape == (64, 48, 4)
    assert_allclose(centres(pixels)[..., :3], 255 * np.rot90(CORNERS, -1), atol=2)


@pytest.mark.parametrize(
    ("metadata", "peak"),
    [
        ("", 1000),
        (":cll=4000,400", 4000),
        (":mastering-display=G(1,1)B(1,1)R(1,1)WP(15635,16450)L(20000000,1)", 2000),
    ],
)
def test_hdr_highlights_roll_off_up_to_the_videos_peak(tmp_path, metadata, peak):
    nits = np.array([0, 50, 203, 400, peak / 2, peak])
    frame = yuv_frame(np.repeat(pq(nits)[None, :, None], 3, 2), (96, 16), "yuv420p10le", 9)
    path = write(tmp_path / "v.mp4", [frame], options={"x264-params": f"bframes=0{metadata}"}, color_trc=16)
    greys = centres(played(path)[0].pixels, 1, 6)[0, :, 1]
    assert_allclose(greys[[0, 1, 2, 5]], [0, 136, 224, 255], atol=1.5)
    assert (np.diff(greys) > 0).all()


def test_a_matrix_that_cannot_be_shown_is_named(tmp_path):
    with pytest.raises(InputError, match=r"v\.mp4 has a colour matrix .* ICtCp"):
        played(write(tmp_path / "v.mp4", numbered(1), colorspace=14))


def test_reserved_tags_count_as_none(tmp_path):
    path = write(tmp_path / "v.mkv", [yuv_frame(CORNERS, (32, 32))], "ffv1", color_primaries=0, color_trc=0)
    assert_allclose(centres(played(path)[0].pixels)[..., :3], 255 * CORNERS, atol=4)


@pytest.mark.parametrize("container", ["mp4", "mkv"])
@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_all_eight_orientations_with_wide_pixels(tmp_path, turns, is_mirrored, container):
    path = write(
        tmp_path / f"v.{container}",
        [yuv_frame(CORNERS, (32, 48))],
        prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=is_mirrored),
        sample_aspect_ratio=Fraction(2),
    )
    pixels = played(path)[0].pixels
    assert pixels.shape[:2] == ((64, 48) if turns % 2 else (48, 64))
    assert_allclose(centres(pixels)[..., :3], 255 * np.rot90(CORNERS, turns)[:, :: -1 if is_mirrored else 1], atol=4)


def test_a_turn_that_is_not_a_right_angle_is_warned_of(tmp_path, caplog):
    path = write(tmp_path / "v.mp4", numbered(2, (32, 16)), prepare=lambda stream: stream.set_display_rotation(80))
    assert played(path)[0].pixels.shape[:2] == (32, 16)
    assert caplog.text.count("not a right angle") == 1


def with_box(path, name, contents):
    """Adds a box to the description of an MP4's video. The index comes last, so nothing else moves."""
    data = bytearray(path.read_bytes())
    index, box = data.rindex(b"moov"), struct.pack(">I4s", 8 + len(contents), name) + contents
    for parent in b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1":
        at = data.index(parent, index) - 4
        struct.pack_into(">I", data, at, int.from_bytes(data[at : at + 4]) + len(box))
    data[at + 86 : at + 86] = box
    path.write_bytes(data)
    return path


def framed():
    """64×48, with the picture in the 32×32 that lies 8 from the left and 16 from the top."""
    cells = np.ones((6, 8, 3))
    cells[2:, 1:5] = CORNERS.repeat(2, 0).repeat(2, 1)
    return [yuv_frame(cells, (64, 48), "yuv444p")]


def test_a_clean_aperture_is_applied(tmp_path):
    path = with_box(write(tmp_path / "v.mov", framed()), b"clap", struct.pack(">8i", 64, 2, 32, 1, -8, 1, 8, 1))
    assert_allclose(played(path)[0].pixels[..., :3], 255 * CORNERS.repeat(16, 0).repeat(16, 1), atol=4)


def test_a_matroska_crop_is_applied(tmp_path):
    path = write(tmp_path / "v.mkv", framed(), muxer={"write_crc32": "0"}, colorspace=6, color_trc=6, color_range=1)
    data = bytearray(path.read_bytes())
    at = data.index(b"\x55\xb0", data.index(b"V_MPEG4"))  # The crop takes the place of the colour element.
    length = 3 + (data[at + 2] & 127)
    crop = b"\x54\xcc\x81\x08\x54\xbb\x81\x10\x54\xdd"
    data[at : at + length] = crop + bytes([128 + length - 11]) + (24).to_bytes(length - 11)
    path.write_bytes(data)
    assert_allclose(played(path)[0].pixels[..., :3], 255 * CORNERS.repeat(16, 0).repeat(16, 1), atol=4)


def test_a_videos_icc_profile_is_applied(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    path = with_box(write(tmp_path / "v.mov", [yuv_frame(CORNERS, (32, 32))]), b"colr", b"prof" + swapped)
    assert_allclose(centres(played(path)[0].pixels)[..., :3], 255 * CORNERS[..., ::-1], atol=3)


@pytest.mark.parametrize(
    ("name", "codec", "form", "matrix", "primaries"),
    [
        ("v.webm", "libvpx-vp9", "yuva420p", 1, 1),
        ("v.mkv", "libvpx-vp9", "yuva420p", 1, 12),
        ("v.webm", "libvpx", "yuva420p", 6, 1),
        ("v.mov", "prores_ks", "yuva444p10le", 1, 1),
        ("v.mov", "prores_ks", "yuva444p10le", 9, 9),
        ("v.mkv", "ffv1", "yuva420p", 1, 1),
        ("v.mov", "qtrle", "argb", 0, 1),
        ("v.mov", "png", "rgba", 0, 1),
    ],
)
def test_alpha_is_kept(tmp_path, name, codec, form, matrix, primaries):
    alpha = np.array([[0.2, 1], [0.5, 0]])
    signal = np.dstack([signal_of(CORNERS, primaries), alpha])
    if matrix:
        frame = yuv_frame(signal, (32, 32), form, matrix)
    else:
        pixels = np.rint(255 * signal).astype("u1").repeat(16, 0).repeat(16, 1)
        frame = av.VideoFrame.from_ndarray(pixels, "rgba").reformat(format=form)
    shown = played(write(tmp_path / name, [frame] * 2, codec, colorspace=matrix, color_primaries=primaries))
    assert [frame.seconds for frame in shown] == [0, 0.04]
    assert_allclose(centres(shown[1].pixels), 255 * np.dstack([CORNERS, alpha]), atol=4)


def test_a_size_that_changes_is_fitted_into_the_first(tmp_path):
    parts = [((64, 48), 6, 1), ((128, 96), 1, 1), ((32, 48), 6, 1), ((32, 48), 6, 2)]
    with (tmp_path / "call.ts").open("wb") as joined:
        for size, matrix, aspect in parts:
            frames = [yuv_frame(CORNERS, size, matrix=matrix) for _ in range(5)]
            settings = {"colorspace": matrix, "sample_aspect_ratio": Fraction(aspect), "max_b_frames": 0}
            joined.write(write(tmp_path / "part.ts", frames, **settings).read_bytes())
    shown = played(tmp_path / "call.ts")
    assert_allclose([frame.seconds for frame in shown], np.arange(20) * 0.04, atol=0.001)
    for number, frame in enumerate(shown):
        assert frame.pixels.shape == (48, 64, 4)
        inside = frame.pixels[:, 16:48] if number // 5 == 2 else frame.pixels
        assert_allclose(centres(inside)[..., :3], 255 * CORNERS, atol=4)
        assert frame.pixels[:, [0, 15, 48, 63], :3].any() == (number // 5 != 2)


def test_interlaced_motion_has_no_comb(tmp_path):
    frames = []
    for number in range(4):  # A bar that moves between one field and the next.
        cells = np.zeros((32, 16, 3))
        cells[1::2, 4 * number], cells[::2, 4 * number + 2] = 1, 1
        frames.append(yuv_frame(cells, (64, 32)))
    shown = played(write(tmp_path / "v.ts", frames, options={"x264-params": "bff=1"}))
    assert_allclose([frame.seconds for frame in shown], [0, 0.04, 0.08, 0.12], atol=0.001)
    for number, frame in enumerate(shown):
        assert frame.pixels[8:24, 16 * number + 1, 1].min() > 200
        assert frame.pixels[8:24, 16 * number + 9, 1].max() < 55

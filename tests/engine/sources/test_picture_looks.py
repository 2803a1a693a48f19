"""Pictures with tiles, tags and profiles."""

import struct
import sys

import numpy as np
import pillow_heif
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, PngImagePlugin

from framefit.engine import PictureSource, VideoSource, source_for
from framefit.engine.sources.pictures import read_picture
from framefit.inference import InputError
from media import add, centres, signal_of
from support import picture_of

CORNERS = np.array([[(180, 40, 40), (40, 165, 50)], [(25, 50, 180), (150, 150, 150)]])
# How a camera stores the upright picture, for each value of the tag.
STORED = [
    lambda x: x,
    np.fliplr,
    lambda x: np.rot90(x, 2),
    np.flipud,
    lambda x: x.swapaxes(0, 1),
    np.rot90,
    lambda x: np.rot90(x, 2).swapaxes(0, 1),
    lambda x: np.rot90(x, -1),
]


def enlarged(cells, rows=16, columns=32):
    return Image.fromarray(np.rint(cells).astype("u1").repeat(rows, 0).repeat(columns, 1))


def save(picture, path, **settings):
    if path.suffix.lower() == ".heic":
        quick = {"preset": "ultrafast", "x265:pools": "none"}
        pillow_heif.from_pillow(picture).save(path, quality=95, enc_params=quick, **settings)
    else:
        picture.save(path, quality=100, speed=10, **settings)
    return path


def exif(*entries):
    fields = b"".join(struct.pack(">HHI4s", *entry) for entry in entries)
    return b"Exif\0\0MM\0*" + struct.pack(">IH", 8, len(entries)) + fields + bytes(4)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif", "heic"])
def test_every_orientation_is_applied_once(tmp_path, suffix):
    for tag, stored in enumerate(STORED, 1):
        picture = Image.fromarray(stored(np.asarray(enlarged(CORNERS))))
        path = save(picture, tmp_path / f"{tag}.{suffix}", exif=exif((274, 3, 1, struct.pack(">H", tag))))
        pixels = read_picture(path, 99)
        assert pixels.shape == (32, 64, 4)
        assert_allclose(centres(pixels)[..., :3], CORNERS, atol=4)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize(
    ("tags", "is_turned"),
    [
        (exif((274, 3, 1, b"\0\6"), (282, 2, 3, b"72")), True),
        (exif((274, 4, 1, b"\0\0\0\6")), True),
        (exif((274, 3, 1, b"\0\6"), (34665, 4, 1, b"\x7f\0\0\0")), True),
        (exif((274, 3, 1, b"\0\0")), False),
        (exif((274, 3, 1, b"\0\x63")), False),
        (exif((274, 2, 4, b"top")), False),
        (b"Exif\0\0\0\x08\0\0\0\0\0\0", False),
        (b"Exif\0\0MM", False),
    ],
    ids=["text for a number", "long", "wild pointer", "zero", "ninety-nine", "words", "no header", "cut"],
)
def test_odd_exif_never_costs_the_picture(tmp_path, suffix, tags, is_turned):
    pixels = read_picture(save(enlarged(CORNERS), tmp_path / f"a.{suffix}", exif=tags), 99)
    assert_allclose(centres(pixels)[..., :3], np.rot90(CORNERS, -is_turned), atol=4)


@pytest.mark.parametrize("make", [source_for, lambda path: VideoSource(path=path)])
def test_a_tiled_heic_is_whole(app, tmp_path, make):
    path = save(enlarged(CORNERS, 50, 90), tmp_path / "IMG_1.HEIC", tile_size=64)
    assert b"grid" in path.read_bytes()
    pixels = picture_of(add(app, make(path)).texture)
    assert pixels.shape == (100, 180, 4)
    assert_allclose(centres(pixels)[..., :3], CORNERS, atol=4)


def test_a_heic_keeps_its_alpha_and_names_what_is_wrong(tmp_path, monkeypatch):
    cells = np.dstack([CORNERS, [[255, 128], [60, 255]]])
    path = save(enlarged(cells), tmp_path / "a.heic")
    assert_allclose(centres(read_picture(path, 99)), cells, atol=4)
    path = path.rename(tmp_path / "misnamed.mp4")
    assert type(source_for(path)) is PictureSource
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(InputError, match=r"misnamed\.mp4 is damaged or cut short"):
        read_picture(path, 99)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match="pip install pillow-heif"):
        read_picture(path, 99)


@pytest.mark.parametrize("suffix", ["png", "avif", "heic"])
@pytest.mark.parametrize(("primaries", "curve"), [(12, 13), (9, 16), (9, 18), (1, 8)])
def test_colour_tags_are_applied(tmp_path, suffix, primaries, curve):
    colours = np.array([[(170, 90, 80), (90, 165, 100)], [(85, 100, 180), (150, 150, 150)]])
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([primaries, curve, 0, 1]))
    heic = {"color_primaries": primaries, "transfer_characteristics": curve, "save_nclx_profile": True}
    picture = enlarged(255 * signal_of(colours / 255, primaries, curve))
    path = save(picture, tmp_path / f"a.{suffix}", **{"png": {"pnginfo": chunks}, "heic": heic, "avif": {}}[suffix])
    if suffix == "avif":
        data = bytearray(path.read_bytes())
        struct.pack_into(">2H", data, data.index(b"nclx") + 4, primaries, curve)
        path.write_bytes(data)
    # One step of an 8-bit HDR signal is two or three of sRGB.
    assert_allclose(centres(read_picture(path, 99))[..., :3], colours, atol=3 if suffix == "png" else 6)


def linear_grey_profile():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    data = bytearray(profile.replace(b"RGB XYZ ", b"GRAYXYZ ").replace(b"rTRC", b"kTRC"))
    at = data.index(b"para")
    data[at : at + 12] = b"curv" + bytes(8)  # A curve with no points is a straight line.
    return bytes(data)


@pytest.mark.parametrize("kind", ["8 bits", "16 bits", "alpha", "gamma"])
def test_linear_grey_is_brightened(tmp_path, kind):
    greys, chunks = np.array([[0, 13, 55, 255]], "u1"), PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", (100_000).to_bytes(4))
    values = {"16 bits": greys * np.uint16(257), "alpha": np.dstack([greys, greys])}.get(kind, greys)
    settings = {"pnginfo": chunks} if kind == "gamma" else {"icc_profile": linear_grey_profile()}
    pixels = read_picture(save(Image.fromarray(values), tmp_path / "a.png", **settings), 99)
    assert_allclose(pixels[0, :, :3].T, [[0, 64, 128, 255]] * 3, atol=1)
    assert_array_equal(pixels[..., 3], greys if kind == "alpha" else 255)


@pytest.mark.parametrize("name", ["palette.png", "a.heic", "a.avif", "a.webp", "a.jpg", "a.tif"])
def test_a_profile_is_applied_in_every_format(tmp_path, name):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    picture = enlarged(CORNERS).quantize() if name == "palette.png" else enlarged(CORNERS)
    pixels = read_picture(save(picture, tmp_path / name, icc_profile=swapped), 99)
    assert_allclose(centres(pixels)[..., :3], CORNERS[..., ::-1], atol=4)


@pytest.mark.parametrize(
    ("profile", "cause"), [(b"junk", "cannot be read"), (linear_grey_profile(), "another kind")], ids=["junk", "grey"]
)
def test_a_useless_profile_is_warned_of(tmp_path, caplog, profile, cause):
    pixels = read_picture(save(enlarged(CORNERS), tmp_path / "a.png", icc_profile=profile), 99)
    assert_array_equal(centres(pixels)[..., :3], CORNERS)
    assert cause in caplog.text


def test_a_lab_tiff(tmp_path):
    colours = CORNERS // 2 + 80  # Eight bits of Lab are too coarse for a dark channel.
    pixels = read_picture(save(enlarged(colours).convert("LAB"), tmp_path / "a.tif"), 99)
    assert_allclose(centres(pixels), np.dstack([colours, np.full((2, 2), 255)]), atol=3)


def test_measurements_are_not_taken_for_damage(tmp_path):
    Image.fromarray(np.full((2, 2), 900, "f4")).save(tmp_path / "heights.tif")
    with pytest.raises(InputError, match=r"heights\.tif has values that are not a picture's.* 900"):
        read_picture(tmp_path / "heights.tif", 99)

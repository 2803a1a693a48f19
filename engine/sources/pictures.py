"""Picture files, still or animated, as the 8-bit RGBA that people see."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from framefit.engine.rendering.files import check_file
from framefit.engine.rendering.textures import Pixels
from framefit.engine.sources.arrays import as_rgba
from framefit.engine.sources.colors import SRGB, ColorSpace, through_profile, to_srgb_bytes
from framefit.engine.sources.containers import color_tags, is_heic
from framefit.engine.sources.files import Warner
from framefit.inference import FramefitError, InputError

# Pillow knows more, some of which it reads by running other programs.
_FORMATS = ("AVIF", "BMP", "DDS", "GIF", "ICO", "JPEG", "JPEG2000", "PNG", "PPM", "QOI", "TGA", "TIFF", "WEBP")
_ANIMATED = ("AVIF", "GIF", "PNG", "WEBP")  # The other pictures in a JPEG or a TIFF are previews or pages.
_HEIC_SUFFIXES = (".heic", ".heif", ".hif")
_ORIENTATIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PIXELS_AT_ONCE = 1 << 19  # In floats, a whole photo would take gigabytes.


def read_picture(path: Path, max_side: int) -> Pixels:
    """Upright and in sRGB, and shrunk if a side is over `max_side`."""
    check_file(path)
    with _blaming(path):
        if is_heic(path):
            return _read_heic(path, max_side)
        with _open(path) as picture:
            return _shown(picture, color_tags(path), max_side, Warner(path))


def read_animation(path: Path, max_side: int, warn: Warner) -> Generator[tuple[Pixels, float]]:
    """Each frame, and the seconds that it lasts."""
    with _blaming(path), _open(path) as opened:
        tags, has_poster = color_tags(path), opened.info.get("default_image")
        for number, picture in enumerate(ImageSequence.Iterator(opened)):
            if number or not has_poster:  # An APNG can start with a picture for programs that do not animate.
                pixels, milliseconds = _shown(picture, tags, max_side, warn), picture.info.get("duration", 0)
                yield pixels, milliseconds / 1000 if milliseconds > 10 else 0.1  # As browsers do.


def is_picture(path: Path) -> bool:
    """By its contents. It may be animated."""
    return _is_animated(path) is not None


def is_animation(path: Path) -> bool:
    return bool(_is_animated(path))


def is_still_picture(path: Path) -> bool:
    """By its contents, or where those are not a picture's, by its name."""
    if (animated := _is_animated(path)) is not None:
        return not animated
    suffix = path.suffix.lower()
    return suffix in _HEIC_SUFFIXES or Image.registered_extensions().get(suffix) in _FORMATS


def _is_animated(path: Path) -> bool | None:
    """None if it is not a picture."""
    try:
        check_file(path)
        if is_heic(path):
            return False
        with _open(path) as picture:
            if picture.format == "JPEG" and path.suffix.lower() in (".mjpeg", ".mjpg"):
                return None  # A camera's video, which is one JPEG after another.
            return picture.format in _ANIMATED and getattr(picture, "is_animated", False)
    except Exception:
        return None


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except FramefitError:
        raise
    except UnidentifiedImageError:
        raise InputError(f"{path} is not a picture in a known format, such as PNG or JPEG.") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(f"{path} is too large. {error}") from None
    except _RangeError as error:
        raise InputError(f"{path} has values that are not a picture's: {error}.") from None
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise InputError(f"{path} is damaged or cut short: {str(error).strip()}.") from error


class _RangeError(Exception):
    pass


def _open(path: Path) -> Image.Image:
    Image.init()
    return Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])


def _read_heic(path: Path, max_side: int) -> Pixels:
    """libheif joins the tiles, and applies the file's own crop and turn, which its EXIF only repeats."""
    try:
        import pillow_heif
    except ImportError:
        raise InputError(f"{path} is a HEIC picture. To read it: pip install pillow-heif") from None
    file = pillow_heif.open_heif(path)
    if Image.MAX_IMAGE_PIXELS and (count := file.size[0] * file.size[1]) > 2 * Image.MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError(f"It has {count} pixels, and the limit is {2 * Image.MAX_IMAGE_PIXELS}.")
    picture = Image.frombuffer(file.mode, file.size, file.data, "raw", file.mode, file.stride, 1)
    picture.info["icc_profile"] = file.info.get("icc_profile")
    nclx = file.info.get("nclx_profile")
    tags = (nclx["color_primaries"], nclx["transfer_characteristics"]) if nclx else color_tags(path)
    return _shown(picture, tags, max_side, Warner(path))


def _shown(opened: Image.Image, tags: tuple[int, int] | None, max_side: int, warn: Warner) -> Pixels:
    opened.load()  # Pillow turns a TIFF here, and drops its tag.
    picture, profile = _in_8_bits(opened), opened.info.get("icc_profile")
    # In a PNG the tags outrank a profile, and in other formats the profile outranks them.
    if profile and isinstance(profile, bytes) and picture.mode != "LAB" and not (tags and opened.format == "PNG"):
        picture, tags = through_profile(picture, profile, warn), None
    else:
        picture = picture.convert("RGBA")
    picture.thumbnail((max_side, max_side))
    if (turn := _orientation(opened, warn)) is not None:
        picture = picture.transpose(turn)
    pixels = np.asarray(picture)
    if tags is not None:
        return _from_space(pixels, ColorSpace.tagged(*tags))
    gamma = None if profile or "srgb" in opened.info else opened.info.get("gamma")
    return _from_gamma(pixels, gamma) if gamma and abs(gamma * 2.2 - 1) > 0.05 else pixels


def _orientation(picture: Image.Image, warn: Warner) -> Image.Transpose | None:
    """Only this tag is read, so that nothing else in the EXIF can matter."""
    try:
        return _ORIENTATIONS.get(int(picture.getexif().get(ExifTags.Base.Orientation, 1)))
    except Exception:
        warn("has EXIF that cannot be read, so it is shown as it is stored.")
        return None


def _in_8_bits(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip deep greys at 255."""
    if picture.mode[0] not in "IF":
        return picture
    values = np.asarray(picture)
    if picture.mode == "I" and not 0 <= values.min() <= values.max() < 2**16:
        raise _RangeError(f"they go from {values.min()} to {values.max()}, which is beyond 16 bits")
    if picture.mode == "F" and (values > 2).any():
        raise _RangeError(f"floats go from 0 to 1, and these reach {np.nanmax(values):g}")
    pixels = as_rgba(values if picture.mode == "F" else values.astype(np.uint16))
    pixels[values == picture.info.get("transparency", np.nan), 3] = 0
    return Image.fromarray(pixels).convert("LA")


def _from_space(pixels: Pixels, space: ColorSpace) -> Pixels:
    if space == SRGB:
        return pixels
    pixels = pixels.copy()
    for band in np.array_split(pixels.reshape(-1, 4), 1 + pixels.size // 4 // _PIXELS_AT_ONCE):
        band[:, :3] = to_srgb_bytes(space.light(band[:, :3] / np.float32(255)))
    return pixels


def _from_gamma(pixels: Pixels, gamma: float) -> Pixels:
    """A PNG's gamma is the power that its light was raised to."""
    table = to_srgb_bytes(np.linspace(0, 1, 256) ** (1 / gamma)).tolist()
    return np.asarray(Image.fromarray(pixels).point([*table * 3, *range(256)]))

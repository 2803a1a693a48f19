"""Picture files and arrays, as the 8-bit RGBA that people see."""

import io
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from framefit.engine.rendering.textures import Pixels
from framefit.inference.errors import InputError

# Pillow knows more, some of which it reads by running other programs.
_FORMATS = ("AVIF", "BMP", "DDS", "GIF", "ICO", "JPEG", "JPEG2000", "PNG", "PPM", "QOI", "TGA", "TIFF", "WEBP")


def read_picture(path: Path, max_side: int) -> Pixels:
    """Upright and in sRGB, and shrunk if a side is over `max_side`."""
    check_file(path)
    try:
        with _open(path) as opened:
            picture = _as_srgb(ImageOps.exif_transpose(opened) or opened)
    except UnidentifiedImageError:
        raise InputError(f"{path} is not a picture in a known format, such as PNG or JPEG.") from None
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is too large. {error}") from None
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise InputError(f"{path} is damaged or cut short: {error}.") from error
    picture.thumbnail((max_side, max_side))
    return np.asarray(picture)


def is_still_picture(path: Path) -> bool:
    """By its contents, or where those are not a picture's, by its name."""
    try:
        with _open(path) as picture:
            return not (picture.format == "GIF" and getattr(picture, "is_animated", False))
    except Exception:
        return Image.registered_extensions().get(path.suffix.lower()) in _FORMATS


def check_file(path: Path) -> None:
    try:
        with path.open("rb") as file:
            start = file.read(64).lstrip().lower()
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
    if not start:
        raise InputError(f"{path} is empty.")
    if start.startswith((b"<!doctype html", b"<html")):
        raise InputError(f"{path} is a web page. Download the file that it shows.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer. Fetch the file with: git lfs pull")


def as_rgba(frame: ArrayLike, is_bgr: bool = False) -> Pixels:
    """From grey, three channels or four, in 8 bits, 16 bits, or floats from 0 to 1."""
    array = np.atleast_3d(given := np.asarray(frame))
    if given.ndim not in (2, 3) or array.shape[2] not in (1, 3, 4) or not array.size:
        raise InputError(f"A frame is (height, width), or that with 1, 3 or 4 channels last, not {given.shape}.")
    if array.dtype.kind == "f" and (array > 2).any():
        raise InputError(f"A frame of floats goes from 0 to 1, and this one reaches {np.nanmax(array):g}.")
    if array.dtype.kind in "fb":
        array = np.nan_to_num(array.astype(np.float32)).clip(0, 1) * 255 + 0.5
    elif array.dtype.kind != "u" or array.itemsize > 2:
        raise InputError(f"A frame holds uint8, uint16, or floats from 0 to 1, not {array.dtype}.")
    elif array.itemsize == 2:
        array = array / 257 + 0.5
    pixels = np.full((*array.shape[:2], 4), 255, np.uint8)
    for channel in range(max(3, array.shape[2])):  # One at a time is several times quicker.
        pixels[..., 2 - channel if is_bgr and channel < 3 else channel] = array[..., channel % array.shape[2]]
    return pixels


def _open(path: Path) -> Image.Image:
    Image.init()
    return Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])


def _as_srgb(picture: Image.Image) -> Image.Image:
    if picture.mode[0] in "IF":  # Pillow's own conversion would clip these at 255.
        values = np.asarray(picture)
        if picture.mode == "I" and not 0 <= values.min() <= values.max() < 2**16:
            raise ValueError("it has more than 16 bits a pixel")
        pixels = as_rgba(values if picture.mode == "F" else values.astype(np.uint16))
        pixels[values == picture.info.get("transparency", np.nan), 3] = 0
        return Image.fromarray(pixels)
    if (profile := picture.info.get("icc_profile")) and picture.mode in ("RGB", "RGBA", "CMYK"):
        coloured = picture if picture.mode == "CMYK" else picture.convert("RGBA")
        with suppress(ImageCms.PyCMSError):  # Viewers show a picture whose profile is broken, too.
            srgb = ImageCms.createProfile("sRGB")
            mode = "RGB" if picture.mode == "CMYK" else "RGBA"
            picture = ImageCms.profileToProfile(coloured, io.BytesIO(profile), srgb, outputMode=mode) or picture
    return picture.convert("RGBA")

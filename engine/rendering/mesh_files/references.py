"""Reading a mesh file, and the files that it names. All are on this machine."""

import base64
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from PIL import Image, UnidentifiedImageError

from framefit.engine.rendering.files import check_file
from framefit.inference import InputError

_MOST_BYTES = 2**30
_MOST_PIXELS = 2**28  # They take 1 GiB.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TGA", "TIFF")  # Pillow reads some others by running programs.


class References:
    """It holds a file and all that it names to the limits together."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._bytes = self._pixels = 0
        self.data = self._read(path)

    def uri(self, uri: str, is_picture: bool = False) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        return self.file(unquote(uri), is_picture)

    def file(self, name: str, is_picture: bool = False) -> bytes:
        """An absolute path is taken to be its maker's, so the file is looked for in this one's folder."""
        if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", name):
            raise InputError(f"It names the address {name:.200}, and only files are read. Download it, and name that.")
        given = PureWindowsPath(name)  # This knows both kinds of slash.
        parts = (given.name,) if given.anchor else given.parts
        if ".." in parts and not is_picture:
            raise InputError(f"It names {name:.200}, which is outside its folder. Only a picture may be.")
        return self._read(self._folder.joinpath(*parts))

    def image(self, data: bytes, name: str) -> Image.Image:
        with blaming_picture(name):
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        self._pixels += image.width * image.height
        if self._pixels > _MOST_PIXELS:
            raise InputError(f"Its pictures have over {_MOST_PIXELS:,} pixels in all, which is the limit.")
        return image

    def _read(self, path: Path) -> bytes:
        check_file(path)
        self._bytes += path.stat().st_size
        if self._bytes > _MOST_BYTES:
            raise InputError("With the files that it names, it is over the limit of 1 GiB.")
        return path.read_bytes()


@contextmanager
def blaming_picture(name: str) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise InputError(f"Its picture {name} is not one of these: {', '.join(_FORMATS)}.") from None
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise InputError(f"Its picture {name} cannot be decoded: {str(error).rstrip('.')}.") from error

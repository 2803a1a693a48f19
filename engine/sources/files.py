"""What is wrong with a file before any decoder sees it, and warnings about one that can still be shown."""

import logging
import re
import stat
from pathlib import Path

from framefit.inference import InputError
from framefit.inference.embedding import printable

_log = logging.getLogger("framefit")


class Warner:
    """Logs each thing about a file or a camera once, however many frames and loops it comes up in."""

    def __init__(self, name: object) -> None:
        self._name = name
        self._said: set[str] = set()

    def __call__(self, trouble: str) -> None:
        if trouble not in self._said:
            self._said.add(trouble)
            _log.warning("%s", printable(f"{self._name} {trouble}"))


class CutShort(InputError):
    """A video has been played to its end, which came too soon."""


def raise_or_warn(error: Exception) -> None:
    """This is what becomes of a source's failure that no script has asked to hear of."""
    if not isinstance(error, CutShort):
        raise error
    _log.warning("%s", printable(str(error)))


def check_file(path: Path) -> None:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # To open a pipe could take for ever.
            raise ValueError("It is a folder" if path.is_dir() else "It is not an ordinary file")
        with path.open("rb") as file:
            start = file.read(64).lstrip().lower()
    except (OSError, ValueError) as error:
        if address := re.search(r"(?:^|/)(https?|rtsp|rtmp):/(.+)", path.as_posix()):
            raise InputError(f"{address[1]}://{address[2]} is an address, and a source reads only files.") from None
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
    if not start:
        raise InputError(f"{path} is empty.")
    if start.startswith((b"<!doctype html", b"<html")):
        raise InputError(f"{path} is a web page. Download the file that it shows.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer. Fetch the file with: git lfs pull")

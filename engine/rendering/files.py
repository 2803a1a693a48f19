"""What is wrong with a file before any decoder sees it."""

import re
import stat
from pathlib import Path

from framefit.inference import InputError


def check_file(path: Path) -> None:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # To open a pipe could take for ever.
            raise ValueError("It is a folder" if path.is_dir() else "It is not an ordinary file")
        with path.open("rb") as file:
            start = file.read(64).lstrip().lower()
    except (OSError, ValueError) as error:
        if address := re.search(r"(?:^|/)(https?|rtsp|rtmp):/(.+)", path.as_posix()):
            raise InputError(f"{address[1]}://{address[2]} is an address, and only files are read.") from None
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
    if not start:
        raise InputError(f"{path} is empty.")
    if start.startswith((b"<!doctype html", b"<html")):
        raise InputError(f"{path} is a web page. Download the file that it shows.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer. Fetch the file with: git lfs pull")

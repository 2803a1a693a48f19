"""Saving a file whole, or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path


def replace_file(path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    """A link at `path` is itself replaced, since what it points to may be a cache that others share."""
    partial = path.with_name(f".framefit-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if path.is_file():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

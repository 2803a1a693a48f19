"""Writing what a run leaves behind, without ever harming a file that is already there."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from framefit.cli.printing import tell
from framefit.inference import InputError
from framefit.inference.base.files import replace_file


def check_destination(path: Path) -> None:
    """Before the run, so that its results are not lost to a typing mistake."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written: it is a folder, or its folder is missing or read-only.")


@contextmanager
def saving(path: Path) -> Iterator[BinaryIO]:
    """A file whose contents take the place of `path` only once they are whole."""
    try:
        with tempfile.TemporaryFile() as draft:
            yield draft
            draft.seek(0)
            pieces = iter(lambda: draft.read(1 << 20), b"")
            if path.exists() and not path.is_file():  # Such as /dev/stdout.
                with path.open("wb") as file:
                    file.writelines(pieces)
            else:
                replace_file(path.resolve(), pieces)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error
    tell(f"Wrote {path}")

"""Writing what a run leaves behind, without ever harming a file that is already there."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import typer

from framefit.inference import InputError


def check_destination(path: Path) -> None:
    """Before the run, so that its results are not lost to a typing mistake."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written: it is a folder, or its folder is missing or read-only.")


@contextmanager
def saving(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout.
            with path.open("wb") as file:
                yield file
            return
        real = path.resolve()
        draft = real.with_name(f".{secrets.token_hex(8)}.part")
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if real.exists():
                shutil.copymode(real, draft)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error
    typer.echo(f"Wrote {path}")

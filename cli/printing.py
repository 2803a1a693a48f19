"""Text for the terminal."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import typer

from framefit.inference.base.errors import printable


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"


def tell(text: str, err: bool = False) -> None:
    """Print between saves. A pipe or a terminal that has gone must not cost the files still to be written."""
    try:
        typer.echo(text, err=err)
    except (OSError, ValueError):
        # Python would otherwise fail again when it flushes at exit, and change the status.
        with suppress(OSError, ValueError), Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), (sys.stderr if err else sys.stdout).fileno())

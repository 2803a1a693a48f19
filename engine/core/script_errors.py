"""Exceptions in scripts: where they came from, and logging each once."""

import linecache
import logging
import sysconfig
import traceback
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache
from types import FrameType
from typing import Literal

from framefit.inference import FramefitError

_log = logging.getLogger("framefit")

OnError = Literal["raise", "show"]


@dataclass(frozen=True)
class ShownError:
    """Equal errors, as from many instances of one script, are logged and shown as one."""

    title: str
    message: str
    path: str
    line: int
    error: BaseException = field(compare=False)


class ScriptErrors:
    def __init__(self) -> None:
        self.shown: dict[Hashable, ShownError] = {}
        self.changes = 0  # It tells the panel when to be laid out again.
        self.on_error: OnError = "raise"

    def show(self, key: Hashable, error: BaseException, title: str = "") -> None:
        """Show an error until its key is cleared, or is given another."""
        # str(error), in a way that survives an exception class whose own __str__ is broken.
        words = (
            error.msg if isinstance(error, SyntaxError) else str(traceback.TracebackException(type(error), error, None))
        )
        entry = ShownError(title, f"{type(error).__name__}: {words}".removesuffix(": "), *_place(error), error)
        if entry not in self.shown.values():
            place = f"{entry.path}, line {entry.line}" if entry.path else ""
            trace = None if isinstance(error, FramefitError) and not place else error
            _log.error("%s", ": ".join(filter(None, (title, place, entry.message))), exc_info=trace)
        self.shown[key] = entry
        self.changes += 1

    def clear(self, key: Hashable) -> None:
        if self.shown.pop(key, None) is not None:
            self.changes += 1


def user_frames(error: BaseException) -> Iterator[tuple[FrameType, int]]:
    """The calls that led to an error, outermost first, without those of the engine and of installed libraries."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        module, path = str(frame.f_globals.get("__name__")), frame.f_code.co_filename
        is_library = module.startswith("framefit.") or path.startswith(_library_folders())
        if module.startswith("framefit.demos") or not is_library:
            yield frame, line


def _place(error: BaseException) -> tuple[str, int]:
    if isinstance(error, SyntaxError) and error.filename:
        path, line = error.filename, error.lineno or 0
    else:
        path, line = [("", 0), *((frame.f_code.co_filename, line) for frame, line in user_frames(error))][-1]
    linecache.checkcache(path)
    return path, line


@cache
def _library_folders() -> tuple[str, ...]:
    return ("<frozen ", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))

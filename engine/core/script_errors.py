"""Exceptions in scripts: where they came from, logging each once, and showing them over the frame."""

import linecache
import logging
import sysconfig
import traceback
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FrameType

from framefit.engine.profiling.panel import DIM, TEXT, Panel
from framefit.engine.rendering.draw import Draw
from framefit.inference import FramefitError

_log = logging.getLogger("framefit")

_MOST_SHOWN, _MOST_LINES = 3, 4
_ALARM, _BACKGROUND = "#ff8095", "#2a0c14f0"


@dataclass(frozen=True)
class Problem:
    """Equal problems, as from many instances of one script, are logged and shown as one."""

    title: str
    message: str
    path: str
    line: int
    error: BaseException = field(compare=False)


class ScriptErrors:
    def __init__(self) -> None:
        self.problems: dict[Hashable, Problem] = {}
        self._panel: Panel | None = None

    def show(self, key: Hashable, error: BaseException, title: str = "") -> None:
        """Show an error until its key is cleared, or is given another."""
        # str(error), in a way that survives an exception class whose own __str__ is broken.
        words = (
            error.msg if isinstance(error, SyntaxError) else str(traceback.TracebackException(type(error), error, None))
        )
        problem = Problem(title, f"{type(error).__name__}: {words}".removesuffix(": "), *_place(error), error)
        if problem not in self.problems.values():
            place = f"{problem.path}, line {problem.line}" if problem.path else ""
            trace = None if isinstance(error, FramefitError) and not place else error
            _log.error("%s", ": ".join(filter(None, (title, place, problem.message))), exc_info=trace)
        self.problems[key], self._panel = problem, None

    def clear(self, key: Hashable) -> None:
        if self.problems.pop(key, None) is not None:
            self._panel = None

    def draw(self, draw: Draw, size: tuple[int, int], scale: float) -> None:
        if self.problems:
            if self._panel is None or (self._panel.window, self._panel.scale) != (size, scale):
                self._panel = self._lay_out(Panel(draw, size, scale))
            self._panel.draw()

    def _lay_out(self, panel: Panel) -> Panel:
        width, height = (side / panel.scale for side in panel.window)
        counts = Counter(self.problems.values())
        lines: list[tuple[str, str]] = []
        for problem, count in list(counts.items())[:_MOST_SHOWN]:
            place = f"{Path(problem.path).name}, line {problem.line}" if problem.path else ""
            heading = "   ".join(filter(None, (place, problem.title, f"({count} of them)" if count > 1 else "")))
            lines += [(heading, _ALARM), (linecache.getline(problem.path, problem.line).strip(), DIM)]
            lines += [(line, TEXT) for line in panel.wrap(problem.message, width - 48, 14, _MOST_LINES)]
        if len(counts) > _MOST_SHOWN:
            lines.append((f"and {len(counts) - _MOST_SHOWN} more in the log", _ALARM))
        lines = [line for line in lines if line[0]]
        top = height - 26 - 19 * len(lines)
        panel.rect(10, top, width - 20, height - 10 - top, _BACKGROUND)
        panel.rect(10, top, 4, height - 10 - top, _ALARM)
        for index, (text, color) in enumerate(lines):
            panel.text(text, 24, top + 8 + 19 * index, 14, color, room=width - 48)
        return panel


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

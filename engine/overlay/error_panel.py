"""The errors of scripts, at the bottom of the frame."""

import linecache
from collections import Counter
from pathlib import Path

from framefit.engine.core.script_errors import ScriptErrors
from framefit.engine.overlay.panel import DIM, TEXT, Panel
from framefit.engine.rendering.draw import Draw

_MOST_SHOWN, _MOST_LINES = 3, 4
_ALARM, _BACKGROUND = "#ff8095", "#2a0c14f0"


class ErrorPanel:
    def __init__(self, errors: ScriptErrors, draw: Draw) -> None:
        self._errors, self._draw = errors, draw
        self._laid_out_for: object = None

    def draw(self, size: tuple[int, int], scale: float) -> None:
        if self._errors.shown:
            if (wanted := (size, scale, self._errors.changes)) != self._laid_out_for:
                self._panel, self._laid_out_for = self._lay_out(Panel(self._draw, size, scale)), wanted
            self._panel.draw()

    def _lay_out(self, panel: Panel) -> Panel:
        width, height = (side / panel.scale for side in panel.window)
        counts = Counter(self._errors.shown.values())
        lines: list[tuple[str, str]] = []
        for error, count in list(counts.items())[:_MOST_SHOWN]:
            place = f"{Path(error.path).name}, line {error.line}" if error.path else ""
            heading = "   ".join(filter(None, (place, error.title, f"({count} of them)" if count > 1 else "")))
            lines += [(heading, _ALARM), (linecache.getline(error.path, error.line).strip(), DIM)]
            lines += [(line, TEXT) for line in panel.wrap(error.message, width - 48, 14, _MOST_LINES)]
        if len(counts) > _MOST_SHOWN:
            lines.append((f"and {len(counts) - _MOST_SHOWN} more in the log", _ALARM))
        lines = [line for line in lines if line[0]]
        top = height - 26 - 19 * len(lines)
        panel.rect(10, top, width - 20, height - 10 - top, _BACKGROUND)
        panel.rect(10, top, 4, height - 10 - top, _ALARM)
        for index, (text, color) in enumerate(lines):
            panel.text(text, 24, top + 8 + 19 * index, 14, color, room=width - 48)
        return panel

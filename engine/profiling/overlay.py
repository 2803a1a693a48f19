"""The frame-time graph."""

import numpy as np

from framefit.engine.profiling.profiler import FrameRecord, Profiler
from framefit.engine.rendering.draw import Draw

_FRAMES = 120
_FRAMES_BETWEEN_CAPTIONS = 15  # Figures that change every frame cannot be read.
_INFERENCE, _OTHER_WORK, _WAITING, _MISSED, _DIM = "#ffb454", "#5cb8ff", "#39465e", "#ff5470", "#aab4c8"


class Overlay:
    """`app.overlay`: a bar for each of the last frames, against the target. F3 shows and hides it."""

    def __init__(self, profiler: Profiler) -> None:
        self.visible = False
        self._profiler = profiler
        self._captions = ("", "")
        self._caption_age = _FRAMES_BETWEEN_CAPTIONS

    def _draw(self, draw: Draw, size: tuple[int, int], fps: float) -> None:
        records = self._profiler.recent(_FRAMES)
        if not self.visible or not records:
            return
        self._caption_age += 1
        if self._caption_age >= _FRAMES_BETWEEN_CAPTIONS:
            self._captions, self._caption_age = _captions(records), 0

        unit = max(1, round(size[1] / 600))
        left, top, width, height = 18 * unit, 40 * unit, 2 * _FRAMES * unit, 48 * unit
        draw.rect((left - 8 * unit, 10 * unit, width + 16 * unit, 102 * unit), "#0d1220e0")
        draw.text(self._captions[0], (left, 15 * unit), size=16 * unit)
        draw.text(self._captions[1], (left + width, 19 * unit), size=12 * unit, color=_DIM, align="right")

        target_ms = 1000 / (fps or 60)
        _draw_bars(draw, records, (left, top, width, height), target_ms)
        draw.rect((left, top + height // 3, width, unit), "#ffffffb0")
        draw.text(f"{target_ms:.1f} ms", (left, top + unit), size=11 * unit)

        x, y = float(left), top + height + 5 * unit
        for name, color in ("model", _INFERENCE), ("game", _OTHER_WORK), ("idle", _WAITING), ("late", _MISSED):
            draw.rect((round(x), y + 4 * unit, 8 * unit, 8 * unit), color)
            draw.text(name, (x + 12 * unit, y), size=12 * unit, color=_DIM)
            x += width / 4


def _captions(records: list[FrameRecord]) -> tuple[str, str]:
    seconds = max(sum(record.frame_ms for record in records) / 1000, 1e-9)
    worst = max(record.frame_ms for record in records)
    results = sum(record.runs_finished for record in records) / seconds
    return f"{len(records) / seconds:.0f} fps", f"worst {worst:.1f} ms    {results:.0f} results/s"


def _draw_bars(draw: Draw, records: list[FrameRecord], area: tuple[int, int, int, int], target_ms: float) -> None:
    """Stack each frame's parts. The area's top is one and a half times the target."""
    left, top, width, height = area
    inference, work, frame = np.array([(r.inference_ms, r.work_ms, r.frame_ms) for r in records]).T
    on_time = np.minimum(work, target_ms)
    edges = np.stack([0 * work, np.minimum(inference, on_time), on_time, work, np.maximum(frame, work)])
    heights = np.minimum(edges / (1.5 * target_ms), 1) * height
    bar = width / _FRAMES
    lefts = left + width - bar * np.arange(len(records), 0, -1)
    for low, high, color in zip(heights, heights[1:], (_INFERENCE, _OTHER_WORK, _MISSED, _WAITING), strict=False):
        rects = np.stack([lefts, top + height - high, np.full_like(lefts, bar), high - low], axis=1)
        draw.rects(rects[high > low], color)

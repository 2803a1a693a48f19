"""What each frame cost."""

from collections import deque
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

# Ten minutes at 60 frames a second.
_KEPT_FRAMES = 36_000


@dataclass(slots=True)
class FrameRecord:
    """One frame, in milliseconds."""

    frame_ms: float = 0.0  # From the last present to this one.
    work_ms: float = 0.0  # The same, without the wait for the frame rate.
    inference_ms: float = 0.0  # Device time. On hardware it arrives a few frames late.
    runs_finished: int = 0


class Profiler:
    """`app.profiler`."""

    def __init__(self, renderer: str) -> None:
        self._renderer = renderer
        self._records: deque[FrameRecord] = deque(maxlen=_KEPT_FRAMES)
        self._backends: set[str] = set()
        self.reset()

    def reset(self) -> None:
        """Forget the frames so far."""
        self._records.clear()
        self._current = FrameRecord()
        self._frames = self._runs_finished = 0

    def recent(self, count: int) -> list[FrameRecord]:
        """The last frames, oldest first."""
        return list(islice(reversed(self._records), count))[::-1]

    def report(self) -> dict[str, Any]:
        """The frames since `reset`, ready for JSON. The percentiles cover the last `frames_measured` of them."""
        report: dict[str, Any] = {
            "renderer": self._renderer,
            "backend": "+".join(sorted(self._backends)) or None,
            "frames": self._frames,
            "frames_measured": len(self._records),
            "runs_finished": self._runs_finished,
        }
        for name in ("frame_ms", "work_ms", "inference_ms"):
            values = [getattr(record, name) for record in self._records]
            figures = np.percentile(values, [50, 95, 99, 100]).round(3).tolist() if values else [None] * 4
            report[name] = dict(zip(("p50", "p95", "p99", "max"), figures, strict=True))
        return report

    def _end_frame(self, frame_seconds: float, work_seconds: float) -> None:
        record, self._current = self._current, FrameRecord()
        record.frame_ms, record.work_ms = frame_seconds * 1000, work_seconds * 1000
        self._records.append(record)
        self._frames += 1
        self._runs_finished += record.runs_finished

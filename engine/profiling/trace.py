"""Timelines in Chrome's trace format, which Perfetto opens."""

from collections.abc import Mapping, Sequence
from typing import Any

from framefit.engine.profiling.timeline import Timeline, queued

Event = dict[str, Any]


class _Writer:
    def __init__(self, origin: float) -> None:
        self.events: list[Event] = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "framefit"}}]
        self._origin = origin
        self._tracks: dict[str, int] = {}

    def track(self, name: str) -> int:
        if name not in self._tracks:
            number = self._tracks[name] = len(self._tracks) + 1
            for key, value in ("thread_name", {"name": name}), ("thread_sort_index", {"sort_index": number}):
                self.events.append({"ph": "M", "pid": 1, "tid": number, "name": key, "args": value})
        return self._tracks[name]

    def span(self, track: str, name: str, kind: str, start: float, end: float, **details: object) -> None:
        event = self._event("X", track, name, kind, start)
        event["dur"] = self._microseconds(end) - event["ts"]
        if details:
            event["args"] = details

    def loose_span(self, name: str, kind: str, start: float, end: float) -> None:
        """One that need not nest in the others."""
        number = len(self.events)
        for mark, moment in ("b", start), ("e", end):
            self._event(mark, "CPU", name, kind, moment)["id"] = number

    def _event(self, mark: str, track: str, name: str, kind: str, moment: float) -> Event:
        place = {"pid": 1, "tid": self.track(track), "ts": self._microseconds(moment)}
        self.events.append({"ph": mark, "name": name, "cat": kind, **place})
        return self.events[-1]

    def _microseconds(self, moment: float) -> int:
        """Whole numbers, so that spans which touch still touch after a reader has added a start and a length."""
        return round((moment - self._origin) * 1e6)


def chrome_trace(timelines: Sequence[Timeline], facts: Mapping[str, object]) -> dict[str, Any]:
    runs = list(dict.fromkeys(run for timeline in timelines for run in timeline.runs))
    aside = [span for timeline in timelines for span in timeline.aside]
    early = [*aside, *(timelines[0].spans if timelines else ())]  # These can start before the first frame.
    starts = [*(each.start for each in timelines[:1]), *(run.start for run in runs), *(span[2] for span in early)]
    origin = min(starts, default=0.0)
    writer = _Writer(origin)
    writer.track("CPU")
    writer.track("Device")
    for timeline in timelines:
        writer.span("CPU", "Frame", "frame", timeline.start, timeline.end, frame=timeline.number)
        for span, around in sorted(timeline.nested(), key=lambda each: (each[0][2], len(each[1]))):
            phase = {"phase": around[0][0]} if around and around[0][1] == "phase" else {}
            writer.span("CPU", span[0], span[1], span[2], span[3], **phase)
    for span in queued([span for timeline in timelines for span in timeline.device], origin):
        writer.span("Device", *span)
    for run in runs:
        end = timelines[-1].end if run.last_frame is None else run.end
        frames = {"first_frame": run.first_frame, "last_frame": run.last_frame}
        writer.span(f"ML runs: {run.label}", run.label, "run", run.start, end, outcome=run.outcome, **frames)
    for span in aside:
        writer.loose_span(*span)
    dropped = sum(timeline.dropped for timeline in timelines)
    other = {"version": 1, **facts, "dropped_spans": dropped}
    return {"traceEvents": writer.events, "displayTimeUnit": "ms", "otherData": other}

"""The layout of the overlay: compact, full and paused. Places are in points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from framefit.engine.core.lifecycle import Lifecycle
from framefit.engine.core.loop import Loop
from framefit.engine.ml.component import MLComponent
from framefit.engine.overlay import figures
from framefit.engine.overlay.graph import COLORS
from framefit.engine.overlay.panel import DIM, TEXT, Panel
from framefit.engine.profiling.profiler import frame_rates
from framefit.engine.profiling.recorder import KEPT_TIMELINES, WORKERS_LABEL, Recorder
from framefit.engine.profiling.timeline import Column, Span, Timeline, queued

Rows = NDArray[np.float64]
Area = tuple[float, float, float, float]

COMPACT_BARS = 120
FULL_GRAPH = (20, 74, 480, 66)
_LEFT, _RIGHT, _LINE = 20, 500, 16
BACKGROUND, _RULE = "#0d1220", "#2b364d"
_MOST_SCRIPTS, _MOST_MODELS = 5, 4
_SPAN_COLORS = {
    "Update": COLORS["update"],
    "LateUpdate": COLORS["late update"],
    "OnRender": COLORS["render"],
    "Wait": "#66728c",
    "phase": COLORS["other"],
    "script": "#c5e3fb",
    "scope": "#f5e58a",
    "model": COLORS["models"],
    "readback": "#e9a8c8",
    "gc": COLORS["missed"],
    "drawing": COLORS["render"],
}


@dataclass(frozen=True)
class Page:
    panel: Panel
    area: Area
    graph: Area
    label: Area  # Of the target, over the graph.
    bars: int
    top_ms: float


def compact(panel: Panel, rows: Rows, target_ms: float) -> Page:
    frames = rows[:, Column.FRAME]
    results = 1000 * rows[:, Column.RUNS_FINISHED].sum() / max(frames.sum(), 1e-9)
    panel.text(f"{frame_rates(frames)[0] or 0:.0f} fps", 18, 15, 16)
    caption = f"worst {frames.max():.1f} ms" + (f"    {results:.1f} results/s" if results else "")
    panel.text(caption, 258, 19, 12, DIM, "right")
    x = 18.0
    for name in ("models", "update", "render", "device"):
        x = _key(panel, name, x, 93) + 9
    return _page(panel, (10, 10, 256, 102), (18, 40, 240, 48), COMPACT_BARS, 1.5 * target_ms, target_ms)


def full(panel: Panel, loop: Loop, rows: Rows, timelines: Sequence[Timeline]) -> Page:
    y = _top(panel, rows, rows[-figures.RECENT_FRAMES :], "F3 hide     F4 or click the graph: pause")
    y = _scripts(panel, timelines, rows[-figures.RECENT_FRAMES :], y)
    components = loop[Lifecycle].of_kind(MLComponent)
    for ml in components[:_MOST_MODELS]:
        y = _model(panel, figures.model_figures(ml, timelines, (3, 2, 0, 0)[len(components[:_MOST_MODELS]) - 1]), y)
    if (workers := figures.worker_figures(loop[Recorder], timelines)) is not None:
        y = _workers(panel, *workers, y)
    more = f"     {len(components) - _MOST_MODELS} more models" if len(components) > _MOST_MODELS else ""
    return _bottom(panel, loop, rows, figures.describe_memory(loop.gpu, components) + more, y)


def paused(panel: Panel, loop: Loop, rows: Rows, timelines: Sequence[Timeline], picked: int) -> Page:
    row = rows[picked : picked + 1]
    y = _top(panel, rows, row, "Paused     click, or , and . to pick     F4 resume")
    y = _timeline(panel, timelines[picked], row[0], y)
    return _bottom(panel, loop, rows, loop.gpu.record.renderer, _scripts(panel, [timelines[picked]], row, y))


def _top(panel: Panel, rows: Rows, averaged: Rows, keys: str) -> float:
    frames = rows[:, Column.FRAME]
    fps, low = frame_rates(frames)
    panel.text(f"{fps or 0:.1f} fps", _LEFT, 16, 18)
    panel.text(keys, _RIGHT, 20, 12, DIM, "right")
    p50, p99, worst = np.percentile(frames, [50, 99, 100])
    missed = int(rows[:, Column.MISSED].sum())
    tiles = {"p50": f"{p50:.1f} ms", "p99": f"{p99:.1f} ms", "worst": f"{worst:.1f} ms"}
    tiles |= {"missed": f"{missed} of {len(rows)}", "1% low": f"{low or 0:.1f} fps"}
    for index, (name, value) in enumerate(tiles.items()):
        panel.text(name, _LEFT + 100 * index, 39, 12, DIM)
        panel.text(value, _LEFT + 100 * index, 53, 14, COLORS["missed"] if name == "missed" and missed else TEXT)

    mean = averaged.mean(axis=0)
    columns = Column.MODELS, Column.UPDATE, Column.LATE_UPDATE, Column.RENDER
    parts = {
        name: mean[column] for name, column in zip(("models", "update", "late update", "render"), columns, strict=True)
    }
    parts["other"] = max(0, mean[Column.WORK] - sum(parts.values()))
    parts["idle"] = max(0, mean[Column.FRAME] - mean[Column.WORK])
    parts["device"] = mean[Column.INFERENCE] + mean[Column.DRAWING]
    for x, (name, ms) in zip((20, 84, 148, 236, 304, 372, 440), parts.items(), strict=True):
        _key(panel, name, x, 144)
        panel.text(f"{ms:.{2 if ms < 10 else 1 if ms < 100 else 0}f} ms", x + 12, 158)
    return 178


def _bottom(panel: Panel, loop: Loop, rows: Rows, text: str, y: float) -> Page:
    y = _rule(panel, y)
    panel.text(text, _LEFT, y, color=DIM, room=_RIGHT - _LEFT)
    panel.text("1% low: the average rate of the slowest 1% of the frames in the graph", _LEFT, y + _LINE, color=DIM)
    target_ms, most = 1000 * loop.period(), np.percentile(rows[:, Column.FRAME], 95)
    top_ms = 1.5 * target_ms
    while top_ms < most:
        top_ms *= 2
    return _page(panel, (10, 10, 500, y + 2 * _LINE - 4), FULL_GRAPH, KEPT_TIMELINES, top_ms, target_ms)


def _page(panel: Panel, area: Area, graph: Area, bars: int, top_ms: float, target_ms: float) -> Page:
    left, top, _, height = graph
    text, y = f"{target_ms:.1f} ms", top + height * (1 - target_ms / top_ms) - 15
    panel.text(text, left + 3, y, 11, DIM)
    return Page(panel, area, graph, (left, y, panel.width(text, 11) + 6, 13), bars, top_ms)


def _key(panel: Panel, name: str, x: float, y: float) -> float:
    """A swatch and its name. It returns where they end."""
    panel.rect(*((x, y + 7, 8, 2) if name == "device" else (x, y + 4, 8, 8)), COLORS[name])
    panel.text(name, x + 12, y, 12, DIM)
    return x + 12 + panel.width(name)


def _rule(panel: Panel, y: float) -> float:
    panel.rect(_LEFT, y, _RIGHT - _LEFT, 1, _RULE)
    return y + 4


def _scripts(panel: Panel, timelines: Sequence[Timeline], rows: Rows, y: float) -> float:
    y = _rule(panel, y)
    costs = figures.script_costs(timelines)
    if len(costs) > _MOST_SCRIPTS:
        rest = costs[_MOST_SCRIPTS - 1 :]
        mean, worst = max(cost.mean_ms for cost in rest), max(cost.worst_ms for cost in rest)
        costs[_MOST_SCRIPTS - 1 :] = [figures.ScriptCost(f"{len(rest)} more, each at most", "", mean, worst)]
    costs.append(figures.ScriptCost("Garbage collection", "", rows[:, Column.GC].mean(), rows[:, Column.GC].max()))
    lines = [("Scripts and scopes", "phase", "ms a frame", "worst")]
    lines += [(cost.name, cost.phase, f"{cost.mean_ms:.2f}", f"{cost.worst_ms:.2f}") for cost in costs]
    for index, (name, phase, mean_text, worst_text) in enumerate(lines):
        color = TEXT if index else DIM
        panel.text(name, _LEFT, y, color=color, room=250)
        panel.text(phase, 280, y, color=DIM)
        panel.text(mean_text, 440, y, color=color, align="right")
        panel.text(worst_text, _RIGHT, y, color=color, align="right")
        y += _LINE
    return y + 3


def _model(panel: Panel, model: figures.ModelFigures, y: float) -> float:
    y = _rule(panel, y)
    panel.text(model.label, _LEFT, y, color=COLORS["models"], room=190)
    panel.text(model.status, 220, y, color=DIM, room=126)
    panel.rect(350, y + 5, 110, 6, _RULE)
    if model.progress:
        panel.rect(350, y + 5, 110 * model.progress, 6, COLORS["models"])
    panel.text(f"{model.progress:.0%}", _RIGHT, y, align="right")
    y += _LINE
    panel.text(f"uses {model.use_ms:.2f} ms, budget {model.budget}", _LEFT, y, room=196)
    panel.text(f"latency {model.latency}", 220, y)
    panel.text(f"{model.results_a_second:.1f} results/s", _RIGHT, y, align="right")
    for name, ms in model.layers:
        y += _LINE
        panel.text(name, _LEFT + 12, y, color=DIM, room=390)
        panel.text(f"{ms:.2f} ms", _RIGHT, y, color=DIM, align="right")
    return y + _LINE + 3


def _workers(panel: Panel, where: str, use_ms: float, y: float) -> float:
    y = _rule(panel, y)
    panel.text(WORKERS_LABEL, _LEFT, y, color=COLORS["models"])
    panel.text(where, 220, y, color=DIM)
    panel.text(f"use {use_ms:.2f} ms", _RIGHT, y, align="right")
    return y + _LINE + 3


def _timeline(panel: Panel, timeline: Timeline, row: NDArray[np.float64], y: float) -> float:
    y = _rule(panel, y)
    title = f"Frame {timeline.number}:  {row[Column.FRAME]:.2f} ms, of which work {row[Column.WORK]:.2f} ms"
    panel.text(title, _LEFT, y)
    if row[Column.MISSED]:
        panel.text("missed", _RIGHT, y, color=COLORS["missed"], align="right")
    left, y = _LEFT + 64, y + _LINE + 3
    per_second = (_RIGHT - left) / max(timeline.end - timeline.start, 1e-9)

    def place(start: float, end: float) -> tuple[float, float]:
        first, last = (min(max(left + (each - timeline.start) * per_second, left), _RIGHT) for each in (start, end))
        return first, last - first

    def lane(name: str, spans: Sequence[Span], y: float) -> float:
        panel.text(name, _LEFT, y, color=DIM, room=60)
        panel.rect(left, y, _RIGHT - left, 15, COLORS["empty"])
        taken = 0.0
        for text, kind, start, end in sorted(spans, key=lambda span: span[2]):
            x, width = place(start, end)
            if x + width >= taken:  # Of the slivers that fall on one point, one is drawn.
                color = _SPAN_COLORS.get(text if kind == "phase" else kind, _SPAN_COLORS[kind])
                panel.rect(x, y, max(width - 1, 1), 15, color)
                taken = x + max(width, 1)
            if width > 30:
                timed = f"{text} {1000 * (end - start):.2f}"
                panel.text(
                    timed if panel.width(timed, 11) < width - 6 else text, x + 3, y + 1, 11, BACKGROUND, room=width - 6
                )
        return y + 17

    nested = timeline.nested()
    for depth in range(min(4, 1 + max(len(around) for _, around in nested))):
        y = lane("" if depth else "CPU", [span for span, around in nested if len(around) == depth], y)
    y = lane("Device", queued(timeline.device, timeline.start), y + 3) + 3
    for label in list(dict.fromkeys(run.label for run in timeline.runs))[:_MOST_MODELS]:
        runs = [run for run in timeline.runs if run.label == label]
        lane(label, [], y)
        for run in runs:
            end = timeline.end if run.last_frame is None else run.end
            x, width = place(run.start, end)
            panel.rect(x, y, max(width, 1), 15, "#8a6230")
            for moment, frame in (run.start, run.first_frame), (end, run.last_frame):
                if frame == timeline.number:
                    panel.rect(place(moment, moment)[0] - 1, y - 1, 2, 17, TEXT)
            if width > 30:
                ending = "in flight" if run.last_frame is None else f"{run.outcome} in {run.last_frame}"
                panel.text(f"from frame {run.first_frame}, {ending}", x + 4, y + 1, 11, room=width - 8)
        y += 17
    return y + 4

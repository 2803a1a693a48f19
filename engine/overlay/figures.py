"""The figures that the full overlay shows about scripts, models and memory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from framefit.engine.core.lifecycle import state_of
from framefit.engine.ml.budget import Budget
from framefit.engine.ml.budgeting import Budgets
from framefit.engine.ml.component import MLComponent, driver_of
from framefit.engine.ml.stages import Running
from framefit.engine.profiling.recorder import FOLLOWING, WORKERS_LABEL, Recorder
from framefit.engine.profiling.timeline import Timeline
from framefit.inference.embedding import Gpu, Role, Weights, describe_bytes

RECENT_FRAMES = 60
_MOST_SPANS_READ = 1500  # With many scripts, fewer frames are read, so that the overlay does not cause a hitch.
_SCRIPTED = ("script", "scope")
_TOTAL_MEMORY, _FREE_MEMORY = 0x9048, 0x9049  # Of GL_NVX_gpu_memory_info, in KiB.


@dataclass
class ScriptCost:
    name: str
    phase: str
    mean_ms: float = 0.0  # A frame.
    worst_ms: float = 0.0


def script_costs(timelines: Sequence[Timeline]) -> list[ScriptCost]:
    """Scripts and scopes in the latest frames, and the models and readbacks that they called, costliest first."""
    costs: dict[tuple[str, str], ScriptCost] = {}
    frames = spans = 0
    for timeline in reversed(timelines[-RECENT_FRAMES:]):
        for key, total in _own_seconds(timeline).items():
            cost = costs.get(key) or costs.setdefault(key, ScriptCost(*key))
            cost.mean_ms += 1000 * total
            cost.worst_ms = max(cost.worst_ms, 1000 * total)
        frames, spans = frames + 1, spans + len(timeline.fields) // 4
        if spans > _MOST_SPANS_READ:
            break
    for cost in costs.values():
        cost.mean_ms /= frames
    return sorted(costs.values(), key=lambda cost: -cost.mean_ms)


def _own_seconds(timeline: Timeline) -> dict[tuple[str, str], float]:
    """By name and phase. Whatever happened inside a script or a scope is taken off it, so no time counts twice."""
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    for (name, kind, start, end), around in timeline.nested():
        if kind == "phase" or start < timeline.start:
            continue
        phase = around[0][0] if around and around[0][1] == "phase" else "between frames"
        if around and around[-1][1] in _SCRIPTED and around[-1][2] >= timeline.start:
            caller = around[-1][0]
            seconds[caller, phase] -= end - start
            if kind in ("model", "readback") and end > start:
                seconds[f"{name}, called by {caller}", phase] += end - start
        if kind in _SCRIPTED:
            seconds[name, phase] += end - start
    return {key: max(total, 0.0) for key, total in seconds.items()}


@dataclass(frozen=True)
class ModelFigures:
    label: str
    status: str
    progress: float
    budget: str
    use_ms: float  # Device time a frame.
    latency: str
    results_a_second: float
    layers: list[tuple[str, float]]  # The costliest, with their milliseconds a run.


def model_figures(ml: MLComponent, timelines: Sequence[Timeline], layer_count: int) -> ModelFigures:
    driver, budgets = driver_of(ml), state_of(ml).loop[Budgets]
    label, idle = driver.label or ml.scene_object.name, driver.idle
    results = sum(
        run.label == label and run.outcome == "finished" and run.last_frame == each.number
        for each in timelines
        for run in each.runs
    )
    status, layers = ml.state.value.replace("_", " "), []
    progress = driver.stage.job.progress if isinstance(driver.stage, Running) else 0 if idle else ml.loading_progress
    if idle is not None:
        built = idle.built
        status += f" on the {built.backend.name}"
        if built.streams:
            dropped = sum(port.listener.dropped for port in built.streams)
            status += f", {built.backlog} waiting" + f", {dropped} dropped" * bool(dropped)
        reports = sorted(built.program.report(budgets.meter.seconds), key=lambda each: -(each.seconds or 0))[
            :layer_count
        ]
        layers = [
            (f"{each.layer.origin}:  {each.layer.label}", 1000 * each.seconds) for each in reports if each.seconds
        ]
        if following := _use_ms(label + FOLLOWING, timelines):
            layers.insert(0, ("following, in each frame", following))
    latency = "-"
    if idle and (last := idle.last_result) and last.last_frame is not None:
        latency = f"{1000 * (last.end - last.start):.1f} ms, {last.last_frame - last.first_frame} frames"
    return ModelFigures(
        label,
        status if ml.is_active else "disabled",
        progress,
        _describe(ml.budget) or (f"{_describe(budgets.shared)} shared" if budgets.shared else "none"),
        _use_ms(label, timelines) + _use_ms(label + FOLLOWING, timelines),
        latency,
        results / max(timelines[-1].end - timelines[0].start, 1e-9),
        layers,
    )


def worker_figures(recorder: Recorder, timelines: Sequence[Timeline]) -> tuple[str, float] | None:
    """Where the workers that scripts run themselves ran lately, and their milliseconds a frame. None if none did."""
    since = timelines[-RECENT_FRAMES:][0].number
    backends = sorted(backend.upper() for backend, frame in recorder.workers_seen.items() if frame >= since)
    return (f"on the {' and '.join(backends)}", _use_ms(WORKERS_LABEL, timelines)) if backends else None


def _use_ms(label: str, timelines: Sequence[Timeline]) -> float:
    recent = timelines[-RECENT_FRAMES:]
    used = sum(
        end - start for each in recent for name, kind, start, end in each.device if (name, kind) == (label, "model")
    )
    return 1000 * used / len(recent)


def describe_memory(gpu: Gpu, components: Sequence[MLComponent]) -> str:
    built = [idle.built for ml in components if (idle := driver_of(ml).idle)]
    plans = [plan for each in built for plan in each.program.plans]
    held = sum(plan.bytes_for(role) for plan in plans for role in Role if role is not Role.CONSTANT)
    held += gpu.service(Weights).bytes  # Models that have equal weights share them.
    text = f"Device memory: models {describe_bytes(held)}"
    if "GL_NVX_gpu_memory_info" in gpu.record.extensions:
        total, free = (1024 * gpu.gl.limit(name) for name in (_TOTAL_MEMORY, _FREE_MEMORY))
        text += f"; all programs {describe_bytes(total - free)} of {describe_bytes(total)}"
    return text


def _describe(budget: Budget | None) -> str:
    if budget is None:
        return ""
    least = f" from {budget.min_ms:g} ms" if budget.min_ms else ""
    limits = [
        budget.is_auto and f"auto{least}",
        budget.ms and f"{budget.ms:g} ms",
        budget.layers and f"{budget.layers} layers",
    ]
    return ", ".join(str(limit) for limit in limits if limit)

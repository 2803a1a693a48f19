"""The longer measurements of `framefit doctor --full`, as subjects with their texts."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from framefit.assets import MODELS
from framefit.inference import Worker, load_model
from framefit.inference.base.steps import complete
from framefit.inference.compiler.device_record import KernelFamily
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.self_test import family_name, try_family
from framefit.inference.measuring.budget_cost import measure_budget
from framefit.inference.measuring.limits import measure_limits
from framefit.inference.measuring.timing import alternate
from framefit.inference.runtime.queue_meter import QueueMeter, make_meter

_BUDGET_MS = 5.0
_SIDES = (64, 128, 256, 512, 1024)


def self_test(gpu: Gpu) -> Iterator[tuple[str, str]]:
    """Every family is tried afresh, whatever the cache says."""
    for kind, halves in itertools.product(KernelFamily, (False, True)):
        device = replace(gpu.record, family=kind)
        verdict, _ = complete(try_family(gpu, device, halves))
        yield "Self-test", f"{family_name(device, halves)} {verdict or 'agree with NumPy'}"


def measurements(gpu: Gpu) -> Iterator[tuple[str, str]]:
    with Worker(load_model(MODELS / "brushwork.onnx"), "gpu") as worker:
        yield "Kernels", f"{family_name(gpu.record, False)} are in use"
        for side in _SIDES:  # Until a run is long enough for a budget to cut it.
            picture = np.random.default_rng(0).random((1, 3, side, side), np.float32)
            ms = 1000 * alternate({"run": lambda: worker.schedule(picture).peek_output().numpy()}, 5)["run"]  # noqa: B023
            yield "Speed", f"a style network takes {ms:.1f} ms at {side}x{side}, array to array"
            if ms > 6 * _BUDGET_MS:
                break
        budget = min(_BUDGET_MS, ms / 10)
        cost = measure_budget(gpu, worker, picture, budget)
    yield "Speed", f"at best {measure_limits(gpu, 1)}"
    yield "Queue", _queue(gpu)
    yield "Meter", _meter(gpu)
    if cost is None:
        yield "Budget", f"not measured, since the test network fits in {budget:.2g} ms"
    else:
        yield "Budget", f"{budget:.2g} ms really costs {cost[0]:.2f} budgets on average, and {cost[1]:.2f} at p95"


def _queue(gpu: Gpu) -> str:
    queue = gpu.queue
    if queue.blocks:
        return f"work is done as it is submitted: {queue.evidence}"
    return (
        f"work is queued: {queue.evidence}. About {queue.parallel_groups:.0f} work groups run at once. "
        f"Timestamps declare {queue.counter_bits} bits, and come {1000 * queue.lateness:.1f} ms after their work"
    )


def _meter(gpu: Gpu) -> str:
    meter = gpu.service(make_meter)
    if not isinstance(meter, QueueMeter):
        return "the clock, because work is done as it is submitted"
    if meter.stopwatch.fault is not None:
        return f"fences, because {meter.stopwatch.fault}"
    wrap = f". They wrapped at {bits} bits" if (bits := meter.stopwatch.wrapped_at_bits) else ""
    return f"timestamps, because fences bear them out. They were read {meter.stopwatch.lateness} frames late{wrap}"

"""What a budget really costs a frame that waits for the device."""

import time

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.worker import Worker

_LEARNING_RUNS, _FRAMES, _LONGEST = 2, 300, 20.0


def measure_budget(gpu: Gpu, worker: Worker, given: Array, ms: float) -> tuple[float, float] | None:
    """The mean and the 95th percentile, in budgets, of the frames that have more work than fits. None if none has."""
    costs: list[float] = []
    runs, end = 0, time.perf_counter() + _LONGEST
    while len(costs) < _FRAMES and time.perf_counter() < end and (costs or runs <= _LEARNING_RUNS):
        run, done = worker.start_manual_schedule(given), False
        while not done:
            gpu.context.finish()
            time.sleep(ms / 2000)
            start = time.perf_counter()
            done = run.advance(ms=ms)
            gpu.context.finish()
            if runs >= _LEARNING_RUNS and not done:
                costs.append(1000 * (time.perf_counter() - start) / ms)
        runs += 1
    return (float(np.mean(costs)), float(np.percentile(costs, 95))) if costs else None

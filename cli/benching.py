"""`framefit bench`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import typer

from framefit.cli.model_flags import input_shapes
from framefit.cli.saving import saving
from framefit.inference import Backend, InputError, Model, Worker
from framefit.inference.base.arrays import Array
from framefit.inference.base.steps import complete
from framefit.inference.base.text import describe_operations, table
from framefit.inference.compiler.fusion import Layer
from framefit.inference.devices.choosing import choose_device
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.finding import find_gpu
from framefit.inference.devices.opengl.tuning_file import tuning_path, tuning_text
from framefit.inference.measuring.limits import measure_limits
from framefit.inference.measuring.timing import alternate, device_seconds, keep_busy
from framefit.inference.measuring.tuner import tune
from framefit.inference.runtime.summary import describe_memory
from framefit.inference.worker import runner_of

_COSTLIEST = 10


def bench_model(
    model: Model,
    flags: Sequence[str],
    backend: Backend,
    precision: str,
    seconds: float,
    tunes: bool,
    providers: Sequence[str] | None = None,
) -> Iterator[str]:
    gpu = find_gpu() if complete(choose_device(backend)).backend is Backend.GPU else None
    if tunes and gpu is None:
        raise InputError("--tune is for the GPU backend. The CPU backend has no tiles to choose.")
    backend = Backend.GPU if gpu else Backend.CPU
    # What cannot run is refused before anything else is said.
    with Worker(model, backend, precision=precision, providers=providers):
        inputs = random_inputs(model, flags)
    yield f"{model.name} on {gpu.record.renderer if gpu else 'the CPU'}, in {precision if gpu else 'float32'}"
    limits = gpu and measure_limits(gpu, seconds)
    if gpu and tunes:
        yield from _tune(gpu, model, inputs, precision)
    with Worker(model, backend, precision=precision, providers=providers) as worker:
        run = partial(run_once, worker, inputs)
        first, once = (alternate({"run": run}, 1)["run"] for _ in range(2))
        keep_busy(run, seconds)
        rounds = max(3, math.ceil(seconds / once))
        median, program = alternate({"run": run}, rounds)["run"], runner_of(worker).program
        assert program is not None
        operations = sum(each.layer.operations for each in runner_of(worker).report())
        rate = f"{describe_operations(operations)} at {operations / median / 1e9:,.1f} GFLOP/s"
        yield f"First run    {first:.2f} s, with compiling"
        yield f"Each run     {median * 1e3:.2f} ms, array to array (the median of {rounds})"
        yield f"Arithmetic   {rate}" + (
            f", {operations / median / limits.operations:.0%} of the limit" if limits else ""
        )
        if gpu is None:
            yield f"Runtime      {program.runtime}"
        else:
            yield f"Limits       {limits}, as measured now"
            yield f"Memory       {describe_memory(program.plans)}"
        costs = layer_seconds(worker)
    if program.run_seconds is not None:
        yield "Layers       as NumPy runs them, since ONNX Runtime is timed only as a whole"
        with Worker(model, backend, providers=()) as reference:
            run_once(reference, inputs)
            costs = layer_seconds(reference)
    rows = [
        (
            f"{s * 1e3:8.3f}",
            f"{layer.operations / max(s, 1e-9) / 1e9:7.1f}",
            repr(layer.output),
            layer.label,
            layer.origin,
        )
        for layer, s in sorted(costs.items(), key=lambda pair: -pair[1])[:_COSTLIEST]
    ]
    yield from ("", *table([("      ms", "GFLOP/s", "output", "costliest layers", "from"), *rows]))


def run_once(worker: Worker, inputs: dict[str, Array]) -> None:
    worker.schedule(inputs)
    for index in range(len(worker.model.outputs)):
        worker.peek_output(index).numpy()


def layer_seconds(worker: Worker) -> dict[Layer, float]:
    """Of the worker's last run. Each layer on the GPU is run again by itself."""
    runner = runner_of(worker)
    seconds = {each.layer: each.seconds or 0 for each in runner.report()}
    if worker.backend is Backend.GPU:
        assert runner.program is not None
        timed = device_seconds(find_gpu(), runner.program.layer_runners(), 3)
        seconds |= {planned.layer: each for planned, each in timed.items()}
    return seconds


def random_inputs(model: Model, flags: Sequence[str]) -> dict[str, Array]:
    """Floats are from 0 to 1. Integers and booleans are 1, which serves as a token, an index or a mask."""
    rng, inputs = np.random.default_rng(0), {}
    for info, shape in zip(model.inputs, input_shapes(model, flags), strict=True):
        assert info.dtype is not None
        inputs[info.name] = np.asarray(rng.random(shape) if info.dtype.kind == "f" else np.ones(shape), info.dtype)
    return inputs


def _tune(gpu: Gpu, model: Model, inputs: dict[str, Array], precision: str) -> Iterator[str]:
    outcomes = tune(
        gpu, model, inputs, precision, lambda index, count: typer.echo(f"Tuning       round {index} of {count}")
    )
    winners = {key: each for key, each in outcomes.items() if each.share < 1}
    yield f"Tuned        {len(winners)} of {len(outcomes)} kinds of layer are faster with another recipe"
    yield from (f"             {key}: {each.recipe}, in {each.share:.0%} of the time" for key, each in winners.items())
    kept = {key: recipe for key, recipe in gpu.record.tuned.items() if key not in outcomes}
    gpu.record = device = replace(gpu.record, tuned=kept | {key: each.recipe for key, each in winners.items()})
    path = tuning_path(device.renderer, device.driver)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with saving(path) as file:
            file.write(tuning_text(device.renderer, device.driver, device.tuned).encode())
    except (OSError, InputError) as error:
        yield f"Not kept     {str(error).rstrip('.')}. Set FRAMEFIT_CACHE to a folder that can be written."

"""Two ways to run a model that was prepared for its largest shapes, with NaN in all the spare room."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from framefit.inference import Worker
from framefit.inference.base.steps import complete
from framefit.inference.compiler.largest import Largest
from framefit.inference.compiler.sized_tracing import trace_sized
from framefit.inference.devices.cpu.device import CPU, as_memory
from framefit.inference.graph.sizes import at
from framefit.inference.graph.value import Value
from framefit.inference.runtime.job import Blocking, Job
from framefit.inference.runtime.padded_program import PaddedProgram
from framefit.inference.runtime.queue_meter import make_meter


def shapes_at(inputs, sizes):
    return {name: tuple(sizes.get(axis, axis) for axis in shape) for name, shape in inputs.items()}


@contextmanager
def on_numpy(model, largest):
    """The GPU's layers in their NumPy forms. All that a kernel may skip is made NaN, as is the inputs' spare room."""
    largest = Largest.of(model, list(largest.values()))
    traced = complete(trace_sized(largest, {}, False))
    limits, compute = {layer.output: layer.limits for layer in traced.trace.layers}, Value.compute
    with ThreadPoolExecutor(1) as thread, pytest.MonkeyPatch.context() as patch:
        program = PaddedProgram(complete(CPU.plan(model.name, traced.trace, False, thread)), traced, largest)

        def run(feeds):
            shapes = [array.shape for array in feeds.values()]

            def spoiled(value, *arrays):
                result = np.array(compute(value, *arrays))
                for axis, length in limits.get(value, {}).items():
                    spare = np.moveaxis(result, axis, 0)[at(length, largest.sizes(shapes)) :]
                    spare[...] = np.nan if value.dtype.kind == "f" else 1
                return result

            patch.setattr(Value, "compute", spoiled)
            started = program.start_at(shapes, [as_memory(array) for array in feeds.values()])
            Job(started.commands, 1, make_meter(CPU)).drive(blocking=Blocking.ALWAYS)
            return [memory.peek(x.shape, x.dtype) for memory, x in zip(started.outputs, started.described, strict=True)]

        yield run


@contextmanager
def on_the_gpu(model, largest):
    with Worker(model, "gpu", cpu_fallback=False) as worker:
        worker.prepare_for_input(largest, up_to=True)
        worker.schedule({name: np.full(shape, np.nan, "f4") for name, shape in largest.items()})

        def run(feeds):
            worker.schedule(feeds)
            return [worker.peek_output(each.name).numpy() for each in model.outputs]

        yield run

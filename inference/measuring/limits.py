"""What a device can do at best, measured with shaders."""

from dataclasses import dataclass

import numpy as np
import onnx

from framefit import shaders
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.measuring.timing import device_seconds, keep_busy
from framefit.inference.model.loading import load_model
from framefit.inference.worker import Worker, runner_of

_THREADS, _CHAINS, _UNROLLED, _STEPS = 128, 3, 32, 32


@dataclass(frozen=True)
class Limits:
    operations: float  # In float32, each second.
    bytes: float  # Read and written, each second.

    def __str__(self) -> str:
        return f"{self.operations / 1e9:,.0f} GFLOP/s and {self.bytes / 1e9:,.1f} GB/s"


def measure_limits(gpu: Gpu, warm_up: float) -> Limits:
    return Limits(_arithmetic(gpu, warm_up), _bandwidth(gpu))


def _arithmetic(gpu: Gpu, warm_up: float) -> float:
    groups, binding = 64 if gpu.record.is_software else 8192, gpu.record.first_storage_binding
    loops = {"chains": _CHAINS, "unrolled": _UNROLLED, "steps": _STEPS}
    shader = gpu.context.compute_shader(
        shaders.render("compute/arithmetic_limit", threads=_THREADS, binding=binding, **loops)
    )
    result = gpu.context.buffer(reserve=16)
    try:
        result.bind_to_storage_buffer(binding)
        work = {"all": lambda: shader.run(groups)}
        keep_busy(lambda: device_seconds(gpu, work, 1), warm_up)
        seconds = device_seconds(gpu, work, 20)["all"]
    finally:
        shader.release()
        result.release()
    return 2 * 4 * _CHAINS * _UNROLLED * _STEPS * _THREADS * groups / seconds


def _bandwidth(gpu: Gpu) -> float:
    """Of one elementwise layer, on a tensor too large for a cache."""
    size, make = min((16 if gpu.record.is_software else 256) << 20, gpu.record.storage_block_bytes), onnx.helper
    x, y = (make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [size // 4]) for name in "xy")
    graph = make.make_graph([make.make_node("Neg", ["x"], ["y"])], "copy", [x], [y])
    with Worker(load_model(make.make_model(graph)), "gpu", context=gpu.context) as worker:
        worker.schedule(np.ones(size // 4, np.float32))
        program = runner_of(worker).program
        assert program is not None
        return 2 * size / sum(device_seconds(gpu, program.layer_runners(), 10).values())

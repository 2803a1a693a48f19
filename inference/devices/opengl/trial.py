"""The self-test's model, which has a small layer of each kind, and running it both ways."""

from dataclasses import replace

import numpy as np
import onnx

from framefit.inference.base.steps import Steps, idle_until, portion
from framefit.inference.compiler.device_record import DeviceRecord
from framefit.inference.compiler.staging import GpuPart, plan_parts
from framefit.inference.compiler.tracing import trace
from framefit.inference.devices.commands import LayerStart, Work
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.executor import LoadedPlan
from framefit.inference.devices.opengl.memory import GpuMemory
from framefit.inference.model.loading import load_model
from framefit.inference.model.model import Model

# Each output is named for what it tries. Some layers read others' results, so that barriers and the arena are tried.
_GRAPH = """
<ir_version: 10, opset_import: ["" : 19]>
trial (float[1, 8, 10, 12] x) => (convolution, pooling, softmax, normalisation, products, resizing, sorting, gathering)
<int64[4] sizes = {1, 8, 7, 17}, int64[1] two = {2}, int64[2] matrix = {8, 120}, int64[3] picks = {7, 0, 3}>
{
    features = Conv<pads = [1, 1, 1, 1]>(x, filters, bias)
    active = Relu(features)
    convolution = Conv<group = 32, pads = [1, 1, 1, 1]>(active, depthwise)
    pooling = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(active)
    softmax = Softmax<axis = 1>(active)
    normalisation = InstanceNormalization(active, bias, bias)
    rows = Reshape(x, matrix)
    product = MatMul(rows, dense)
    products = Tanh(product)
    resizing = Resize<mode = "linear">(x, , , sizes)
    sorting, places = TopK(products, two)
    gathering = Gather(rows, picks)
}
"""
_WEIGHTS = {"filters": (32, 8, 3, 3), "depthwise": (32, 1, 3, 3), "bias": (32,), "dense": (120, 4)}
_TOLERANCE = {False: 1e-3, True: 2e-2}  # Of an output's largest number, in float32 and in float16.


def wrong_answers(gpu: Gpu, device: DeviceRecord, halves: bool) -> Steps[list[str]]:
    """The kinds of layer whose kernels disagree with NumPy."""
    rng = np.random.default_rng(0)
    model, given = _model(rng), rng.standard_normal((1, 8, 10, 12), np.float32)
    yield 0
    traced = yield from portion(trace(model, [given.shape], {}), 0, 0.05)
    (part,) = yield from portion(
        plan_parts(traced.layers, traced.outputs, replace(device, tuned={}), halves), 0.05, 0.1
    )
    assert isinstance(part, GpuPart)
    arrays = {traced.inputs[0]: given}
    for value in (value for layer in traced.layers for value in layer.values):
        arrays[value] = value.compute(*(arrays[each] if each.array is None else each.array for each in value.inputs))
        yield 0.1

    memories = {value: GpuMemory(gpu, value.size) for value in (*part.inputs, *part.outputs)}
    loaded = LoadedPlan(gpu, part)
    try:
        yield from portion(loaded.load(memories), 0.1, 1)
        memories[part.inputs[0]].write(given)
        for command in (yield from loaded.bind(memories))():
            with gpu.gl.host_state():
                if isinstance(command, Work):  # In two slices, as a budget would cut it.
                    for first, end in (0, command.units // 2), (command.units // 2, command.units):
                        if first < end:
                            command.submit(first, end - first)
                elif not isinstance(command, LayerStart):
                    command()  # type: ignore[operator]
            gpu.submit_queued()
            yield 1
        readings = [memories[value].read(value.shape, value.dtype) for value in traced.outputs]
        yield from idle_until(readings[-1].done, 1)
        results = [reading.result() for reading in readings]
    finally:
        loaded.free()
        for memory in memories.values():
            memory.free()
    return [
        name
        for name, value, result in zip(traced.names, traced.outputs, results, strict=True)
        if not np.allclose(result, arrays[value], 0, _TOLERANCE[halves] * np.abs(arrays[value]).max())
    ]


def _model(rng: np.random.Generator) -> Model:
    proto = onnx.parser.parse_model(_GRAPH)
    weights = {name: rng.standard_normal(shape, np.float32) / 4 for name, shape in _WEIGHTS.items()}
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return load_model(proto)

"""The general sliding window, of any rank: pooling, and the convolutions that the tuned kernels do not cover."""

import math
from typing import Any

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.kernels.kernel import VECTORS, Kernel, literal
from framefit.inference.compiler.views import View, device_type, glsl_type, quads
from framefit.inference.graph.reductions import neutral
from framefit.inference.graph.value import Value
from framefit.inference.graph.windows import Convolution, Pooling, SlidingWindow


def plan_pool(builder: Builder, layer: Layer, place: View) -> None:
    core = layer.core
    assert core is not None and isinstance(core.primitive, Pooling)
    spatial = {f"at{index}": [index + 2] for index in range(core.rank - 2)}
    coordinates = {"batch": [0], **spatial, "quad": [1]}
    kernel = Kernel(builder)
    kernel.read("source", builder.view(core.inputs[0]), coordinates)
    kernel.finish(layer, place, coordinates)
    kernel.dispatch_grid(
        "window",
        {"batch": core.shape[0], **dict(zip(spatial, core.shape[2:], strict=True)), "quad": quads(core.shape[1])},
        {"STEPS": math.prod(core.primitive.window.size)},
        operations=layer.operations,
        loop_iterations=math.prod(core.primitive.window.size),
        weighted=False,
        **_options(core, core.primitive.window, core.primitive.function),
    )


def plan_direct_convolution(builder: Builder, layer: Layer, place: View) -> None:
    core = layer.core
    assert core is not None and isinstance(core.primitive, Convolution)
    groups, (source, weights) = core.primitive.groups, map(builder.view, core.inputs)

    def by_group(view: View, axis: int = 1) -> View:
        split = view.reshaped((*view.shape[:axis], groups, view.shape[axis] // groups, *view.shape[axis + 1 :]))
        assert split is not None, "Splitting an axis never takes a copy."
        return split

    spatial = {f"at{index}": [index + 3] for index in range(core.rank - 2)}
    steps = math.prod(weights.shape[1:])
    kernel = Kernel(builder)
    kernel.read("source", by_group(source), {"batch": [0], "channel_group": [1], **spatial, "channel": [2]})
    kernel.read("weights", by_group(weights, 0), {"channel_group": [0], "step": range(2, core.rank + 1), "quad": [1]})
    kernel.finish(layer, place, {"batch": [0], "channel_group": [1], **spatial, "quad": [2]}, by_group)
    extents = dict(zip(spatial, core.shape[2:], strict=True))
    kernel.dispatch_grid(
        "window",
        {"batch": core.shape[0], **extents, "channel_group": groups, "quad": quads(core.shape[1] // groups)},
        {"STEPS": steps},
        operations=layer.operations,
        loop_iterations=steps,
        weighted=True,
        **_options(core, core.primitive.window, "add"),
    )


def _options(core: Value, window: SlidingWindow, function: str) -> dict[str, Any]:
    fields = zip(core.inputs[0].shape[2:], window.size, window.strides, window.dilations, window.pads, strict=True)
    return {
        "axes": [dict(zip(("extent", "size", "stride", "dilation", "pads"), axis, strict=True)) for axis in fields],
        "function": function,
        "start": literal(neutral(function, device_type(core.dtype))),
        "vector": VECTORS[glsl_type(core.dtype)],
    }

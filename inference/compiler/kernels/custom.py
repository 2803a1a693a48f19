"""A kernel of the user's own, with a thread for each element of its result."""

import math

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.kernels.kernel import VECTORS, Kernel
from framefit.inference.compiler.plan import Live
from framefit.inference.compiler.views import View, glsl_type
from framefit.inference.graph.custom import Custom
from framefit.inference.graph.value import Value


def plan_custom(builder: Builder, layer: Layer, place: View) -> None:
    core = layer.core
    assert core is not None and isinstance(core.primitive, Custom)
    custom, kernel = core.primitive, Kernel(builder)
    for number, value in enumerate(core.inputs):
        kernel.read(f"input{number}", builder.view(value), {f"at{axis}": [axis] for axis in range(value.rank)})
    kernel.finish(layer, place, {"element": range(core.rank)})
    kernel.dispatch_grid(
        "custom",
        {"element": core.size},
        {} if builder.device.loop_iterations is None else {"LAPS": Live(2)},
        operations=layer.operations,
        source=custom.source,
        inputs=[_described(name, value) for name, value in zip(custom.input_names, core.inputs, strict=True)],
        result=_described("result", core),
        vector=VECTORS[glsl_type(core.dtype)],
        attributes=dict(custom.attributes),
    )


def _described(name: str, value: Value) -> dict[str, object]:
    strides = [math.prod(value.shape[axis + 1 :]) for axis in range(value.rank)]
    return {"name": name, "type": glsl_type(value.dtype), "shape": value.shape, "strides": strides, "size": value.size}

"""Reductions and the statistics of norms, in passes short enough to slice."""

import math

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.views import View, device_type, glsl_type
from framefit.inference.gpu.device import DeviceKind
from framefit.inference.graph.reductions import Reduce, Statistics, neutral
from framefit.inference.kernels.kernel import VECTORS, Kernel, extent_of, literal, memory_order, quads

# The most items that one thread folds. Hardware wants many threads; software wants few stores.
_ITEMS = {DeviceKind.SOFTWARE: 256, DeviceKind.HARDWARE: 48}


def plan_reduction(builder: Builder, layer: Layer, place: View) -> None:
    """Each pass folds runs of items into partial results, until one is left."""
    core = layer.core
    assert core is not None and isinstance(core.primitive, Reduce | Statistics)
    primitive, source = core.primitive, builder.view(core.inputs[0])
    order = memory_order(source)
    folded, kept = [a for a in order if a in primitive.axes], [a for a in order if a not in primitive.axes]
    outside = {"row": kept[:-1], "quad": kept[-1:]}
    rows, columns = extent_of(source, kept[:-1]), extent_of(source, kept[-1:])
    items, walk = extent_of(source, folded), {"plane": [], "item": folded, **outside}
    if isinstance(primitive, Reduce):
        planes, function = 1, primitive.function
        start = literal(neutral(function, device_type(core.dtype)))
        options = {"function": function, "start": start, "vector": VECTORS[glsl_type(core.dtype)]}
    else:
        planes, options = 3, {"epsilon": f"{primitive.epsilon:.9e}"}  # Count, mean, and sum of squared deviations.
    # Neighbouring threads on hardware should read neighbouring memory.
    interleaved = builder.device.kind is DeviceKind.HARDWARE and order[-1:] == folded[-1:]

    first = True
    while True:
        length = math.ceil(items / math.ceil(items / _ITEMS[builder.device.kind]))
        parts = math.ceil(items / length)
        kernel = Kernel(builder)
        kernel.read("source", source, walk)
        if parts > 1:
            source = View.scratch((planes, rows, parts, columns), core.dtype, quad_axis=3)
            walk = {"plane": [0], "item": [2], "row": [1], "quad": [3]}
            kernel.write("partial", source, walk)
        elif isinstance(primitive, Reduce):
            kernel.finish(layer, place, outside)
        else:
            for name, parameter in zip(("gain", "bias"), core.inputs[1:], strict=True):
                kernel.read(name, builder.view(parameter).broadcast(core.shape[1:]), outside)
            kernel.write("result", place, {"plane": [0]} | {k: [a + 1 for a in axes] for k, axes in outside.items()})
        inner = [("part", parts), ("quad", quads(columns))]
        kernel.dispatch_grid(
            "reduce" if isinstance(primitive, Reduce) else "statistics",
            {"row": rows, **dict(inner[::-1] if interleaved else inner)},
            {
                "ITEMS": items,
                "LENGTH": length,
                "PART_STEP": 1 if interleaved else length,
                "ITEM_STEP": parts if interleaved else 1,
            },
            operations=planes * rows * columns * items,
            loop_iterations=length,
            first=first,
            last=parts == 1,
            **options,
        )
        if parts == 1:
            return
        items, first, interleaved = parts, False, False

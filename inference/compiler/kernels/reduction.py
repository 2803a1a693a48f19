"""Reductions, and the statistics of norms and of softmax, in passes short enough to slice."""

import math
from typing import Any

import numpy as np

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.device_record import KernelFamily
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.kernels.kernel import (
    VECTORS,
    Kernel,
    extent_of,
    group_size,
    literal,
    memory_order,
)
from framefit.inference.compiler.plan import Live
from framefit.inference.compiler.views import View, device_type, glsl_type, quads
from framefit.inference.graph.reductions import Reduce, SoftmaxStatistics, Statistics, neutral

# The most items that one thread folds. Hardware wants many threads; software wants few stores.
_ITEMS = {KernelFamily.SOFTWARE: 256, KernelFamily.HARDWARE: 32}
_HARDWARE_THREADS = 256


def plan_reduction(builder: Builder, layer: Layer, place: View) -> None:
    """Each pass folds runs of items into partial results, until one is left."""
    core, device = layer.core, builder.device
    assert core is not None and isinstance(core.primitive, Reduce | Statistics | SoftmaxStatistics)
    primitive, source = core.primitive, builder.view(core.inputs[0])
    if isinstance(primitive, SoftmaxStatistics):  # In halves a mask of -1e9 is infinite, and a row of it gives NaN.
        builder.must_be_floats.add(source.storage)
    order = memory_order(source)
    folded, kept = [a for a in order if a in primitive.axes], [a for a in order if a not in primitive.axes]
    items = extent_of(source, folded)
    # Where the items lie side by side, a quad is four of them, and its lanes are merged at the end.
    along = items % 4 == 0 and source.holds_quads(folded)
    outside = {"row": kept, "quad": []} if along else {"row": kept[:-1], "quad": kept[-1:]}
    rows, columns = (extent_of(source, axes) for axes in outside.values())
    walk = {"row": kept, "quad": folded} if along else {"plane": [], "item": folded, **outside}
    items //= 4 if along else 1
    planes = 1 if isinstance(primitive, Reduce) else core.shape[0]
    options: dict[str, Any] = {"kind": primitive.label, "vector": VECTORS[glsl_type(core.dtype)]}
    if isinstance(primitive, Reduce):
        options |= {
            "function": primitive.function,
            "start": literal(neutral(primitive.function, device_type(core.dtype))),
        }
    elif isinstance(primitive, Statistics):
        options["epsilon"] = literal(np.array(primitive.epsilon))

    first, items_are_inner = True, order[-1:] == folded[-1:]
    while True:
        sharers = 1
        if device.family is KernelFamily.HARDWARE:
            most = _HARDWARE_THREADS // (1 if items_are_inner else min(8, 1 << (quads(columns) - 1).bit_length()))
            sharers = min(most, 1 << (math.ceil(items / 4) - 1).bit_length())
        length = math.ceil(items / math.ceil(items / (sharers * _ITEMS[device.family])))
        parts, kernel = math.ceil(items / length), Kernel(builder)
        kernel.read("source", source, walk)
        if parts > 1:
            source = View.scratch((planes, rows, parts, columns), core.dtype, quad_axis=3)
            walk = {"plane": [0], "item": [2], "row": [1], "quad": [3]}
            kernel.write("partial", source, walk)
        elif isinstance(primitive, Reduce):
            kernel.finish(layer, place, outside)
        else:
            for name, parameter in zip(("gain", "bias"), core.inputs[1:], strict=False):
                kernel.read(name, builder.view(parameter).broadcast(core.shape[1:]), outside)
            kernel.write("result", place, {"plane": [0]} | {k: [a + 1 for a in axes] for k, axes in outside.items()})
        results = rows * parts * quads(columns)
        threads = _HARDWARE_THREADS if sharers > 1 else group_size(device, results, 100 + 50 * length)
        runs = {"ITEMS": items, "LENGTH": length, "SHARERS": sharers}
        kernel.dispatch(
            "reduce",
            groups=math.ceil(results * sharers / threads),
            threads=threads,
            sizes={"RESULTS": Live(results), "QUADS": quads(columns), "PARTS": parts, "PLANES": planes, **runs},
            operations=4 * planes * results * length,
            loop_iterations=length // sharers + 1,
            shared_bytes=16 * planes * threads * (sharers > 1),
            walk=[("row", rows, 1), ("quad", quads(columns), 4), ("", sharers, 1)] if parts == 1 else (),
            first=first,
            along=along and first,
            items_are_inner=items_are_inner,
            **options,
        )
        if parts == 1:
            return
        items, first, items_are_inner = parts, False, False

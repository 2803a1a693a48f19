"""Sorting, scattering and non-maximum suppression, in passes of independent threads."""

import math

import numpy as np

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.kernels.kernel import VECTORS, Kernel
from framefit.inference.compiler.plan import Live
from framefit.inference.compiler.views import View, glsl_type, quads
from framefit.inference.graph.ordering import Argsort, Scatter, Suppress

_MATRIX = {"row": [0], "item": [1]}
_INTEGER = np.dtype(np.int32)
_BLOCK = 96  # The candidates in a pass. Each has a bit in three lanes of a quad.
_SLOTS = 256  # The most kept boxes that one thread compares a candidate with.


def plan_argsort(builder: Builder, layer: Layer, place: View) -> None:
    """A merge sort. In each pass every element finds its new place by a binary search in the neighbouring run."""
    core = layer.core
    assert core is not None and isinstance(core.primitive, Argsort)
    (rows, length), order = core.shape, None
    passes = max(1, math.ceil(math.log2(length)))
    for index in range(passes):
        kernel = Kernel(builder)
        kernel.read("keys", builder.view(core.inputs[0]), _MATRIX)
        if order is not None:
            kernel.read("order", order, _MATRIX)
        order = place if index == passes - 1 else View.scratch(core.shape, _INTEGER)
        kernel.write("result", order, _MATRIX)
        kernel.dispatch_grid(
            "merge",
            {"row": rows, "item": length},
            {"LENGTH": length, "RUN": Live(1 << index)},
            operations=100 * core.size * (index + 1),
            first=index == 0,
            descending=core.primitive.descending,
            scalar=glsl_type(core.inputs[0].dtype),
        )


def plan_scatter(builder: Builder, layer: Layer, place: View) -> None:
    core = layer.core
    assert core is not None and isinstance(core.primitive, Scatter)
    data, rows, updates = map(builder.view, core.inputs)
    coordinates = {"row": [0], "quad": [1]}
    kernel = Kernel(builder)
    kernel.read("source", data, coordinates)
    kernel.read("rows", rows, {"item": [0]})
    kernel.read("updates", updates, coordinates)
    kernel.write("result", place, coordinates)
    kernel.dispatch_grid(
        "scatter",
        {"row": core.shape[0], "quad": quads(core.shape[1])},
        {"UPDATES": rows.shape[0]},
        operations=25 * core.size * rows.shape[0].bit_length(),
        loop_iterations=32 + (rows.shape[0] if core.primitive.function else 0),  # All may be for one row.
        function=core.primitive.function,
        vector=VECTORS[glsl_type(core.dtype)],
    )


def plan_suppress(builder: Builder, layer: Layer, place: View) -> None:
    """Candidates go a block at a time: all at once against the kept boxes and each other, then in turn as bits.

    No thread takes more than a few hundred steps, however many boxes are kept.
    """
    core = layer.core
    assert core is not None and isinstance(core.primitive, Suppress)
    corners, eligible, threshold = builder.in_quads(core.inputs[0], 2), *map(builder.view, core.inputs[1:])
    (rows, candidates, _), most = corners.shape, core.primitive.most
    in_parts, in_quads = {"part": [0], "row": [1], "item": [2]}, {**_MATRIX, "quad": [2]}
    kept: View | None = None

    def kernel_for_a_pass(compares: bool) -> Kernel:
        kernel = Kernel(builder)
        kernel.read("eligible", eligible, {"row": [0]})
        if compares:
            kernel.read("corners", corners, in_quads)
            kernel.read("threshold", threshold, {})
        if kept is not None:
            kernel.read("kept", kept, _MATRIX)
        return kernel

    for start in range(0, candidates, _BLOCK):
        first, slots = kept is None, min(most, start)
        parts, comparisons = math.ceil(slots / _SLOTS), rows * _BLOCK * _BLOCK // 2
        sizes: dict[str, int | Live] = {"START": Live(start), "PARTS": Live(parts), "MOST": most}
        sizes |= {"CANDIDATES": candidates, "BLOCK": _BLOCK, "SLOTS": _SLOTS}
        kernel, grid = kernel_for_a_pass(compares=True), {"row": rows, "item": _BLOCK}
        if parts > 1:
            clear, by_kept = View.scratch((parts, rows, _BLOCK), _INTEGER), kernel_for_a_pass(compares=True)
            by_kept.write("clear", clear, in_parts)
            by_kept.dispatch_grid(
                "suppress_by_kept",
                {"part": parts, **grid},
                sizes,
                operations=50 * rows * _BLOCK * slots,
                loop_iterations=_SLOTS + 1,
                first=False,
            )
            kernel.read("clear", clear, in_parts)
        else:
            comparisons += rows * _BLOCK * slots
        rivals = View.scratch((rows, _BLOCK, 4), np.dtype(np.uint32))
        kernel.write("rivals", rivals, in_quads)
        kernel.dispatch_grid(
            "suppress_rivals",
            grid,
            sizes,
            operations=50 * comparisons,
            loop_iterations=_BLOCK + 1 + (parts if parts > 1 else min(most, _SLOTS)),
            first=first,
            in_parts=parts > 1,
        )

        kernel = kernel_for_a_pass(compares=False)
        kernel.read("rivals", rivals, in_quads)
        kept = place if start + _BLOCK >= candidates else View.scratch(core.shape, _INTEGER)
        kernel.write("result", kept, _MATRIX)
        kernel.dispatch_grid(
            "suppress_block",
            {"row": rows, "part": math.ceil(most / _BLOCK)},
            sizes,
            operations=50 * rows * (most + 2 * _BLOCK),
            loop_iterations=3 * _BLOCK + 36,
            first=first,
        )

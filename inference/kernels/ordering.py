"""Sorting, scattering and non-maximum suppression, in passes of independent threads."""

import math

import numpy as np

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.plan import Live
from framefit.inference.compiler.views import View, glsl_type
from framefit.inference.graph.ordering import Argsort, Scatter, Suppress
from framefit.inference.kernels.kernel import VECTORS, Kernel, quads

_MATRIX = {"row": [0], "item": [1]}
_INTEGER = np.dtype(np.int32)
_CANDIDATES_IN_A_PASS = 96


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
    """Candidates go a block at a time: all at once against the boxes kept so far, then in turn against each other."""
    core = layer.core
    assert core is not None and isinstance(core.primitive, Suppress)
    corners, eligible, threshold = builder.in_quads(core.inputs[0], 2), *map(builder.view, core.inputs[1:])
    (rows, candidates, _), most = corners.shape, core.primitive.most
    kept: View | None = None

    def kernel_for_a_pass() -> Kernel:
        kernel = Kernel(builder)
        kernel.read("corners", corners, {**_MATRIX, "quad": [2]})
        kernel.read("eligible", eligible, {"row": [0]})
        kernel.read("threshold", threshold, {})
        if kept is not None:
            kernel.read("kept", kept, _MATRIX)
        return kernel

    for start in range(0, candidates, _CANDIDATES_IN_A_PASS):
        sizes: dict[str, int | Live] = {"START": Live(start), "BLOCK": _CANDIDATES_IN_A_PASS, "MOST": most}
        alive = View.scratch((rows, _CANDIDATES_IN_A_PASS), _INTEGER)
        if kept is not None:
            kernel = kernel_for_a_pass()
            kernel.write("alive", alive, _MATRIX)
            grid = {"row": rows, "item": _CANDIDATES_IN_A_PASS}
            operations = 50 * rows * _CANDIDATES_IN_A_PASS * min(most, start)
            kernel.dispatch_grid("suppress_by_kept", grid, sizes, operations=operations, loop_iterations=most)
        kernel, first = kernel_for_a_pass(), kept is None
        if not first:
            kernel.read("alive", alive, _MATRIX)
        kept = place if start + _CANDIDATES_IN_A_PASS >= candidates else View.scratch(core.shape, _INTEGER)
        kernel.write("result", kept, _MATRIX)
        steps = most + _CANDIDATES_IN_A_PASS * (2 + min(most, _CANDIDATES_IN_A_PASS // 2))
        kernel.dispatch_grid(
            "suppress_block", {"row": rows}, sizes, operations=50 * rows * steps, loop_iterations=steps, first=first
        )

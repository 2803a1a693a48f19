"""Sorting, partitioning, scattering and non-maximum suppression, in passes of independent threads."""

import math

import numpy as np

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.device_record import KernelFamily
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.kernels.kernel import VECTORS, Kernel
from framefit.inference.compiler.plan import Live
from framefit.inference.compiler.views import View, glsl_type, quads, round_up
from framefit.inference.graph.ordering import Argsort, Partition, Scatter, Suppress

_MATRIX = {"row": [0], "item": [1]}
_INTEGER = np.dtype(np.int32)
_SPAN = 16  # The results that one thread makes after one search.
_CHUNK = 64  # The flags, or tallies of flags, that one thread counts.
_FEWEST_THREADS = 4096  # Below this, threads do better side by side than by sharing a search.
_BUSY_THREADS, _MOST_TURNS = 640, 64  # In all, to keep the cores at work; and the tasks of one.
_BLOCK = 96  # The candidates in a pass. Each has a bit in three lanes of a quad.
_SLOTS = 256  # The most kept boxes that one thread compares a candidate with.


def _lanes(builder: Builder, rows: int, tasks: int) -> int:
    """How many threads share a row's tasks, of which data may leave few to do.

    A software renderer takes a thread that has nothing to do through all its code once, so it is given few.
    """
    if builder.device.family is KernelFamily.HARDWARE:
        return tasks
    return min(tasks, round_up(max(_BUSY_THREADS // rows, math.ceil(tasks / _MOST_TURNS)), 8))


def plan_argsort(builder: Builder, layer: Layer, place: View) -> None:
    """A merge sort. Its time follows the counts, and the number of results that are wanted."""
    core = layer.core
    assert core is not None and isinstance(core.primitive, Argsort)
    keys, *chosen = map(builder.view, core.inputs)
    order, counts = chosen or (None, None)
    (rows, length), most = keys.shape, core.primitive.most
    spans = math.ceil(length / _SPAN)
    merges = (spans - 1).bit_length()
    for index in range(merges + 1):
        kernel, run, is_ordered = Kernel(builder), _SPAN << index >> 1, order is not None
        kernel.read("keys", keys, _MATRIX)
        if order is not None:
            kernel.read("order", order, _MATRIX)
        if counts is not None:
            kernel.read("counts", counts, {"row": [0]})
        order = place if index == merges else View.scratch(keys.shape, _INTEGER)
        kernel.write("result", order, _MATRIX)
        wanted = math.ceil(min(most, 2 * run) / _SPAN)  # Spans of each pair of runs.
        tasks = min(spans, math.ceil(length / (2 * run)) * wanted)
        lanes = tasks if counts is None else _lanes(builder, rows, tasks)
        sizes = {"RUN": Live(run), "SPANS_WANTED": Live(wanted), "LANES": Live(lanes)}
        kernel.dispatch_grid(
            "merge" if index else "sort_spans",
            {"thread": rows * lanes},
            {"LENGTH": length, "MOST": most, "SPAN": _SPAN, **sizes},
            operations=200 * _SPAN * rows * tasks,
            loop_iterations=(math.ceil(tasks / lanes) + 1) * (2 * _SPAN + 32),
            ordered=is_ordered,
            counted=counts is not None,
            descending=core.primitive.descending,
            scalar=glsl_type(core.inputs[0].dtype),
        )


def plan_partition(builder: Builder, layer: Layer, place: View) -> None:
    core = layer.core
    assert core is not None and isinstance(core.primitive, Partition)
    (rows, length), by_quads = core.shape, {"row": [0], "quad": [1]}
    levels = [builder.view(core.inputs[0])]  # The flags, and then tallies of ever more of them.
    while (items := levels[-1].shape[1]) > _CHUNK:
        kernel, chunks = Kernel(builder), math.ceil(items / _CHUNK)
        kernel.read("source", levels[-1], by_quads)
        levels.append(View.scratch((rows, chunks), _INTEGER, 1))
        kernel.write("result", levels[-1], _MATRIX)
        kernel.dispatch_grid(
            "tally",
            {"row": rows, "chunk": chunks},
            {"LENGTH": items, "CHUNK": _CHUNK},
            loop_iterations=_CHUNK // 4 + 1,
            first=len(levels) == 2,
        )
    kernel = Kernel(builder)
    kernel.read("flags", levels[0], _MATRIX)
    for level, tallies in enumerate(levels[1:]):
        kernel.read(f"tallies{level}", tallies, by_quads)
    kernel.write("result", place, _MATRIX)
    kernel.dispatch_grid(
        "partition",
        {"row": rows, "chunk": math.ceil(length / _CHUNK)},
        {"LENGTH": length, "CHUNK": _CHUNK},
        operations=100 * core.size,
        loop_iterations=_CHUNK + len(levels) * (_CHUNK // 4 + 1),
        levels=len(levels) - 1,
        whole=core.primitive.whole,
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
    span = min(_SPAN, math.ceil(core.shape[0] * quads(core.shape[1]) / _FEWEST_THREADS))
    kernel.dispatch_grid(
        "scatter",
        {"span": math.ceil(core.shape[0] / span), "quad": quads(core.shape[1])},
        {"UPDATES": rows.shape[0], "ROWS": core.shape[0], "SPAN": span},
        operations=25 * core.size * (2 + rows.shape[0].bit_length() // span),
        # All the updates may be for one row.
        loop_iterations=32 + 4 * span + (rows.shape[0] if core.primitive.function else 32 * span),
        function=core.primitive.function,
        vector=VECTORS[glsl_type(core.dtype)],
    )


def plan_suppress(builder: Builder, layer: Layer, place: View) -> None:
    """Candidates go a block at a time: all at once against the kept boxes and each other, then in turn as bits.

    On a GPU no thread takes more than a few hundred steps, however many boxes are kept.
    """
    core = layer.core
    assert core is not None and isinstance(core.primitive, Suppress)
    corners, order, eligible, threshold = builder.in_quads(core.inputs[0], 2), *map(builder.view, core.inputs[1:])
    (rows, candidates), most = order.shape, core.primitive.most
    in_parts, in_quads = {"part": [0], "row": [1], "item": [2]}, {**_MATRIX, "quad": [2]}
    lanes, fillers = _lanes(builder, rows, _BLOCK), _lanes(builder, rows, math.ceil(most / _BLOCK))
    turns = math.ceil(_BLOCK / lanes)
    part_size = _SLOTS * min(turns, 4)  # Where threads are few, so are parts.
    kept: View | None = None
    counts: View | None = None

    def kernel_for_a_pass(compares: bool) -> Kernel:
        kernel = Kernel(builder)
        kernel.read("eligible", eligible, {"row": [0]})
        kernel.read("order", order, _MATRIX)
        if compares:
            kernel.read("corners", corners, in_quads)
            kernel.read("threshold", threshold, {})
        if kept is not None and counts is not None:
            kernel.read("counts", counts, {"row": [0]})
            kernel.read("kept", kept, _MATRIX)
        return kernel

    for start in range(0, candidates, _BLOCK):
        first, slots = kept is None, min(most, start)
        parts, comparisons = math.ceil(slots / part_size), rows * _BLOCK * _BLOCK // 2
        sizes: dict[str, int | Live] = {"START": Live(start), "PARTS": Live(parts), "MOST": most}
        sizes |= {
            "CANDIDATES": candidates,
            "BLOCK": _BLOCK,
            "SLOTS": part_size,
            "LANES": lanes,
            "CLASSES": rows // corners.shape[0],
        }
        kernel, grid = kernel_for_a_pass(compares=True), {"row": rows, "lane": lanes}
        if parts > 1:
            clear, by_kept = View.scratch((parts, rows, _BLOCK), _INTEGER), kernel_for_a_pass(compares=True)
            by_kept.write("clear", clear, in_parts)
            by_kept.dispatch_grid(
                "suppress_by_kept",
                {"part": parts, **grid},
                sizes,
                operations=50 * rows * _BLOCK * slots,
                loop_iterations=turns * (part_size + 2) + 1,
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
            loop_iterations=turns * (_BLOCK + 3 + (parts if parts > 1 else min(most, part_size))) + 1,
            first=first,
            in_parts=parts > 1,
        )

        kernel = kernel_for_a_pass(compares=False)
        kernel.read("rivals", rivals, in_quads)
        last = start + _BLOCK >= candidates
        kept, counts = place if last else View.scratch(core.shape, _INTEGER), View.scratch((rows,), _INTEGER)
        if not last:
            kernel.write("new_counts", counts, {"row": [0]})
        kernel.write("result", kept, _MATRIX)
        kernel.dispatch_grid(
            "suppress_block",
            {"row": rows, "lane": fillers},
            sizes | {"LANES": fillers},
            operations=50 * rows * (most + 2 * _BLOCK),
            loop_iterations=math.ceil(most / fillers) + _BLOCK + 3,
            first=first,
            last=last,
        )

"""Kernels that look their source up by index: resampling, padding and gather."""

import math

import numpy as np

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.kernels.kernel import VECTORS, Kernel, extent_of, memory_order
from framefit.inference.compiler.plan import NoKernel
from framefit.inference.compiler.views import ELEMENT_BYTES, View, glsl_type, quads
from framefit.inference.graph.movement import Gather, Pad, gather, reshape, take_ranges
from framefit.inference.graph.resampling import Resample, Taps
from framefit.inference.graph.value import Value, call, constant

_EXACT_IN_A_FLOAT = 1 << 24
_SMALLEST_EMBEDDING = 1 << 20  # A smaller table may be anchors or a palette, and halving it would save little.


def plan_resample(builder: Builder, layer: Layer, place: View) -> None:
    core = layer.core
    assert core is not None
    source = builder.view(core.inputs[0])
    changed = core.primitive.taps if isinstance(core.primitive, Resample) else range(core.rank)
    if any(max(source.shape[axis], core.shape[axis]) > _EXACT_IN_A_FLOAT for axis in changed):
        raise NoKernel(f"it pads or resizes a tensor with an axis longer than {_EXACT_IN_A_FLOAT:,}")
    taps = _taps_of(core)
    order = memory_order(place)
    others = [axis for axis in order if axis not in taps]
    coordinates = {"row": others[:-1], **{f"at{axis}": [axis] for axis in taps}, "quad": others[-1:]}
    grid = {name: extent_of(place, axes) for name, axes in coordinates.items()}
    grid["quad"] = quads(grid["quad"])
    if order and order[-1] in taps:  # Neighbouring threads should store to neighbouring memory.
        grid = {"quad": grid["quad"]} | grid

    rows = [tap_table(each) for each in taps.values()]
    starts = np.cumsum([0] + [len(part) for part in rows]).tolist()
    kernel = Kernel(builder)
    kernel.read("source", source, coordinates)
    kernel.read("table", builder.view(constant(np.concatenate(rows))), {"entry": [0], "quad": [1]})
    fills = isinstance(core.primitive, Pad) and core.primitive.mode == "constant"
    if fills:
        kernel.read("fill", builder.view(core.inputs[1]), {})
    kernel.finish(layer, place, coordinates)
    kernel.dispatch_grid(
        "resample",
        grid,
        operations=layer.operations,
        loop_iterations=2 * math.prod(each.indices.shape[1] for each in taps.values()),
        axes=[
            (axis, start, each.indices.shape[1], source.shape[axis])
            for (axis, each), start in zip(taps.items(), starts, strict=False)
        ],
        weighted=any(each.weights is not None for each in taps.values()),
        fills=fills,
        vector=VECTORS[glsl_type(core.dtype)],
    )


def _taps_of(value: Value) -> dict[int, Taps]:
    """Padding is resampling with one tap, whose index is -1 where the fill goes."""
    if isinstance(value.primitive, Resample):
        return value.primitive.taps
    assert isinstance(value.primitive, Pad)
    return {
        axis: Taps(Pad((widths,), value.primitive.mode).evaluate(np.arange(extent), np.array(-1))[:, None])
        for axis, (extent, widths) in enumerate(zip(value.inputs[0].shape, value.primitive.widths, strict=True))
        if any(widths)
    }


def tap_table(taps: Taps) -> np.ndarray:
    """A quad for each tap: its index and its weight."""
    table = np.zeros((taps.indices.size, 4), np.float32)
    table[:, 0], table[:, 1] = taps.indices.reshape(-1), 1 if taps.weights is None else taps.weights.reshape(-1)
    return table


def plan_gather(builder: Builder, layer: Layer, place: View) -> None:
    core = layer.core
    assert core is not None and isinstance(core.primitive, Gather)
    axis, (data, indices) = core.primitive.axis, core.inputs
    most = builder.device.storage_block_bytes // (ELEMENT_BYTES * data.size // data.shape[axis]) - 4
    if data.array is not None and 0 < most < data.shape[axis] - 4:
        return builder.plan_instead(layer, _in_pieces(data, indices, axis, most), place)
    others = [each for each in range(data.rank) if each != axis]
    moved = [each if each < axis else each + indices.rank - 1 for each in others]
    kernel = Kernel(builder)
    kernel.read("source", builder.view(data), {"row": others[:-1], "item": [axis], "quad": others[-1:]})
    if data.array is not None and data.dtype.kind == "f" and data.size >= _SMALLEST_EMBEDDING:
        builder.allow_halves(builder.view(data), data.array)
    kernel.read("indices", builder.view(indices), {"item": range(indices.rank)})
    kernel.finish(layer, place, {"row": moved[:-1], "item": range(axis, axis + indices.rank), "quad": moved[-1:]})
    grid = {"row": extent_of(place, moved[:-1]), "item": indices.size, "quad": quads(extent_of(place, moved[-1:]))}
    kernel.dispatch_grid("gather", grid, {"EXTENT": data.shape[axis]})


def _in_pieces(table: Value, indices: Value, axis: int, most: int) -> Value:
    """A table larger than one storage block is looked up in each piece of it."""
    extent, result = table.shape[axis], None
    indices = call("where", indices < 0, indices + extent, indices)
    aligned = reshape(indices, indices.shape + (1,) * (table.rank - axis - 1))
    for start in range(0, extent, most):
        piece = range(start, min(extent, start + most))
        inside = call("minimum", call("maximum", indices - start, 0), len(piece) - 1)
        found = gather(take_ranges(table, {axis: piece}), inside, axis)
        result = found if result is None else call("where", aligned < start, result, found)
    assert result is not None
    return result

"""Joining the layers of a small dense network, in which each row of the result comes from that row alone.

Such layers take less time than their dispatches do, so one kernel computes them all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from framefit.inference.base.arrays import Shape
from framefit.inference.base.steps import Steps
from framefit.inference.compiler.device_record import MAX_BINDINGS, DeviceRecord, KernelFamily
from framefit.inference.compiler.fusion import LOOPING, Layer
from framefit.inference.compiler.views import quads, round_up
from framefit.inference.graph.movement import Reshape, Slice
from framefit.inference.graph.reductions import MatMul, SoftmaxStatistics, Statistics
from framefit.inference.graph.value import Value

STATISTICS = (SoftmaxStatistics, Statistics)
_MOST_LAYERS = 16  # They are planned in one step of loading.
_MOST_QUADS = 512  # A row's values stay in a thread's own memory, or in 8 KiB of shared memory.
_MOST_INPUTS = MAX_BINDINGS - 2  # The weights and the result take a binding each.
# Every row reads every weight. Beyond so many reads, the tiled kernels win. Software runs eight rows as one.
_MOST_WEIGHTS = 1 << 15
_MOST_READS = {KernelFamily.SOFTWARE: 1 << 19, KernelFamily.HARDWARE: 1 << 22}


@dataclass(eq=False)
class DenseLayer(Layer):
    """Its `core` is the first of its products."""

    parts: list[Layer] = field(default_factory=list)

    @property
    def values(self) -> list[Value]:
        return [value for part in self.parts for value in part.values]


def join_dense(layers: Sequence[Layer], outputs: Sequence[Value], device: DeviceRecord) -> Steps[list[Layer]]:
    last_read: dict[Value, int] = {}
    products = 0
    for index, layer in enumerate(layers):
        last_read |= dict.fromkeys(layer.operands, index)
        products += 0 < _weights_in(layer) <= _MOST_WEIGHTS
        yield 0
    if products < 2:
        return list(layers)
    last_read |= dict.fromkeys(outputs, len(layers))
    joined, start = [], 0
    while start < len(layers):
        parts = list(layers[start : start + _longest_run(layers, start, last_read, device)])
        core = next((each.core for each in parts if _weights_in(each)), None)
        joined.append(DenseLayer(core=core, limits=parts[-1].limits, parts=parts) if parts[1:] else parts[0])
        start += len(parts)
        yield 0
    return joined


def _longest_run(layers: Sequence[Layer], start: int, last_read: dict[Value, int], device: DeviceRecord) -> int:
    """How many layers from `start` on one kernel can compute, with only the last one's result stored."""
    rows = layers[start].output.shape[:-1]
    lanes = round_up(math.prod(rows), 8) if device.family is KernelFamily.SOFTWARE else math.prod(rows)
    made: set[Value] = set()
    inputs: set[Value] = set()
    best, products, weights, needed_until = 1, 0, 0, 0
    for count, layer in enumerate(layers[start : start + _MOST_LAYERS], 1):
        if not _is_by_rows(layer, rows, made):
            break
        inputs.update(each for each in layer.operands if each.array is None and each not in made)
        made.add(layer.output)
        products, weights = products + bool(_weights_in(layer)), weights + _weights_in(layer)
        held = sum(quads(each.shape[-1]) + 2 for each in made | inputs)
        fits = len(inputs) <= _MOST_INPUTS and held <= _MOST_QUADS and weights <= _MOST_WEIGHTS
        if not fits or lanes * weights > _MOST_READS[device.family]:
            break
        if products > 1 and needed_until < start + count and (layer.epilogue or _weights_in(layer)):
            best = count
        needed_until = max(needed_until, last_read[layer.output])
    return best


def _weights_in(layer: Layer) -> int:
    """How many there are, if it is a product with one constant matrix."""
    if layer.core is None or not isinstance(layer.core.primitive, MatMul):
        return 0
    matrix = layer.core.inputs[1]
    return matrix.size if matrix.array is not None and math.prod(matrix.shape[:-2]) == 1 else 0


def _is_by_rows(layer: Layer, rows: Shape, made: set[Value]) -> bool:
    core, operands = layer.core, layer.operands
    if any(each.dtype != np.float32 for each in (layer.output, *operands)) or not rows:
        return False
    if any(each.primitive in LOOPING for each in layer.epilogue):
        return False
    match None if core is None else core.primitive:
        case Slice(ranges):  # One of the statistics.
            is_whole = layer.output.shape == (1, *rows, 1) and len(ranges[0]) == 1
            return is_whole and operands[0] in made and isinstance(operands[0].primitive, STATISTICS)
        case Reshape(shape):
            return shape == (*rows, 1) and operands[0] in made and isinstance(operands[0].primitive, Slice)
        case SoftmaxStatistics(axes) | Statistics(axes):
            assert core is not None
            data, *settings = core.inputs
            is_plain = data.array is None and all(each.uniform is not None for each in settings)
            return is_plain and axes == (len(rows),) and data.shape[:-1] == rows
        case MatMul() if core is not None and _weights_in(layer) and core.inputs[0].shape[:-1] == rows:
            operands = [each for value in layer.epilogue for each in value.inputs if each in operands]
        case None:
            pass
        case _:
            return False
    is_row = [each.shape[:-1] == rows if each.array is None else math.prod(each.shape[:-1]) == 1 for each in operands]
    return layer.output.shape[:-1] == rows and all(is_row)

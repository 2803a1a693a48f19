"""Putting a convolution's weights in the order in which a kernel reads them."""

import math
from collections.abc import Iterator

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.kernels.tiles import STEP_QUADS, RowTile, SharedTile, shared_steps
from framefit.inference.compiler.narrowing import fits_device
from framefit.inference.compiler.plan import NoKernel
from framefit.inference.compiler.problem import Problem
from framefit.inference.compiler.views import Role, Storage, View, quads
from framefit.inference.graph.movement import pad, reshape, transpose
from framefit.inference.graph.value import Value, constant

_PIECE_ELEMENTS = 1 << 15
_SMALLEST_MIXED_HALF = 2**-12  # The transform makes some weights four times smaller.


def packed_weights(builder: Builder, problem: Problem, tile: RowTile | SharedTile, original: Value) -> View:
    """Layers with the same `original` share the result. Constants are packed piece by piece, as they are uploaded."""
    block = 4 * (tile.quads if isinstance(tile, RowTile) else tile.group_quads)
    key = (original, type(tile), block, problem.sets, problem.set_shape, problem.weights.shape, problem.depthwise)
    if key in builder.packed_weights:
        return builder.packed_weights[key]
    array = problem.weights.array
    if array is None or problem.depthwise:
        packed = _pack(problem, tile, block, problem.weights)
        storage, size = builder.in_rows(packed).storage, packed.size
    elif not fits_device(array):
        raise NoKernel("its weights hold a number that does not fit in 32 bits")
    else:
        rows = isinstance(tile, RowTile)
        depth = problem.row_steps * problem.taps * problem.lanes if rows else shared_steps(problem) * STEP_QUADS * 4
        size = problem.sets * math.ceil(problem.outputs / block) * block * depth
        storage = Storage(Role.CONSTANT, size, array.dtype, lambda: _pieces(problem, tile, block, array))
    view = builder.packed_weights[key] = View.plain(storage, (size,))
    if builder.halves and (problem.mixing is None or array is None or _bears_mixing(array)):
        builder.allow_halves(view, array)
    return view


def _bears_mixing(weights: Array) -> bool:
    """Whether each output's weights, if halves hold them at all, keep their digits through Winograd's transform."""
    rows = weights.reshape(weights.shape[1], -1)
    largest = np.maximum(rows.max(1), -rows.min(1))
    return not ((largest >= np.finfo(np.float16).smallest_subnormal) & (largest < _SMALLEST_MIXED_HALF)).any()


def _pieces(problem: Problem, tile: RowTile | SharedTile, block: int, array: Array) -> Iterator[Array]:
    count = block * max(1, _PIECE_ELEMENTS // (block * problem.inputs * math.prod(problem.window.size)))
    for index in range(problem.sets):
        for first in range(0, problem.outputs, count):
            if problem.mixing is None:
                piece = array[index, first : first + count]
            else:
                taps = array[0, first : first + count].reshape(-1, problem.mixing.shape[1])
                piece = np.einsum("wt,t->w", taps, problem.mixing[index].astype(np.float32))
            shaped = constant(piece.reshape(1, -1, problem.inputs, *problem.window.size))
            yield np.asarray(_pack(problem, tile, block, shaped).array)


def _pack(problem: Problem, tile: RowTile | SharedTile, block: int, weights: Value) -> Value:
    """Padded with zeros. Each order starts with the set and the block of outputs, but for the depthwise one."""
    weights = pad(weights, {1: (0, -weights.shape[1] % block)})
    if problem.depthwise:
        return transpose(reshape(weights, (weights.shape[1], -1)), (1, 0))
    lanes, taps = (problem.lanes, problem.taps) if isinstance(tile, RowTile) else (4, 1)
    weights = pad(weights, {2: (0, -problem.inputs % lanes)})
    # To (block, pass over the window, input quad, tap in the pass, lane, output in the block).
    passes = math.prod(problem.window.size) // taps
    weights = transpose(reshape(weights, (-1, block, quads(problem.inputs), lanes, passes, taps)), (0, 4, 2, 5, 3, 1))
    if isinstance(tile, RowTile):
        return weights
    weights = reshape(weights, (weights.shape[0], -1, 4 * block))
    return pad(weights, {1: (0, -weights.shape[1] % STEP_QUADS)})

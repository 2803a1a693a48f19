"""A few vectors times a large constant matrix. The time goes in reading the matrix, so it is never widened."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.device_record import KernelFamily
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.kernels.convolution import plan_matmul
from framefit.inference.compiler.kernels.kernel import Kernel
from framefit.inference.compiler.plan import Live
from framefit.inference.compiler.views import ELEMENT_BYTES, Role, Storage, View, quads, round_up
from framefit.inference.graph.transformers import is_vector_product
from framefit.inference.graph.value import Value

_COLUMNS = 8  # Threads in a group that have outputs of their own: a software renderer's vector, and a GPU's cache line.
_MOST_ROWS = 4  # In one thread.
# The quads of outputs in a thread, the threads that share each sum, and those whose weights lie side by side. On
# software barriers are slow, and a stream of weights for each thread keeps more reads from memory under way.
_TILES = {KernelFamily.SOFTWARE: (4, 1, 1), KernelFamily.HARDWARE: (1, 32, _COLUMNS)}
_PIECE_ELEMENTS = 1 << 16
_MOST_BYTES = 10 << 20  # In one buffer. Allocating it cannot be cut, and takes a software renderer 1 ms a megabyte.


def plan_product(builder: Builder, layer: Layer, place: View) -> None:
    assert layer.core is not None
    left, right = layer.core.inputs
    is_one_matrix = right.array is not None and right.size == math.prod(right.shape[-2:])
    if is_one_matrix and right.dtype in (np.float16, np.float32) and is_vector_product(left, *right.shape[-2:]):
        return plan_vector_product(builder, layer, place)
    plan_matmul(builder, layer, place)


def plan_vector_product(builder: Builder, layer: Layer, place: View) -> None:
    assert layer.core is not None
    (left, matrix, *factors), last = layer.core.inputs, layer.core.rank - 1
    inputs, outputs = matrix.shape[-2:]
    rows, steps, (tile, sharers, side_by_side) = left.size // inputs, quads(inputs), _TILES[builder.device.family]
    # Where the rows vary, most runs have one. On software it has a dispatch of its own, so they skip the tiles.
    has_lone_row = rows > 1 and bool(layer.limits) and builder.device.family is KernelFamily.SOFTWARE
    coordinates = {"row": range(last), "quad": [last]}
    vectors = builder.in_quads(left, last)
    pieces = _packed(builder, matrix, tile, side_by_side)
    for (first, blocks, weights), taken in itertools.product(pieces, [1] * has_lone_row + [rows]):
        kernel, tall = Kernel(builder), min(taken, _MOST_ROWS)
        row_tiles = math.ceil(taken / tall)
        kernel.read("vectors", vectors, coordinates)
        kernel.read("weights", weights, {"quad": [0]})
        for each in factors:
            kernel.read("factors", builder.view(each), {"row": [0], "quad": [1]})
        kernel.finish(layer, place, coordinates)
        sizes = {"ROWS": taken, "INPUTS": inputs, "STEPS": steps, "OUTPUT_QUADS": quads(outputs), "BLOCKS": blocks}
        sizes |= {"TALL": tall, "QUADS": tile, "COLUMNS": _COLUMNS, "SHARERS": sharers}
        kernel.dispatch(
            "vector_product",
            groups=row_tiles * blocks,
            threads=_COLUMNS * sharers,
            sizes={**sizes, "SIDE_BY_SIDE": side_by_side, "FIRST_BLOCK": Live(first)},
            operations=2 * taken * inputs * blocks * 4 * tile * _COLUMNS,
            loop_iterations=math.ceil(steps / sharers) + sharers + tall * tile,
            shared_bytes=16 * tall * tile * _COLUMNS * sharers * (sharers > 1),
            walk=[("row", row_tiles, tall), ("", blocks * _COLUMNS * sharers, 1)],
            stored=matrix.dtype.name if matrix.dtype.itemsize == 1 else "floats",
            repeats_first_row=has_lone_row and taken > 1,
            has_factors=bool(factors),
        )


def _packed(builder: Builder, matrix: Value, tile: int, side_by_side: int) -> Iterator[tuple[int, int, View]]:
    """Blocks of columns, as many at a time as one buffer holds: the first of them, their number and their weights."""
    array, block = np.asarray(matrix.array).reshape(matrix.shape[-2:]), 4 * tile * _COLUMNS
    is_bytes = array.itemsize == 1
    elements, total = quads(len(array)) * block * (1 if is_bytes else 4), math.ceil(array.shape[1] / block)
    most = min(_MOST_BYTES, builder.device.storage_block_bytes) // (ELEMENT_BYTES * elements)
    count = math.ceil(total / math.ceil(total / max(1, most)))
    for first in range(0, total, count):
        blocks, columns = min(count, total - first), array[:, first * block : (first + count) * block]
        if (key := (matrix, "vectors", first)) not in builder.packed_weights:
            pieces = partial(_pieces, columns, tile, side_by_side)
            storage = Storage(Role.CONSTANT, blocks * elements, np.dtype(np.uint32 if is_bytes else np.float32), pieces)
            storage.halves = array.dtype == np.float16
            builder.packed_weights[key] = View.plain(storage, (storage.elements,))
            if array.dtype == np.float32:
                builder.allow_halves(builder.packed_weights[key], columns)
        yield first, blocks, builder.packed_weights[key]


def _pieces(array: Array, tile: int, side_by_side: int) -> Iterator[Array]:
    """A texel is a quad of outputs: their floats for one input, or words that each hold the bytes of four inputs."""
    run, inputs = 4 * tile * side_by_side, 4 * quads(len(array))
    wide = run * max(1, _PIECE_ELEMENTS // (run * inputs))
    outputs, in_a_word = round_up(array.shape[1], 4 * tile * _COLUMNS), 4 if array.itemsize == 1 else 1
    for left in range(0, outputs, wide):
        given = array[:, left : left + wide]
        piece = np.zeros((inputs, min(wide, outputs - left)), array.dtype)
        piece[: len(given), : given.shape[1]] = given
        # From (step, texel, input in the word, run, thread, quad, output), to the order in which threads read.
        parts = piece.reshape(inputs // 4, 4 // in_a_word, in_a_word, -1, side_by_side, tile, 4)
        flat = np.ascontiguousarray(parts.transpose(3, 0, 5, 1, 4, 6, 2)).reshape(-1)
        yield flat.view(np.uint32) if in_a_word == 4 else flat

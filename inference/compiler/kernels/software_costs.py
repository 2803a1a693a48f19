"""What each way to compute a convolution costs a software renderer, in multiply-adds on its eight lanes.

The figures were measured on llvmpipe. A texel fetch is a call in Mesa's generated code, a sum that lives across it is
spilled, and a store is a loop over the lanes.
"""

import math
from collections.abc import Iterator
from itertools import product

from framefit.inference.compiler.device_record import DeviceRecord
from framefit.inference.compiler.kernels.tiles import (
    MOST_STEPS,
    PatchTile,
    Recipe,
    RowTile,
    StagedTile,
    even,
    has_room_for,
    picture_tiles,
    row_threads,
    row_tiles,
)
from framefit.inference.compiler.problem import Problem
from framefit.inference.compiler.views import quads, round_up

_FETCH, _SPILL, _STORE, _WEIGHT_FROM_MEMORY, _DISPATCH = 36, 6, 190, 1, 160_000
_STAGED_THREAD, _STAGED_WEIGHT = 300, 9  # Waiting at the barrier, and copying one weight to shared memory.
_STAGED_PRODUCT = 1.2  # Code with no loop waits on the processor's decoder.
# For each product that is written out, and a store takes as long to compile as 25 of them. It keeps a small layer from
# costing much at load.
_COMPILING, _PRODUCTS_IN_A_STORE = 170, 25
_MOST_STAGED_PRODUCTS = 2700  # These take half a second to compile, and fill the processor's cache of instructions.
# Nearly every depthwise layer can take the first patch, and then they share a program.
_PATCHES, _OWN_PROGRAM, _MOST_PATCH_PRODUCTS = ((4, 4), (4, 3), (4, 2), (4, 1), (2, 2)), 80_000, 1200


def pass_cost(count: int, loads: float) -> float:
    """Of a dispatch that stores `count` quads, and loads some for each."""
    return count / 8 * (_FETCH * loads + _STORE) + _DISPATCH + _OWN_PROGRAM


def row_work(problem: Problem, tile: RowTile, parts: int) -> float:
    """Of one thread."""
    sums, terms = tile.pixels * tile.quads, problem.taps * problem.lanes
    if isinstance(tile, PatchTile):
        taps = math.prod(problem.window.size)
        inputs = len(problem.offsets(tile.pixels)) * len(problem.row_offsets(tile.rows))
        return _FETCH * (taps + inputs + 4) + tile.rows * sums * (4 * taps + _STORE)
    inlined = problem.inlined[1] if problem.inlined else 0
    fetches, products = problem.row_loads(tile.pixels), 4 * (sums * terms + tile.pixels * inlined)
    if isinstance(tile, StagedTile):
        step = _FETCH * fetches + _STAGED_PRODUCT * products
    else:
        step = _FETCH * (fetches + terms * tile.quads + inlined) + products + sums * _SPILL
    return math.ceil(problem.row_steps / parts) * step + sums * _STORE


def costs(problem: Problem, device: DeviceRecord, repeats: int = 1) -> Iterator[tuple[Recipe, float]]:
    fewest = math.ceil(problem.row_steps / MOST_STEPS)
    for tile in row_tiles(problem, (1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 16)):
        run = _rounds(fewest * row_threads(problem, tile) / 8) * row_work(problem, tile, fewest)
        yield Recipe(tile, fewest), repeats * (run + _fixed(problem, fewest)) + _compiling(problem, tile, 1)
    if device.broadcasts_shared_memory and not problem.is_trimmed:
        for tile, parts in _staged_tiles(problem):
            steps, blocks = problem.row_steps // parts, math.ceil(quads(problem.outputs) / tile.quads)
            groups = parts * problem.copies * blocks * math.ceil(picture_tiles(problem, tile.pixels) / tile.threads)
            group = tile.threads / 8 * (row_work(problem, tile, parts) + _STAGED_THREAD)
            group += _STAGED_WEIGHT * 4 * steps * problem.taps * problem.lanes * tile.quads
            run = _rounds(groups) * group + _fixed(problem, parts)
            yield Recipe(tile, parts), repeats * run + _compiling(problem, tile, steps)


def depthwise_costs(problem: Problem) -> Iterator[tuple[Recipe, float]]:
    width, taps = problem.output_size[1], math.prod(problem.window.size)
    for pixels, rows in _PATCHES if problem.taps == problem.window.size[1] else ():
        if 4 * taps * pixels * rows <= _MOST_PATCH_PRODUCTS:
            tile = PatchTile(pixels, 1, rows)
            run = _rounds(row_threads(problem, tile) / 8) * row_work(problem, tile, 1)
            yield Recipe(tile), run + _DISPATCH + _OWN_PROGRAM * ((pixels, rows) != _PATCHES[0])
    # These loop over the window, so they serve for one of any size.
    for pixels in dict.fromkeys(even(width, most) for most in (4, 8, 16)):
        yield Recipe(RowTile(pixels, 1)), math.inf


def _staged_tiles(problem: Problem) -> Iterator[tuple[StagedTile, int]]:
    """Each with the fewest parts that keep its code small."""
    inlined = problem.inlined[1] if problem.inlined else 0
    widths = [each for each in (1, 2, 4) if problem.row_quads(each)][:1] or (1, 2)
    blocks = dict.fromkeys(even(quads(problem.outputs), most) for most in (2, 3, 4, 6, 8, 12, 16))
    for pixels, block in product(widths, blocks):
        most = _MOST_STAGED_PRODUCTS // (4 * pixels * (problem.taps * problem.lanes * block + inlined))
        steps = next((n for n in range(min(most, problem.row_steps), 0, -1) if problem.row_steps % n == 0), 0)
        # An inlined layer's own weights are at constant indices only in a whole sum.
        if steps == problem.row_steps or (steps and not inlined and has_room_for(problem, problem.row_steps // steps)):
            tiles = picture_tiles(problem, pixels)
            for threads in dict.fromkeys(round_up(even(tiles, most), 8) for most in (128, 256, 512)):
                yield StagedTile(pixels, block, threads), problem.row_steps // steps


def _rounds(count: float) -> int:
    """Work is shared out among at least two cores."""
    return 2 * math.ceil(count / 2)


def _fixed(problem: Problem, parts: int) -> float:
    results = problem.copies * math.prod(problem.output_size) * quads(problem.outputs)
    return _WEIGHT_FROM_MEMORY * problem.weight_count + _DISPATCH + (parts > 1) * pass_cost(results, parts + 1)


def _compiling(problem: Problem, tile: RowTile, steps: int) -> int:
    inlined = 4 * sum(problem.inlined or ())
    products = steps * (4 * problem.taps * problem.lanes * tile.quads + inlined)
    return _COMPILING * tile.pixels * (products + _PRODUCTS_IN_A_STORE * tile.quads)

"""What each way to compute a convolution costs a GPU. These are estimates, in multiply-adds on a large one."""

import math
from collections.abc import Iterator

from framefit.inference.compiler.device_record import DeviceRecord
from framefit.inference.compiler.kernels.tiles import (
    MOST_STEPS,
    SHARED_TILES,
    STEP_QUADS,
    Recipe,
    RowTile,
    SharedTile,
    even,
    has_room_for,
    row_threads,
    row_tiles,
    shared_steps,
)
from framefit.inference.compiler.problem import Problem
from framefit.inference.compiler.views import quads

_THREADS_TO_FILL_A_GPU, _ELEMENT_MOVED, _BARRIER = 16_384, 40, 120_000_000
# Quads of sums and inputs that leave a thread within 128 registers. The counts are from AMD's compiler, for Renoir.
_MOST_LIVE_QUADS = 24


def pass_cost(count: int, loads: float) -> float:
    """Of a dispatch that stores `count` quads, and loads some for each. All but one of those come from the cache."""
    return count * (2 * 4 * _ELEMENT_MOVED + 24 * (loads - 1)) + _BARRIER


def depthwise_costs(problem: Problem) -> Iterator[tuple[Recipe, float]]:
    for pixels in dict.fromkeys(even(problem.output_size[1], most) for most in (4, 2, 8)):
        yield Recipe(RowTile(pixels, 1)), 0


def costs(problem: Problem, device: DeviceRecord, repeats: int = 1) -> Iterator[tuple[Recipe, float]]:
    """Large tiles load least for their arithmetic, but waste their edges and leave a GPU idle on small pictures."""
    pixels, output_quads = math.prod(problem.output_size), quads(problem.outputs)
    loads, inlined_weights = problem.inlined or (1, 0)

    def splits(tile: RowTile | SharedTile, threads: int, steps: int, step: float) -> Iterator[tuple[Recipe, float]]:
        fewest = math.ceil(steps / MOST_STEPS)
        for parts in dict.fromkeys(math.ceil(steps / math.ceil(steps / (fewest << shift))) for shift in range(7)):
            cost = max(threads * parts, _THREADS_TO_FILL_A_GPU) * (math.ceil(steps / parts) + 1) * step
            sums = parts * problem.copies * pixels * problem.outputs
            cost += problem.weight_count * _ELEMENT_MOVED + (parts > 1) * (_BARRIER + 2 * sums * _ELEMENT_MOVED)
            if parts <= fewest or has_room_for(problem, parts):
                yield Recipe(tile, parts), repeats * cost

    # A quad from the cache costs about 24 multiply-adds, and one from shared memory 4.
    for shared in (each for each in SHARED_TILES if device.has_many_registers or _is_lean(each, problem)):
        groups = problem.copies * math.ceil(pixels / shared.group_pixels) * math.ceil(output_quads / shared.group_quads)
        fetches = (loads * shared.group_pixels + 4 * shared.group_quads) / shared.threads + inlined_weights / 4
        step = 16 * shared.pixels * shared.quads + 4 * (shared.pixels + 4 * shared.quads) + 32 * fetches
        yield from splits(shared, groups * shared.threads, shared_steps(problem), STEP_QUADS * step)
    if output_quads <= 2 or problem.inputs <= 4 or pixels <= 4 or problem.inlined:  # A group would share little.
        terms = problem.taps * problem.lanes
        for row in row_tiles(problem, (1, 2, 4, 8)):
            live = row.pixels * row.quads + problem.row_loads(row.pixels) + inlined_weights
            if row.pixels * row.quads <= 16 and (device.has_many_registers or live <= _MOST_LIVE_QUADS):
                step = 4 * terms * row.pixels * row.quads + 24 * problem.row_loads(row.pixels)
                step += 8 * (terms * row.quads + inlined_weights)
                yield from splits(row, row_threads(problem, row), problem.row_steps, step)


def _is_lean(tile: SharedTile, problem: Problem) -> bool:
    """Beside its sums, a thread holds its share of the next step's inputs."""
    loads = STEP_QUADS * tile.group_pixels // tile.threads * sum(problem.inlined or (1,))
    return tile.pixels * tile.quads + 4 * loads <= _MOST_LIVE_QUADS or (tile.pixels <= 4 and not problem.inlined)

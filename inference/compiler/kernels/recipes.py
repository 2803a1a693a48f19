"""The ways to compute a convolution, in the order in which they are likely to be fast on each kind of device."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from framefit.inference.compiler.kernels.winograd import Winograd
from framefit.inference.compiler.problem import Problem
from framefit.inference.compiler.views import quads

STEP_QUADS = 4  # The input quads that a shared-memory tile takes at a step.


@dataclass(frozen=True)
class RowTile:
    """What one thread computes with no shared memory: neighbours in a row, by quads of output channels."""

    pixels: int
    quads: int


@dataclass(frozen=True)
class SharedTile:
    """What a work group computes in shared memory, and each of its threads."""

    group_pixels: int
    group_quads: int
    pixels: int
    quads: int

    @property
    def threads(self) -> int:
        return self.group_pixels * self.group_quads // (self.pixels * self.quads)

    @property
    def shared_bytes(self) -> int:
        return 16 * STEP_QUADS * (self.group_pixels + 2 + 4 * self.group_quads)


@dataclass(frozen=True)
class Recipe:
    tile: RowTile | SharedTile
    parts: int = 1  # Each sum is split among this many threads, and a second dispatch adds them.
    winograd: Winograd | None = None  # With this, the tile is for its matrix products.

    def __str__(self) -> str:
        tile = f"{type(self.tile).__name__} {'x'.join(map(str, vars(self.tile).values()))}"
        winograd = f", Winograd {self.winograd.points}" if self.winograd else ""
        return f"{tile}{f', {self.parts} parts' * (self.parts > 1)}{winograd}"


SHARED_TILES = (
    SharedTile(128, 32, 8, 2),
    SharedTile(128, 16, 8, 2),
    SharedTile(256, 8, 8, 2),
    SharedTile(64, 16, 4, 2),
    SharedTile(256, 4, 4, 2),
    SharedTile(32, 8, 4, 1),
    SharedTile(256, 2, 4, 1),
    SharedTile(256, 1, 2, 1),
)

_MOST_SUMS, _MOST_PRODUCTS = 32, 600  # Vectors in a step. Beyond these, compile time grows and speed does not.
_MOST_STEPS = 1024  # One thread's sum must be short enough to slice, and stay below Mesa's limit on loops.

# Software costs, measured on llvmpipe, in multiply-adds on its eight lanes. A texel fetch is a call in Mesa's
# generated code, a sum that lives across it is spilled, and a store is a loop over the lanes.
_FETCH, _SPILL, _STORE, _WEIGHT_FROM_MEMORY, _DISPATCH = 30, 6, 100, 1, 80_000
_COMPILING = 60  # For each product that is written out. It keeps a small layer from costing much at load.

# Hardware costs are estimates, in multiply-adds: what a large GPU could have done instead.
_THREADS_TO_FILL_A_GPU, _ELEMENT_MOVED, _BARRIER = 16_384, 40, 50_000_000
_LEAST_FOR_PARTS = 1 << 19  # Bytes that the parts of split sums may always take.
_FEWEST_WINOGRAD_CHANNELS = {KernelFamily.SOFTWARE: 48, KernelFamily.HARDWARE: 128}
# The least and the most for the temporaries of a band: enough to be worth its dispatches, and near the cache.
_WINOGRAD_BYTES = {KernelFamily.SOFTWARE: (1 << 20, 8 << 20), KernelFamily.HARDWARE: (8 << 20, 48 << 20)}


def problem_key(problem: Problem, halves: bool) -> str:
    return problem.name + " float16" * halves


def choose_recipe(problem: Problem, device: DeviceRecord, halves: bool) -> Recipe:
    """A stored name only picks among the recipes that are valid, so a stale or damaged one does no harm."""
    recipes, tuned = ranked_recipes(problem, device, halves), device.tuned.get(problem_key(problem, halves))
    return next((each for each in recipes if str(each) == tuned), recipes[0]) if tuned else recipes[0]


def ranked_recipes(problem: Problem, device: DeviceRecord, halves: bool) -> list[Recipe]:
    software = device.family is KernelFamily.SOFTWARE
    if problem.depthwise:
        widths = (_even(problem.output_size[1], most) for most in ((4, 8, 16) if software else (4, 2, 8)))
        return [Recipe(RowTile(pixels, 1)) for pixels in dict.fromkeys(widths)]
    direct = _on_software if software else _on_hardware
    costs = dict(direct(problem))
    for winograd in _winograds(problem, device, halves):
        tiles = winograd.band_tiles * winograd.positions
        moved = tiles * (quads(problem.inputs) + quads(problem.outputs))
        transforms = moved / 8 * (_FETCH + _STORE * 0.8) + 2 * _DISPATCH
        if not software:
            transforms = 2 * 4 * moved * _ELEMENT_MOVED + 2 * _BARRIER
        for recipe, cost in direct(winograd.products, repeats=winograd.bands):
            if recipe.parts == 1:
                costs[replace(recipe, winograd=winograd)] = cost + winograd.bands * transforms
    return sorted(costs, key=costs.__getitem__)


def _even(width: int, most: int) -> int:
    """The narrowest tile that covers a row in as few pieces as one of `most` pixels."""
    return math.ceil(width / math.ceil(width / most))


def _winograds(problem: Problem, device: DeviceRecord, halves: bool) -> Iterator[Winograd]:
    window = problem.window
    suits = (
        window.strides == window.dilations == (1, 1)
        and problem.channel_groups == 1
        and problem.weights.array is not None
    )
    if not suits or min(problem.inputs, problem.outputs) < _FEWEST_WINOGRAD_CHANNELS[device.family]:
        return
    least, most = _WINOGRAD_BYTES[device.family]
    room = min(max(problem.spare_bytes, least), most, device.storage_block_bytes)
    for points in (4,) if halves else (4, 6):  # Six points magnify rounding more than halves can bear.
        weight_bytes = 4 * points**2 * (problem.inputs + 3) * (problem.outputs + 127)
        if 1 < max(window.size) < points and weight_bytes <= device.storage_block_bytes:
            yield Winograd.within(problem, points, room)


def _row_tiles(problem: Problem, widths: tuple[int, ...]) -> list[RowTile]:
    most = min(_MOST_SUMS, _MOST_PRODUCTS // (problem.taps * problem.lanes))
    pixels = dict.fromkeys(_even(problem.output_size[1], each) for each in widths)
    blocks = dict.fromkeys(_even(quads(problem.outputs), each) for each in (1, 2, 3, 4))
    return [RowTile(p, q) for p in pixels for q in blocks if p * q <= most]


def row_threads(problem: Problem, tile: RowTile) -> int:
    height, width = problem.output_size
    return problem.copies * height * math.ceil(width / tile.pixels) * math.ceil(quads(problem.outputs) / tile.quads)


def row_work(problem: Problem, tile: RowTile, parts: int) -> int:
    """Of one thread, on software."""
    sums, terms = tile.pixels * tile.quads, problem.taps * problem.lanes
    fetches = len(problem.offsets(tile.pixels)) + terms * tile.quads
    return math.ceil(problem.row_steps / parts) * (_FETCH * fetches + sums * (4 * terms + _SPILL)) + sums * _STORE


def _on_software(problem: Problem, repeats: int = 1) -> Iterator[tuple[Recipe, float]]:
    parts = math.ceil(problem.row_steps / _MOST_STEPS)
    for tile in _row_tiles(problem, (1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 16)):
        rounds = 2 * math.ceil(parts * row_threads(problem, tile) / 16)  # Eight lanes, on at least two cores.
        run = rounds * row_work(problem, tile, parts) + _WEIGHT_FROM_MEMORY * problem.weight_count + _DISPATCH
        written = tile.pixels * tile.quads * (4 * problem.taps * problem.lanes + 16)
        yield Recipe(tile, parts), repeats * run + _COMPILING * written


def shared_steps(problem: Problem) -> int:
    return math.ceil(math.prod(problem.window.size) * quads(problem.inputs) / STEP_QUADS)


def _on_hardware(problem: Problem, repeats: int = 1) -> Iterator[tuple[Recipe, float]]:
    """Large tiles load least for their arithmetic, but waste their edges and leave a GPU idle on small pictures."""
    pixels, output_quads = math.prod(problem.output_size), quads(problem.outputs)

    def splits(tile: RowTile | SharedTile, threads: int, steps: int, step: float) -> Iterator[tuple[Recipe, float]]:
        fewest = math.ceil(steps / _MOST_STEPS)
        for parts in dict.fromkeys(math.ceil(steps / math.ceil(steps / (fewest << shift))) for shift in range(7)):
            cost = max(threads * parts, _THREADS_TO_FILL_A_GPU) * (math.ceil(steps / parts) + 1) * step
            sums = parts * problem.copies * pixels * problem.outputs
            cost += problem.weight_count * _ELEMENT_MOVED + (parts > 1) * (_BARRIER + 2 * sums * _ELEMENT_MOVED)
            if parts <= fewest or 4 * sums <= max(problem.spare_bytes, _LEAST_FOR_PARTS):
                yield Recipe(tile, parts), repeats * cost

    # A quad from the cache costs about 24 multiply-adds, and one from shared memory 4.
    for shared in SHARED_TILES:
        groups = problem.copies * math.ceil(pixels / shared.group_pixels) * math.ceil(output_quads / shared.group_quads)
        fetches = (shared.group_pixels + 4 * shared.group_quads) / shared.threads
        step = 16 * shared.pixels * shared.quads + 4 * (shared.pixels + 4 * shared.quads) + 32 * fetches
        yield from splits(shared, groups * shared.threads, shared_steps(problem), STEP_QUADS * step)
    if output_quads <= 2 or problem.inputs <= 4 or pixels <= 4:  # Too narrow for a group to share much.
        terms = problem.taps * problem.lanes
        for row in _row_tiles(problem, (1, 2, 4, 8)):
            if row.pixels * row.quads <= 16:
                step = (
                    4 * terms * row.pixels * row.quads + 24 * len(problem.offsets(row.pixels)) + 8 * terms * row.quads
                )
                yield from splits(row, row_threads(problem, row), problem.row_steps, step)

"""The parts of a recipe for a convolution, and how much of a problem each tile covers."""

import math
from dataclasses import dataclass

from framefit.inference.compiler.kernels.winograd import Winograd
from framefit.inference.compiler.problem import Problem
from framefit.inference.compiler.views import quads, round_up

MOST_STEPS = 1024  # One thread's sum must be short enough to slice, and stay below Mesa's limit on loops.
LEAST_FOR_PARTS = 1 << 19  # Bytes that the parts of split sums may always take.
_MOST_SUMS, _MOST_PRODUCTS = 32, 600  # Vectors in a step. Beyond these, compile time grows and speed does not.
STEP_QUADS = 4  # The input quads that a shared-memory tile takes at a step.


@dataclass(frozen=True)
class RowTile:
    """What one thread computes with no shared memory: neighbours in a row, by quads of output channels."""

    pixels: int
    quads: int


@dataclass(frozen=True)
class StagedTile(RowTile):
    """A row tile whose whole sum is written out, and whose work group first copies its weights to shared memory."""

    threads: int


@dataclass(frozen=True)
class PatchTile(RowTile):
    """For depthwise layers: a row tile of several rows, with its whole window written out."""

    rows: int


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


def even(width: int, most: int) -> int:
    """The narrowest tile that covers a row in as few pieces as one of `most` pixels."""
    return math.ceil(width / math.ceil(width / most))


def row_tiles(problem: Problem, widths: tuple[int, ...]) -> list[RowTile]:
    most = min(_MOST_SUMS, _MOST_PRODUCTS // (problem.taps * problem.lanes))
    pixels = dict.fromkeys(even(problem.output_size[1], each) for each in widths)
    if problem.floats_in_a_row:
        pixels |= dict.fromkeys(round_up(each, 4) for each in pixels)
    blocks = dict.fromkeys(even(quads(problem.outputs), each) for each in (1, 2, 3, 4, *(6, 8) * bool(problem.inlined)))
    return [RowTile(p, q) for p in pixels for q in blocks if p * q <= most]


def picture_tiles(problem: Problem, pixels: int) -> int:
    return problem.output_size[0] * math.ceil(problem.output_size[1] / pixels)


def row_threads(problem: Problem, tile: RowTile) -> int:
    height, width = problem.output_size
    height = math.ceil(height / tile.rows) if isinstance(tile, PatchTile) else height
    return problem.copies * height * math.ceil(width / tile.pixels) * math.ceil(quads(problem.outputs) / tile.quads)


def shared_steps(problem: Problem) -> int:
    return math.ceil(math.prod(problem.window.size) * quads(problem.inputs) / STEP_QUADS)


def has_room_for(problem: Problem, parts: int) -> bool:
    sums = parts * problem.copies * math.prod(problem.output_size) * problem.outputs
    return 4 * sums <= max(problem.spare_bytes, LEAST_FOR_PARTS)

"""The dispatch that does a convolution's multiplications, for each kind of tile."""

import math
from typing import Any

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.device_record import KernelFamily
from framefit.inference.compiler.kernels.kernel import Kernel, group_size
from framefit.inference.compiler.kernels.layer_io import LayerIO
from framefit.inference.compiler.kernels.software_costs import row_work
from framefit.inference.compiler.kernels.tiles import (
    STEP_QUADS,
    PatchTile,
    Recipe,
    RowTile,
    SharedTile,
    StagedTile,
    row_threads,
    shared_steps,
)
from framefit.inference.compiler.kernels.weights import packed_weights
from framefit.inference.compiler.problem import Problem
from framefit.inference.compiler.views import View, quads

_FEW_TILES, _PATCH_THREADS = 16, 16
_MOST_SMALL_INDICES = 1 << 20  # What `take_small` can divide.
# Depthwise layers that differ only in these share a general kernel.
_EXTENTS = {f"{name}_{axis}" for name in ("INPUT", "OUTPUT", "RESULT", "PAD") for axis in "YX"}
_COUNTS = {"BATCH", "OUTPUT_QUADS", "BLOCKS", "ROW_TILES", "COLUMN_TILES"}


def multiply(
    builder: Builder,
    problem: Problem,
    recipe: Recipe,
    io: LayerIO,
    source: View | None = None,
    result: View | None = None,
) -> None:
    assert io.layer.core is not None
    tile = recipe.tile
    weights = packed_weights(builder, problem, tile, io.layer.core.inputs[1])
    if isinstance(tile, SharedTile):
        halves = builder.halves and weights.storage in builder.may_be_halves and problem.mixing is None
        launch = _shared(builder, problem, tile, recipe.parts, halves)
    elif isinstance(tile, StagedTile):
        launch = _staged(problem, tile, recipe.parts)
    elif isinstance(tile, PatchTile):
        launch = _patches(problem, tile)
    else:
        launch = _rows(builder, problem, tile, recipe.parts)
    if problem.is_trimmed and not problem.depthwise and problem.spread is None and result is None:
        launch |= _by_rows(problem, tile, launch["sizes"])
    launch["sizes"] |= problem.sizes() | {"PIXELS": tile.pixels, "QUADS": tile.quads, "PARTS": recipe.parts}

    threads = launch["groups"] * launch["threads"]
    general = isinstance(tile, PatchTile) and threads <= _MOST_SMALL_INDICES
    kernel = Kernel(builder, general)
    # Shared memory is free to read only at a constant index.
    stages = isinstance(tile, StagedTile) and recipe.parts == problem.channel_groups == 1
    io.load(kernel, source, stages)
    io.store(kernel, result, tile.quads if stages and problem.spread is None else 0)
    kernel.read("weights", weights, {"quad": [0]})
    kernel.dispatch(
        **launch,
        operations=problem.operations,
        padding="inlined" if problem.inlined and problem.inlined[1] else problem.padding_mode,
        spreads=problem.spread is not None,
        weights_by_batch=problem.sets > problem.channel_groups,
        pooling=getattr(io.pooling.values[0].primitive, "function", None) if io.pooling else None,
        along_rows=_along_rows(problem, tile.pixels) if io.reads_along_rows else None,
    )


def _along_rows(problem: Problem, pixels: int) -> dict[str, Any]:
    floats = problem.floats_in_a_row or 1
    return {"quads": problem.row_quads(pixels), "floats": floats, "planes": problem.inputs // floats}


def _row_sizes(problem: Problem, tile: RowTile) -> dict[str, int]:
    row_tiles, blocks = math.ceil(problem.output_size[1] / tile.pixels), math.ceil(quads(problem.outputs) / tile.quads)
    return {"TAPS": problem.taps, "LANES": problem.lanes, "BLOCKS": blocks, "ROW_TILES": row_tiles}


def _rows(builder: Builder, problem: Problem, tile: RowTile, parts: int) -> dict[str, Any]:
    count, steps = parts * row_threads(problem, tile), math.ceil(problem.row_steps / parts)
    threads, sizes = group_size(builder.device, count, row_work(problem, tile, parts)), _row_sizes(problem, tile)
    software = builder.device.family is KernelFamily.SOFTWARE
    few_tiles = problem.output_size[0] * sizes["ROW_TILES"] <= _FEW_TILES
    return {
        "template": "convolution_depthwise" if problem.depthwise else "convolution_rows",
        "groups": math.ceil(count / threads),
        "threads": threads,
        "loop_iterations": steps + 1,
        "sizes": sizes | {"STEPS": problem.row_steps, "PART_STEPS": steps},
        "offsets": problem.offsets(tile.pixels),
        "pixels_first": few_tiles and software,
        "fetches_first": software,
    }


def _staged(problem: Problem, tile: StagedTile, parts: int) -> dict[str, Any]:
    sizes, steps = _row_sizes(problem, tile), math.ceil(problem.row_steps / parts)
    picture_groups = math.ceil(problem.output_size[0] * sizes["ROW_TILES"] / tile.threads)
    staged = steps * problem.taps * problem.lanes * tile.quads
    assert steps * parts == problem.row_steps, "Every part is written out in full."
    return {
        "template": "convolution_staged",
        "groups": parts * problem.copies * sizes["BLOCKS"] * picture_groups,
        "threads": tile.threads,
        "shared_bytes": 16 * staged,
        "sizes": sizes | {"PART_STEPS": steps, "PICTURE_GROUPS": picture_groups},
        "offsets": problem.offsets(tile.pixels),
    }


def _patches(problem: Problem, tile: PatchTile) -> dict[str, Any]:
    column_tiles = math.ceil(problem.output_size[0] / tile.rows)
    return {
        "template": "convolution_patches",
        "groups": math.ceil(row_threads(problem, tile) / _PATCH_THREADS),
        "threads": _PATCH_THREADS,
        "sizes": _row_sizes(problem, tile) | {"ROWS": tile.rows, "COLUMN_TILES": column_tiles},
        "tabled": _EXTENTS | _COUNTS,
        "offsets": problem.offsets(tile.pixels),
        "row_offsets": problem.row_offsets(tile.rows),
    }


def _by_rows(problem: Problem, tile: RowTile | SharedTile, sizes: dict[str, int]) -> dict[str, Any]:
    """Each row's threads lie together, so that a run with fewer rows can skip the rest."""
    if isinstance(tile, SharedTile):
        pixels = ("x" if problem.output_size[0] == 1 else "", sizes["PICTURE_GROUPS"], tile.group_pixels)
        inner = problem.channel_groups * sizes["BLOCKS"] * tile.threads
        return {"walk": [("batch", problem.batch, 1), pixels, ("", inner, 1)]}
    walk = [("batch", problem.batch, 1), ("", problem.channel_groups, 1), ("y", problem.output_size[0], 1)]
    return {"pixels_first": False, "walk": [*walk, ("x", sizes["ROW_TILES"], tile.pixels), ("", sizes["BLOCKS"], 1)]}


def _shared(builder: Builder, problem: Problem, tile: SharedTile, parts: int, halves: bool) -> dict[str, Any]:
    blocks, steps = math.ceil(quads(problem.outputs) / tile.group_quads), shared_steps(problem)
    picture_groups = math.ceil(math.prod(problem.output_size) / tile.group_pixels)
    extension = builder.device.half_arithmetic if halves else None
    return {
        "template": "convolution_shared",
        "groups": parts * problem.copies * blocks * picture_groups,
        "threads": tile.threads,
        "loop_iterations": math.ceil(steps / parts) * (STEP_QUADS + 2),
        "sizes": {"GROUP_PIXELS": tile.group_pixels, "GROUP_QUADS": tile.group_quads, "BLOCKS": blocks}
        | {"STEPS": steps, "PART_STEPS": math.ceil(steps / parts), "STEP_QUADS": STEP_QUADS}
        | {"PICTURE_GROUPS": picture_groups},
        "shared_bytes": tile.shared_bytes,
        "extensions": (extension,) if extension else (),
    }

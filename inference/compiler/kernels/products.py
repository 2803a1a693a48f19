"""The dispatches that solve a convolution problem by a recipe."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.device_record import KernelFamily
from framefit.inference.compiler.fusion import Layer
from framefit.inference.compiler.kernels import recipes
from framefit.inference.compiler.kernels.kernel import Coordinates, Kernel, group_size
from framefit.inference.compiler.kernels.recipes import Recipe, RowTile, SharedTile
from framefit.inference.compiler.kernels.weights import packed_weights
from framefit.inference.compiler.kernels.winograd import Winograd
from framefit.inference.compiler.plan import Live
from framefit.inference.compiler.problem import Problem
from framefit.inference.compiler.views import View, quads
from framefit.inference.graph.value import Elementwise, Value

_PICTURES = {"batch": [0], "y": [1], "x": [2], "quad": [3]}
_FEW_TILES = 16


@dataclass(frozen=True)
class LayerIO:
    """Where a layer's data comes from and goes to. A recipe's temporaries lie between, as plain pictures."""

    layer: Layer
    source: Value
    source_view: View
    place: View
    coordinates: Coordinates

    def load(self, kernel: Kernel, temporary: View | None = None) -> None:
        layer, coordinates = (self.layer, self.coordinates) if temporary is None else (Layer(), _PICTURES)
        kernel.read("source", temporary or self.source_view, coordinates)
        kernel.prepare(layer, self.source, coordinates)

    def store(self, kernel: Kernel, temporary: View | None = None) -> None:
        if temporary is None:
            kernel.finish(self.layer, self.place, self.coordinates)
        else:
            kernel.finish(Layer(core=self.layer.core), temporary, _PICTURES)


def plan_problem(builder: Builder, problem: Problem, io: LayerIO) -> None:
    core, output = io.layer.core, io.layer.output
    assert core is not None
    # A half model casts to floats where it needs their range, and fusion brings those steps into this kernel.
    if output.dtype.itemsize <= core.dtype.itemsize and not _outgrows_halves(output):
        builder.allow_halves(io.place)
    if io.source.array is None and io.source.dtype.itemsize <= core.dtype.itemsize:
        builder.allow_halves(io.source_view)
    problem = replace(problem, spare_bytes=builder.layouts.spare_bytes(io.layer))
    recipe = recipes.choose_recipe(problem, builder.device, builder.halves)
    if recipe.winograd is not None:
        _plan_winograd(builder, recipe.winograd, recipe, io)
    elif recipe.parts > 1:
        _plan_in_parts(builder, problem, recipe, io)
    else:
        _multiply(builder, problem, recipe, io)
    builder.dispatches[-1].problem = problem


def _outgrows_halves(value: Value) -> bool:
    """The first step of a norm or of a sum of exponentials, which a half model takes in floats."""
    is_square = value.primitive == Elementwise("multiply") and value.inputs[0] is value.inputs[1]
    return is_square or value.primitive in (Elementwise("power"), Elementwise("exp"))


def _pictures(*shape: int) -> View:
    return View.scratch(shape, np.dtype(np.float32), quad_axis=3)


def _plan_in_parts(builder: Builder, problem: Problem, recipe: Recipe, io: LayerIO) -> None:
    sums = _pictures(recipe.parts * problem.batch, *problem.output_size, problem.channel_groups * problem.outputs)
    _multiply(builder, replace(problem, spread=None), recipe, io, result=sums)
    kernel = Kernel(builder)
    kernel.read("sums", sums, _PICTURES)
    io.store(kernel)
    extents = (problem.batch, *problem.output_size, problem.channel_groups, quads(problem.outputs))
    kernel.dispatch_grid(
        "convolution_parts",
        dict(zip(("batch", "y", "x", "channel_group", "quad"), extents, strict=True)),
        problem.sizes() | {"PARTS": recipe.parts},
        operations=math.prod(sums.shape),
        loop_iterations=recipe.parts,
        spreads=problem.spread is not None,
    )


def _plan_winograd(builder: Builder, winograd: Winograd, recipe: Recipe, io: LayerIO) -> None:
    problem, (rows, columns) = winograd.problem, winograd.axes
    sizes = problem.sizes() | dict(zip(("TILES_Y", "TILES_X"), winograd.tiles, strict=True))
    sizes |= {"TILE_Y": len(rows.results), "TILE_X": len(columns.results)}

    def transform(kernel: Kernel, side: str, band: int, channels: int, **options: Any) -> None:
        grid = {"tile": winograd.band_tiles, "quad": quads(channels)}
        kernel.dispatch_grid(
            f"winograd_{side}",
            grid,
            {**sizes, "FIRST_TILE": Live(band * winograd.band_tiles)},
            group_size(builder.device, math.prod(grid.values()), 100 * winograd.positions),
            **options,
        )

    for band in range(winograd.bands):
        # These stay floats, since the transforms make them several times larger than the features.
        data, sums = (
            _pictures(winograd.positions, 1, winograd.band_tiles, n) for n in (problem.inputs, problem.outputs)
        )
        kernel = Kernel(builder)
        io.load(kernel)
        kernel.write("data", data, _PICTURES)
        transform(
            kernel, "input", band, problem.inputs, rows=rows.data, columns=columns.data, padding=problem.padding_mode
        )
        _multiply(builder, winograd.products, recipe, io, data, sums)
        kernel = Kernel(builder)
        kernel.read("sums", sums, _PICTURES)
        io.store(kernel)
        spreads = problem.spread is not None
        transform(kernel, "output", band, problem.outputs, rows=rows.results, columns=columns.results, spreads=spreads)


def _multiply(
    builder: Builder,
    problem: Problem,
    recipe: Recipe,
    io: LayerIO,
    source: View | None = None,
    result: View | None = None,
) -> None:
    assert io.layer.core is not None
    tile, kernel = recipe.tile, Kernel(builder)
    io.load(kernel, source)
    io.store(kernel, result)
    weights = packed_weights(builder, problem, tile, io.layer.core.inputs[1])
    kernel.read("weights", weights, {"quad": [0]})
    if isinstance(tile, SharedTile):
        halves = builder.halves and weights.storage in builder.may_be_halves and problem.mixing is None
        launch = _shared(builder, problem, tile, recipe.parts, halves)
    else:
        launch = _rows(builder, problem, tile, recipe.parts)
    if io.layer.limits and not problem.depthwise and problem.spread is None and result is None:
        launch |= _by_rows(problem, tile, launch["sizes"])
    launch["sizes"] |= problem.sizes() | {"PIXELS": tile.pixels, "QUADS": tile.quads, "PARTS": recipe.parts}
    kernel.dispatch(
        **launch,
        operations=problem.operations,
        padding=problem.padding_mode,
        spreads=problem.spread is not None,
        weights_by_batch=problem.sets > problem.channel_groups,
    )


def _rows(builder: Builder, problem: Problem, tile: RowTile, parts: int) -> dict[str, Any]:
    count, steps = parts * recipes.row_threads(problem, tile), math.ceil(problem.row_steps / parts)
    threads = group_size(builder.device, count, recipes.row_work(problem, tile, parts))
    row_tiles, blocks = math.ceil(problem.output_size[1] / tile.pixels), math.ceil(quads(problem.outputs) / tile.quads)
    few_tiles = problem.output_size[0] * row_tiles <= _FEW_TILES and builder.device.family is KernelFamily.SOFTWARE
    return {
        "template": "convolution_depthwise" if problem.depthwise else "convolution_rows",
        "groups": math.ceil(count / threads),
        "threads": threads,
        "loop_iterations": steps + 1,
        "sizes": {"TAPS": problem.taps, "LANES": problem.lanes, "STEPS": problem.row_steps, "PART_STEPS": steps}
        | {"BLOCKS": blocks, "ROW_TILES": row_tiles},
        "offsets": problem.offsets(tile.pixels),
        "pixels_first": few_tiles,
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
    blocks, steps = math.ceil(quads(problem.outputs) / tile.group_quads), recipes.shared_steps(problem)
    picture_groups = math.ceil(math.prod(problem.output_size) / tile.group_pixels)
    extension = builder.device.half_arithmetic if halves else None
    return {
        "template": "convolution_shared",
        "groups": parts * problem.copies * blocks * picture_groups,
        "threads": tile.threads,
        "loop_iterations": math.ceil(steps / parts) * (recipes.STEP_QUADS + 2),
        "sizes": {"GROUP_PIXELS": tile.group_pixels, "GROUP_QUADS": tile.group_quads, "BLOCKS": blocks}
        | {"STEPS": steps, "PART_STEPS": math.ceil(steps / parts), "STEP_QUADS": recipes.STEP_QUADS}
        | {"PICTURE_GROUPS": picture_groups},
        "shared_bytes": tile.shared_bytes,
        "extensions": (extension,) if extension else (),
    }

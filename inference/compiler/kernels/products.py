"""The dispatches that solve a convolution problem by a recipe."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.device_record import KernelFamily
from framefit.inference.compiler.kernels import recipes
from framefit.inference.compiler.kernels.kernel import Kernel, group_size
from framefit.inference.compiler.kernels.layer_io import TEMPORARY, LayerIO
from framefit.inference.compiler.kernels.multiplying import multiply
from framefit.inference.compiler.kernels.tiles import Recipe
from framefit.inference.compiler.kernels.winograd import Winograd
from framefit.inference.compiler.plan import Live
from framefit.inference.compiler.problem import Problem
from framefit.inference.compiler.views import Role, Storage, View, quads
from framefit.inference.graph.value import Elementwise, Value

_CACHE_LINE = 16  # Floats.


def plan_problem(builder: Builder, problem: Problem, io: LayerIO) -> None:
    core, output = io.layer.core, io.layer.output
    assert core is not None
    # A half model casts to floats where it needs their range, and fusion brings those steps into this kernel.
    if output.dtype.itemsize <= core.dtype.itemsize and not _outgrows_halves(output):
        builder.allow_halves(io.place)
    problem = replace(problem, spare_bytes=builder.layouts.spare_bytes(io.layer), is_trimmed=bool(io.layer.limits))
    problem = io.settle(problem)
    recipe = recipes.choose_recipe(problem, builder.device, builder.halves)
    io.find_source(problem, recipe)
    if recipe.winograd is not None:
        _plan_winograd(builder, recipe.winograd, recipe, io)
    elif recipe.parts > 1:
        _plan_in_parts(builder, problem, recipe, io)
    else:
        multiply(builder, problem, recipe, io)
    builder.dispatches[-1].problem = problem


def _outgrows_halves(value: Value) -> bool:
    """The first step of a norm or of a sum of exponentials, which a half model takes in floats."""
    is_square = value.primitive == Elementwise("multiply") and value.inputs[0] is value.inputs[1]
    return is_square or value.primitive in (Elementwise("power"), Elementwise("exp"))


def _pictures(*shape: int) -> View:
    return View.scratch(shape, np.dtype(np.float32), quad_axis=3)


def _transformed(winograd: Winograd, channels: int, family: KernelFamily) -> View:
    """A row of tiles for each of Winograd's positions."""
    shape = (winograd.positions, 1, winograd.band_tiles, channels)
    if family is KernelFamily.HARDWARE:
        return _pictures(*shape)
    # A CPU cannot follow a stream for each position, so a tile's lie together. An odd number of cache lines apart,
    # tiles do not evict each other.
    stride = 4 * quads(channels)
    pitch = (math.ceil(winograd.positions * stride / _CACHE_LINE) | 1) * _CACHE_LINE
    storage = Storage(Role.SCRATCH, pitch * winograd.band_tiles, np.dtype(np.float32))
    return View(storage, shape, (stride, 0, pitch, 1), padded_axis=3)


def _plan_in_parts(builder: Builder, problem: Problem, recipe: Recipe, io: LayerIO) -> None:
    sums = _pictures(recipe.parts * problem.batch, *problem.output_size, problem.channel_groups * problem.outputs)
    multiply(builder, replace(problem, spread=None), recipe, io, result=sums)
    kernel = Kernel(builder)
    kernel.read("sums", sums, TEMPORARY)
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
        # A whole tile of six points by six takes up to 184 registers, so two threads may each make half of its columns.
        device, columns = builder.device, len(options["columns"])
        is_split = device.family is KernelFamily.HARDWARE and not device.has_many_registers and winograd.positions > 16
        shares = [range(columns // 2), range(columns // 2, columns)] if is_split else [range(columns)]
        grid = {"share": len(shares), "tile": winograd.band_tiles, "quad": quads(channels)}
        kernel.dispatch_grid(
            f"winograd_{side}",
            grid,
            {**sizes, "FIRST_TILE": Live(band * winograd.band_tiles)},
            group_size(builder.device, math.prod(grid.values()), 100 * winograd.positions),
            shares=shares,
            **options,
        )

    for band in range(winograd.bands):
        # These stay floats, since the transforms make them several times larger than the features.
        data, sums = (_transformed(winograd, n, builder.device.family) for n in (problem.inputs, problem.outputs))
        kernel = Kernel(builder)
        io.load(kernel)
        kernel.write("data", data, TEMPORARY)
        transform(
            kernel, "input", band, problem.inputs, rows=rows.data, columns=columns.data, padding=problem.padding_mode
        )
        multiply(builder, winograd.products, recipe, io, data, sums)
        kernel = Kernel(builder)
        kernel.read("sums", sums, TEMPORARY)
        io.store(kernel)
        spreads = problem.spread is not None
        transform(kernel, "output", band, problem.outputs, rows=rows.results, columns=columns.results, spreads=spreads)

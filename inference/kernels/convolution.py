"""The tuned 2-D convolutions. A matrix product is one with a window of a single pixel."""

import math
from dataclasses import dataclass, replace

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.fusion import Layer, has_tuned_kernel, loaded_value
from framefit.inference.compiler.views import View, round_up
from framefit.inference.gpu.device import DeviceKind
from framefit.inference.graph.movement import Pad, expand, pad, reshape, transpose
from framefit.inference.graph.reductions import matmul, reduce
from framefit.inference.graph.value import Shape, Value
from framefit.inference.graph.windows import Convolution, Window, convolve
from framefit.inference.kernels import tiles
from framefit.inference.kernels.kernel import Coordinates, Kernel, quads
from framefit.inference.kernels.window import plan_direct_convolution

_WIDEST_UNROLLED = 11
_POINT = Window((1, 1), (1, 1), (1, 1), ((0, 0), (0, 0)))
_LONGEST_SUM, _SHORT_SUM = 16_384, 2048


@dataclass(frozen=True)
class _Problem:
    """A convolution as the kernels see it. A bundle is what ONNX calls a group."""

    batch: int
    bundles: int
    input_size: Shape  # After upsampling.
    output_size: Shape
    window: Window
    weights: Value  # (batch or 1, bundle, output channel, input channel, row, column)
    upsampling: Shape = (1, 1)
    padding: str = "constant"

    @property
    def outputs(self) -> int:
        return self.weights.shape[2]

    @property
    def inputs(self) -> int:
        return self.weights.shape[3]

    def sizes(self) -> dict[str, int]:
        sizes = {"BATCH": self.batch, "BUNDLES": self.bundles, "INPUTS": self.inputs}
        sizes |= {"INPUT_QUADS": quads(self.inputs), "OUTPUT_QUADS": quads(self.outputs)}
        by_axis = {
            "INPUT": self.input_size,
            "OUTPUT": self.output_size,
            "WINDOW": self.window.size,
            "STRIDE": self.window.strides,
            "DILATION": self.window.dilations,
            "PAD": tuple(before for before, _ in self.window.pads),
            "UPSAMPLING": self.upsampling,
        }
        return sizes | {f"{name}_{axis}": pair[i] for name, pair in by_axis.items() for i, axis in enumerate("YX")}


def plan_convolution(builder: Builder, layer: Layer, place: View) -> None:
    core = layer.core
    assert core is not None and isinstance(core.primitive, Convolution)
    if not has_tuned_kernel(core):
        return plan_direct_convolution(builder, layer, place)
    source, weights, window, groups = loaded_value(layer), core.inputs[1], core.primitive.window, core.primitive.groups
    size, mode = (layer.upsampling or source).shape[2:], "constant"
    if layer.padding is not None:
        assert isinstance(layer.padding.primitive, Pad)
        both = zip(window.pads, layer.padding.primitive.widths[2:], strict=True)
        window, mode = (
            replace(window, pads=tuple((a[0] + b[0], a[1] + b[1]) for a, b in both)),
            layer.padding.primitive.mode,
        )
    depthwise = groups > 1 and weights.shape[1] == 1
    bundles = 1 if depthwise else groups
    upsampling = (size[0] // source.shape[2], size[1] // source.shape[3])
    weights = reshape(weights, (1, bundles, -1, *weights.shape[1:]))
    problem = _Problem(core.shape[0], bundles, size, core.shape[2:], window, weights, upsampling, mode)
    coordinates = {"batch": [0], "y": [2], "x": [3], "quad": [1]}
    _plan(builder, layer, problem, source, 1, place, coordinates, depthwise)


def plan_matmul(builder: Builder, layer: Layer, place: View) -> None:
    core = layer.core
    assert core is not None
    if core.inputs[0].shape[-1] > _LONGEST_SUM:
        return builder.plan_instead(layer, _in_short_sums(*core.inputs), place)
    if core.dtype.kind != "f":
        return builder.plan_instead(layer, _as_grouped_convolution(core), place)
    (left, right), last = core.inputs, core.rank - 1
    leading, (inputs, outputs) = core.shape[:-2], right.shape[-2:]
    coordinates: Coordinates
    if right.size == inputs * outputs:  # One matrix for all, so the batch is only more rows.
        batch, coordinates = 1, {"batch": [], "y": [], "x": range(last), "quad": [last]}
    else:
        batch, coordinates = math.prod(leading), {"batch": range(last - 1), "y": [], "x": [last - 1], "quad": [last]}
        left, right = expand(left, leading + left.shape[-2:]), expand(right, leading + right.shape[-2:])
    weights = reshape(transpose(reshape(right, (batch, inputs, outputs)), (0, 2, 1)), (batch, 1, outputs, inputs, 1, 1))
    size = (1, core.size // (batch * outputs))
    problem = _Problem(batch, 1, size, size, _POINT, weights)
    _plan(builder, layer, problem, left, last, place, coordinates, depthwise=False)


def _in_short_sums(left: Value, right: Value) -> Value:
    """One thread's sum must stay short enough to slice, and below a software renderer's limit on loops."""
    *leading, rows, depth = left.shape
    extra, last = -depth % _SHORT_SUM, left.rank - 1
    left = reshape(pad(left, {last: (0, extra)}), (*leading, rows, -1, _SHORT_SUM))
    right = reshape(pad(right, {last - 1: (0, extra)}), (*right.shape[:-2], -1, _SHORT_SUM, right.shape[-1]))
    sums = reduce("add", matmul(transpose(left, (*range(last - 1), last, last - 1, last + 1)), right), [last - 1])
    return reshape(sums, sums.shape[: last - 1] + sums.shape[last:])


def _as_grouped_convolution(product: Value) -> Value:
    """For integers, which the general window kernel takes."""
    leading, (rows, outputs), batch = product.shape[:-2], product.shape[-2:], math.prod(product.shape[:-2])
    left, right = (
        transpose(reshape(expand(each, leading + each.shape[-2:]), (batch, *each.shape[-2:])), (0, 2, 1))
        for each in product.inputs
    )
    sums = convolve(reshape(left, (1, -1, 1, rows)), reshape(right, (batch * outputs, -1, 1, 1)), _POINT, batch)
    return reshape(transpose(reshape(sums, (batch, outputs, rows)), (0, 2, 1)), product.shape)


def _plan(
    builder: Builder,
    layer: Layer,
    problem: _Problem,
    source: Value,
    channel_axis: int,
    place: View,
    coordinates: Coordinates,
    depthwise: bool,
) -> None:
    kernel = Kernel(builder)
    kernel.read("source", builder.in_quads(source, channel_axis), coordinates)
    kernel.prepare(layer, source, coordinates)
    kernel.finish(layer, place, coordinates)
    software = builder.device.kind is DeviceKind.SOFTWARE
    choose = _depthwise if depthwise else _rows if software else _shared
    launch = choose(problem, software)
    assert layer.core is not None
    packing = (layer.core.inputs[1], launch.template, launch.weights.shape, problem.batch)
    weights = builder.in_rows(builder.packed_weights.setdefault(packing, launch.weights))
    kernel.read("weights", View.plain(weights.storage, (launch.weights.size,)), {"quad": [0]})
    kernel.dispatch(
        launch.template,
        groups=launch.groups,
        threads=launch.threads,
        sizes=problem.sizes() | launch.sizes,
        operations=layer.operations,
        loop_iterations=launch.loop_iterations,
        shared_bytes=launch.shared_bytes,
        padding=problem.padding if any(map(any, problem.window.pads)) else "none",
        weights_by_batch=problem.weights.shape[0] > 1,
        **launch.options,
    )


@dataclass(frozen=True)
class _Launch:
    template: str
    weights: Value  # In the order that the kernel reads them.
    groups: int
    threads: int
    loop_iterations: int
    sizes: dict[str, int]
    options: dict[str, object]
    shared_bytes: int = 0


def _blocked(problem: _Problem, block_quads: int, lanes: int) -> Value:
    """The weights, padded with zeros, as (set, block, output in the block, input quad, lane, row, column)."""
    block = 4 * block_quads
    widths = {2: (0, -problem.outputs % block), 3: (0, -problem.inputs % lanes)}
    shape = (-1, math.ceil(problem.outputs / block), block, quads(problem.inputs), lanes, *problem.window.size)
    return reshape(pad(problem.weights, widths), shape)


def _row_options(problem: _Problem, pixels: int, taps: int) -> dict[str, object]:
    stride, dilation = problem.window.strides[1], problem.window.dilations[1]
    return {"offsets": tiles.window_offsets(pixels, taps, stride, dilation)}


def _unrolled_taps(problem: _Problem) -> int:
    """How many of the window's columns a step covers."""
    width = problem.window.size[1]
    return max(taps for taps in range(1, _WIDEST_UNROLLED + 1) if width % taps == 0)


def _rows(problem: _Problem, software: bool) -> _Launch:
    (height, width), window = problem.output_size, problem.window
    taps, lanes = _unrolled_taps(problem), min(4, problem.inputs)
    tile = tiles.choose_row_tile(
        height, width, quads(problem.outputs), taps, lanes, window.strides[1], window.dilations[1]
    )
    weights = _blocked(problem, tile.quads, lanes)
    weights = reshape(weights, (*weights.shape[:-1], -1, taps))
    blocks, row_tiles = weights.shape[1], math.ceil(width / tile.pixels)
    picture_groups = math.ceil(height * row_tiles / tiles.ROW_THREADS)
    passes = window.size[0] * window.size[1] // taps
    return _Launch(
        "convolution_rows",
        transpose(weights, (0, 1, 5, 6, 3, 7, 4, 2)),
        groups=problem.batch * problem.bundles * blocks * picture_groups,
        threads=tiles.ROW_THREADS,
        loop_iterations=passes * (quads(problem.inputs) + 2),
        sizes={"PIXELS": tile.pixels, "QUADS": tile.quads, "TAPS": taps, "LANES": lanes, "BLOCKS": blocks}
        | {"ROW_TILES": row_tiles, "PICTURE_GROUPS": picture_groups},
        options=_row_options(problem, tile.pixels, taps),
    )


def _shared(problem: _Problem, software: bool) -> _Launch:
    pixels, copies = math.prod(problem.output_size), problem.batch * problem.bundles
    tile = tiles.choose_shared_tile(pixels, quads(problem.outputs), copies)
    weights = transpose(_blocked(problem, tile.group_quads, 4), (0, 1, 5, 6, 3, 4, 2))
    weights = reshape(weights, (*weights.shape[:2], -1, 4 * tile.group_quads))
    blocks, depth = weights.shape[1], round_up(weights.shape[2], 4 * tiles.STEP_QUADS)
    picture_groups, steps = math.ceil(pixels / tile.group_pixels), depth // (4 * tiles.STEP_QUADS)
    return _Launch(
        "convolution_shared",
        pad(weights, {2: (0, depth - weights.shape[2])}),
        groups=copies * blocks * picture_groups,
        threads=tile.threads,
        loop_iterations=steps * (tiles.STEP_QUADS + 2),
        sizes={"PIXELS": tile.pixels, "QUADS": tile.quads, "GROUP_PIXELS": tile.group_pixels, "STEPS": steps}
        | {
            "GROUP_QUADS": tile.group_quads,
            "STEP_QUADS": tiles.STEP_QUADS,
            "BLOCKS": blocks,
            "PICTURE_GROUPS": picture_groups,
        },
        options={},
        shared_bytes=tile.shared_bytes,
    )


def _depthwise(problem: _Problem, software: bool) -> _Launch:
    (height, width), taps = problem.output_size, _unrolled_taps(problem)
    row_tiles = math.ceil(width / (8 if software else 4))
    pixels, threads = math.ceil(width / row_tiles), tiles.ROW_THREADS if software else 128
    weights = pad(reshape(problem.weights, (problem.outputs, -1)), {0: (0, -problem.outputs % 4)})
    return _Launch(
        "convolution_depthwise",
        transpose(weights, (1, 0)),
        groups=math.ceil(problem.batch * height * row_tiles * quads(problem.outputs) / threads),
        threads=threads,
        loop_iterations=math.prod(problem.window.size) // taps,
        sizes={"PIXELS": pixels, "TAPS": taps, "ROW_TILES": row_tiles},
        options=_row_options(problem, pixels, taps),
    )

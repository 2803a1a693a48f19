"""From a layer with a convolution or a matrix product to the problem that the tuned kernels solve."""

import math
from dataclasses import replace

from framefit.inference.compiler.builder import Builder
from framefit.inference.compiler.device_record import MAX_BINDINGS, KernelFamily
from framefit.inference.compiler.fusion import Layer, has_tuned_kernel, loaded_value
from framefit.inference.compiler.kernels.gate import plan_gate
from framefit.inference.compiler.kernels.inlined import PICTURE, own_bindings
from framefit.inference.compiler.kernels.kernel import Coordinates
from framefit.inference.compiler.kernels.layer_io import LayerIO
from framefit.inference.compiler.kernels.multiplying import multiply
from framefit.inference.compiler.kernels.products import plan_problem
from framefit.inference.compiler.kernels.tiles import PatchTile, Recipe
from framefit.inference.compiler.kernels.window import plan_direct_convolution, plan_pool
from framefit.inference.compiler.problem import POINT, Problem
from framefit.inference.compiler.views import ELEMENT_BYTES, View
from framefit.inference.graph.movement import Pad, concat, expand, gather, iota, pad, reshape, take_ranges, transpose
from framefit.inference.graph.reductions import matmul, reduce
from framefit.inference.graph.value import Value
from framefit.inference.graph.windows import Convolution, SlidingWindow, convolve

_LONGEST_INTEGER_SUM, _SHORT_SUM = 16_384, 2048
_FEWEST_COLUMNS = 128  # In a piece of a matrix: the most that packing adds.
_FEWEST_CHANNEL_PAIRS = 32  # Inputs times outputs, in a group.


def plan_convolution(builder: Builder, layer: Layer, place: View) -> None:
    core = layer.core
    assert core is not None and isinstance(core.primitive, Convolution)
    window, groups, spread = core.primitive.window, core.primitive.groups, core.primitive.spread
    if not has_tuned_kernel(core):
        if spread is None:
            if (equivalent := _for_tuned_kernels(core, core.primitive, builder.device.storage_block_bytes)) is None:
                return plan_direct_convolution(builder, layer, place)
            return builder.plan_instead(layer, equivalent, place)
        dense = convolve(core.inputs[0], core.inputs[1], window, groups)
        return builder.plan_instead(layer, spread.applied(dense, groups), place)
    if plan_gate(builder, layer, place):
        return None
    return plan_problem(builder, _problem_of(layer), LayerIO(builder, layer, loaded_value(layer), place, PICTURE))


def plan_pooling(builder: Builder, layer: Layer, place: View) -> None:
    """A depthwise layer just before it is computed in the same kernel, which then stores a quarter as much."""
    before = builder.waiting.get(layer.values[0].inputs[0])
    if before is None or own_bindings(before) + own_bindings(layer) > MAX_BINDINGS:
        return plan_pool(builder, layer, place)
    builder.take(before.output)
    builder.plan_waiting(layer)
    io = LayerIO(builder, before, loaded_value(before), place, PICTURE, pooling=layer)
    side = 4 if builder.device.family is KernelFamily.SOFTWARE else 2
    problem, recipe = io.settle(_problem_of(before)), Recipe(PatchTile(side, 1, side))
    io.find_source(problem, recipe)
    return multiply(builder, problem, recipe, io)


def _problem_of(layer: Layer) -> Problem:
    core = layer.core
    assert core is not None and isinstance(core.primitive, Convolution)
    window, groups, spread = core.primitive.window, core.primitive.groups, core.primitive.spread
    source, weights = loaded_value(layer), core.inputs[1]
    depthwise = groups > 1 and weights.shape[1] == 1
    channel_groups = 1 if depthwise else groups
    if spread is not None:
        channels = core.shape[1] // groups
        weights = pad(reshape(weights, (-1, channels, *weights.shape[1:])), {1: (0, -channels % 4)})
    weights = reshape(weights, (channel_groups, -1, *weights.shape[-3:]))
    size = (layer.upsampling or source).shape[2:]
    upsampling = (size[0] // source.shape[2], size[1] // source.shape[3])
    problem = Problem(core.shape[0], size, window, weights, channel_groups, depthwise, upsampling, spread=spread)
    if layer.padding is not None:
        padding = layer.padding.primitive
        assert isinstance(padding, Pad)
        problem = replace(problem, window=window.padded_by(padding.widths[2:]), padding=padding.mode)
    return problem


def _for_tuned_kernels(core: Value, primitive: Convolution, most_bytes: int) -> Value | None:
    """The same sums as a convolution that has a tuned kernel, if they are long enough to pay for rearranging."""
    (x, weights), window, groups = core.inputs, primitive.window, primitive.groups
    (batch, channels, *extents), (outputs, inputs, *_) = x.shape, weights.shape
    if core.dtype.kind != "f" or inputs * outputs // groups < _FEWEST_CHANNEL_PAIRS:
        return None
    if core.rank == 5:  # Each slice of the result is a picture, with the slices under its window as more channels.
        depth, taps = core.shape[2], window.size[0]
        if ELEMENT_BYTES * batch * channels * depth * taps * math.prod(extents[1:]) > most_bytes:
            return None
        under = iota(depth, 0, 2) * window.strides[0] + iota(taps, 1, 2) * window.dilations[0]
        slices = transpose(gather(pad(x, {2: window.pads[0]}), under, 2), (0, 2, 1, 3, 4, 5))
        flat = SlidingWindow(window.size[1:], window.strides[1:], window.dilations[1:], window.pads[1:])
        pictures = reshape(slices, (batch * depth, -1, *extents[1:]))
        y = convolve(pictures, reshape(weights, (outputs, -1, *flat.size)), flat, groups)
        return transpose(reshape(y, (batch, depth, *y.shape[1:])), (0, 2, 1, 3, 4))
    if core.rank != 4:
        return None
    # Each group gains channels of zeros, up to whole quads.
    outputs //= groups
    more_inputs, more_outputs = (0, -inputs % 4), (0, -outputs % 4)
    x = reshape(pad(reshape(x, (batch, groups, inputs, *extents)), {2: more_inputs}), (batch, -1, *extents))
    weights = pad(reshape(weights, (groups, outputs, inputs, *window.size)), {1: more_outputs, 2: more_inputs})
    y = convolve(x, reshape(weights, (-1, *weights.shape[2:])), window, groups)
    return reshape(take_ranges(reshape(y, (batch, groups, -1, *y.shape[2:])), {2: range(outputs)}), core.shape)


def plan_matmul(builder: Builder, layer: Layer, place: View) -> None:
    core = layer.core
    assert core is not None
    (left, right), last = core.inputs, core.rank - 1
    if core.dtype.kind != "f":
        is_long = left.shape[-1] > _LONGEST_INTEGER_SUM
        return builder.plan_instead(layer, _in_short_sums(left, right) if is_long else _as_convolution(core), place)
    leading, (inputs, outputs) = core.shape[:-2], right.shape[-2:]
    # A language model's head may be larger than a storage block. Packing pads it, so leave room.
    most = builder.device.storage_block_bytes // (2 * ELEMENT_BYTES * right.size // outputs)
    if right.array is not None and _FEWEST_COLUMNS <= most < outputs:
        pieces = (take_ranges(right, {last: range(outputs)[at : at + most]}) for at in range(0, outputs, most))
        return builder.plan_instead(layer, concat([matmul(left, each) for each in pieces], last), place)
    coordinates: Coordinates
    if right.size == inputs * outputs:  # One matrix for all, so the batch is only more rows.
        batch, coordinates = 1, {"batch": [], "y": [], "x": range(last), "quad": [last]}
    else:
        batch, coordinates = math.prod(leading), {"batch": range(last - 1), "y": [], "x": [last - 1], "quad": [last]}
        left, right = expand(left, leading + left.shape[-2:]), expand(right, leading + right.shape[-2:])
    weights = reshape(transpose(reshape(right, (batch, inputs, outputs)), (0, 2, 1)), (batch, outputs, inputs, 1, 1))
    problem = Problem(
        batch, (1, core.size // (batch * outputs)), POINT, weights, set_shape=leading if batch > 1 else ()
    )
    plan_problem(builder, problem, LayerIO(builder, layer, left, place, coordinates))


def _in_short_sums(left: Value, right: Value) -> Value:
    """One thread's sum must stay short enough to slice, and below a software renderer's limit on loops."""
    *leading, rows, depth = left.shape
    extra, last = -depth % _SHORT_SUM, left.rank - 1
    left = reshape(pad(left, {last: (0, extra)}), (*leading, rows, -1, _SHORT_SUM))
    right = reshape(pad(right, {last - 1: (0, extra)}), (*right.shape[:-2], -1, _SHORT_SUM, right.shape[-1]))
    sums = reduce("add", matmul(transpose(left, (*range(last - 1), last, last - 1, last + 1)), right), [last - 1])
    return reshape(sums, sums.shape[: last - 1] + sums.shape[last:])


def _as_convolution(product: Value) -> Value:
    """For integers, which the general window kernel takes."""
    leading, (rows, outputs), batch = product.shape[:-2], product.shape[-2:], math.prod(product.shape[:-2])
    left, right = (
        transpose(reshape(expand(each, leading + each.shape[-2:]), (batch, *each.shape[-2:])), (0, 2, 1))
        for each in product.inputs
    )
    sums = convolve(reshape(left, (1, -1, 1, rows)), reshape(right, (batch * outputs, -1, 1, 1)), POINT, batch)
    return reshape(transpose(reshape(sums, (batch, outputs, rows)), (0, 2, 1)), product.shape)

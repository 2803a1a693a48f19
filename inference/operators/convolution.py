"""Convolution and its transpose."""

import math
from collections.abc import Sequence
from dataclasses import replace

from framefit.inference.base.arrays import Shape
from framefit.inference.base.errors import ModelError
from framefit.inference.graph.movement import pad, reshape, take_ranges, transpose
from framefit.inference.graph.value import Value
from framefit.inference.graph.windows import SlidingWindow, Spread, convolve
from framefit.inference.operators.norms import per_channel
from framefit.inference.operators.registry import one_of, operator

Numbers = Sequence[int]


def make_window(
    x: Value, size: Numbers, strides: Numbers, dilations: Numbers, pads: Numbers, auto_pad: str
) -> SlidingWindow:
    one_of("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    rank = x.rank - 2
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    fits = rank > 0 and len(size) == len(strides) == len(dilations) == len(pads) / 2 == rank
    if not fits or min(*size, *strides, *dilations) < 1 or min(pads) < 0:
        raise ModelError(
            f"the window {list(size)}, strides {strides}, dilations {dilations}, pads {pads} do not fit {x}"
        )
    window = SlidingWindow(
        tuple(size), tuple(strides), tuple(dilations), tuple(zip(pads[:rank], pads[rank:], strict=True))
    )
    if auto_pad == "NOTSET":
        return window
    axes = zip(x.shape[2:], strides, window.spans, strict=True)
    totals = (max(0, (math.ceil(n / stride) - 1) * stride + span - n) for n, stride, span in axes)
    return replace(window, pads=tuple(_halves(0 if auto_pad == "VALID" else total, auto_pad) for total in totals))


def _halves(total: int, auto_pad: str) -> tuple[int, int]:
    less = total // 2
    return (less, total - less) if auto_pad == "SAME_UPPER" else (total - less, less)


def _kernel_size(weights: Value, kernel_shape: Numbers) -> Shape:
    if kernel_shape and tuple(kernel_shape) != weights.shape[2:]:
        raise ModelError(f"kernel_shape {list(kernel_shape)} does not match the weights {weights}")
    return weights.shape[2:]


@operator("Conv")
def convolution(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers = (),
    group: int = 1,
    kernel_shape: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> Value:
    y = convolve(
        x, weights, make_window(x, _kernel_size(weights, kernel_shape), strides, dilations, pads, auto_pad), group
    )
    return y if bias is None else y + per_channel(bias, y)


@operator("ConvTranspose")
def transposed_convolution(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers = (),
    group: int = 1,
    kernel_shape: Numbers = (),
    output_padding: Numbers = (),
    output_shape: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> Value:
    window = make_window(x, _kernel_size(weights, kernel_shape), strides, dilations, pads, auto_pad)
    if weights.shape[0] != x.shape[1] or group < 1 or x.shape[1] % group:
        raise ModelError(f"the weights {weights} in {group} group(s) do not fit the input {x}")
    cuts, size = [], []
    for axis, (extent, stride, span) in enumerate(zip(x.shape[2:], window.strides, window.spans, strict=True)):
        whole = (extent - 1) * stride + span + (output_padding[axis] if output_padding else 0)
        before, after = window.pads[axis]
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[axis + 2 - x.rank] if output_shape else extent * stride
            before = _halves(max(0, whole - wanted), auto_pad)[0]
            after = whole - wanted - before
        cuts.append(before)
        size.append(whole - before - after)
    if min(size) < 1:
        raise ModelError(f"the pads {list(pads)} cut away all of the result")
    weights = _for_each_place(weights, window, group)
    # Whole strides of the cut need never be computed.
    skipped = [min(cut // s, taps - 1) for cut, s, taps in zip(cuts, window.strides, weights.shape[2:], strict=True)]
    rest = tuple(cut - count * stride for cut, count, stride in zip(cuts, skipped, window.strides, strict=True))
    spread = Spread(window.strides, rest, tuple(size))
    margins = [taps - 1 - count for taps, count in zip(weights.shape[2:], skipped, strict=True)]
    y = convolve(x, weights, spread.window(weights.shape[2:], margins, x.shape[2:]), group, spread)
    return y if bias is None else y + per_channel(bias, y)


def _for_each_place(weights: Value, window: SlidingWindow, groups: int) -> Value:
    """A transposed convolution's weights as an ordinary one's, with a set of outputs for each place in a stride."""
    rank, inputs, outputs = weights.rank - 2, weights.shape[0] // groups, weights.shape[1]
    taps = tuple(math.ceil(span / stride) for span, stride in zip(window.spans, window.strides, strict=True))
    for axis, (dilation, count, stride) in enumerate(zip(window.dilations, taps, window.strides, strict=True), 2):
        before, after = weights.shape[:axis], weights.shape[axis + 1 :]
        weights = pad(reshape(weights, (*before, -1, 1, *after)), {axis + 1: (0, dilation - 1)})
        weights = reshape(weights, (*before, -1, *after))
        weights = pad(weights, {axis: (0, count * stride - weights.shape[axis])})
    pairs = [extent for pair in zip(taps, window.strides, strict=True) for extent in pair]
    weights = reshape(weights, (groups, -1, outputs, *pairs))
    tap_axes, place_axes = range(3, 3 + 2 * rank, 2), range(4, 4 + 2 * rank, 2)
    weights = take_ranges(weights, {axis: range(count)[::-1] for axis, count in zip(tap_axes, taps, strict=True)})
    return reshape(transpose(weights, (0, *place_axes, 2, 1, *tap_axes)), (-1, inputs, *taps))

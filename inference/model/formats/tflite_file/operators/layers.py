"""Convolutions, pools, resizing and products."""

from collections.abc import Sequence
from typing import Any

from framefit.inference.base.errors import ModelError
from framefit.inference.model.formats.tflite_file.expressions import (
    Extent,
    Value,
    at_least,
    call,
    declared,
    elementwise,
    extent,
    extents,
    fixed,
    items_of,
    reshape,
    transpose,
    vector,
)
from framefit.inference.model.formats.tflite_file.records import Tensor
from framefit.inference.model.formats.tflite_file.registry import translates

SAME, VALID = 0, 1


def channels_first(x: Value, rank: int = 4) -> Value:
    if x.declared is not None and x.rank != rank:
        raise ModelError(f"it needs a tensor of {rank} axes, not one of shape {list(x.shape)}")
    return transpose(x, (0, rank - 1, *range(1, rank - 1)))


def channels_last(x: Value, rank: int = 4) -> Value:
    return transpose(x, (0, *range(2, rank), 1))


def _check_window(padding: int, *numbers: int) -> None:
    if padding not in (SAME, VALID) or min(numbers) < 1:
        raise ModelError(f"the padding {padding}, or a size, stride or dilation in {list(numbers)}, is not valid")


def same_pads(length: Extent, span: int, stride: int) -> tuple[Extent, Extent]:
    """The padding before and after an axis, so that there is a window for every stride."""
    if stride == 1 or span == 1:
        total: Extent = span - 1
    else:
        total = at_least((length + (stride - 1)) // stride * stride + (span - stride) - length, 0)
    return total // 2, total - total // 2


def _window(x: Value, padding: int, size: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Any:
    """The attributes that a convolution and a pool share."""
    _check_window(padding, *size, *strides, *dilations)
    attributes = {"kernel_shape": size, "strides": strides} | ({"dilations": dilations} if max(dilations) > 1 else {})
    if padding == VALID:
        return attributes
    axes = enumerate(zip(size, strides, dilations, strict=True), 1)
    pairs = [same_pads(extent(x, axis), (n - 1) * dilation + 1, stride) for axis, (n, stride, dilation) in axes]
    pads = [pair[side] for side in (0, 1) for pair in pairs]
    # The padding of a strided window depends on the input's size, which LiteRT never takes from the file either.
    is_usual = max(dilations) == 1 < max(strides) and all(n >= stride for n, stride in zip(size, strides, strict=True))
    is_automatic = is_usual or any(isinstance(each, Value) for each in pads)
    return attributes | ({"auto_pad": "SAME_UPPER"} if is_automatic else {"pads": pads})


def _floats(x: Value, *weights: Value | None) -> None:
    if any(each is not None and each.dtype.kind != "f" for each in (x, *weights)):
        raise ModelError("it is given integers that have no scale")


def _convolved(x: Value, weights: Value, bias: Value | None, groups: int, window: dict[str, Any]) -> Value:
    _floats(x, weights, bias)
    rank = len(window["strides"]) + 2
    return channels_last(call("Conv", channels_first(x, rank), weights, bias, group=groups, **window), rank)


@translates("CONV_2D", is_hybrid=True)
def convolution(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    padding: int,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
) -> Value:
    _, height, width, channels = fixed(weights)
    window = _window(x, padding, (height, width), (stride_h, stride_w), (dilation_h_factor, dilation_w_factor))
    return _convolved(x, channels_first(weights), bias, (x.shape[-1] or channels) // channels, window)


@translates("DEPTHWISE_CONV_2D")
def depthwise_convolution(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    padding: int,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    depth_multiplier: int,
) -> Value:
    _, height, width, outputs = fixed(weights)
    window = _window(x, padding, (height, width), (stride_h, stride_w), (dilation_h_factor, dilation_w_factor))
    return _convolved(x, transpose(weights, (3, 0, 1, 2)), bias, x.shape[-1] or outputs // depth_multiplier, window)


@translates("CONV_3D")
def convolution_3d(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    padding: int,
    stride_d: int,
    stride_h: int,
    stride_w: int,
    dilation_d_factor: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
) -> Value:
    dilations = dilation_d_factor, dilation_h_factor, dilation_w_factor
    window = _window(x, padding, fixed(weights)[:3], (stride_d, stride_h, stride_w), dilations)
    return _convolved(x, transpose(weights, (4, 3, 0, 1, 2)), bias, 1, window)


def spread(
    x: Value, weights: Value, bias: Value | None, padding: int, strides: Sequence[int], size: Sequence[Extent]
) -> Value:
    """A transposed convolution, whose result has the height and width in `size`."""
    _floats(x, weights, bias)
    _check_window(padding, *strides, *(spans := fixed(weights)[1:3]))
    starts, ends = [], []
    for axis, (length, span, stride) in enumerate(zip(size, spans, strides, strict=True), 1):
        starts.append(same_pads(length, span, stride)[0] if padding == SAME else 0)
        ends.append((extent(x, axis) - 1) * stride + span - starts[-1] - length)
    inputs = channels_first(x), transpose(weights, (3, 0, 1, 2)), bias
    pads = [each for each in (*starts, *ends) if isinstance(each, int)]
    if len(pads) == 4:
        extra, pads = [max(0, -each) for each in pads[2:]], [max(0, each) for each in pads]
        return channels_last(call("ConvTranspose", *inputs, strides=strides, pads=pads, output_padding=extra))
    whole = call("ConvTranspose", *inputs, strides=strides, output_padding=[each - 1 for each in strides])
    stops = [start + length for start, length in zip(starts, size, strict=True)]
    return channels_last(call("Slice", whole, vector(starts), vector(stops), [2, 3]))


@translates("TRANSPOSE_CONV")
def transposed_convolution(
    shape: Value,
    weights: Value,
    x: Value,
    bias: Value | None = None,
    *,
    padding: int,
    stride_h: int,
    stride_w: int,
    results: list[Tensor],
) -> Value:
    size = items_of(shape)[1:3]
    # With a dynamic batch the whole shape is computed, though the height and the width are fixed.
    if shape.stored is None and None in results[0].shape:
        size = [given or computed for given, computed in zip(results[0].shape[1:3], size, strict=True)]
    return spread(x, weights, bias, padding, (stride_h, stride_w), size)


def pooled(kind: str, x: Value, padding: int, size: Sequence[int], strides: Sequence[int]) -> Value:
    window = _window(x, padding, size, strides, (1, 1))
    is_one_window = padding == VALID or (strides[0] >= size[0] and strides[1] >= size[1])
    if kind == "AveragePool" and tuple(size) == x.shape[1:3] and is_one_window:
        return channels_last(call("GlobalAveragePool", channels_first(x)))
    return channels_last(call(kind, channels_first(x), **window))


@translates("MAX_POOL_2D", moves=True)
def max_pool(x: Value, *, padding: int, stride_h: int, stride_w: int, filter_height: int, filter_width: int) -> Value:
    return pooled("MaxPool", x, padding, (filter_height, filter_width), (stride_h, stride_w))


@translates("AVERAGE_POOL_2D")
def mean_pool(x: Value, *, padding: int, stride_h: int, stride_w: int, filter_height: int, filter_width: int) -> Value:
    return pooled("AveragePool", x, padding, (filter_height, filter_width), (stride_h, stride_w))


@translates("L2_POOL_2D")
def l2_pool(x: Value, *, padding: int, stride_h: int, stride_w: int, filter_height: int, filter_width: int) -> Value:
    squares = declared(x * x, x.shape)
    return elementwise(
        "Sqrt", pooled("AveragePool", squares, padding, (filter_height, filter_width), (stride_h, stride_w))
    )


def _resized(x: Value, size: Value, **attributes: str) -> Value:
    height, width = items_of(size)
    sizes = vector([height, width])
    return channels_last(call("Resize", channels_first(x), None, None, sizes, axes=(2, 3), **attributes))


@translates("RESIZE_BILINEAR")
def resize_linearly(x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Value:
    places = "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    return _resized(x, size, mode="linear", coordinate_transformation_mode=places)


@translates("RESIZE_NEAREST_NEIGHBOR", moves=True)
def resize_nearest(x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Value:
    if align_corners and half_pixel_centers:
        raise ModelError("align_corners is not supported together with half_pixel_centers")
    places = "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    rounding = "floor" if places == "asymmetric" else "round_prefer_ceil"
    return _resized(x, size, mode="nearest", coordinate_transformation_mode=places, nearest_mode=rounding)


@translates("DEPTH_TO_SPACE", moves=True)
def depth_to_space(x: Value, *, block_size: int) -> Value:
    return channels_last(call("DepthToSpace", channels_first(x), blocksize=block_size))


@translates("SPACE_TO_DEPTH", moves=True)
def space_to_depth(x: Value, *, block_size: int) -> Value:
    return channels_last(call("SpaceToDepth", channels_first(x), blocksize=block_size))


@translates("LOCAL_RESPONSE_NORMALIZATION")
def local_response_norm(x: Value, *, radius: int, bias: float, alpha: float, beta: float) -> Value:
    size = 2 * radius + 1  # ONNX divides alpha by this, and TensorFlow does not.
    return channels_last(call("LRN", channels_first(x), size=size, bias=bias, alpha=alpha * size, beta=beta))


def linear(x: Value, weights: Value, bias: Value | None = None) -> Value:
    """The weights have a row for each output."""
    _floats(x, weights, bias)
    product = call("MatMul", x, transpose(weights, (1, 0)))
    return product if bias is None else call("Add", product, bias)


@translates("FULLY_CONNECTED", is_hybrid=True)
def fully_connected(
    x: Value, weights: Value, bias: Value | None = None, *, keep_num_dims: bool = False, weights_format: int = 0
) -> Value:
    if weights_format:
        raise ModelError("shuffled weights are not supported")
    _, width = extents(weights)
    is_matrix = x.rank == 2 and x.shape[1] == weights.shape[1]
    return linear(x if keep_num_dims or is_matrix else reshape(x, [-1, width]), weights, bias)


@translates("BATCH_MATMUL")
def batch_matmul(a: Value, b: Value, *, adj_x: bool = False, adj_y: bool = False) -> Value:
    a, b = (
        transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2)) if flipped else x
        for x, flipped in ((a, adj_x), (b, adj_y))
    )
    _floats(a, b)
    return call("MatMul", a, b)

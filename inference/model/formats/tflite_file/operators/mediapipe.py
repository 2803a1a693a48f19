"""MediaPipe's custom operators. The options of the oldest are C structs, in which kinds of padding count from 1."""

import struct

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table
from framefit.inference.model.formats.tflite_file.expressions import (
    Value,
    call,
    calls,
    cast,
    compare,
    constant,
    declared,
    elementwise,
    extent,
    extents,
    fixed,
    part,
    reshape,
    take,
    transpose,
    where,
)
from framefit.inference.model.formats.tflite_file.operators.arithmetic import arc_tangent
from framefit.inference.model.formats.tflite_file.operators.layers import (
    SAME,
    channels_first,
    channels_last,
    pooled,
    same_pads,
    spread,
)
from framefit.inference.model.formats.tflite_file.records import Tensor
from framefit.inference.model.formats.tflite_file.registry import CustomOptions, activated, translates


@translates("Convolution2DTransposeBias")
def transposed_convolution(x: Value, weights: Value, bias: Value, *, custom: bytes, results: list[Tensor]) -> Value:
    padding, stride_w, stride_h = struct.unpack_from("<3i", custom)
    size = []
    for axis, stride in (1, stride_h), (2, stride_w):
        length, span = extent(x, axis), fixed(weights)[axis]
        usual = length * stride if padding - 1 == SAME else (length - 1) * stride + span
        size.append(results[0].shape[axis] or usual)
    return spread(x, weights, bias, padding - 1, (stride_h, stride_w), size)


@translates("MaxPoolingWithArgmax2D")
def max_pool_with_places(x: Value, *, custom: bytes) -> list[Value]:
    """A place counts along the rows of its own window, and is a float that is 0.1 too large."""
    padding, stride_w, stride_h, width, height, activation = struct.unpack_from("<6i", custom)
    pool = pooled("MaxPool", x, padding - 1, (height, width), (stride_h, stride_w))
    node = channels_first(pool).node
    assert node is not None
    maxima, flat = calls("MaxPool", *node.inputs, dtypes=[x.dtype, np.int64], **node.attributes)
    _, rows, columns, _ = fixed(x)
    check_table(rows, columns)
    offsets = []
    for places, length, span, stride in (flat // columns, rows, height, stride_h), (flat, columns, width, stride_w):
        is_same = padding - 1 == SAME
        starts = constant(np.arange(0, length if is_same else length - span + 1, stride), np.int64)
        starts = starts if places is flat else reshape(starts, [-1, 1])
        offsets.append(elementwise("Mod", places, length) - starts + (same_pads(length, span, stride)[0] * is_same))
    within = cast(offsets[0] * width + offsets[1], np.float32) + 0.1
    return [activated(channels_last(maxima), activation), channels_last(within)]


@translates("MaxUnpooling2D")
def max_unpool(x: Value, places: Value, *, custom: bytes) -> Value:
    _, stride_w, stride_h, width, height = struct.unpack_from("<5i", custom)
    if (height, width) != (stride_h, stride_w) or min(height, width) < 1:
        raise ModelError("only windows that are as large as their strides are supported")
    check_table(height, width)
    batch, rows, columns, channels = extents(x)
    values, chosen = (reshape(channels_first(each), [batch, channels, rows, 1, columns, 1]) for each in (x, places))
    window = constant(np.arange(height * width).reshape(height, 1, width), np.float32)
    spread_out = where(compare("Equal", elementwise("Floor", chosen), window), values, 0)
    return channels_last(reshape(spread_out, [batch, channels, rows * height, columns * width]))


def _sampled(x: Value, points: Value) -> Value:
    """Points are (x, y), with the centres of pixels at whole numbers. All around the picture is zero."""
    size = constant(fixed(declared(x, x.shape[2:0:-1])), np.float32)
    return channels_last(call("GridSample", channels_first(x), (points * 2 + 1) / size - 1))


@translates("Resampler")
def resample(x: Value, points: Value) -> Value:
    return _sampled(x, points)


def _transformed(points: Value, matrix: Value) -> Value:
    """The matrix is 4 × 4, and of it only the turn, the scale and the shift in x and y count."""
    entries = reshape(matrix, [16])
    return call("MatMul", points, reshape(take(entries, [0, 4, 1, 5], 0), [2, 2])) + take(entries, [3, 7], 0)


@translates("TransformTensorBilinear")
def crop(x: Value, matrix: Value, *, results: list[Tensor]) -> Value:
    _, rows, columns, _ = (each or 0 for each in results[0].shape)
    check_table(rows, columns, 2)
    across, down = (call("Range", *(constant(each, np.float32) for each in (0.5, n, 1))) for n in (columns, rows))
    centres = reshape(across, [-1, 1]) * constant([1, 0], "f4") + reshape(down, [1, -1, 1, 1]) * constant([0, 1], "f4")
    points = _transformed(centres, matrix) - 0.5
    margins = elementwise("Min", points, constant(fixed(x)[2:0:-1], np.float32) - 1 - points)
    outside = compare("Less", call("ReduceMin", margins, [3]), 0)
    return where(declared(outside, (1, rows, columns, 1)), 0, _sampled(x, points))


def _check_landmarks(landmarks: Value) -> None:
    if landmarks.rank != 3 or landmarks.shape[0] != 1 or landmarks.shape[2] not in (2, 3):
        raise ModelError(f"only its second version is supported, for a list of landmarks, not {list(landmarks.shape)}")


@translates("TransformLandmarks")
def transform_landmarks(landmarks: Value, matrix: Value) -> Value:
    _check_landmarks(landmarks)
    moved = _transformed(part(landmarks, 2, 0, 2), matrix)
    return call("Concat", moved, part(landmarks, 2, 2, 3), axis=2) if landmarks.shape[2] == 3 else moved


@translates("Landmarks2TransformMatrix")
def crop_around_landmarks(landmarks: Value, *, custom: bytes) -> Value:
    """The matrix takes a crop's pixels to the turned box around some landmarks."""
    _check_landmarks(landmarks)
    options, points = CustomOptions(custom), part(take(landmarks, 0, 0), 1, 0, 2)
    left, right = (take(points, int(options.number(f"{side}_rotation_idx")), 0) for side in ("left", "right"))
    across = right - left
    angle = options.number("target_rotation_radians", 0) - arc_tangent(take(across, 1, 0), take(across, 0, 0))
    cosine, sine = elementwise("Cos", angle), elementwise("Sin", angle)
    back = cosine * constant(np.eye(2), "f4") + sine * constant([[0, 1], [-1, 0]], "f4")
    upright = call("MatMul", take(points, options.integers("subset_idxs"), 0), back)
    low, high = (call(kind, upright, [0]) for kind in ("ReduceMin", "ReduceMax"))
    size = (high - low) * constant([options.number("scale_x"), options.number("scale_y")], "f4")
    pixels = constant([options.count("output_width"), options.count("output_height")], "f4")
    corner = call("MatMul", back, transpose((low + high - size) / 2, (1, 0)))
    top = call("Concat", back * (size / pixels), constant(np.zeros((2, 1)), "f4"), corner, axis=1)
    return reshape(call("Concat", top, constant(np.eye(4)[2:], "f4"), axis=0), [1, 4, 4])

"""MediaPipe's custom operators."""

import struct

from framefit.inference.model.formats.tflite_file.expressions import Value, extent, fixed
from framefit.inference.model.formats.tflite_file.operators.layers import SAME, spread
from framefit.inference.model.formats.tflite_file.registry import translates


@translates("Convolution2DTransposeBias")
def transposed_convolution(x: Value, weights: Value, bias: Value, *, custom: bytes) -> Value:
    """The options are a C struct, in which the kinds of padding count from 1."""
    padding, stride_w, stride_h = struct.unpack_from("<3i", custom)
    size = []
    for axis, stride in (1, stride_h), (2, stride_w):
        length, span = extent(x, axis), fixed(weights)[axis]
        size.append(length * stride if padding - 1 == SAME else (length - 1) * stride + span)
    return spread(x, weights, bias, padding - 1, (stride_h, stride_w), size)

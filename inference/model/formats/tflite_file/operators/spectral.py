"""Fourier transforms, and the features that audio models start with."""

from dataclasses import replace

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table
from framefit.inference.model.formats.tflite_file.expressions import (
    Extent,
    Value,
    at_least,
    call,
    cast,
    compare,
    constant,
    elementwise,
    extent,
    integers,
    part,
    reshape,
    take,
    transpose,
    unsqueeze,
    vector,
    where,
)
from framefit.inference.model.formats.tflite_file.registry import CustomOptions, translates


def _transform(pairs: Value, axis: int, given: Extent, length: int, onesided: bool) -> Value:
    """An axis is cut, or padded with zeros, to the length."""
    check_table(length)
    if given != length:
        pairs = call("Pad", part(pairs, axis, 0, length), vector([0, at_least(length - given, 0)]), None, [axis])
    return pairs if length == 1 else call("DFT", pairs, None, constant(axis, np.int64), onesided=int(onesided))


def _complex(pairs: Value) -> Value:
    return replace(take(pairs, 0, -1), imaginary=take(pairs, 1, -1))


def _power(x: Value) -> Value:
    real, imaginary = real_part(x), imaginary_part(x)
    return real * real + imaginary * imaginary


@translates("RFFT2D")
def fourier(x: Value, lengths: Value) -> Value:
    rows, columns = integers(lengths, "fft_length")
    if min(rows, columns - 1) < 1:
        raise ModelError(f"a transform of {rows} × {columns} points is not supported")
    pairs = _transform(unsqueeze(x, [-1]), x.rank - 1, extent(x, -1), columns, onesided=True)
    return _complex(_transform(pairs, x.rank - 2, extent(x, -2), rows, onesided=False))


@translates("REAL", takes_complex=True)
def real_part(x: Value) -> Value:
    return replace(x, imaginary=None)


@translates("IMAG", takes_complex=True)
def imaginary_part(x: Value) -> Value:
    if x.imaginary is None:
        raise ModelError("its input is not complex")
    return x.imaginary


@translates("COMPLEX_ABS", takes_complex=True)
def magnitude(x: Value) -> Value:
    return elementwise("Sqrt", _power(x))


@translates("AudioSpectrogram")
def spectrogram(x: Value, *, custom: bytes) -> Value:
    """From (sample, channel) to (channel, frame, bin), with a periodic Hann window."""
    options = CustomOptions(custom)
    size, stride = options.count("window_size"), options.count("stride")
    check_table(size, 8)
    window = constant(np.hanning(size + 1)[:-1], np.float32)
    last = reshape(vector([extent(x, 0) - (size - 1)]), [])
    starts = call("Range", constant(0, np.int64), last, constant(stride, np.int64))
    frames = take(transpose(x, (1, 0)), unsqueeze(starts, [1]) + constant(np.arange(size), np.int64), 1) * window
    power = _power(_complex(_transform(unsqueeze(frames, [3]), 2, size, 1 << (size - 1).bit_length(), onesided=True)))
    return power if options.number("magnitude_squared", False) else elementwise("Sqrt", power)


@translates("Mfcc")
def cepstrum(power: Value, sample_rate: Value, *, custom: bytes) -> Value:
    """Triangles that are evenly spaced on the mel scale, a logarithm, and a cosine transform."""
    options, bins = CustomOptions(custom), power.shape[-1] or 0
    bands, count = options.count("filterbank_channel_count"), options.count("dct_coefficient_count")
    low, high = (int(options.number(f"{end}_frequency_limit")) for end in ("lower", "upper"))
    if not 0 <= low < high or bins < 2:
        raise ModelError(f"{bins} bins from {low} to {high} Hz are not valid")
    check_table(max(bins, count), bands, 4)
    hertz = reshape(cast(sample_rate, np.float32), []) * (0.5 / (bins - 1))  # From one bin to the next.
    index = constant(np.arange(bins)[:, None], np.float32)
    centres, spacing = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2, retstep=True)
    distance = elementwise("Abs", elementwise("Log", index * hertz / 700 + 1) - constant(centres[1:-1], np.float32))
    triangles = elementwise("Relu", 1 - distance / float(spacing))
    triangles = where(compare("Less", index, elementwise("Floor", low / hertz + 1.5)), 0, triangles)
    energies = elementwise("Log", elementwise("Max", call("MatMul", elementwise("Sqrt", power), triangles), 1e-12))
    cosines = np.sqrt(2 / bands) * np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(count)))
    return call("MatMul", energies, constant(cosines, np.float32))

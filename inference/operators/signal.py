"""Fourier transforms, as products with a matrix of sines and cosines."""

import numpy as np

from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table
from framefit.inference.graph.movement import cast, gather, iota, normalize_axis, pad, reshape, transpose
from framefit.inference.graph.reductions import matmul
from framefit.inference.graph.value import Value, constant
from framefit.inference.model.onnx_types import numpy_type
from framefit.inference.operators.elementwise import wide
from framefit.inference.operators.registry import Static, integers, known, operator

_LONGEST_BY_MATRIX = 4096  # The matrix grows with the square of the length.


@operator("DFT")
def fourier(
    x: Value, dft_length: Static | None = None, axis: Static | None = None, *, inverse: int = 0, onesided: int = 0
) -> Value:
    along = normalize_axis(-2 if axis is None else integers(axis)[0], x.rank)
    if along == x.rank - 1 or x.shape[-1] not in (1, 2):
        raise ModelError(f"the last axis of {x} must hold a real part, or a real and an imaginary one")
    to_real = inverse and onesided
    length = (
        integers(dft_length)[0] if dft_length is not None else 2 * (x.shape[along] - 1) if to_real else x.shape[along]
    )
    check_table(length)
    half = length // 2 + 1
    given, made = (half, length) if to_real else (length, half if onesided else length)
    order = [*(each for each in range(x.rank - 1) if each != along), along, x.rank - 1]
    rows = transpose(pad(wide(x), {along: (0, given - x.shape[along])}), order)

    if length > _LONGEST_BY_MATRIX:
        data = (
            known(rows, f"a transform of more than {_LONGEST_BY_MATRIX:,} points has no GPU kernel")
            @ [1, 1j][: x.shape[-1]]
        )
        spectrum = (np.fft.irfft if to_real else np.fft.ifft if inverse else np.fft.fft)(data, length)[..., :made]
        result = constant(np.stack([spectrum.real, spectrum.imag][: 1 if to_real else 2], -1))
    else:
        turns = np.exp(
            (2j if inverse else -2j) * np.pi / length * (np.outer(np.arange(given), np.arange(made)) % length)
        )
        turns = turns.round(14)  # So that a bin which must be real is, and the sign of its angle is not noise.
        if to_real:  # Each bin but the first and a last in the middle stands for its mirror image too.
            turns *= np.where(np.arange(given) * 2 % length, 2, 1)[:, None]
        by_part = np.stack([turns, 1j * turns][: x.shape[-1]], 1) / (length if inverse else 1)
        matrix = np.stack([by_part.real, by_part.imag][: 1 if to_real else 2], -1).reshape(given * x.shape[-1], -1)
        product = matmul(reshape(rows, (*rows.shape[:-2], len(matrix))), constant(matrix, rows.dtype))
        result = reshape(product, (*rows.shape[:-2], made, 1 if to_real else 2))
    return cast(transpose(result, np.argsort(order).tolist()), x.dtype)


@operator("STFT")
def short_time_fourier(
    signal: Value,
    frame_step: Static,
    window: Value | None = None,
    frame_length: Static | None = None,
    *,
    onesided: int = 1,
) -> Value:
    signal = signal if signal.rank == 3 else reshape(signal, (*signal.shape, 1))
    length = (
        integers(frame_length)[0] if frame_length is not None else signal.shape[1] if window is None else window.size
    )
    step = integers(frame_step)[0]
    frames = gather(signal, iota((signal.shape[1] - length) // step + 1, 0, 2) * step + iota(length, 1, 2), 1)
    return fourier(frames if window is None else frames * reshape(window, (length, 1)), onesided=onesided)


@operator("MelWeightMatrix")
def mel_weights(
    bands: Static, dft_length: Static, sample_rate: Static, low: Static, high: Static, *, output_datatype: int = 1
) -> Value:
    """Triangles whose corners are evenly spaced on the mel scale, and rounded down to whole bins."""
    count, length, rate = (integers(each)[0] for each in (bands, dft_length, sample_rate))
    check_table(count, length)
    lowest, highest = (2595 * np.log10(1 + known(each).item() / 700) for each in (low, high))
    hertz = 700 * (10 ** (np.linspace(lowest, highest, count + 2, endpoint=False) / 2595) - 1)
    corners, bins = (length + 1) * hertz // rate, np.arange(length // 2 + 1)[:, None]
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    slopes = np.where(
        bins < peak, (bins - left) / np.maximum(peak - left, 1), (right - bins) / np.maximum(right - peak, 1)
    )
    return constant(np.where(bins == peak, 1, np.maximum(slopes, 0)), numpy_type(output_datatype))

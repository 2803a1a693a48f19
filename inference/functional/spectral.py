"""Fourier transforms. A complex tensor has a last axis of two, as from PyTorch's `view_as_real`.

`dim` never counts that axis.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from framefit.inference.base.errors import InputError
from framefit.inference.functional.creation import ones
from framefit.inference.functional.eager import function
from framefit.inference.functional.shaping import atleast_2d, cat, flip, pad, sliced, transpose, unsqueeze
from framefit.inference.functional.tensors import (
    FunctionalTensor,
    Operand,
    axis,
    choice,
    emit,
    extent,
    floating,
    indices,
    lift,
    may_match,
)


def _complex(x: Operand) -> FunctionalTensor:
    x = floating(x)
    if x.ndim < 2 or not may_match(x.shape[-1:], [2]):
        raise InputError(f"The last axis of {x} must hold a real and an imaginary part. For a real signal, use rfft.")
    return x


def _resized(x: FunctionalTensor, dim: int, length: int) -> FunctionalTensor:
    if length < 1:
        raise InputError(f"A transform needs at least one point, not {length}.")
    return x if length == x.shape[dim] else pad(x, [0] * (2 * (x.ndim - dim) - 1) + [length - extent(x, dim)])


def _transform(x: FunctionalTensor, n: int | None, dim: int, norm: str | None, **settings: int) -> FunctionalTensor:
    choice("norm", norm, None, "backward", "ortho", "forward")
    dim = axis(dim, x.ndim - 1)
    x = x if n is None else _resized(x, dim, n)
    result = emit("DFT", x[None], None, indices(dim + 1), **settings)[0]
    if norm in (None, "backward"):
        return result
    factor: float = extent(x, dim) ** (0.5 if norm == "ortho" else 1.0)
    return result * factor if settings.get("inverse") else result / factor


@function
def fft(x: Operand, n: int | None = None, dim: int = -1, norm: str | None = None) -> FunctionalTensor:
    """Give the Fourier transform of a complex signal along `dim`.

    A complex tensor has a last axis of two, for the real and imaginary parts, and `dim` does not count that axis. The
    signal is first cut or padded with zeros to `n` points. `norm` is "backward", "ortho" or "forward".
    """
    return _transform(_complex(x), n, dim, norm)


@function
def ifft(x: Operand, n: int | None = None, dim: int = -1, norm: str | None = None) -> FunctionalTensor:
    """Give the inverse Fourier transform of a complex spectrum. The arguments are those of `fft`."""
    return _transform(_complex(x), n, dim, norm, inverse=1)


@function
def rfft(x: Operand, n: int | None = None, dim: int = -1, norm: str | None = None) -> FunctionalTensor:
    """Give the first half of the spectrum of a real signal. The result is complex, as that of `fft` is."""
    return _transform(unsqueeze(floating(x), -1), n, dim, norm, onesided=1)


@function
def irfft(x: Operand, n: int | None = None, dim: int = -1, norm: str | None = None) -> FunctionalTensor:
    """Undo `rfft`, and give a real signal of `n` points. Give `n` if the signal's length was odd."""
    x = _complex(x)
    dim = axis(dim, x.ndim - 1)
    n = 2 * (extent(x, dim) - 1) if n is None else n
    half = _resized(x, dim, n // 2 + 1)
    whole = cat([half, flip(sliced(half, dim, 1, (n + 1) // 2), dim) * [1, -1]], dim)
    return ifft(whole, n, dim, norm)[..., 0]


@function
def stft(
    x: Operand,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Operand | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool = True,
) -> FunctionalTensor:
    """Give the spectrum of each window of a real signal, or of a batch of signals.

    The result's shape is (..., frequency, frame, 2). By default the window is flat, and moves by `n_fft // 4`.
    """
    x = floating(x)
    length = n_fft if win_length is None else win_length
    window = ones(length, dtype=x.dtype) if window is None else lift(window, x.dtype)
    if not may_match(window.shape, [length]) or length > n_fft:
        raise InputError(f"The window {window} must be of win_length, {length}, and no longer than n_fft, {n_fft}.")
    window = pad(window, ((n_fft - length) // 2, (n_fft - length + 1) // 2))
    signal = unsqueeze(atleast_2d(pad(x, (n_fft // 2,) * 2, pad_mode) if center else x), -1)
    hop = n_fft // 4 if hop_length is None else hop_length
    frames = transpose(emit("STFT", signal, indices(hop), window, indices(n_fft), onesided=int(onesided)), 1, 2)
    frames = frames / math.sqrt(n_fft) if normalized else frames
    return frames if x.ndim > 1 else frames[0]


def _cosine_window(length: int, periodic: bool, dtype: DTypeLike, *weights: float) -> FunctionalTensor:
    if length <= 1:
        return ones(length, dtype=dtype)
    angle = np.arange(length) * math.tau / (length if periodic else length - 1)
    return lift(sum(weight * np.cos(order * angle) for order, weight in enumerate(weights)), dtype)


@function
def hann_window(window_length: int, periodic: bool = True, *, dtype: DTypeLike = np.float32) -> FunctionalTensor:
    """Make a Hann window. A `periodic` one suits `stft`, and the other kind is symmetric."""
    return _cosine_window(window_length, periodic, dtype, 0.5, -0.5)


@function
def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, *, dtype: DTypeLike = np.float32
) -> FunctionalTensor:
    """Make a Hamming window. A `periodic` one suits `stft`, and the other kind is symmetric."""
    return _cosine_window(window_length, periodic, dtype, alpha, -beta)


@function
def blackman_window(window_length: int, periodic: bool = True, *, dtype: DTypeLike = np.float32) -> FunctionalTensor:
    """Make a Blackman window. A `periodic` one suits `stft`, and the other kind is symmetric."""
    return _cosine_window(window_length, periodic, dtype, 0.42, -0.5, 0.08)

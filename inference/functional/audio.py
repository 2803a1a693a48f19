"""The features that speech and sound models take. Results are (..., frequency or mel band, frame)."""

import math

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError
from framefit.inference.functional.eager import function
from framefit.inference.functional.pointwise import clamp, log10, maximum
from framefit.inference.functional.reductions import amax
from framefit.inference.functional.spectral import hann_window, stft
from framefit.inference.functional.tensors import FunctionalTensor, Operand, choice, floating, lift

# Slaney's scale is linear up to 1 kHz, which is 15 mels. Above that, each 27 mels multiply the frequency by 6.4.
_KNEE_HERTZ, _KNEE_MELS, _LOG_STEP = 1000, 15, math.log(6.4) / 27


def _corners(f_min: float, f_max: float, count: int, mel_scale: str) -> Array:
    """Frequencies that are evenly spaced in mels."""
    ends = np.array([f_min, f_max], np.float64)
    if mel_scale == "htk":
        low, high = np.log1p(ends / 700)
        return np.asarray(700 * np.expm1(np.linspace(low, high, count)))
    low, high = np.minimum(ends / _KNEE_HERTZ, 1) * _KNEE_MELS + np.log(np.maximum(ends / _KNEE_HERTZ, 1)) / _LOG_STEP
    mels = np.linspace(low, high, count)
    above = np.exp(_LOG_STEP * np.maximum(mels - _KNEE_MELS, 0))
    return np.asarray(_KNEE_HERTZ * np.minimum(mels / _KNEE_MELS, 1) * above)


@function
def melscale_fbanks(
    n_freqs: int,
    f_min: float,
    f_max: float,
    n_mels: int,
    sample_rate: int,
    norm: str | None = None,
    mel_scale: str = "htk",
) -> FunctionalTensor:
    """Make torchaudio's triangular mel filters, as a matrix of (n_freqs, n_mels).

    `mel_scale` is "htk" or "slaney". With `norm="slaney"` the triangles have equal areas, and not equal heights.
    """
    choice("norm", norm, None, "slaney")
    choice("mel_scale", mel_scale, "htk", "slaney")
    if not 0 <= f_min < f_max:
        raise InputError(f"f_min is from 0 up, and below f_max. They are {f_min} and {f_max}.")
    corners = _corners(f_min, f_max, n_mels + 2, mel_scale)
    ahead, widths = corners - np.linspace(0, sample_rate // 2, n_freqs)[:, None], np.diff(corners)
    triangles = np.maximum(0, np.minimum(-ahead[:, :-2] / widths[:-1], ahead[:, 2:] / widths[1:]))
    return lift(triangles * (2 / (widths[:-1] + widths[1:]) if norm else 1), np.float32)


@function
def spectrogram(
    x: Operand,
    n_fft: int = 400,
    win_length: int | None = None,
    hop_length: int | None = None,
    *,
    window: Operand | None = None,
    power: float = 2.0,
    center: bool = True,
    pad_mode: str = "reflect",
) -> FunctionalTensor:
    """Give the magnitudes of `stft`, raised to `power`, as torchaudio's `Spectrogram` does.

    The result is (..., frequency, frame). By default a Hann window moves by half its length.
    """
    if not power > 0:
        raise InputError(f"power is above 0, not {power}. For complex numbers, use stft.")
    x, length = floating(x), n_fft if win_length is None else win_length
    window = hann_window(length, dtype=x.dtype) if window is None else window
    parts = stft(x, n_fft, length // 2 if hop_length is None else hop_length, length, window, center, pad_mode)
    energy = parts[..., 0] * parts[..., 0] + parts[..., 1] * parts[..., 1]
    return energy if power == 2 else energy ** (power / 2)


@function
def mel_spectrogram(
    x: Operand,
    sample_rate: int = 16_000,
    n_fft: int = 400,
    win_length: int | None = None,
    hop_length: int | None = None,
    f_min: float = 0.0,
    f_max: float | None = None,
    *,
    n_mels: int = 128,
    window: Operand | None = None,
    power: float = 2.0,
    center: bool = True,
    pad_mode: str = "reflect",
    norm: str | None = None,
    mel_scale: str = "htk",
) -> FunctionalTensor:
    """Give a spectrogram in mel bands, as torchaudio's `MelSpectrogram` does.

    The result is (..., band, frame). To match librosa, give "slaney" for `norm` and `mel_scale`, and "constant" for
    `pad_mode`.
    """
    bins = spectrogram(x, n_fft, win_length, hop_length, window=window, power=power, center=center, pad_mode=pad_mode)
    f_max = sample_rate // 2 if f_max is None else f_max
    bands = melscale_fbanks(n_fft // 2 + 1, f_min, f_max, n_mels, sample_rate, norm, mel_scale)
    result: FunctionalTensor = bands.T.to(bins.dtype) @ bins
    return result


@function
def power_to_db(x: Operand, ref: float = 1.0, amin: float = 1e-10, top_db: float | None = 80.0) -> FunctionalTensor:
    """Convert a power spectrogram to decibels, as librosa does.

    No result is more than `top_db` below the peak of its own spectrogram, which is the last two axes.
    """
    if not amin > 0 or (top_db is not None and top_db < 0):
        raise InputError(f"amin is above 0, and top_db is None or from 0 up. They are {amin} and {top_db}.")
    levels: FunctionalTensor = 10 * log10(clamp(floating(x), amin)) - 10 * math.log10(max(amin, ref))
    if top_db is not None:
        levels = maximum(levels, amax(levels, (-2, -1)[-levels.ndim :], True) - top_db)
    return levels


@function
def whisper_log_mel(x: Operand, n_mels: int = 80) -> FunctionalTensor:
    """Make Whisper's input from sound at 16 kHz, with a frame for each 160 samples.

    Whisper's large-v3 models need `n_mels=128`.
    """
    bands = mel_spectrogram(x, hop_length=160, n_mels=n_mels, norm="slaney", mel_scale="slaney")
    return power_to_db(bands[..., :-1]) / 40 + 1

"""The sound of a file as mono floats at one rate, stepping over damage. It needs PyAV."""

from collections.abc import Callable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np

from framefit.engine.core.samples import Samples
from framefit.engine.rendering.files import check_file
from framefit.engine.sources.containers import is_cut_short
from framefit.engine.sources.feed import Frames
from framefit.engine.sources.files import Warner, cut_short
from framefit.engine.sources.video import import_av
from framefit.inference import InputError


def decode(path: Path, rate: int, loop: bool, put: Callable[[Samples], None], is_full: Callable[[], bool]) -> Frames:
    """For a feed's thread. It gives no frames: it puts samples, and waits whenever enough are ready."""
    av, warn = import_av("Reading sound from a file"), Warner(path)
    check_file(path)
    while True:
        is_cut, count = is_cut_short(path), 0
        try:
            for samples in _resampled(av, _frames(av, path, warn), rate, warn):
                put(samples)
                count += len(samples)
                while is_full():
                    yield None
        except av.FFmpegError as error:
            if not count:
                raise InputError(f"{path} is not a sound file, or is damaged or cut short: {error.strerror}.") from None
            is_cut = True
        if not count:
            raise InputError(f"{path} {'is cut short, and ' * is_cut}has no sound in it.")
        if not loop:
            break
        if is_cut:
            warn("is cut short. It loops from where it ends.")
    if is_cut:
        raise cut_short(path)


def _frames(av: Any, path: Path, warn: Warner) -> Iterator[Any]:
    # A playlist in a sound's clothing must not reach for the network.
    with av.open(str(path), options={"protocol_whitelist": "file"}, metadata_errors="replace") as container:
        if (stream := container.streams.best("audio")) is None:
            return
        if stream.codec_context is None:
            raise InputError(f"{path} has sound in a format that PyAV cannot decode.")
        for packet in container.demux(stream):
            try:
                yield from packet.decode()
            except av.FFmpegError:
                warn("is damaged. The sound that cannot be decoded is left out.")


def _resampled(av: Any, frames: Iterator[Any], rate: int, warn: Warner) -> Iterator[Samples]:
    """Files that were joined change their format on the way, and a resampler takes only one."""
    for _, alike in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = av.AudioResampler("fltp", rate=rate)
        for frame in chain(alike, [None]):
            for each in resampler.resample(frame):
                # Speech models were trained on the channels' mean. FFmpeg's own mix of two is 3 dB louder.
                samples = each.to_ndarray().mean(0, np.float32)
                if not np.isfinite(samples).all():
                    warn("has samples that are not numbers. They are heard as silence.")
                    samples = np.nan_to_num(samples, posinf=0, neginf=0)
                yield samples

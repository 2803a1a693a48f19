"""Following one input: its source, the marks of its runs, and points and boxes."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import ArrayLike

from framefit.engine.core.checks import checked_array
from framefit.engine.following.boxes import Floats
from framefit.engine.following.marks import Mark
from framefit.engine.following.source import Source, Sources
from framefit.engine.ml.placeholders import InputPlaceholder, name_of
from framefit.inference import FramefitWarning, InputError
from framefit.inference.embedding import Command, Gpu, is_released

Timing = Callable[[], AbstractContextManager[object]]  # What is done inside is charged and shown as following.


class FollowedInput:
    """An input's source, with a mark for the run in flight and one for the current outputs."""

    def __init__(self, placeholder: InputPlaceholder, gpu: Gpu, timing: Timing) -> None:
        self.placeholder, self._sources, self._timing = placeholder, gpu.service(Sources), timing
        self.source: Source | None = None
        self.running: tuple[Source, Mark] | None = None
        self.current: tuple[Source, Mark] | None = None
        self._has_warned = False

    def connect(self) -> Source | None:
        """Find the source of the texture that the input has now."""
        texture, source = self.placeholder.texture, self.source
        if texture is None or is_released(texture):
            self.source = None
        elif source is None or source.texture is not texture:
            if source is not None:
                if all(each.placeholder.texture is texture for each in source.followers):  # type: ignore[attr-defined]
                    self._sources.move(source, texture)
                source.followers.discard(self)
            self.source = self._sources.of(texture)
            self.source.followers.add(self)
        return self.source

    def begin(self) -> Iterator[Command]:
        if (source := self.connect()) is not None:
            self.running = source, (yield from source.mark())
            if self.placeholder.follow:
                self.running[1].keep_track()
        elif not self._has_warned:
            self._has_warned = True
            message = f"The input {name_of(self.placeholder)!r} has no texture to follow, so its results are held."
            warnings.warn(message, FramefitWarning, stacklevel=1)

    def drop(self) -> None:
        self.source = self.running = self.current = None

    def follow(self, given: ArrayLike, columns: int) -> Floats:
        """`columns` is 2 for points and 4 for boxes."""
        places = _checked_places(given, columns)
        if self.current is None:
            return places
        source, mark = self.current
        if source is not self.source:
            return np.full_like(places, np.nan)
        rows = places.reshape(-1, columns)
        is_known = np.isfinite(rows).all(axis=1)
        if mark.has_moved and is_known.any():
            with self._timing():
                then = self._as_stored(rows[is_known])
                now = self._as_stored(mark.points(then) if columns == 2 else mark.boxes(then))
            # What the model itself put outside the picture has not left it.
            rows[is_known] = np.where((_is_outside(now) & ~_is_outside(then))[:, None], np.nan, now)
        rows[~is_known] = np.nan
        return places

    def _as_stored(self, rows: Floats) -> Floats:
        """Between fractions from the top and from the texture's first row. A box's least y stays first."""
        if self.placeholder.origin == "top_left":
            return rows
        flipped = rows.copy()
        flipped[:, 1::2] = 1 - rows[:, :0:-2]
        return flipped


def _checked_places(given: ArrayLike, columns: int) -> Floats:
    what, parts = ("points", "x and y") if columns == 2 else ("boxes", "left, top, right and bottom")
    places = np.array(checked_array(f"The {what} to follow", given, np.float64), order="C")
    if places.shape == (0,):
        return places.reshape(0, columns)
    if places.shape[-1:] != (columns,):
        raise InputError(f"The {what} to follow have the shape (..., {columns}), for {parts}, not {places.shape}.")
    return places


def _is_outside(rows: Floats) -> np.ndarray:
    return np.asarray((rows[:, :2] > 1).any(axis=1) | (rows[:, -2:] < 0).any(axis=1))

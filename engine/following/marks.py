"""A mark is a source's picture at one moment, with the way from there to its picture now."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import moderngl

from framefit.engine.following.boxes import Floats
from framefit.engine.following.passes import Drawing, Sampled, Size, Surface
from framefit.engine.following.small import Small
from framefit.inference.embedding import Command


class Motion(NamedTuple):
    """From the picture now back to a marked one."""

    # For each place: the offset, and then 1 if that is sure, 0 if the colours must agree, or -1 if it was hidden.
    # `motion.glsl` reads them.
    offsets: Sampled
    verdict: Surface | moderngl.Texture  # The alpha of its first pixel is 1 if a cut lies between.


class Mark(ABC):
    def __init__(self, picture: Surface) -> None:
        self.picture = picture  # It is a small copy.
        self.has_moved = False
        self.moves_pictures = True  # Without this only points and boxes are followed, and `motion` is not kept up.

    def prepare(self, size: Size) -> Iterator[Command]:
        """Do once whatever `motion` needs at this size."""
        yield from ()

    @abstractmethod
    def motion(self, size: Size, now: "Mark | None", picture: Small) -> Drawing[Motion]:
        """Back to here from the source's latest `picture`, or from that of the later mark `now`."""

    def keep_track(self) -> None:  # noqa: B027
        """Keep what `watch_points` will need, so that it can come in a later frame. It draws nothing."""

    @abstractmethod
    def watch_points(self) -> Iterator[Command]:
        """Start to bring to the CPU what `points` and `boxes` need. Asking twice is the same as once."""

    @abstractmethod
    def points(self, then: Floats) -> Floats:
        """Rows of x and y, in fractions of the texture from its first row. What is lost is NaN."""

    @abstractmethod
    def boxes(self, then: Floats) -> Floats: ...

"""Following any texture by optical flow, which is found between neighbouring frames and chained."""

import weakref
from collections.abc import Iterator

import numpy as np

from framefit.engine.following.boxes import CENTRAL, Floats, moved_boxes, places_in
from framefit.engine.following.marks import Mark, Motion
from framefit.engine.following.passes import Download, Drawing, Passes, Pool, Sampled, Size, Surface, pixel_size, scaled
from framefit.engine.following.small import Small
from framefit.inference.embedding import Command, Gpu

_SMALLEST_LEVEL = 32  # Pixels on the longer side. The pyramid ends with the first level that is no larger.
_PATCHES_APART = 4  # Pixels of a level.


def _patches_of(size: Size) -> Size:
    """No side is a power of two, for which a software renderer would take another second to compile the flow."""
    width, height = (side + (side & (side - 1) == 0) for side in scaled(size, 1 / _PATCHES_APART))
    return max(3, width), max(3, height)


class Flow:
    """One source's flow. Every mark on that source shares it."""

    def __init__(self, gpu: Gpu, pool: Pool) -> None:
        self._gpu, self._passes, self._pool = gpu, gpu.service(Passes), pool
        self.marks: weakref.WeakSet[FlowMark] = weakref.WeakSet()
        self._levels: list[Surface] = []
        self._last: Surface | None = None

    def mark(self, picture: Surface) -> "FlowMark":
        self.marks.add(mark := FlowMark(self._gpu, self._pool, picture, self.marks))
        return mark

    def step(self, before: Surface, now: Surface) -> Iterator[Command]:
        """Bring every mark from one small picture to the next."""
        passes = self._passes
        if not self._levels or self._levels[0] is not before:
            self._levels, self._last = (yield from self._pyramid(before)), None
        levels, patches = (yield from self._pyramid(now)), None
        for new, old in zip(levels[::-1], self._levels[::-1], strict=True):
            coarser = patches or passes.no_flow
            patches = self._pool.take(_patches_of(new.size), 2, "f4")
            yield passes.cover(
                passes.shader("flow"),
                patches,
                now=new,
                before=old,
                coarser=Sampled(coarser),
                last_flow=Sampled(self._last or passes.no_flow),
                pixel_size=pixel_size(new.size),
                coarser_step=pixel_size(coarser.size),
            )
        assert patches is not None
        flow, verdict = self._pool.take(scaled(now.size, 1 / 2), 2, "f4"), self._pool.take((1, 1))
        steps = pixel_size(patches.size)
        yield passes.cover(passes.shader("densify"), flow, now=now, before=before, patches=patches, patch_step=steps)
        yield passes.cover(passes.shader("cut", taps=0), verdict, now=now, before=before, motion=Sampled(flow))
        for mark in list(self.marks):
            yield from mark.advance(flow, verdict, now)
        self._levels, self._last = levels, flow

    def _pyramid(self, picture: Surface) -> Drawing[list[Surface]]:
        levels = [picture]
        while max(levels[-1].size) > _SMALLEST_LEVEL:
            smaller = Small(levels[-1].texture, scaled(levels[-1].size, 1 / 2), taps=2)
            levels.append((yield from smaller.drawn(self._passes, self._pool, spread=1.5)))
        return levels


class FlowMark(Mark):
    def __init__(self, gpu: Gpu, pool: Pool, picture: Surface, earlier: "weakref.WeakSet[FlowMark]") -> None:
        super().__init__(picture)
        self._gpu, self._passes, self._pool = gpu, gpu.service(Passes), pool
        self.chain: Surface | None = None
        self._chains_then = weakref.WeakKeyDictionary({each: each.chain for each in earlier})
        self._trace: Surface | None = None
        self._download: Download | None = None

    def advance(self, flow: Surface, verdict: Surface, now: Surface) -> Iterator[Command]:
        passes, chain = self._passes, None
        shared = {"verdict": Sampled(verdict), "now": now, "marked": self.picture}
        if self.moves_pictures:
            chain, earlier = self._pool.take(flow.size, 4, "f4"), self.chain or passes.nothing
            yield passes.cover(passes.shader("chain"), chain, flow=Sampled(flow), chain=earlier, **shared)
        if self._download is not None:
            trace, earlier = self._pool.take(flow.size, 4, "f4"), self._trace or passes.nothing
            yield passes.cover(passes.shader("trace"), trace, flow=flow, trace=Sampled(earlier), **shared)
            yield self._download.request(trace)
            self._trace = trace
        self.chain, self.has_moved = chain, True

    def motion(self, size: Size, now: Mark | None, picture: Small) -> Drawing[Motion]:
        yield from ()
        chain = now.chain_of(self) if isinstance(now, FlowMark) else self.chain
        return Motion(Sampled(chain or self._passes.nothing, is_linear=True), chain or self._passes.nothing)

    def chain_of(self, earlier: "FlowMark") -> Surface | None:
        """As it stood when this mark was made."""
        return self._chains_then.get(earlier)

    def keep_track(self) -> None:
        if self._download is None and not self.has_moved:  # Steps that have been taken cannot be traced afterward.
            self._download = Download(self._gpu)

    def watch_points(self) -> Iterator[Command]:
        self.keep_track()
        yield from ()

    def points(self, then: Floats) -> Floats:
        traced = self._traced(then)
        return np.where(traced[:, 3:] > 0, np.nan, then + traced[:, :2])

    def boxes(self, then: Floats) -> Floats:
        places = places_in(then)
        traced = self._traced(places.reshape(-1, 2)).reshape(len(then), -1, 4)
        # A place that no longer looks as it did may have been covered, and been carried off by what covers it.
        return moved_boxes(then, places + traced[..., :2], CENTRAL * (traced[..., 2] + 0.02) * (traced[..., 3] == 0))

    def _traced(self, then: Floats) -> Floats:
        """What the trace holds at each point, by a linear filter."""
        if self._download is None or (trace := self._download.latest()) is None:
            return np.tile([0.0, 0, 1, 0], (len(then), 1))
        size = np.array(trace.shape[1::-1])
        places = np.clip(then * size - 0.5, 0, size - 1)
        (left, low), (right, high) = places.astype(int).T, np.ceil(places).astype(int).T
        across, up = (places % 1).T[..., None]
        lower, upper = (trace[row, left] * (1 - across) + trace[row, right] * across for row in (low, high))
        return np.asarray(lower * (1 - up) + upper * up)

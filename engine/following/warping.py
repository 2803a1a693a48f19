"""Keeping a texture filled with the last result, moved to where its picture is now."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import moderngl
import numpy as np

from framefit.engine.following.boxes import Floats
from framefit.engine.following.flow import FlowMark
from framefit.engine.following.marks import Mark, Motion
from framefit.engine.following.passes import Drawing, Passes, Pool, Sampled, Size, Surface, Use, pixel_size, scaled
from framefit.engine.following.small import Small
from framefit.engine.following.source import Source
from framefit.inference.embedding import Command, Converter, Gpu

_CORNERS = np.array([[0, 1, 0], [0, 0, 1], [1, 1, 1]])
_LONGEST_BLEND = 6  # Frames. A blend also ends halfway to the next result.


@dataclass(frozen=True, eq=False)
class Overlap:
    """How a result lies over its source. Both matrices start from fractions of the result, from its first row."""

    to_source: Floats
    to_window: Floats  # What the model saw goes to the unit square.
    window_moves: bool  # The result was laid back over the source, so the edge of the window is part of its picture.
    is_discrete: bool  # Its values, such as class numbers, must not be mixed.

    @cached_property
    def is_framed(self) -> bool:
        """Whether the result is anything but the whole source, the same way up."""
        return not (
            np.allclose(self.to_source, np.eye(3)) and np.allclose(np.abs(self.to_window[:2] @ _CORNERS - 0.5), 0.5)
        )


@dataclass(eq=False)
class Result:
    source: Source
    mark: Mark
    overlap: Overlap
    frame: int  # It is the one in which the picture was captured.
    picture: Surface | None = None
    color_map: Surface | None = None
    earlier: Surface | None = None  # It is the result before, moved to the same mark.
    blend: range = range(0)  # It has the frames in which `earlier` still shows.

    @cached_property
    def matrices(self) -> dict[str, Floats]:
        to_source, to_window = self.overlap.to_source[:2], self.overlap.to_window[:2]
        to_result = np.linalg.inv(to_source[:, :2]).astype(np.float64)
        return {"to_source": to_source, "to_window": to_window, "to_result": to_result}

    @cached_property
    def motion_size(self) -> Size:
        """Motion needs no more pixels than the result has, or the source."""
        assert self.picture is not None
        size = self.source.texture.size
        if not self.overlap.is_framed:
            return min(size[0], self.picture.size[0]), min(size[1], self.picture.size[1])
        return scaled(size, min(1, math.sqrt(math.prod(self.picture.size) / math.prod(size))))


class Warp:
    def __init__(self, gpu: Gpu, target: moderngl.Texture, is_mask: bool) -> None:
        self._gpu, self._passes, self._pool = gpu, gpu.service(Passes), Pool(gpu)
        self._target, self._is_mask = self._pool.around(target), is_mask
        self.shown: Result | None = None
        self._drawn: object = None  # It says what the target holds.

    def receive(self, result: Result, texture: moderngl.Texture, frame: int) -> Iterator[Command]:
        """Keep a finished result, and do ahead of time what can be done before it is shown."""
        picture = result.picture = self._pool.take(texture.size, 4, texture.dtype, has_depth=True)
        yield self._passes.work(lambda: self._copy(texture, picture.texture), Warp, texture.size)
        if not result.mark.has_moved:
            return
        yield from result.mark.prepare(result.motion_size)
        yield from self._fit_colors(result)
        last = self.shown
        if last is None or result.overlap.is_discrete or frame - result.frame < 2:
            return
        is_alike = last.source is result.source and type(last.mark) is type(result.mark)
        if is_alike and np.allclose(last.overlap.to_source, result.overlap.to_source):
            earlier, then = (
                self._pool.take(texture.size, 4, texture.dtype, has_depth=True),
                Small.already(result.mark.picture),
            )
            motion = yield from last.mark.motion(last.motion_size, result.mark, then)
            yield from self._draw(earlier, last, motion, then, then.texture)
            result.earlier = earlier

    def publish(self, result: Result, frame: int) -> None:
        """A result that must be moved first shows at the next `update`, unless there is none to show until then."""
        assert result.picture is not None
        if self.shown is None or not result.mark.has_moved:
            self._copy(result.picture.texture, self._target.texture)
        if result.earlier is not None:
            result.blend = range(frame, frame + min(_LONGEST_BLEND, (frame - result.frame) // 2))
        self.shown, self._drawn = result, None

    def update(self, source: Source, frame: int) -> Iterator[Command]:
        """`source` is what the input reads now, and has been looked at."""
        result = self.shown
        if result is None or (source is result.source and not result.mark.has_moved):
            return
        if frame not in result.blend:
            result.earlier = None
        progress = 1.0 if result.earlier is None else (frame - result.blend.start + 1) / (len(result.blend) + 1)
        if self._drawn != (state := (id(source), source.changes, progress)):
            motion, now = None, source.small(isinstance(result.mark, FlowMark))
            if source is result.source:
                motion = yield from result.mark.motion(result.motion_size, None, now)
            yield from self._draw(self._target, result, motion, now, source.texture, progress)
            self._drawn = state

    def hold(self) -> None:
        """Stop following, and show the last result where it was."""
        if self.shown is not None and self.shown.picture is not None:
            self._copy(self.shown.picture.texture, self._target.texture)
        self.shown = None

    def rehearse(self, result: Result) -> Iterator[Command]:
        """Go through every pass out of sight, so that the driver has compiled them."""
        result.picture, result.earlier, scrap = (
            self._pool.take(self._target.size, 4, self._target.texture.dtype, has_depth=True) for _ in range(3)
        )
        then = Small.already(result.mark.picture)
        now = then if isinstance(result.mark, FlowMark) else result.source.small(is_drawn=False)
        motion = yield from result.mark.motion(result.motion_size, None, now)
        for progress in 0.5, 1.0:
            yield from self._draw(scrap, result, motion, now, result.source.texture, progress)
        yield from self._draw(scrap, result, motion, then, then.texture)

    def make_room(self) -> None:
        self._pool.grow()

    def _copy(self, source: moderngl.Texture, destination: moderngl.Texture) -> None:
        self._gpu.service(Converter).copy(source, destination)

    def _fit_colors(self, result: Result) -> Drawing[Surface]:
        if result.color_map is None:
            shader, color_map = (
                self._passes.shader("color_map", is_mask=self._is_mask),
                self._pool.take((4, 1), 4, "f4"),
            )
            yield self._passes.cover(
                shader, color_map, marked=result.mark.picture, result=result.picture, **result.matrices
            )
            result.color_map = color_map
        return result.color_map

    def _draw(
        self,
        target: Surface,
        result: Result,
        motion: Motion | None,
        now: Small,
        live: moderngl.Texture,
        progress: float = 1.0,
    ) -> Iterator[Command]:
        """No `motion` means that the result's picture is gone."""
        assert result.picture is not None
        passes, overlap = self._passes, result.overlap
        settings = {
            "is_framed": overlap.is_framed,
            "window_moves": overlap.window_moves and overlap.is_framed,
            "blends": progress < 1,
        }
        move = passes.shader("move", "following/warp.vert", **settings, fills=False)
        kind = {"is_mask": self._is_mask, "is_discrete": overlap.is_discrete, "taps": now.taps}
        # With no motion it changes nothing, so the form that has been rehearsed is taken.
        kind["is_exact"] = now.taps > 0 if motion is None else not isinstance(result.mark, FlowMark)
        fill = passes.shader("fill", "following/warp.vert", **settings, **kind, fills=True)
        uniforms = {
            "color_map": Sampled((yield from self._fit_colors(result))),
            "verdict": Sampled(motion.verdict if motion else passes.nothing),
            "is_lost": motion is None,
            "motion": motion.offsets if motion else Sampled(passes.nothing),
            "motion_pixel": pixel_size(result.motion_size),
            "result": Sampled(result.picture, is_linear=not overlap.is_discrete),
            "earlier": result.earlier,
            "progress": progress,
            "marked": result.mark.picture,
            "live": Sampled(live, is_linear=live.width < target.size[0]),
            "reach": tuple(0.01 * max(now.size) / side for side in now.size),
            **now.uniforms,
            **result.matrices,
        }

        def draw() -> None:
            # A software renderer takes both sides of a branch, but skips the pixels that fail a depth test.
            with passes.testing_depth(target):
                for shader in move, fill:
                    with passes.uniforms(shader.program, uniforms):
                        shader.triangle.render(vertices=3)

        yield passes.work(draw, fill, target.size, *(Use(each, target, uniforms, True) for each in (move, fill)))

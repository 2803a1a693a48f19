"""Following a camera's target exactly, by drawing the scene with the matrices of two moments."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import moderngl
import numpy as np
from pyglm import glm

from framefit.engine.following.anchors import AnchoredBoxes, AnchoredPoints
from framefit.engine.following.boxes import Floats
from framefit.engine.following.marks import Mark, Motion
from framefit.engine.following.passes import (
    Download,
    Drawing,
    Passes,
    Pool,
    Sampled,
    Shader,
    Size,
    Surface,
    Use,
    pixel_size,
    scaled,
)
from framefit.engine.following.poses import Placed, Pose
from framefit.engine.following.small import Small
from framefit.engine.rendering.instances import COLUMNS, heading_axis
from framefit.engine.rendering.renderer import VERTEX
from framefit.inference.embedding import Command, Gpu, RowLayout, Work, is_released

_DEFAULTS = tuple((name, COLUMNS[name]) for name in ("x", "y", "z", "dx", "dy", "dz", "scale"))
_FAR = 1 - 2**-22
_NOWHERE = glm.mat4(0)
_MOST_ANCHORED = 32


class SceneDrawer:
    """One for each context."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._passes = gpu, gpu.service(Passes)
        self._arrays: weakref.WeakKeyDictionary[Any, dict[moderngl.Program, moderngl.VertexArray]]
        self._arrays = weakref.WeakKeyDictionary()
        corners = np.zeros((3, sum(count for _, count in VERTEX)), np.float32)
        corners[:, :3] = (-1, -1, _FAR), (3, -1, _FAR), (-1, 3, _FAR)
        self._background = gpu.context.buffer(corners)

    def draw(self, target: Surface, now: Pose | None, then: Pose | None, depths: Surface | None = None) -> Work:
        """With the `depths` of then it draws motion. With none it surveys each pixel's depth, mesh and instance."""
        surveys, slack = depths is None, then.slack if then else (0, 0)
        shared = {"depths": depths and Sampled(depths), "slack": slack, "pixel_size": pixel_size(target.size)}

        def draw() -> None:
            plain = self._shader(surveys).program
            with self._passes.testing_depth(target, culls=True), self._passes.uniforms(plain, shared):
                for number, (key, placed) in enumerate(now.meshes.items() if now else (), 1):
                    self._draw_mesh(number, placed, then.meshes.get(key) if then else None, surveys, shared, plain)
                self._set(plain, 0, glm.mat4(), glm.mat4())
                self._array(self, plain, self._background).render(vertices=3)

        uses = [Use(self._shader(surveys), target, shared, True, (VERTEX,))]
        for drawn in (each.drawn for each in now.unusual) if now else ():
            shader, holes = self._shader(surveys, drawn.columns, drawn.texture is not None), {"picture": drawn.texture}
            uses.append(Use(shader, target, shared | holes, True, (VERTEX, *_instance_layouts(drawn.columns))))
        return self._passes.work(draw, uses[0].shader, target.size, *uses)

    def _draw_mesh(
        self, number: int, now: Placed, then: Placed | None, surveys: bool, shared: dict[str, Any], plain: Any
    ) -> None:
        drawn, earlier = now.drawn, _NOWHERE if then is None else then.drawn.to_clip
        texture = None if drawn.texture is None or is_released(drawn.texture) else drawn.texture
        is_plain = texture is None and now.rows is None
        program = plain if is_plain else self._shader(surveys, drawn.columns, texture is not None).program
        corners = 3 * len(drawn.mesh.triangles)
        self._set(program, number, drawn.to_clip, earlier)
        if is_plain and not drawn.double_sided:
            return self._array(drawn.mesh, program, drawn.vertices).render(vertices=corners)
        holes = {"picture": texture, "cutoff": texture and drawn.cutoff}
        with ExitStack() as undo:
            undo.enter_context(self._passes.uniforms(program, shared | holes, first_unit=1))
            if drawn.double_sided:
                self._gpu.context.disable(moderngl.CULL_FACE)
                undo.callback(self._gpu.context.enable, moderngl.CULL_FACE)
            if now.rows is None:
                return self._array(drawn.mesh, program, drawn.vertices).render(vertices=corners)
            # Rows are matched by their numbers. Those that have been added since have never been seen.
            known = 0 if then is None else min(drawn.instances, then.drawn.instances)
            for count, matrix, rows in (known, earlier, then and then.rows), (drawn.instances, _NOWHERE, now.rows):
                if count and rows:
                    self._set(program, number, drawn.to_clip, matrix)
                    pairs = zip((now.rows, rows), _instance_layouts(drawn.columns), strict=True)
                    content = [(each.buffer, layout, "/i") for each, layout in pairs]
                    array = self._new_array(program, drawn.vertices, *content)
                    undo.callback(array.release)
                    array.render(vertices=corners, instances=count)
                if count == drawn.instances:
                    break

    def _shader(self, surveys: bool, columns: tuple[str, ...] = (), cut_out: bool = False) -> Shader:
        return self._passes.shader(
            "scene",
            "following/scene.vert",
            surveys=surveys,
            columns=columns,
            cut_out=cut_out,
            defaults=_DEFAULTS,
            axis=heading_axis(columns),
        )

    def _set(self, program: Any, number: int, now: glm.mat4, then: glm.mat4) -> None:
        program["matrix_now"].write(now)
        if (uniform := program.get("number", None)) is not None:
            uniform.value = number
        else:
            program["matrix_then"].write(then)

    def _array(self, owner: object, program: moderngl.Program, vertices: moderngl.Buffer) -> moderngl.VertexArray:
        arrays = self._arrays.setdefault(owner, {})
        if program not in arrays:
            arrays[program] = self._new_array(program, vertices)
            self._gpu.own(owner, arrays[program].release)
        return arrays[program]

    def _new_array(self, program: moderngl.Program, vertices: moderngl.Buffer, *rows: Any) -> moderngl.VertexArray:
        content = []
        for buffer, fields, rate in (vertices, VERTEX, ""), *rows:
            # moderngl would take a name that the program lacks for gl_InstanceID, so those are stepped over here.
            layout = " ".join(f"{count}f" if program.get(name, None) else f"{4 * count}x" for name, count in fields)
            if names := [name for name, _ in fields if program.get(name, None)]:
                content.append((buffer, layout + rate, *names))
        return self._gpu.context.vertex_array(program, content)


def _instance_layouts(columns: tuple[str, ...]) -> list[RowLayout]:
    return [tuple((f"{name}_{time}", 1) for name in columns) for time in ("now", "then") if columns]


class SceneMark(Mark):
    def __init__(
        self, gpu: Gpu, pool: Pool, picture: Surface, pose: Pose | None, earlier: "Iterable[SceneMark]" = ()
    ) -> None:
        """No pose is a scene with no meshes."""
        super().__init__(picture)
        self._gpu, self._passes, self._pool = gpu, gpu.service(Passes), pool
        self.pose = self._latest = pose
        self._depths: dict[Size, Surface] = {}
        self._survey: Download | None = None
        self._readable: list[Pose] = []  # The first is the newest whose instances have reached the CPU.
        self._anchored: dict[object, AnchoredPoints | AnchoredBoxes] = {}
        self._motions: dict[Size, Motion] = {}  # These lead back from the latest pose.
        self._motions_then = weakref.WeakKeyDictionary({each: each._motions for each in earlier})  # noqa: SLF001

    def advance(self, pose: Pose | None) -> None:
        self._latest, self.has_moved, self._motions = pose, True, {}
        if self._survey is not None and pose is not None:
            pose.request_rows()
            self._readable.append(pose)
            self._newest_readable()

    def prepare(self, size: Size) -> Iterator[Command]:
        if size not in self._depths:
            survey, depths = (yield from self._surveyed(size, components=1)), self._pool.take(size, 2, "f4")
            shader = self._passes.shader("nearest")
            yield self._passes.cover(shader, depths, survey=Sampled(survey), pixel_size=pixel_size(size))
            self._depths[size] = depths

    def motion(self, size: Size, now: Mark | None, picture: Small) -> Drawing[Motion]:
        """The way from a later mark has usually been drawn already, in the frame in which that mark was made."""
        pose, known = self._latest, self._motions
        if isinstance(now, SceneMark):
            pose, known = now.pose, now.motions_from(self)
        if size not in known:
            yield from self.prepare(size)
            offsets, verdict = self._pool.take(size, 2, "f4", has_depth=True), self._pool.take((1, 1))
            yield self._gpu.service(SceneDrawer).draw(offsets, pose, self.pose, self._depths[size])
            shader = self._passes.shader("cut", taps=picture.taps)
            yield self._passes.cover(shader, verdict, before=self.picture, motion=Sampled(offsets), **picture.uniforms)
            known[size] = Motion(Sampled(offsets), verdict)
        return known[size]

    def watch_points(self) -> Iterator[Command]:
        if self._survey is None:
            survey = Download(self._gpu)
            yield survey.request((yield from self._surveyed(scaled(self.picture.size, 2), components=4)))
            self._survey, self._readable = survey, [pose for pose in (self.pose, self._latest) if pose]
            for pose in self._readable:
                pose.request_rows()

    def points(self, then: Floats) -> Floats:
        return self._moved(AnchoredPoints, then)

    def boxes(self, then: Floats) -> Floats:
        return self._moved(AnchoredBoxes, then)

    def motions_from(self, earlier: "SceneMark") -> dict[Size, Motion]:
        """Those that had been drawn from this mark's pose when it was made. It gives them only once."""
        return self._motions_then.pop(earlier, {})

    def _surveyed(self, size: Size, components: int) -> Drawing[Surface]:
        survey = self._pool.take(size, components, "f4", has_depth=True)
        yield self._gpu.service(SceneDrawer).draw(survey, self.pose, self.pose)
        return survey

    def _newest_readable(self) -> Pose:
        while len(self._readable) > 1 and self._readable[1].has_rows:
            del self._readable[0]
        return self._readable[0]

    def _moved(self, anchor: type[AnchoredPoints | AnchoredBoxes], then: Floats) -> Floats:
        """Nothing moves until the survey has reached the CPU. A script asks about the same places in every frame."""
        survey = None if self._survey is None else self._survey.latest()
        if survey is None or self.pose is None or not self.pose.has_rows:
            return then
        if (key := (anchor, then.tobytes())) not in self._anchored:
            if len(self._anchored) >= _MOST_ANCHORED:
                self._anchored.clear()
            self._anchored[key] = anchor(self.pose, survey, then)
        return self._anchored[key].at(self._newest_readable())

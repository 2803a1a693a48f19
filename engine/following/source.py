"""A texture that is being followed. All its followers share one of these, and so its small pictures and its flow."""

import weakref
from collections.abc import Callable, Iterator, Sequence

import moderngl

from framefit.engine.following.flow import Flow
from framefit.engine.following.marks import Mark
from framefit.engine.following.passes import Drawing, Passes, Pool, Surface
from framefit.engine.following.poses import Pose
from framefit.engine.following.reprojection import SceneMark
from framefit.engine.following.small import Small
from framefit.engine.rendering.components import Camera
from framefit.engine.rendering.renderer import Renderer
from framefit.engine.rendering.textures import UPLOADS
from framefit.engine.rendering.witness import DrawnMesh
from framefit.inference.embedding import Command, Gpu

SMALL_SIDE = {True: 192, False: 384}  # The longer side of the small pictures, on a software renderer and on a GPU.
_COARSE_SIDE = {True: 120, False: 384}


class Sources:
    """One for each context. A source lasts as long as someone follows it."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._all: weakref.WeakValueDictionary[moderngl.Texture, Source] = weakref.WeakValueDictionary()
        # What follows these is as large as a person, so a source that starts on one of them makes do with less flow.
        self.coarse: weakref.WeakSet[moderngl.Texture] = weakref.WeakSet()
        self.epoch = 0  # It goes up whenever a script or a camera may have changed any texture.
        self.wishes: dict[Callable[[], object], None] = {}  # These connect a follower, and `advance` calls them.

    def advance(self) -> None:
        """This comes at every ML point, and so before each camera, which tells a source what it draws."""
        self.epoch += 1
        while self.wishes:
            self.wishes.popitem()[0]()

    def of(self, texture: moderngl.Texture) -> "Source":
        if (source := self._all.get(texture)) is None:
            source = self._all[texture] = Source(self._gpu, texture)
            self._gpu.service(Renderer).witnesses[texture] = source
        return source

    def move(self, source: "Source", texture: moderngl.Texture) -> None:
        """Carry on with another texture, as when a program draws into two by turns, if it is free and alike."""
        if texture not in self._all and texture.size == source.texture.size:
            witnesses = self._gpu.service(Renderer).witnesses
            del self._all[source.texture], witnesses[source.texture]
            self._all[texture] = witnesses[texture] = source
            source.use(texture)


class Source:
    def __init__(self, gpu: Gpu, texture: moderngl.Texture) -> None:
        self._gpu, self._passes, self._pool = gpu, gpu.service(Passes), Pool(gpu)
        self.followers: weakref.WeakSet[object] = weakref.WeakSet()
        self.changes = 0  # The first look counts as one.
        self._picture: Surface | None = None  # It is a small copy from the last look, if flow or a mark needed one.
        self._side = (_COARSE_SIDE if texture in gpu.service(Sources).coarse else SMALL_SIDE)[gpu.record.is_software]
        self._flow = Flow(gpu, self._pool)
        self._scene_marks: weakref.WeakSet[SceneMark] = weakref.WeakSet()
        self._looked_pose: Pose | None = None
        self.use(texture)

    def use(self, texture: moderngl.Texture) -> None:
        self.texture = texture
        self._pose: Pose | None = None
        self._looked_in, self._version = -1, object()

    def witness(self, camera: Camera, meshes: Sequence[DrawnMesh] | None) -> None:
        self._pose = None if meshes is None else Pose(self._gpu, camera, meshes)

    def look(self) -> Iterator[Command]:
        """Bring every mark up to the picture that the texture holds now."""
        epoch, pose = self._gpu.service(Sources).epoch, self._current_pose()
        version = pose or UPLOADS.get(self.texture)
        if self._looked_in == epoch if version is None else version == self._version:
            return
        now = (yield from self._shrunk()) if self._flow.marks else None
        if now is not None and self._picture is not None:
            yield from self._flow.step(self._picture, now)
        if pose is None or self._looked_pose is None or self._flow.marks or not pose.equals(self._looked_pose):
            # Where the camera has stopped, its last pose holds until the picture shows a cut.
            self._looked_pose, self.changes = pose or self._looked_pose, self.changes + 1
            for mark in self._scene_marks:
                mark.advance(self._looked_pose)
        self._picture, self._looked_in, self._version = now, epoch, version

    def mark(self) -> Drawing[Mark]:
        yield from self.look()
        picture = self._picture = self._picture or (yield from self._shrunk())
        if (pose := self._current_pose()) is None:
            return self._flow.mark(picture)
        self._scene_marks.add(mark := SceneMark(self._gpu, self._pool, picture, pose, self._scene_marks))
        return mark

    def small(self, is_drawn: bool) -> Small:
        """The picture at the last look. Flow has drawn all of it, and a camera's followers read only a few pixels."""
        return Small.already(self._picture) if is_drawn and self._picture else Small.of(self.texture, self._side)

    def rehearsal(self, with_points: bool) -> Drawing[list[Mark]]:
        """A mark of each kind that has been through all its passes, so that the driver has compiled them."""
        flow, before = Flow(self._gpu, self._pool), (yield from self._shrunk())
        marks: list[Mark] = [SceneMark(self._gpu, self._pool, before, None), flow.mark(before)]
        if with_points:
            for mark in marks:
                yield from mark.watch_points()
        for _ in range(2):  # The first step reads stand-ins, of other formats.
            now = yield from self._shrunk()
            yield from flow.step(before, now)
            before = now
        return marks

    def unusual_poses(self) -> list[tuple[Pose, Pose]]:
        """Two moments of one mesh, for each kind in the camera's last picture that `rehearsal` does not cover."""
        if (pose := self._current_pose()) is None:
            return []
        alone = ([drawn._replace(rows=rows.buffer if rows else None)] for drawn, rows in pose.unusual)
        return [(Pose(self._gpu, pose.camera, each), Pose(self._gpu, pose.camera, each)) for each in alone]

    def rehearsal_of(self, poses: Sequence[tuple[Pose, Pose]], with_points: bool) -> Drawing[list[Mark]]:
        marks: list[Mark] = []
        for then, now in poses:
            marks.append(mark := SceneMark(self._gpu, self._pool, (yield from self._shrunk()), then))
            mark.advance(now)
            if with_points:
                yield from mark.watch_points()
        return marks

    def make_room(self) -> None:
        self._pool.grow()

    def _current_pose(self) -> Pose | None:
        if self._pose is not None:
            camera = self._pose.camera
            if not camera.is_active or getattr(camera.target, "texture", None) is not self.texture:
                self._pose = None
        return self._pose

    def _shrunk(self) -> Drawing[Surface]:
        return self.small(is_drawn=False).drawn(self._passes, self._pool)

"""The component that puts its object on a face."""

from functools import cache
from numbers import Integral
from typing import ClassVar, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from pyglm import glm

from framefit.engine.core import rules
from framefit.engine.core.checks import checked_array
from framefit.engine.core.lifecycle import Lifecycle, state_of
from framefit.engine.rendering.components import Camera, camera_area
from framefit.engine.rendering.draw import fitted
from framefit.engine.rendering.mesh import Mesh
from framefit.engine.rendering.mesh_renderers import MeshRenderer
from framefit.engine.rendering.prepass import Prepass
from framefit.engine.rendering.textures import is_texture_like
from framefit.engine.vision import settings
from framefit.engine.vision.face import Face, center_of
from framefit.engine.vision.face_tracker import MOST_FACES, FaceTracker
from framefit.engine.vision.tracker import picture_of
from framefit.inference import InputError

FacePoint = Literal["head", "top", "forehead", "eyes", "nose", "mouth", "chin"]

_LANDMARKS = {"forehead": [151], "eyes": [168], "nose": [1], "mouth": [13, 14], "chin": [152]}
# The mesh ends at the hairline, so these are measured from between the ears, in widths of the face.
_IN_THE_HEAD = {"head": glm.vec3(0), "top": glm.vec3(0, 0.5, -0.05)}


def _is_point(value: object) -> bool:
    return (
        value in range(468) if isinstance(value, Integral) else isinstance(value, str) and value in get_args(FacePoint)
    )


def _is_offset(value: object) -> bool:
    numbers = checked_array("A FaceAnchor's offset", value, np.float64)
    return numbers.shape == (3,) and bool(np.isfinite(numbers).all())


class FaceAnchor(settings.Checked, Prepass):
    """Keeps its object on a face, where one unit is the face's width, +Y is up and +Z is where the face looks.

    While there is no such face, the object waits out of sight behind the camera.
    """

    tracker: FaceTracker | None = None
    """The tracker whose faces it uses. None takes the scene's only one."""
    camera: Camera | None = None
    """The camera that shows the face. None takes the first that has a picture as its background."""
    point: FacePoint | int = "head"
    """The part of the face that it stays on. "top" is where a hat's band goes, and a number is a landmark."""
    offset: tuple[float, float, float] = (0, 0, 0)
    """How far it is from that point along the head's axes, in widths of the face."""
    index: int = 0
    """Which of the tracker's `max_faces` it stays on, from 0."""
    occludes: bool = True
    """Whether an unseen head hides the meshes behind it, such as the back of a hat's brim."""

    _RULES: ClassVar[dict[str, rules.Rule]] = {
        "tracker": rules.one(FaceTracker),
        "camera": rules.one(Camera),
        "point": (f"one of {', '.join([*_IN_THE_HEAD, *_LANDMARKS])}, or a landmark from 0 to 467", _is_point),
        "offset": ("three numbers", _is_offset),
        "occludes": settings.FLAG,
        "index": rules.whole_number(0, MOST_FACES - 1),
    }
    _face: Face | None = None
    _enlargement = 1.0  # A camera with no perspective cannot show size by distance, so the scale has this factor.

    @property
    def face(self) -> Face | None:
        """The face that the object is on, or None while there is none."""
        return self._face

    def awake(self) -> None:
        # It is no child of the object, whose scale is the user's.
        head = self.app.scene.create_object(f"{self.scene_object.name}'s occluder")
        self._head = head.add_component(MeshRenderer(mesh=_head_mesh(), lit=False, occluder=True, pickable=False))
        self._head.enabled = False

    def on_disable(self) -> None:
        self._face, self._head.enabled = None, False

    def on_destroy(self) -> None:
        self._head.scene_object.destroy()

    def prepare(self) -> None:
        tracker, camera, offset = self._tracker(), self._camera(), glm.vec3(*self.offset)
        self._face = face = next((each for each in tracker.faces if each.index == self.index), None)
        eye, transform = camera.transform, self.transform
        self._head.enabled = face is not None and self.occludes
        if face is None or (picture := picture_of(tracker)) is None:
            transform.world_position = eye.transform_point((0, 0, 1000 * max(abs(camera.near), abs(camera.far))))
            return
        view = _View(camera, face, picture.size)
        head = self._head.transform
        head.position, head.rotation, head.scale = view.center, view.rotation, view.enlargement
        self._head.layer = (
            shown.layer if (shown := self.scene_object.get_component_in_children(MeshRenderer)) else "default"
        )
        if isinstance(self.point, str) and self.point in _IN_THE_HEAD:
            place, offset = view.center, offset + _IN_THE_HEAD[self.point]
        else:
            indices = _LANDMARKS[self.point] if isinstance(self.point, str) else [self.point]
            place = view.in_the_world(face.landmarks[indices].mean(0))
        transform.world_position = place + view.rotation * offset * view.enlargement
        transform.world_rotation = view.rotation
        transform.scale, self._enlargement = transform.scale * (view.enlargement / self._enlargement), view.enlargement

    def _tracker(self) -> FaceTracker:
        found = [self.tracker] if self.tracker else state_of(self).loop[Lifecycle].of_kind(FaceTracker)
        if len(found) != 1:
            raise InputError(
                f"A FaceAnchor needs a tracker to be named, since the scene has {len(found)} FaceTrackers."
            )
        if self.index >= found[0].max_faces:
            raise InputError(
                f"A FaceAnchor has the index {self.index}, and its tracker's max_faces is too few for that."
            )
        return found[0]

    def _camera(self) -> Camera:
        found = [self.camera] if self.camera else state_of(self).loop[Lifecycle].of_kind(Camera)
        if not found:
            raise InputError("A FaceAnchor needs a Camera in the scene, such as Camera(background=source).")
        camera = next((each for each in found if is_texture_like(each.background)), found[0])
        if camera.scene_object.get_component_in_parent(FaceAnchor) is self:
            raise InputError("A FaceAnchor would move the camera that shows its face. Put it on an object of its own.")
        return camera


class _View:
    """Where in the world a head must be, for a camera to draw it over the face in its background."""

    def __init__(self, camera: Camera, face: Face, size: tuple[int, int]) -> None:
        self._camera, self._face, eye = camera, face, camera.transform
        self._rect = np.array(fitted(size, camera_area(camera), camera.background_fit))
        sides = camera.screen_to_world([(0, 0), (max(face.pose.width * self._rect[2], 1e-3), 0)], 1)
        width = float(np.linalg.norm(sides[1] - sides[0]))  # It is the face's, if that were at a depth of 1.
        if camera.orthographic_size is None:
            self.enlargement, self._depth = 1.0, 1 / width
        else:
            self.enlargement, self._depth = width, min((camera.near + camera.far) / 2, camera.near + 10 * width)
        self.center, turn = self.in_the_world(center_of(face.landmarks)), eye.world_rotation
        if camera.orthographic_size is None:  # A pose is as seen along the ray to the face, not the camera's axis.
            turn = glm.quat(eye.forward, glm.normalize(self.center - eye.world_position)) * turn  # type: ignore[call-overload]
        self.rotation = turn * face.pose.rotation

    def in_the_world(self, landmark: NDArray[np.floating]) -> glm.vec3:
        behind = (landmark[2] - center_of(self._face.landmarks)[2]) / self._face.pose.width * self.enlargement
        pixel = self._rect[:2] + landmark[:2] * self._rect[2:]
        # A face that fills the picture must not have its nose behind the camera.
        return glm.vec3(*self._camera.screen_to_world(pixel, self._depth + max(behind, -0.75 * abs(self._depth))))


@cache
def _head_mesh() -> Mesh:
    """It is wide where the hair is. It ends short of the face and the ears, to hide nothing that lies on them."""
    outline = [(0, -0.6), (0.3, -0.45), (0.45, 0.15), (0.6, 0.35), (0.58, 0.55), (0.36, 0.8), (0, 0.9)]
    return Mesh.lathe(outline, 12).placed((0, 0, -0.2))

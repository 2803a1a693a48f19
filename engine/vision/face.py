"""A face as scripts see it, and the head's pose that its landmarks give."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pyglm import glm

Points = NDArray[np.float64]  # These are (468, 3) pixels, from the picture's top left and away from the viewer.

# These are indices of MediaPipe's face mesh. Each pair starts with the one on the left of an upright picture.
EYE_CORNERS = (33, 263)
_BESIDE_THE_EARS = (234, 454)
_ACROSS = np.array([EYE_CORNERS, _BESIDE_THE_EARS, (127, 356), (93, 323), (54, 284)])
_ROOT_AND_BASE_OF_THE_NOSE = (168, 2)  # Midway between them is straight ahead of the ears, whatever the jaw does.


@dataclass(frozen=True)
class HeadPose:
    """How a head looks to a camera that points straight at it."""

    center: tuple[float, float]
    """The point between the ears, in fractions of the source from its top left."""
    width: float
    """The distance from ear to ear, as a fraction of the source's width. Turning the head does not change it."""
    rotation: glm.quat
    """The head's rotation. With none, it has +Y up and looks along +Z at the viewer."""

    @property
    def yaw(self) -> float:
        """The degrees by which the face is turned to the picture's right."""
        ahead = self.rotation * glm.vec3(0, 0, 1)
        return float(np.degrees(np.arctan2(ahead.x, ahead.z)))

    @property
    def pitch(self) -> float:
        """The degrees by which the face looks up."""
        return float(np.degrees(np.arcsin(np.clip((self.rotation * glm.vec3(0, 0, 1)).y, -1, 1))))

    @property
    def roll(self) -> float:
        """The degrees by which the head leans clockwise in the picture."""
        right = self.rotation * glm.vec3(1, 0, 0)
        up = self.rotation * glm.vec3(0, 1, 0)
        return float(np.degrees(np.arctan2(-right.y, up.y)))


@dataclass(frozen=True, eq=False)
class Face:
    """One face in one frame, from `FaceTracker.faces`. Places are in fractions of the source, from its top left."""

    id: int
    """A number that lasts as long as the face is tracked."""
    index: int
    """Its place among the tracker's `max_faces`, by which a `FaceAnchor` chooses it."""
    box: tuple[float, float, float, float]
    """The left, top, right and bottom of the box around it."""
    landmarks: NDArray[np.float32]
    """MediaPipe's 468 points, each a row of x, y and z. z grows away from the viewer, in the units of x."""
    pose: HeadPose
    """Where the head is, and which way it is turned."""


def face_from(identity: int, index: int, points: Points, size: tuple[int, int]) -> Face:
    landmarks = (points / (*size, size[0])).astype(np.float32)
    landmarks.flags.writeable = False
    left, top, right, bottom = box_of(landmarks).tolist()
    return Face(identity, index, (left, top, right, bottom), landmarks, _pose_of(points, size))


def box_of(points: NDArray[np.floating]) -> NDArray[np.float64]:
    x, y = points[:, 0], points[:, 1]
    return np.array([x.min(), y.min(), x.max(), y.max()], np.float64)


def width_of(points: Points) -> float:
    """In pixels, and at least one."""
    return max(1.0, math.dist(*(points[index] for index in _BESIDE_THE_EARS)))


def center_of(points: NDArray[np.floating]) -> NDArray[np.float64]:
    left, right = _BESIDE_THE_EARS
    return np.asarray(points[left] + points[right], np.float64) / 2


def _pose_of(points: Points, size: tuple[int, int]) -> HeadPose:
    center, to_gl = center_of(points), (1, -1, -1)
    right = glm.normalize(glm.vec3(*(points[_ACROSS[:, 1]] - points[_ACROSS[:, 0]]).sum(0) * to_gl))
    up = glm.normalize(glm.cross(glm.vec3(*(points[_ROOT_AND_BASE_OF_THE_NOSE, :].mean(0) - center) * to_gl), right))
    rotation = glm.quat_cast(glm.mat3(*right, *up, *glm.cross(right, up)))
    x, y = (center[:2] / size).tolist()
    return HeadPose((x, y), width_of(points) / size[0], rotation)

"""Where a scene object is. Y is up, an object faces its own -Z, and angles are in degrees."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

from pyglm import glm

from framefit.engine.core.checks import checked_number
from framefit.inference import InputError

Vector = glm.vec3 | Sequence[float]
Space = Literal["self", "parent", "world"]

_RADIANS = glm.radians(1.0)
_X, _Y, _Z = glm.vec3(1, 0, 0), glm.vec3(0, 1, 0), glm.vec3(0, 0, 1)


class Transform:
    """The position, rotation and scale of an object, relative to its parent.

    Y is up, an object faces its own -Z, and angles are in degrees. Any three numbers will do for a vector.
    """

    __slots__ = ("_parent", "_position", "_rotation", "_scale")  # So that assigning a wrong name is an error.

    def __init__(self) -> None:
        self._parent: Transform | None = None
        self._position = glm.vec3(0)
        self._scale = glm.vec3(1)
        self._rotation = glm.quat()  # Rounding may stretch it. Whatever reads it normalises it.

    @property
    def position(self) -> glm.vec3:
        """Its place relative to its parent. This is not a copy, so `position.x += 1` moves the object."""
        return self._position

    @position.setter
    def position(self, value: Vector) -> None:
        self._position = _vector(value)

    @property
    def rotation(self) -> glm.quat:
        """Its rotation relative to its parent, as a quaternion. To set angles instead, call `set_rotation`."""
        self._rotation = glm.normalize(self._rotation)
        return self._rotation

    @rotation.setter
    def rotation(self, value: glm.quat) -> None:
        self._rotation = glm.quat(_checked_rotation(value))

    @property
    def euler_angles(self) -> glm.vec3:
        """The rotation as `set_rotation` takes it. Y comes back between -90 and 90."""
        return glm.degrees(glm.eulerAngles(self.rotation))

    @property
    def scale(self) -> glm.vec3:
        """Its size along each of its own axes. You can assign one number for all three."""
        return self._scale

    @scale.setter
    def scale(self, value: Vector | float) -> None:
        self._scale = glm.vec3(float(value)) if isinstance(value, Real) else _vector(value)  # type: ignore[arg-type]

    @property
    def matrix(self) -> glm.mat4:
        """The matrix that takes points from this object's space to the world's."""
        local = glm.scale(glm.translate(self._position) @ glm.mat4_cast(self.rotation), self._scale)
        above = self._parent
        while above is not None:  # A hierarchy may be deeper than Python's stack.
            turn, scale = glm.mat4_cast(above.rotation), above._scale  # noqa: SLF001
            local = glm.scale(glm.translate(above._position) @ turn, scale) @ local  # noqa: SLF001
            above = above._parent  # noqa: SLF001
        return local

    @property
    def world_position(self) -> glm.vec3:
        """Its place in the world. This is a copy, so assign a whole vector to move the object."""
        return glm.vec3(self.matrix[3])

    @world_position.setter
    def world_position(self, value: Vector) -> None:
        self._position = _vector(value) if self._parent is None else self._parent.inverse_transform_point(value)

    @property
    def world_rotation(self) -> glm.quat:
        """Its rotation in the world, as a quaternion. It can be assigned."""
        return self._parent_rotation * self.rotation

    @world_rotation.setter
    def world_rotation(self, value: glm.quat) -> None:
        self._rotation = glm.inverse(self._parent_rotation) * _checked_rotation(value)

    @property
    def forward(self) -> glm.vec3:
        """The direction of its own -Z in the world, which is the way that it faces."""
        return self.world_rotation * -_Z

    @property
    def right(self) -> glm.vec3:
        """The direction of its own +X in the world."""
        return self.world_rotation * _X

    @property
    def up(self) -> glm.vec3:
        """The direction of its own +Y in the world."""
        return self.world_rotation * _Y

    def transform_point(self, point: Vector) -> glm.vec3:
        """Convert a point from this object's space to the world's."""
        return glm.vec3(self.matrix * glm.vec4(_vector(point), 1))

    def inverse_transform_point(self, point: Vector) -> glm.vec3:
        """Convert a point from the world's space to this object's."""
        return glm.vec3(_inverse(self.matrix) * glm.vec4(_vector(point), 1))

    def translate(self, x: float | Vector = 0, y: float = 0, z: float = 0, *, space: Space = "self") -> None:
        """Move along the object's own axes, or those of another `space`. One vector can stand for all three."""
        step = _three(x, y, z)
        if space == "self":  # Not in place: a script may have kept the old position.
            self._position = self._position + self.rotation * step
        elif _checked_space(space) == "parent":
            self._position = self._position + step
        else:
            self.world_position += step

    def rotate(self, x: float | Vector = 0, y: float = 0, z: float = 0, *, space: Space = "self") -> None:
        """Turn about the object's own axes, or those of another `space`: about X, then Y, then Z."""
        if not isinstance(x, (int, float)):
            x, y, z = _three(x, y, z)
        if space == "self":
            try:
                turned = self._rotation
                if z:
                    turned = turned * glm.angleAxis(z * _RADIANS, _Z)
                if y:
                    turned = turned * glm.angleAxis(y * _RADIANS, _Y)
                if x:
                    turned = turned * glm.angleAxis(x * _RADIANS, _X)
            except (TypeError, ValueError, OverflowError):
                raise InputError(f"rotate takes three angles in degrees, not {(x, y, z)!r}.") from None
            self._rotation = turned
        elif _checked_space(space) == "parent":
            self._rotation = euler_rotation(x, y, z) * self.rotation
        else:
            self.world_rotation = euler_rotation(x, y, z) * self.world_rotation

    def rotate_around(self, point: Vector, axis: Vector, degrees: float) -> None:
        """Orbit an axis that passes through a point, turning as it goes. Both are given in the world."""
        if not glm.length(_vector(axis)):
            raise InputError("An axis cannot be (0, 0, 0).")
        degrees = checked_number("The angle of rotate_around", degrees)
        centre, turn = _vector(point), glm.angleAxis(degrees * _RADIANS, glm.normalize(_vector(axis)))
        self.world_position = centre + turn * (self.world_position - centre)
        self.world_rotation = turn * self.world_rotation

    def set_rotation(self, x: float | Vector = 0, y: float = 0, z: float = 0) -> None:
        """Set its rotation relative to its parent, in degrees about X, then Y, then Z."""
        self._rotation = euler_rotation(*_three(x, y, z))

    def look_at(self, point: "Vector | Transform") -> None:
        """Face a point of the world, or another object, staying upright."""
        direction = (point.world_position if isinstance(point, Transform) else _vector(point)) - self.world_position
        if glm.length(direction) == 0:
            raise InputError(f"An object at {tuple(self.world_position)} cannot look at its own position.")
        direction = glm.normalize(direction)
        self.world_rotation = glm.quatLookAt(direction, -_Z if abs(direction.y) > 0.99999 else _Y)

    @property
    def _parent_rotation(self) -> glm.quat:
        rotation, above = glm.quat(), self._parent
        while above is not None:
            rotation, above = above.rotation * rotation, above._parent  # noqa: SLF001
        return rotation

    def _set_parent(self, parent: "Transform | None", keep_world: bool) -> None:
        if not keep_world:
            self._parent = parent
            return
        # Under a parent that is scaled unevenly and turned, the exact result would be a shear. This is the nearest.
        local = self.matrix if parent is None else _inverse(parent.matrix) @ self.matrix
        rotation, self._parent = self.world_rotation, parent
        self._position, self.world_rotation = glm.vec3(local[3]), rotation
        axes = glm.mat3_cast(self.rotation)
        self._scale = glm.vec3(*(glm.dot(glm.vec3(local[index]), axes[index]) for index in range(3)))


set_parent = Transform._set_parent  # noqa: SLF001  Scripts set the parent of the object.


def euler_rotation(x: float, y: float, z: float) -> glm.quat:
    """About X, then Y, then Z."""
    try:
        return glm.quat(glm.radians(glm.vec3(x, y, z)))
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"A rotation is three angles in degrees, not {(x, y, z)!r}.") from None


def _inverse(matrix: glm.mat4) -> glm.mat4:
    if not glm.determinant(matrix):
        raise InputError("No point of the world can be placed in an object whose scale is 0.")
    return glm.inverse(matrix)


def _vector(value: Vector) -> glm.vec3:
    try:
        x, y, z = value
        return glm.vec3(x, y, z)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"A position, scale or direction is three numbers, not {value!r}.") from None


def _three(x: Any, y: float, z: float) -> glm.vec3:
    """Three numbers, or a vector in the place of the first."""
    return _vector(x if hasattr(x, "__len__") and not (hasattr(y, "__len__") or y or z) else (x, y, z))


def _checked_rotation(value: glm.quat) -> glm.quat:
    if not isinstance(value, glm.quat):
        raise InputError(f"A rotation is a glm.quat, not {value!r}. For angles, call set_rotation(x, y, z).")
    return value


def _checked_space(space: Space) -> Space:
    if space not in ("parent", "world"):
        raise InputError(f"A space is 'self', 'parent' or 'world', not {space!r}.")
    return space

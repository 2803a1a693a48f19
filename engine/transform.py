"""Where a scene object is. Y is up, an object faces its own -Z, and angles are in degrees."""

from collections.abc import Sequence

from pyglm import glm

from framefit.inference.errors import InputError

Vector = glm.vec3 | Sequence[float]


class Transform:
    """Position, rotation and scale, relative to the parent object."""

    def __init__(self, parent: "Transform | None" = None) -> None:
        self._parent = parent
        self._position = glm.vec3(0)
        self._scale = glm.vec3(1)
        self.rotation = glm.quat()

    @property
    def position(self) -> glm.vec3:
        return self._position

    @position.setter
    def position(self, value: Vector) -> None:
        self._position = glm.vec3(*value)

    @property
    def scale(self) -> glm.vec3:
        return self._scale

    @scale.setter
    def scale(self, value: Vector | float) -> None:
        self._scale = glm.vec3(value) if isinstance(value, int | float) else glm.vec3(*value)

    @property
    def matrix(self) -> glm.mat4:
        """From this object's space to the world's."""
        local = glm.scale(glm.translate(self._position) @ glm.mat4_cast(self.rotation), self._scale)
        return local if self._parent is None else glm.mat4(self._parent.matrix @ local)

    @property
    def world_position(self) -> glm.vec3:
        return glm.vec3(self.matrix[3])

    @property
    def forward(self) -> glm.vec3:
        """The way that it faces, in the world."""
        return glm.normalize(-glm.vec3(self.matrix[2]))

    def translate(self, x: float = 0, y: float = 0, z: float = 0) -> None:
        self._position += glm.vec3(x, y, z)

    def rotate(self, x: float = 0, y: float = 0, z: float = 0) -> None:
        """Turn about the object's own axes."""
        self.rotation = glm.normalize(self.rotation * euler_rotation(x, y, z))

    def set_rotation(self, x: float = 0, y: float = 0, z: float = 0) -> None:
        self.rotation = euler_rotation(x, y, z)

    def look_at(self, point: Vector) -> None:
        """Face a point of the parent's space, staying upright."""
        direction = glm.vec3(*point) - self._position
        if glm.length(direction) == 0:
            raise InputError(f"An object at {tuple(self._position)} cannot look at its own position.")
        direction = glm.normalize(direction)
        up = glm.vec3(0, 0, -1) if abs(direction.y) > 0.99999 else glm.vec3(0, 1, 0)
        self.rotation = glm.quatLookAt(direction, up)


def euler_rotation(x: float, y: float, z: float) -> glm.quat:
    """About X, then Y, then Z."""
    return glm.quat(glm.radians(glm.vec3(x, y, z)))

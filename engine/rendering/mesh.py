"""Triangle meshes with a colour at each corner, and some shapes to build them from."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pyglm import glm

from framefit.engine.rendering.color import Color, rgba
from framefit.engine.transform import euler_rotation
from framefit.inference.errors import InputError


class Mesh:
    """Flat-shaded triangles. It never changes: each method returns a new mesh.

    `triangles` is (count, 3 corners, xyz), anticlockwise seen from outside. `colors` is RGB from 0 to 1, and is
    broadcast to that shape.
    """

    def __init__(self, triangles: ArrayLike, colors: ArrayLike = (1, 1, 1)) -> None:
        self.triangles: NDArray[np.float32] = np.array(triangles, np.float32)
        if self.triangles.shape[1:] != (3, 3) or not len(self.triangles):
            raise InputError(f"A mesh's triangles have the shape (count, 3, 3), not {self.triangles.shape}.")
        self.triangles.flags.writeable = False
        try:
            self.colors: NDArray[np.float32] = np.broadcast_to(np.array(colors, np.float32), self.triangles.shape)
        except ValueError:
            raise InputError(f"Colours of shape {np.shape(colors)} do not fit {self.triangles.shape}.") from None

    @staticmethod
    def lathe(profile: Sequence[tuple[float, float]], sides: int = 16) -> Mesh:
        """Turn an outline of (radius, height) points, from bottom to top, around the Y axis."""
        radius, height = np.array(profile, np.float64).T[:, :, None]
        angle = (np.arange(sides + 1) % sides + 0.5) * (2 * np.pi / sides)
        grid = np.stack(np.broadcast_arrays(radius * np.sin(angle), height, radius * np.cos(angle)), axis=-1)
        low, high = grid[:-1], grid[1:]
        lower = np.stack([low[:, :-1], low[:, 1:], high[:, 1:]], axis=2)[radius[:-1, 0] != 0]
        upper = np.stack([low[:, :-1], high[:, 1:], high[:, :-1]], axis=2)[radius[1:, 0] != 0]
        return Mesh(np.concatenate([lower, upper]).reshape(-1, 3, 3))

    # Each of these shapes is centred on the origin, and one unit across.
    @staticmethod
    def cube() -> Mesh:
        return Mesh.lathe([(0, -0.5), (0.5**0.5, -0.5), (0.5**0.5, 0.5), (0, 0.5)], 4)

    @staticmethod
    def cylinder(sides: int = 16) -> Mesh:
        return Mesh.lathe([(0, -0.5), (0.5, -0.5), (0.5, 0.5), (0, 0.5)], sides)

    @staticmethod
    def cone(sides: int = 16) -> Mesh:
        return Mesh.lathe([(0, -0.5), (0.5, -0.5), (0, 0.5)], sides)

    @staticmethod
    def sphere(sides: int = 16) -> Mesh:
        angles = np.linspace(0, np.pi, max(2, sides // 2) + 1)
        return Mesh.lathe(list(zip(np.sin(angles).round(9) / 2, -np.cos(angles) / 2, strict=True)), sides)

    @staticmethod
    def combine(*meshes: Mesh) -> Mesh:
        """One mesh, and so one draw call, from many."""
        return Mesh(np.concatenate([m.triangles for m in meshes]), np.concatenate([m.colors for m in meshes]))

    def painted(self, color: Color) -> Mesh:
        return Mesh(self.triangles, rgba(color)[:3])

    def placed(
        self,
        position: Sequence[float] = (0, 0, 0),
        scale: Sequence[float] | float = 1,
        rotation: Sequence[float] = (0, 0, 0),
    ) -> Mesh:
        """Scaled, then turned (in degrees about X, Y and Z), then moved."""
        turn = np.array(glm.mat3_cast(euler_rotation(*rotation)).to_list())
        return Mesh((self.triangles * np.asarray(scale)) @ turn + np.asarray(position), self.colors)

    def _vertices(self) -> NDArray[np.float32]:
        """Position, normal and colour of each corner."""
        first, second, third = self.triangles.transpose(1, 0, 2)
        normals = np.cross(second - first, third - first)
        normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-20)
        return np.concatenate([self.triangles, np.repeat(normals[:, None], 3, axis=1), self.colors], axis=2)

"""Triangle meshes with a colour at each corner, and some shapes to build them from."""

from __future__ import annotations

import os
from collections.abc import Sequence
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pyglm import glm

from framefit.engine.core.checks import checked_array, checked_number
from framefit.engine.core.transform import euler_rotation
from framefit.engine.rendering.color import Color, rgba
from framefit.engine.rendering.mesh_files.contents import Part, check_triangles, is_mirror
from framefit.engine.rendering.mesh_files.reading import reading
from framefit.inference import InputError, StateError

_drawn: WeakSet[Mesh] = WeakSet()
_bounds: WeakKeyDictionary[Mesh, tuple[glm.vec3, glm.vec3]] = WeakKeyDictionary()


class Mesh:
    """A shape made of triangles. It never changes, so each method returns a new mesh.

    Start from a file with `load`, from a shape such as `cube`, or from arrays. The shapes are centred on the origin,
    and are one unit across. `colors`, `normals` and `uvs` are broadcast to one for every corner.
    """

    def __init__(
        self,
        triangles: ArrayLike,
        colors: ArrayLike = (1, 1, 1),
        *,
        normals: ArrayLike | None = None,
        uvs: ArrayLike | None = None,
    ) -> None:
        if isinstance(triangles, np.ndarray):  # Before it is copied.
            check_triangles(triangles.size // 9)
        self.triangles: NDArray[np.float32] = checked_array("A mesh's triangles", triangles, np.float32).copy()
        """The corners, as an array of (count, 3, 3). Each triangle goes anticlockwise when seen from outside."""
        if self.triangles.shape[1:] != (3, 3) or not len(self.triangles):
            raise InputError(f"A mesh's triangles have the shape (count, 3, 3), not {self.triangles.shape}.")
        self.triangles.flags.writeable = False
        self.colors = self._for_each_corner("Colours", colors, 3)
        """The red, green and blue of each corner, from 0 to 1."""
        self.normals = self._for_each_corner(
            "Normals", _faces(self.triangles) if normals is None else _unit(normals), 3
        )
        """The direction that the surface faces at each corner. By default each triangle is flat."""
        self.uvs = self._for_each_corner("UVs", _box_uvs(self.triangles) if uvs is None else uvs, 2)
        """Each corner's place in a texture, from its bottom left. By default a texture covers each side of a cube."""

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("triangles", "colors", "normals", "uvs") and self in _drawn:
            raise StateError(f"The {name} of a mesh that has been drawn cannot change. Make a new Mesh.")
        _bounds.pop(self, None)
        super().__setattr__(name, value)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Mesh:
        """Read a glTF, GLB or OBJ file as one mesh, in its colours. `Scene.load_object` keeps its textures too."""
        with reading(path) as contents:
            placed = zip(contents.nodes, contents.world_matrices(), strict=True)
            parts = [(part, matrix) for node, matrix in placed for part in node.parts]
            check_triangles(sum(len(part.triangles) for part, _ in parts))
            if any(part.material.picture or part.material.alpha_mode == "blend" for part, _ in parts):
                contents.left_out.add("textures and transparency in one Mesh (scene.load_object keeps them)")
            return Mesh.combine(*(_in_world(part, matrix) for part, matrix in parts))

    @staticmethod
    def lathe(profile: Sequence[tuple[float, float]], sides: int = 16) -> Mesh:
        """Turn an outline of (radius, height) points, from bottom to top, around the Y axis."""
        points, sides = checked_array("A lathe's profile", profile, np.float64), _checked_sides(sides)
        if points.shape[1:] != (2,) or len(points) < 2 or not points[:, 0].any():
            raise InputError(
                f"A lathe's profile is two or more (radius, height), not all on the axis: {profile!r:.80}."
            )
        check_triangles(sides * int(np.count_nonzero(points[:-1, 0]) + np.count_nonzero(points[1:, 0])))
        radius, height = points.T[:, :, None]
        angle = (np.arange(sides + 1) % sides + 0.5) * (2 * np.pi / sides)
        grid = np.stack(np.broadcast_arrays(radius * np.sin(angle), height, radius * np.cos(angle)), axis=-1)
        low, high = grid[:-1], grid[1:]
        lower = np.stack([low[:, :-1], low[:, 1:], high[:, 1:]], axis=2)[radius[:-1, 0] != 0]
        upper = np.stack([low[:, :-1], high[:, 1:], high[:, :-1]], axis=2)[radius[1:, 0] != 0]
        return Mesh(np.concatenate([lower, upper]).reshape(-1, 3, 3))

    @staticmethod
    def quad() -> Mesh:
        """Make a square that faces +Z."""
        corners = np.array([(-0.5, -0.5, 0), (0.5, -0.5, 0), (0.5, 0.5, 0), (-0.5, 0.5, 0)])
        return Mesh(corners[[[0, 1, 2], [0, 2, 3]]])

    @staticmethod
    def cube() -> Mesh:
        """Make a cube."""
        return Mesh.lathe([(0, -0.5), (0.5**0.5, -0.5), (0.5**0.5, 0.5), (0, 0.5)], 4)

    @staticmethod
    def cylinder(sides: int = 16) -> Mesh:
        """Make a cylinder that stands along Y."""
        return Mesh.lathe([(0, -0.5), (0.5, -0.5), (0.5, 0.5), (0, 0.5)], sides)

    @staticmethod
    def cone(sides: int = 16) -> Mesh:
        """Make a cone that points up, along +Y."""
        return Mesh.lathe([(0, -0.5), (0.5, -0.5), (0, 0.5)], sides)

    @staticmethod
    def sphere(sides: int = 16) -> Mesh:
        """Make a sphere with flat faces. Call `smoothed` on it to make it look round."""
        sides = _checked_sides(sides)
        check_triangles(2 * sides * (sides // 2 - 1))
        angles = np.linspace(0, np.pi, max(2, sides // 2) + 1)
        return Mesh.lathe(list(zip(np.sin(angles).round(9) / 2, -np.cos(angles) / 2, strict=True)), sides)

    @staticmethod
    def combine(*meshes: Mesh) -> Mesh:
        """Join several meshes into one, which is quicker to draw."""
        if not meshes:
            raise InputError("There are no meshes to combine.")
        for mesh in meshes:
            if not isinstance(mesh, Mesh):
                raise InputError(f"combine takes meshes, each as an argument of its own, not {mesh!r:.80}.")
        check_triangles(sum(len(mesh.triangles) for mesh in meshes))
        parts = zip(*((mesh.triangles, mesh.colors, mesh.normals, mesh.uvs) for mesh in meshes), strict=True)
        triangles, colors, normals, uvs = map(np.concatenate, parts)
        return Mesh(triangles, colors, normals=normals, uvs=uvs)

    def painted(self, color: Color) -> Mesh:
        """Give a copy in one colour."""
        return Mesh(self.triangles, rgba(color)[:3], normals=self.normals, uvs=self.uvs)

    def smoothed(self) -> Mesh:
        """Give a copy that is shaded as a curved surface. Faces that meet at a corner share a normal there."""
        _, corner = np.unique(self.triangles.reshape(-1, 3).round(5), axis=0, return_inverse=True)
        sums = np.zeros((corner.max() + 1, 3))
        np.add.at(sums, corner.reshape(-1, 3), _faces(self.triangles))
        return Mesh(self.triangles, self.colors, normals=sums[corner.reshape(-1, 3)], uvs=self.uvs)

    def placed(
        self,
        position: Sequence[float] = (0, 0, 0),
        scale: Sequence[float] | float = 1,
        rotation: Sequence[float] = (0, 0, 0),
    ) -> Mesh:
        """Give a copy that is scaled, then turned by degrees about X, Y and Z, and then moved."""
        turn = np.array(glm.mat3_cast(euler_rotation(*_three("rotation", rotation, or_one=False))).to_list())
        x, y, z = _three("scale", scale)
        triangles = (self.triangles * (x, y, z)) @ turn + _offsets(position, self.triangles.shape)
        return Mesh(triangles, self.colors, normals=(self.normals * (y * z, x * z, x * y)) @ turn, uvs=self.uvs)

    def _for_each_corner(self, what: str, values: ArrayLike, count: int) -> NDArray[np.float32]:
        shape = (len(self.triangles), 3, count)
        numbers = checked_array(what, values, np.float32)
        try:
            return np.broadcast_to(numbers.copy(), shape)
        except ValueError:
            raise InputError(f"{what} of shape {numbers.shape} do not fit {shape}.") from None


def vertices_of(mesh: Mesh) -> NDArray[np.float32]:
    """Position, normal, colour and uv of each corner. From now on the mesh refuses to change."""
    _drawn.add(mesh)
    return np.concatenate([mesh.triangles, mesh.normals, mesh.colors, mesh.uvs], axis=2)


def bounds_of(mesh: Mesh) -> tuple[glm.vec3, glm.vec3]:
    """The least and the greatest corner of the box around it."""
    if mesh not in _bounds:
        axes = [mesh.triangles[..., axis] for axis in range(3)]
        _bounds[mesh] = glm.vec3(*(each.min() for each in axes)), glm.vec3(*(each.max() for each in axes))
    return _bounds[mesh]


def mesh_of(part: Part, is_reversed: bool) -> Mesh:
    """A part of a file. Reversing winds its triangles the other way, and keeps its normals."""
    normals = np.broadcast_to(_faces(part.triangles), part.triangles.shape) if part.normals is None else part.normals
    triangles, colors, normals, uvs = (
        each[:, ::-1] if is_reversed and each.ndim == 3 else each
        for each in (part.triangles, part.colors, normals, _box_uvs(part.triangles) if part.uvs is None else part.uvs)
    )
    return Mesh(triangles, colors, normals=normals, uvs=uvs)


def _in_world(part: Part, matrix: NDArray[np.float64]) -> Mesh:
    """With its material's colour painted on."""
    x, y, z = axes = matrix[:3, :3].T
    is_mirrored = is_mirror(matrix)
    mesh, cofactors = mesh_of(part, is_mirrored), np.cross([y, z, x], [z, x, y])
    normals = mesh.normals @ (cofactors / (np.abs(cofactors).max() or 1)) * (-1 if is_mirrored else 1)
    colors = mesh.colors * part.material.color[:3]
    return Mesh(mesh.triangles @ axes + matrix[:3, 3], colors, normals=normals, uvs=mesh.uvs)


def _checked_sides(sides: int) -> int:
    if checked_number("A mesh's sides", sides) < 2 or sides % 1:
        raise InputError(f"A mesh's sides is a whole number from 2 up, not {sides!r}.")
    return int(sides)


def _three(what: str, values: ArrayLike, or_one: bool = True) -> NDArray[np.float64]:
    numbers = checked_array(f"A mesh's {what}", values, np.float64)
    if numbers.shape != (3,) and not (or_one and numbers.size == 1):
        raise InputError(f"A mesh's {what} is three numbers, not {values!r:.80}.")
    return np.broadcast_to(numbers.ravel(), 3)


def _offsets(position: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.float64]:
    numbers = checked_array("A mesh's position", position, np.float64)
    try:
        return np.broadcast_to(numbers, shape)
    except ValueError:
        raise InputError(f"A mesh's position is three numbers, not {position!r:.80}.") from None


def _unit(vectors: ArrayLike) -> NDArray[np.float32]:
    values = np.atleast_1d(checked_array("Normals", vectors, np.float32))
    return np.asarray(values / np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-20), np.float32)


def _faces(triangles: NDArray[np.float32]) -> NDArray[np.float32]:
    """The normal of each triangle, as (count, 1, xyz)."""
    first, second, third = triangles.transpose(1, 0, 2)
    return _unit(np.cross(second - first, third - first))[:, None]


def _box_uvs(triangles: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each triangle as seen from the side of a cube that it faces most."""
    normals = _faces(triangles)
    axis, side = np.abs(normals).argmax(axis=2), np.sign(normals)
    x, y, z = triangles.transpose(2, 0, 1)
    across, up = np.choose(axis, [-z * side[..., 0], x, x * side[..., 2]]), np.choose(axis, [y, -z * side[..., 1], y])
    return np.asarray(np.stack([across, up], axis=2) + 0.5, np.float32)

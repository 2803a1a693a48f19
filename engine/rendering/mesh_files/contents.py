"""What a mesh file holds, whatever its format."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from framefit.inference import InputError

Floats = NDArray[np.float32]

_MOST_TRIANGLES = 16_000_000  # Their vertices then fit in 2 GiB.
MOST_NODES = 100_000


@dataclass(frozen=True)
class Picture:
    """A picture that has been opened but not yet decoded, and how it is sampled."""

    image: Image.Image = field(compare=False)
    name: str
    repeats: tuple[bool, bool] = (True, True)
    is_smooth: bool = True


@dataclass
class Material:
    color: tuple[float, ...] = (1, 1, 1, 1)  # In sRGB, with alpha.
    picture: Picture | None = None
    alpha_mode: str = "opaque"
    alpha_cutoff: float = 0.5
    double_sided: bool = False
    lit: bool = True
    gloss: float = 0.0


@dataclass(eq=False)
class Part:
    """Triangles of one material. The arrays are as `Mesh` takes them."""

    triangles: Floats
    colors: Floats
    normals: Floats | None
    uvs: Floats | None
    material: Material


@dataclass
class Node:
    name: str
    parts: list[Part]
    parent: int | None = None  # The index of an earlier node.
    matrix: NDArray[np.float64] = field(default_factory=lambda: np.eye(4))  # To its parent's space, for columns.


@dataclass
class Contents:
    nodes: list[Node] = field(default_factory=list)
    left_out: set[str] = field(default_factory=set)  # The features of the file that are not supported.

    def world_matrices(self) -> list[NDArray[np.float64]]:
        matrices: list[NDArray[np.float64]] = []
        for node in self.nodes:
            matrices.append(node.matrix if node.parent is None else matrices[node.parent] @ node.matrix)
        return matrices


def part_of(
    faces: NDArray[np.integer],
    material: Material,
    positions: ArrayLike,
    colors: ArrayLike | None,
    normals: ArrayLike | None,
    uvs: ArrayLike | None,
    left_out: set[str],
) -> Part:
    """From values at vertices, and three indices of them for each triangle."""

    def at_corners(what: str, values: ArrayLike, width: int) -> Floats:
        rows = np.asarray(values, np.float32)
        if rows.ndim != 2 or rows.shape[1] < width or not 0 <= faces.min() <= faces.max() < len(rows):
            raise ValueError(f"its triangles name {what} that are not there")
        if not np.isfinite(corners := rows[:, :width][faces]).all():
            raise ValueError(f"some of its {what} are not finite numbers")
        return np.asarray(corners)

    if uvs is None and material.picture is not None:
        left_out.add("textures on meshes with no texture coordinates")
        uvs = np.zeros((len(np.asarray(positions)), 2))
    return Part(
        at_corners("vertices", positions, 3),
        np.ones(3, np.float32) if colors is None else at_corners("colours", colors, 3),
        None if normals is None else at_corners("normals", normals, 3),
        None if uvs is None else at_corners("texture coordinates", uvs, 2),
        material,
    )


def is_mirror(matrix: NDArray[np.float64]) -> bool:
    """One that flattens is not, whichever side of zero rounding has left its determinant."""
    return bool(np.linalg.det(matrix[:3, :3]) < -1e-9 * np.linalg.norm(matrix[:3, :3], axis=0).prod())


def check_triangles(count: int) -> None:
    if count > _MOST_TRIANGLES:
        raise InputError(f"A mesh has at most {_MOST_TRIANGLES:,} triangles, and this one would have {count:,}.")

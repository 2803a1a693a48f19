"""Finding the nearest triangle under a point of a camera's view, on the CPU."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pyglm import glm

from framefit.engine.core.checks import truth_of
from framefit.engine.core.scene import SceneObject
from framefit.engine.rendering.instances import column_values, instance_matrix, latest_rows
from framefit.engine.rendering.mesh import Mesh, bounds_of
from framefit.engine.rendering.mesh_renderers import InstanceRenderer, MeshRenderer

Matrix = NDArray[np.float64]  # It is for rows of (x, y, z, 1).


@dataclass(frozen=True)
class Hit:
    """What `Camera.pick` has found."""

    scene_object: SceneObject
    """The object that was hit. In a loaded file, this is the part and not the whole."""
    renderer: MeshRenderer
    """The component that shows the mesh that was hit."""
    point: glm.vec3
    """The place that was hit, in the world."""
    normal: glm.vec3
    """The direction that the triangle faces in the world, on the side that is seen."""
    depth: float
    """How far in front of the camera the point is."""
    instance: int | None
    """The number of the row, if an `InstanceRenderer` was hit. Otherwise it is None."""


@np.errstate(all="ignore")  # Rows and triangles that are not finite are not drawn, and never hit.
def nearest_hit(
    renderers: Iterable[MeshRenderer], view: glm.mat4, projection: glm.mat4, place: tuple[float, float]
) -> Hit | None:
    """`place` is from -1 to 1, as in clip space."""
    # This shear moves the place to the middle of the view, so that the ray is where clip space has x = y = 0.
    shear = glm.translate(glm.vec3(-place[0], -place[1], 0))
    along_ray, nearest = shear @ projection @ view, None
    # The ray lies in two planes, and runs along the cross product of their normals.
    ahead = glm.cross(glm.vec3(glm.row(along_ray, 1)), glm.vec3(glm.row(along_ray, 0)))
    ahead *= glm.sign(glm.determinant(view))
    for shown in renderers:
        if not (isinstance(mesh := shown.mesh, Mesh) and truth_of("A MeshRenderer's pickable", shown.pickable)):
            continue
        to_world = shown.transform.matrix
        for instance, matrix in _candidates(shown, mesh, along_ray @ to_world):
            to_clip = matrix @ (along_ray @ to_world).to_list()
            if (found := _crossing(mesh, to_clip, bool(shown.double_sided))) is None:
                continue
            index, weights = found
            placing = matrix @ to_world.to_list()
            corners = mesh.triangles[index] @ placing[:3, :3] + placing[3, :3]
            point = glm.vec3(*(weights @ corners))
            depth = -(view * glm.vec4(point, 1))[2]
            if nearest is None or depth < nearest.depth:
                normal = glm.vec3(glm.normalize(glm.dvec3(*np.cross(*(corners[1:] - corners[0])))))
                normal = -normal if glm.dot(normal, ahead) > 0 else normal
                nearest = Hit(shown.scene_object, shown, point, normal, depth, instance)
    return nearest


def _candidates(shown: MeshRenderer, mesh: Mesh, to_clip: glm.mat4) -> Iterator[tuple[int | None, Matrix]]:
    """The copies of the mesh whose bounds the ray may cross, each with its matrix to the object's space."""
    low, high = bounds_of(mesh)
    planes = glm.row(to_clip, 0), glm.row(to_clip, 1)  # The ray is where these two meet.
    if not isinstance(shown, InstanceRenderer):
        middle, half = glm.vec4((low + high) / 2, 1), (high - low) * 0.501
        if all(abs(glm.dot(plane, middle)) <= glm.dot(glm.abs(glm.vec3(plane)), half) for plane in planes):
            yield None, np.eye(4)
    elif (latest := latest_rows(shown)) is not None:
        rows, columns = latest
        values, sides = column_values(rows, columns, "x", "y", "z", "scale"), np.array([*map(tuple, planes)]).T
        reach = 1.001 * glm.length(glm.max(glm.abs(low), glm.abs(high))) * np.linalg.norm(sides[:3], axis=0)
        is_near = (np.abs(values[:, :3] @ sides[:3] + sides[3]) <= np.abs(values[:, 3:]) * reach).all(axis=1)
        for index in np.flatnonzero(is_near).tolist():
            yield index, instance_matrix(rows[index], columns)


def _crossing(mesh: Mesh, to_clip: Matrix, both_sides: bool) -> tuple[int, NDArray[np.float64]] | None:
    """The nearest triangle that the ray crosses between the near and far planes, and the weights of its corners."""
    # Few triangles have corners on both sides of the ray, and this finds them in one cheap pass.
    plane = to_clip[:, 0].astype(np.float32)
    first, second, third = (mesh.triangles.reshape(-1, 3) @ plane[:3]).reshape(-1, 3).T
    least, most = np.minimum(np.minimum(first, second), third), np.maximum(np.maximum(first, second), third)
    rounding = 1e-5 * (most - least + abs(plane[3]))
    indices = np.flatnonzero((least - rounding <= -plane[3]) & (most + rounding >= -plane[3]))
    x, y, z, w = np.moveaxis(mesh.triangles[indices] @ to_clip[:3] + to_clip[3], -1, 0)
    weights = np.cross(x, y)
    areas = weights.sum(axis=1)
    weights /= areas[:, None]
    depths = (weights * z).sum(axis=1), (weights * w).sum(axis=1)
    is_hit = (weights >= -1e-9).all(axis=1) & (np.abs(depths[0]) <= depths[1]) & (both_sides | (areas > 0))
    if not is_hit.any():
        return None
    best = np.where(is_hit, depths[0] / depths[1], np.inf).argmin()
    return int(indices[best]), weights[best]

"""Telling another part of the engine what a camera has drawn into a texture, so that it can draw the same again."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import moderngl
from pyglm import glm

from framefit.engine.rendering.components import Camera
from framefit.engine.rendering.mesh import Mesh
from framefit.engine.rendering.mesh_renderers import MeshRenderer
from framefit.engine.rendering.textures import is_texture_like


class DrawnMesh(NamedTuple):
    """A blended mesh counts only where it hides at least half of what is behind it."""

    renderer: MeshRenderer
    mesh: Mesh
    vertices: moderngl.Buffer
    to_clip: glm.mat4
    double_sided: bool
    texture: moderngl.Texture | None  # The mesh has holes where the alpha of this is under the `cutoff`.
    cutoff: float
    rows: moderngl.Buffer | None
    instances: int
    columns: tuple[str, ...]


class Witness(Protocol):
    def witness(self, camera: Camera, meshes: Sequence[DrawnMesh] | None) -> None:
        """No `meshes` means that there is more in the picture than meshes."""


def shows_only_meshes(camera: Camera) -> bool:
    is_plain = camera.background is not None and not is_texture_like(camera.background)
    return is_plain and tuple(camera.viewport) == (0, 0, 1, 1)

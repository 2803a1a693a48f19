"""The components that show a mesh."""

from typing import Literal

from framefit.engine.core.component import Component
from framefit.engine.rendering.color import Color
from framefit.engine.rendering.mesh import Mesh
from framefit.engine.rendering.textures import TextureLike
from framefit.inference import Tensor

AlphaMode = Literal["mask", "blend", "opaque"]


class MeshRenderer(Component):
    """Shows a mesh at its object's place."""

    mesh: Mesh | None = None
    color: Color = "white"  # Multiplies the mesh's colours, as the texture does.
    texture: TextureLike | None = None
    lit: bool = True
    gloss: float = 0.0  # The strength of highlights.
    layer: str = "default"
    alpha_mode: AlphaMode = "mask"  # A mask cuts out where the texture's alpha is under `alpha_cutoff`.
    alpha_cutoff: float = 0.5
    double_sided: bool = False  # Whether the backs of triangles show too.
    occluder: bool = False  # It is not seen, and hides the meshes behind it, as a real thing in the background would.
    pickable: bool = True  # Whether `Camera.pick` can find it.


class InstanceRenderer(MeshRenderer):
    """Shows its mesh once for each row of a float32 tensor. A GPU tensor is drawn from where it lies.

    `columns` names what a row holds: the place `x y z`, the heading `dx dy dz` that the mesh's -Z turns to, `scale`,
    the colour `r g b`, and `_` for anything else.
    """

    tensor: Tensor | None = None
    columns: str = "x y z"
    pickable: bool = False  # Picking needs the rows on the CPU, so True reads them back in every frame.

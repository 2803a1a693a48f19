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
    """The shape to show. With None it shows nothing."""
    color: Color = "white"
    """A colour that multiplies the mesh's own."""
    texture: TextureLike | None = None
    """A picture that multiplies the mesh's colours. It is a texture, or anything that has one."""
    lit: bool = True
    """Whether lights shade it. If not, it shows its plain colours."""
    gloss: float = 0.0
    """The strength of its highlights. With 1, a highlight adds the whole of a light's colour."""
    layer: str = "default"
    """The name of its layer. A camera can be given the `layers` that it draws."""
    alpha_mode: AlphaMode = "mask"
    """What alpha does.

    "mask" cuts the mesh out where its texture's alpha is under `alpha_cutoff`. "blend" lets what is behind show
    through, and "opaque" ignores alpha.
    """
    alpha_cutoff: float = 0.5
    """The alpha under which a "mask" cuts the mesh out."""
    double_sided: bool = False
    """Whether the backs of its triangles show too."""
    occluder: bool = False
    """Whether it is unseen and yet hides the meshes behind it, as a real thing in the background would."""
    pickable: bool = True
    """Whether `Camera.pick` can find it."""


class InstanceRenderer(MeshRenderer):
    """Shows its mesh once for each row of a tensor, in one draw call."""

    tensor: Tensor | None = None
    """The rows, as float32. A tensor on the GPU is drawn from where it lies."""
    columns: str = "x y z"
    """The names of what a row holds, in order, with spaces between them.

    `x y z` is the place, `dx dy dz` is the heading that the mesh's -Z turns to, `scale` is the size, and `r g b` is the
    colour. Write `_` for any other column.
    """
    pickable: bool = False
    """Whether `Camera.pick` can find the instances. If so, the rows are read back in every frame."""

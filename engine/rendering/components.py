"""The components that make a 3-D picture."""

from framefit.engine.component import Component
from framefit.engine.rendering.color import Color
from framefit.engine.rendering.mesh import Mesh
from framefit.engine.rendering.target import RenderTarget


class Camera(Component):
    """Draws the scene's meshes into its target, or with no target to the screen. Lower `render_order` draws first."""

    field_of_view: float = 50.0  # Vertical, in degrees.
    near: float = 0.1
    far: float = 500.0
    background: Color = "black"
    target: RenderTarget | None = None
    render_order: int = 0


class Light(Component):
    """Parallel light, shining the way that its object faces. With no light, meshes show their own colours."""

    color: Color = "white"
    ambient: Color = (0.25, 0.25, 0.25)


class MeshRenderer(Component):
    """Shows a mesh at its object's place."""

    mesh: Mesh | None = None
    color: Color = "white"  # Multiplies the mesh's colours.
    lit: bool = True
    gloss: float = 0.0  # The strength of highlights.

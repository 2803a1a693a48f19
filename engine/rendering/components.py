"""The components that make a 3-D picture."""

import math
from collections.abc import Sequence

import moderngl
import numpy as np
from numpy.typing import ArrayLike, NDArray
from pyglm import glm

from framefit.engine.core.checks import checked_array, checked_number
from framefit.engine.core.component import Component
from framefit.engine.rendering.color import Color
from framefit.engine.rendering.mesh import Mesh
from framefit.engine.rendering.target import RenderTarget
from framefit.engine.rendering.textures import TextureLike
from framefit.inference import InputError, StateError, Tensor
from framefit.inference.embedding import is_released


class Camera(Component):
    """Draws the scene's meshes into its target, or with no target to the screen. Lower `render_order` draws first."""

    field_of_view: float = 50.0  # Vertical, in degrees.
    orthographic_size: float | None = None  # Half the height of a view with no perspective.
    near: float = 0.1
    far: float = 500.0
    background: Color | None = "black"  # None draws over what earlier cameras drew.
    target: RenderTarget | None = None
    viewport: tuple[float, float, float, float] = (0, 0, 1, 1)  # Left, top, width and height, in fractions.
    layers: Sequence[str] | None = None  # None sees them all.
    render_order: int = 0

    @property
    def texture(self) -> moderngl.Texture:
        if (target := _checked_target(self)) is None:
            raise StateError("A camera that draws to the screen has no texture. Give it a target.")
        return target.texture

    @property
    def view_projection(self) -> glm.mat4:
        """From the world to GL's clip space, for shaders of your own."""
        width, height = camera_area(self)[2:]
        aspect, half = max(width, 1) / max(height, 1), self.orthographic_size
        for name in ("near", "far", "field_of_view" if half is None else "orthographic_size"):
            if not isinstance(value := getattr(self, name), float | int):
                checked_number(f"A camera's {name}", value)
        if half is None and 0 < self.field_of_view < 180 and 0 < self.near < self.far < math.inf:
            projection = glm.perspective(glm.radians(self.field_of_view), aspect, self.near, self.far)
        elif half is not None and 0 < half < math.inf and -math.inf < self.near < self.far < math.inf:
            projection = glm.ortho(-half * aspect, half * aspect, -half, half, self.near, self.far)
        else:
            raise InputError(
                "A camera needs 0 < near < far, and a field_of_view from 0 to 180 or an orthographic_size above 0. "
                f"This one has {self.near}, {self.far}, {self.field_of_view} and {half}."
            )
        return glm.mat4(projection @ glm.inverse(self.transform.matrix))

    def world_to_screen(self, points: ArrayLike) -> NDArray[np.float64]:
        """From (..., xyz) to (..., xy), in pixels from the top left of what it draws to. Behind the camera is NaN."""
        matrix = np.array(self.view_projection.to_list())
        places = checked_array("The points of world_to_screen", points, np.float64)
        if places.shape[-1:] != (3,):
            raise InputError(f"The points of world_to_screen have the shape (..., 3), not {places.shape}.")
        clip = places @ matrix[:3] + matrix[3]
        left, top, width, height = camera_area(self)
        flat = clip[..., :2] / np.where(clip[..., 3:] > 0, clip[..., 3:], np.nan)
        return np.asarray((flat * (0.5, -0.5) + 0.5) * (width, height) + (left, top))


def _checked_target(camera: Camera) -> RenderTarget | None:
    if not isinstance(camera.target, RenderTarget | None):
        raise InputError(f"A camera's target is a RenderTarget((width, height)) or None, not {camera.target!r}.")
    if camera.target is not None and is_released(camera.target.texture):
        raise StateError("This camera's target has been disposed.")
    return camera.target


def camera_area(camera: Camera) -> tuple[int, int, int, int]:
    """`viewport` in pixels."""
    try:
        is_valid = len(camera.viewport) == 4 and all(0 <= part <= 1 for part in camera.viewport)
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise InputError(f"A viewport is (left, top, width, height), each from 0 to 1, not {camera.viewport}.")
    left, top, width, height = camera.viewport
    across, down = (_checked_target(camera) or camera.app).size
    x, y = round(left * across), round(top * down)
    return x, y, round((left + width) * across) - x, round((top + height) * down) - y


class Light(Component):
    """Parallel light, shining the way that its object faces. With no light, meshes show their own colours."""

    color: Color = "white"
    ambient: Color = (0.25, 0.25, 0.25)


class MeshRenderer(Component):
    """Shows a mesh at its object's place."""

    mesh: Mesh | None = None
    color: Color = "white"  # Multiplies the mesh's colours, as the texture does.
    texture: TextureLike | None = None
    lit: bool = True
    gloss: float = 0.0  # The strength of highlights.
    layer: str = "default"


class InstanceRenderer(MeshRenderer):
    """Shows its mesh once for each row of a float32 tensor. A GPU tensor is drawn from where it lies.

    `columns` names what a row holds: the place `x y z`, the heading `dx dy dz` that the mesh's -Z turns to, `scale`,
    the colour `r g b`, and `_` for anything else.
    """

    tensor: Tensor | None = None
    columns: str = "x y z"

"""Cameras and lights."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import moderngl
import numpy as np
from numpy.typing import ArrayLike, NDArray
from pyglm import glm

from framefit.engine.core.checks import checked_array, checked_number
from framefit.engine.core.component import Component
from framefit.engine.core.lifecycle import Lifecycle, state_of
from framefit.engine.rendering.color import Color
from framefit.engine.rendering.draw import POINT, Fit, checked_numbers, fitted
from framefit.engine.rendering.mesh_renderers import MeshRenderer
from framefit.engine.rendering.picking import Hit, nearest_hit
from framefit.engine.rendering.target import RenderTarget
from framefit.engine.rendering.textures import TextureLike, current_texture, is_texture_like
from framefit.inference import InputError, StateError
from framefit.inference.embedding import is_released


class Camera(Component):
    """Draws the scene's meshes as they are seen from its object, which looks along its own -Z."""

    field_of_view: float = 50.0
    """The angle from the bottom of the view to its top, in degrees."""
    orthographic_size: float | None = None
    """Half the height of the view, in the world's units. Setting it takes the perspective away."""
    near: float = 0.1
    """Anything nearer than this is not drawn."""
    far: float = 500.0
    """Anything farther than this is not drawn."""
    background: Color | TextureLike | None = "black"
    """The colour, picture or video behind the meshes. With None it draws over what earlier cameras drew."""
    background_fit: Fit = "cover"
    """How a picture of another shape fills the view.

    "cover" cuts off its edges, "contain" shows all of it between black bars, and "stretch" changes its shape.
    """
    target: RenderTarget | None = None
    """What it draws into. None means the screen."""
    viewport: tuple[float, float, float, float] = (0, 0, 1, 1)
    """The part of the target or the screen that it fills, as (left, top, width, height) in fractions."""
    layers: Sequence[str] | None = None
    """The names of the layers whose meshes it draws. None means all of them."""
    render_order: int = 0
    """Cameras with a lower number draw first."""

    @property
    def texture(self) -> moderngl.Texture:
        """The texture of its `target`. A camera with no target raises an error here."""
        if (target := _checked_target(self)) is None:
            raise StateError("A camera that draws to the screen has no texture. Give it a target.")
        return target.texture

    @property
    def view_projection(self) -> glm.mat4:
        """The matrix that takes points from the world to OpenGL's clip space, for shaders of your own."""
        return glm.mat4(_projection(self) @ glm.inverse(self.transform.matrix))

    def world_to_screen(self, points: ArrayLike) -> NDArray[np.float64]:
        """Convert points of the world to (x, y) in pixels, from the top left of what it draws into.

        It takes one point or an array of them. A point behind the camera gives NaN.
        """
        matrix = np.array(self.view_projection.to_list())
        clip = _points("world_to_screen", points, 3) @ matrix[:3] + matrix[3]
        left, top, width, height = camera_area(self)
        flat = clip[..., :2] / np.where(clip[..., 3:] > 0, clip[..., 3:], np.nan)
        return np.asarray((flat * (0.5, -0.5) + 0.5) * (width, height) + (left, top))

    def screen_to_world(self, points: ArrayLike, depth: ArrayLike) -> NDArray[np.float64]:
        """Give the places in the world that are seen at some pixels, and lie `depth` in front of the camera.

        It takes one (x, y) or an array of them.
        """
        left, top, width, height = camera_area(self)
        flat = (_points("screen_to_world", points, 2) - (left, top)) / (max(width, 1), max(height, 1))
        depths = checked_array("The depth of screen_to_world", depth, np.float64)
        if depths.ndim and depths.shape != flat.shape[:-1]:
            raise InputError(f"screen_to_world takes one depth, or one for each point, not {depths.shape}.")
        depths, projection = np.broadcast_to(depths, flat.shape[:-1])[..., None], _projection(self)
        sideways = (flat - 0.5) * (2 / projection[0][0], -2 / projection[1][1])
        local = np.concatenate([sideways * (depths if self.orthographic_size is None else 1), -depths], axis=-1)
        matrix = np.array(self.transform.matrix.to_list())[:, :3]
        return np.asarray(local @ matrix[:3] + matrix[3])

    def pick(self, point: Sequence[float] | None = None) -> Hit | None:
        """Find the nearest mesh under the mouse, or under a point in pixels. It gives None if there is none.

        It never waits for the GPU.
        """
        x, y = checked_numbers("A point", self.input.mouse_position if point is None else point, POINT)
        left, top, width, height = camera_area(self)
        if not (left <= x < left + width and top <= y < top + height):
            return None
        place = (2 * (x - left) / width - 1, 1 - 2 * (y - top) / height)
        seen = seen_by(self, state_of(self).lifecycle)
        return nearest_hit(seen, glm.inverse(self.transform.matrix), _projection(self), place)

    @property
    def background_rect(self) -> tuple[int, int, int, int] | None:
        """Where the whole background picture lies, as (left, top, width, height) in pixels, or None without one."""
        if (picture := background_picture(self)) is None:
            return None
        left, top, across, down = area = camera_area(self)
        width, height = map(round, fitted(picture.size, area, self.background_fit)[2:])
        return left + (across - width) // 2, top + (down - height) // 2, width, height

    def background_to_screen(self, points: ArrayLike) -> NDArray[np.float64]:
        """Convert points from fractions of the background picture, counted from its top left, to pixels."""
        if (rect := self.background_rect) is None:
            raise StateError("This camera has no background picture yet.")
        return np.asarray(_points("background_to_screen", points, 2) * rect[2:] + rect[:2])


def background_picture(camera: Camera) -> moderngl.Texture | None:
    """None for a colour, and until the picture's first frame."""
    background: Any = camera.background
    return current_texture(background) if is_texture_like(background) else None


def _points(method: str, points: ArrayLike, length: int) -> NDArray[np.float64]:
    places = checked_array(f"The points of {method}", points, np.float64)
    if places.shape[-1:] != (length,):
        raise InputError(f"The points of {method} have the shape (..., {length}), not {places.shape}.")
    return places


def _projection(camera: Camera) -> glm.mat4:
    width, height = camera_area(camera)[2:]
    aspect, half = max(width, 1) / max(height, 1), camera.orthographic_size
    for name in ("near", "far", "field_of_view" if half is None else "orthographic_size"):
        if not isinstance(value := getattr(camera, name), float | int):
            checked_number(f"A camera's {name}", value)
    if half is None and 0 < camera.field_of_view < 180 and 0 < camera.near < camera.far < math.inf:
        return glm.perspective(glm.radians(camera.field_of_view), aspect, camera.near, camera.far)
    if half is not None and 0 < half < math.inf and -math.inf < camera.near < camera.far < math.inf:
        return glm.ortho(-half * aspect, half * aspect, -half, half, camera.near, camera.far)
    raise InputError(
        "A camera needs 0 < near < far, and a field_of_view from 0 to 180 or an orthographic_size above 0. "
        f"This one has {camera.near}, {camera.far}, {camera.field_of_view} and {half}."
    )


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
    """Parallel light, which shines the way that its object faces. With no light, meshes show their own colours."""

    color: Color = "white"
    """The colour of the light that falls on what faces it."""
    ambient: Color = (0.25, 0.25, 0.25)
    """The colour of the light that falls on everything, from all sides."""


def seen_by(camera: Camera, lifecycle: Lifecycle) -> list[MeshRenderer]:
    """The running renderers that have a mesh, on the camera's layers."""
    layers = None if camera.layers is None else _layers(camera.layers)
    return [
        shown
        for shown in lifecycle.of_kind(MeshRenderer)
        if shown.is_active and shown.mesh is not None and (layers is None or shown.layer in layers)
    ]


def _layers(given: object) -> tuple[object, ...]:
    if not isinstance(given, Collection):
        raise InputError(f"A camera's layers are a list of names, or None for all, not {given!r}.")
    return (given,) if isinstance(given, str) else tuple(given)

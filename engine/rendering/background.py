"""What a camera's view starts as: a colour, a picture, or what was there."""

from typing import Any

import moderngl

from framefit.engine.rendering.color import rgba
from framefit.engine.rendering.components import Camera, background_picture, camera_area
from framefit.engine.rendering.draw import Draw, set_target
from framefit.engine.rendering.textures import is_texture_like
from framefit.inference import InputError

_BLACK = (0, 0, 0, 1)


def draw_background(camera: Camera, framebuffer: moderngl.Framebuffer, draw: Draw) -> None:
    """Also clear the depth. The framebuffer is bound, with the camera's area as its viewport and scissor."""
    background: Any = camera.background
    if not is_texture_like(background):
        return _clear(framebuffer, None if background is None else rgba(background))
    picture, rect = background_picture(camera), camera.background_rect
    if picture is None or rect is None:
        return _clear(framebuffer, _BLACK)
    if picture in (framebuffer.color_attachments or ()):
        raise InputError("A camera's background cannot be its own target.")
    viewport, area = framebuffer.viewport, camera_area(camera)
    _clear(framebuffer, _BLACK if rect[2] < area[2] or rect[3] < area[3] else None)
    size = (camera.target or camera.app).size
    framebuffer.viewport = (0, 0, *size)  # The scissor still keeps the picture inside the camera's area.
    set_target(draw, size)
    try:
        draw.image(picture, rect)
    finally:
        set_target(draw, None)
        framebuffer.viewport = viewport


def _clear(framebuffer: moderngl.Framebuffer, color: tuple[float, ...] | None) -> None:
    """Clear the viewport's depth, and with a colour its pixels too."""
    if color is not None:
        return framebuffer.clear(*color[:4], viewport=framebuffer.viewport)  # type: ignore[misc, arg-type]
    framebuffer.color_mask = (False,) * 4
    framebuffer.clear(viewport=framebuffer.viewport)
    framebuffer.color_mask = (True,) * 4
    framebuffer.use()  # Setting the mask does not reach GL.

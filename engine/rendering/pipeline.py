"""Drawing one frame: the cameras in order, the post effects, and what scripts draw over them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from framefit.engine.ml.timing import FrameTiming
from framefit.engine.rendering.components import Camera
from framefit.engine.rendering.renderer import Renderer
from framefit.engine.rendering.target import RenderTarget

if TYPE_CHECKING:
    from framefit.engine.app import App


class Pipeline:
    def __init__(self, app: App) -> None:
        self._app, self._window = app, app._window
        self._renderer = app._gpu.service(Renderer)
        self._effect_targets: list[RenderTarget] = []

    def render(self, draw_on_top: Callable[[], None]) -> None:
        """`draw_on_top` comes last, with the window's framebuffer bound and `app.draw` ready."""
        try:
            self._render(draw_on_top)
        finally:
            self._app.draw._end()

    def capture(self) -> NDArray[np.uint8]:
        """Wait for the frame just drawn, and return it as (height, width, RGB) with the top row first."""
        width, height = self._window.size
        pixels = self._window.framebuffer.read((0, 0, width, height))
        self._app.context.clear_errors()  # moderngl reads a window rightly, but asks for an attachment that it lacks.
        return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)[::-1].copy()

    def close(self) -> None:
        self._effect_targets.clear()

    def _render(self, draw_on_top: Callable[[], None]) -> None:
        scene, draw, ml, screen = self._app.scene, self._app.draw, self._app._ml, self._window.framebuffer
        effects = list(scene._with_hook("on_render_image"))
        targets = self._targets_for(len(effects))
        stages = [target.framebuffer for target in targets] + [screen]
        screen.viewport = screen.scissor = (0, 0, *self._window.size)

        cameras = [camera for camera in scene.find_components(Camera) if camera.is_active]
        if all(camera.target for camera in cameras):  # A camera clears what it draws to.
            stages[0].clear(0, 0, 0, 1)
        for camera in sorted(cameras, key=lambda camera: camera.render_order):
            ml.reach(FrameTiming.ON_RENDER, before_order=camera.render_order)
            self._renderer.draw(scene, camera, camera.target.framebuffer if camera.target else stages[0])
        ml.reach(FrameTiming.ON_RENDER)

        draw._begin(self._window.size)
        for effect, source, destination in zip(effects, targets, stages[1:], strict=True):
            destination.use()
            if not scene._invoke(effect, "on_render_image", source.texture, destination):
                destination.use()
                draw.image(source.texture)
            draw.flush()
        for component in scene._with_hook("on_render"):
            screen.use()
            scene._invoke(component, "on_render")
            draw.flush()
        screen.use()
        draw_on_top()
        draw.flush()

    def _targets_for(self, effects: int) -> list[RenderTarget]:
        """The source of each post effect. Two targets take turns."""
        size = self._window.size
        self._effect_targets = [target for target in self._effect_targets if target.size == size]
        while len(self._effect_targets) < min(effects, 2):
            self._effect_targets.append(RenderTarget(size))
        return [self._effect_targets[index % 2] for index in range(effects)]

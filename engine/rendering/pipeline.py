"""Drawing one frame: the cameras in order, the post effects, and what scripts draw over them."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import moderngl

from framefit.engine.ml.timing import FrameTiming
from framefit.engine.rendering.canvas import Canvas
from framefit.engine.rendering.capture import FrameReader, NextFrame, as_rgb
from framefit.engine.rendering.components import Camera, MeshRenderer
from framefit.engine.rendering.renderer import Renderer
from framefit.engine.rendering.screen import ScreenImage
from framefit.engine.rendering.target import RenderTarget
from framefit.engine.rendering.textures import Pixels
from framefit.inference import Readback

if TYPE_CHECKING:
    from framefit.engine.app import App

_log = logging.getLogger("framefit")

Ordered = TypeVar("Ordered", Camera, ScreenImage)


class Pipeline:
    def __init__(self, app: App) -> None:
        self._app, self._window = app, app._window
        self._renderer = app._gpu.service(Renderer)
        self._effect_targets: list[RenderTarget] = []
        self._reader = FrameReader(app._gpu)
        self._wanted: list[NextFrame] = []
        self._has_warned = False

    def render(self, draw_on_top: Callable[[], None]) -> None:
        """`draw_on_top` comes last, with the window's framebuffer bound and `app.draw` ready."""
        try:
            self._render(draw_on_top)
        finally:
            self._app.draw._end()
        if self._wanted:
            download = self._reader.request(self._window.framebuffer, self._window.size)
            while self._wanted:
                self._wanted.pop().download = download

    def capture(self) -> Pixels:
        """Wait for the frame just drawn, and return it as (height, width, RGB) with the top row first."""
        return as_rgb(self._reader.request(self._window.framebuffer, self._window.size).result()).copy()

    def capture_async(self) -> Readback:
        """The next frame to be drawn, in the same form. It never waits."""
        self._wanted.append(wanted := NextFrame())
        return Readback(wanted, as_rgb)

    def close(self) -> None:
        self._effect_targets.clear()
        self._reader.free()
        while self._wanted:
            self._wanted.pop().is_abandoned = True

    def _render(self, draw_on_top: Callable[[], None]) -> None:
        scene, draw, screen = self._app.scene, self._app.draw, self._window.framebuffer
        effects = list(scene._with_hook("on_render_image"))
        targets = self._targets_for(len(effects))
        stages = [target.framebuffer for target in targets] + [screen]
        screen.viewport = screen.scissor = (0, 0, *self._window.size)

        for canvas in scene.find_components(Canvas):
            if canvas.is_active:
                scene._guard(canvas, "Canvas.flush", canvas.flush)
        self._draw_cameras(stages[0])

        draw._begin(self._window.size)
        for image in self._in_order(ScreenImage):
            stages[0].use()
            scene._guard(image, "ScreenImage.draw", image._show)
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

    def _draw_cameras(self, screen: moderngl.Framebuffer) -> None:
        scene, ml, cameras = self._app.scene, self._app._ml, self._in_order(Camera)
        if not (self._has_warned or scene._of_kind(Camera)) and scene._of_kind(MeshRenderer):
            self._has_warned = True
            _log.warning("This scene has meshes and no Camera, so they are not drawn.")
        if not any(camera._covers_screen for camera in cameras):
            screen.clear(0, 0, 0, 1)
        for camera in cameras:
            ml.reach(FrameTiming.ON_RENDER, before_order=camera.render_order)
            scene._guard(camera, "Camera.draw", self._renderer.draw, scene, camera, screen)
        ml.reach(FrameTiming.ON_RENDER)

    def _in_order(self, kind: type[Ordered]) -> list[Ordered]:
        active = (each for each in self._app.scene.find_components(kind) if each.is_active)
        return sorted(active, key=lambda each: each.render_order)

    def _targets_for(self, effects: int) -> list[RenderTarget]:
        """The source of each post effect. Two targets take turns."""
        size = self._window.size
        self._effect_targets = [target for target in self._effect_targets if target.size == size]
        while len(self._effect_targets) < min(effects, 2):
            self._effect_targets.append(RenderTarget(size))
        return [self._effect_targets[index % 2] for index in range(effects)]

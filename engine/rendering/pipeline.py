"""Drawing one frame: the cameras in order, the post effects, and what scripts draw over them."""

import logging
import math
from collections.abc import Callable
from typing import Protocol, TypeVar

import moderngl

from framefit.engine.core.component import checked_rank
from framefit.engine.core.lifecycle import ComponentState, Lifecycle, state_of
from framefit.engine.rendering.canvas import Canvas
from framefit.engine.rendering.capture import FrameReader, NextFrame, as_rgb
from framefit.engine.rendering.components import Camera
from framefit.engine.rendering.draw import Draw, set_target
from framefit.engine.rendering.mesh_renderers import MeshRenderer
from framefit.engine.rendering.prepass import Prepass
from framefit.engine.rendering.renderer import Renderer
from framefit.engine.rendering.screen import ScreenImage, draw_image
from framefit.engine.rendering.target import RenderTarget
from framefit.engine.rendering.textures import Pixels
from framefit.inference import Readback

_log = logging.getLogger("framefit")

Ordered = TypeVar("Ordered", Camera, Prepass, ScreenImage)


class Screen(Protocol):
    framebuffer: moderngl.Framebuffer
    size: tuple[int, int]


class Pipeline:
    def __init__(self, lifecycle: Lifecycle) -> None:
        self._lifecycle, gpu = lifecycle, lifecycle.loop.gpu
        self._draw, self._renderer, self._reader = gpu.service(Draw), gpu.service(Renderer), FrameReader(gpu)
        self._effect_targets: list[RenderTarget] = []
        self._wanted: list[NextFrame] = []
        self._has_warned = False

    def render(self, window: Screen, run_models: Callable[..., None], draw_on_top: Callable[[], None]) -> None:
        """`run_models` is called before each camera, with its order as `before_order`, and once after them all.

        `draw_on_top` comes last, with the window's framebuffer bound and `app.draw` ready.
        """
        screen, size = window.framebuffer, window.size
        effects = list(self._lifecycle.with_hook("on_render_image"))
        targets = self._targets_for(len(effects), size)
        stages = [target.framebuffer for target in targets] + [screen]
        screen.viewport = screen.scissor = (0, 0, *size)
        for canvas in self._lifecycle.of_kind(Canvas):
            if canvas.is_active:
                state_of(canvas).guard("Canvas.flush", canvas.flush)
        self._draw_cameras(stages[0], run_models)

        set_target(draw := self._draw, size)
        try:
            for image in self._in_order(ScreenImage):
                stages[0].use()
                state_of(image).guard("ScreenImage.draw", draw_image, image)
            for effect, source, destination in zip(effects, targets, stages[1:], strict=True):
                destination.use()
                if not effect.invoke("on_render_image", source.texture, destination):
                    destination.use()
                    draw.image(source.texture)
                draw.flush()
            for component in self._lifecycle.with_hook("on_render"):
                screen.use()
                component.invoke("on_render")
                draw.flush()
            screen.use()
            draw_on_top()
            draw.flush()
        finally:
            set_target(draw, None)
        if self._wanted:
            download = self._reader.request(screen, size)
            while self._wanted:
                self._wanted.pop().download = download

    def capture(self, window: Screen) -> Pixels:
        """Wait for the frame just drawn, and return it as (height, width, RGB) with the top row first."""
        return as_rgb(self._reader.request(window.framebuffer, window.size).result()).copy()

    def capture_async(self) -> Readback:
        """The next frame to be drawn, in the same form. It never waits."""
        self._wanted.append(wanted := NextFrame())
        return Readback(wanted, as_rgb)

    def close(self) -> None:
        self._effect_targets.clear()
        self._reader.free()
        self._draw.font = None  # Headless apps share one context, and so one Draw.
        while self._wanted:
            self._wanted.pop().is_abandoned = True

    def _draw_cameras(self, screen: moderngl.Framebuffer, run_models: Callable[..., None]) -> None:
        lifecycle, cameras = self._lifecycle, self._in_order(Camera)
        if not (self._has_warned or lifecycle.of_kind(Camera)) and lifecycle.of_kind(MeshRenderer):
            self._has_warned = True
            _log.warning("This scene has meshes and no Camera, so they are not drawn.")
        painters = lifecycle.with_hook("on_render")
        if not (any(map(_covers_screen, cameras)) or any(map(_paints_screen, painters))):
            screen.clear(0, 0, 0, 1)
        prepasses = self._in_order(Prepass)
        for camera in cameras:
            run_models(before_order=camera.render_order)
            _prepare(prepasses, camera.render_order)
            state_of(camera).guard("Camera.draw", self._renderer.draw, lifecycle, camera, screen)
        run_models()
        _prepare(prepasses, math.inf)

    def _in_order(self, kind: type[Ordered]) -> list[Ordered]:
        active = (each for each in self._lifecycle.of_kind(kind) if each.is_active and _has_order(each))
        return sorted(active, key=lambda each: each.render_order)

    def _targets_for(self, effects: int, size: tuple[int, int]) -> list[RenderTarget]:
        """The source of each post effect. Two targets take turns."""
        self._effect_targets = [target for target in self._effect_targets if target.size == size]
        while len(self._effect_targets) < min(effects, 2):
            self._effect_targets.append(RenderTarget(size))
        return [self._effect_targets[index % 2] for index in range(effects)]


def _prepare(waiting: list[Prepass], before_order: float) -> None:
    while waiting and waiting[0].render_order < before_order:
        if (state := state_of(each := waiting.pop(0))).is_live:
            state.guard(f"{type(each).__name__}.prepare", each.prepare)


def _has_order(component: Camera | Prepass | ScreenImage) -> bool:
    """A wrong one stops only its own component."""
    if isinstance(order := component.render_order, int):
        return True
    name = f"{type(component).__name__}.render_order"
    return state_of(component).guard(name, checked_rank, name, order)


def _paints_screen(state: ComponentState) -> bool:
    try:
        return getattr(state.component, "covers_screen", False) is True
    except Exception as error:
        state.fail(error)
        return False


def _covers_screen(camera: Camera) -> bool:
    is_whole = isinstance(camera.viewport, tuple) and camera.viewport == (0, 0, 1, 1)
    return camera.target is None and camera.background is not None and is_whole

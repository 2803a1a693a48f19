"""The style demo's picture: the island or a file or camera, live on the left and painted on the right."""

from collections.abc import Sequence

import moderngl
import numpy as np

from framefit.demos.hud import labels, unit
from framefit.engine import Camera, Component, RenderTarget, TextureSource


class SplitView(Component):
    camera: Camera
    source: TextureSource | None = None  # Shown in place of the camera's picture.
    painted: moderngl.Texture | None = None
    caption: str = ""
    divider: float = 0.36

    @property
    def covers_screen(self) -> bool:
        """The island fills the window, which then needs no clearing. A source may leave bars."""
        return self.source is None and self.live.size == self.app.size

    def awake(self) -> None:
        self.live = self.camera.target = RenderTarget(self.app.size)

    def update(self) -> None:
        if self.input.is_held("mouse_left") or self.input.was_pressed("mouse_left"):
            self.divider = self.input.mouse_position[0] / self.app.size[0]
        self.divider += 0.5 * self.time.delta * (self.input.is_held("right") - self.input.is_held("left"))
        self.divider = min(max(self.divider, 0), 1)
        if self.live.size != self.app.size:
            self.live = self.camera.target = RenderTarget(self.app.size)

    def show(self, source: TextureSource | None) -> None:
        """Change to a source that is ready, or with None to the camera."""
        if self.source is not None:
            self.source.destroy()
        self.source, self.camera.enabled = source, source is None

    def _draw_source(self) -> Sequence[float] | None:
        """Into the picture that the model reads, with bars where the shapes differ. Returns where it lies."""
        if self.source is None or not self.source.is_ready:
            return None
        screen = self.app.context.fbo
        self.live.framebuffer.use()
        self.live.framebuffer.clear(0.5, 0.5, 0.5, 1)
        place = self.app.draw.image(self.source, fit="contain", blend=True)
        screen.use()
        return place

    def on_render(self) -> None:
        draw, (width, height), step = self.app.draw, self.app.size, unit(self.app)
        left, top, across, down = self._draw_source() or (0, 0, width, height)
        x = round(self.divider * width)
        split = min(max(x, left), left + across)
        for texture, start, end in (
            (self.live.texture, left, split),
            (self.painted or self.live.texture, split, left + across),
        ):
            place = np.array([start, top, end - start, down]).round()
            draw.image(texture, place.tolist(), region=(place / (width, height, width, height)).tolist())

        thick = max(1, round(step))
        draw.rect((x - thick, 0, 2 * thick, height), "white")
        draw.rect((x - 7 * thick, height // 2 - 20 * thick, 14 * thick, 40 * thick), "white")
        draw.rects([(x + grip * thick, height // 2 - 11 * thick, 2 * thick, 22 * thick) for grip in (-3, 1)], "#56607a")
        labels(self.app, ["live"], x - 10 * step, height - 60 * step, align=1)
        labels(self.app, [self.caption], x + 10 * step, height - 60 * step)

"""A texture that pygame draws on."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import moderngl
import numpy as np

from framefit.engine.core.component import Component
from framefit.engine.core.lifecycle import state_of
from framefit.engine.rendering.textures import new_texture, upload

if TYPE_CHECKING:
    import pygame


class Canvas(Component):
    """Draw on `surface` with pygame, in any kind of window. It starts clear, and keeps what is drawn.

    `texture` takes the surface's pixels in every frame, after `late_update`.
    """

    size: tuple[int, int] | None = None  # None is the app's size. It is read once, when the canvas is added.

    def awake(self) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame

        if pygame.font:  # A build of pygame can lack it.
            pygame.font.init()
        self._texture = new_texture(state_of(self).loop.gpu, self.size or self.app.size, "A canvas")
        self.size = width, height = self._texture.size
        self._pixels = np.zeros((height, width, 4), np.uint8)
        self._surface = pygame.image.frombuffer(self._pixels.data, self.size, "RGBA")
        self.flush()

    @property
    def surface(self) -> pygame.Surface:
        state_of(self)  # It raises before the canvas is in a scene.
        return self._surface

    @property
    def texture(self) -> moderngl.Texture:
        state_of(self)
        return self._texture

    def flush(self) -> None:
        """Bring the texture up to date now, as for a `run_immediate` on what was drawn in this same `update`."""
        upload(self.texture, self._pixels)

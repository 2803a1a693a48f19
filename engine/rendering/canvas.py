"""A texture that pygame draws on."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import moderngl
import numpy as np

from framefit.engine.core.component import Component
from framefit.engine.core.lifecycle import state_of
from framefit.engine.rendering.textures import new_texture, upload
from framefit.inference import StateError

if TYPE_CHECKING:
    import pygame


class Canvas(Component):
    """A picture that you draw on with pygame, in any kind of window. Show it with a `ScreenImage`.

    It starts clear, and keeps what is drawn.
    """

    size: tuple[int, int] | None = None
    """Its (width, height) in pixels. None takes the app's size. It cannot change once the canvas is added."""

    def __setattr__(self, name: str, value: object) -> None:
        if name == "size" and "_surface" in vars(self) and not np.array_equal(value, self._texture.size):  # type: ignore[arg-type]
            raise StateError("A canvas's size cannot change once it is added. Destroy it, and add another.")
        super().__setattr__(name, value)

    def awake(self) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame

        if pygame.font:  # A build of pygame can lack it.
            pygame.font.init()
        size = self.app.size if self.size is None else self.size
        self._texture = new_texture(state_of(self).loop.gpu, size, "A canvas")
        self.size = width, height = self._texture.size
        self._pixels = np.zeros((height, width, 4), np.uint8)
        self._surface = pygame.image.frombuffer(self._pixels.data, self.size, "RGBA")
        self.flush()

    @property
    def surface(self) -> pygame.Surface:
        """The pygame surface to draw on."""
        state_of(self)  # It raises before the canvas is in a scene.
        return self._surface

    @property
    def texture(self) -> moderngl.Texture:
        """The texture that takes the surface's pixels in every frame, after `late_update`."""
        state_of(self)
        return self._texture

    def flush(self) -> None:
        """Bring the texture up to date now. Call it if a model must see what you drew earlier in this same `update`."""
        state_of(self).loop.check_open()
        upload(self.texture, self._pixels)

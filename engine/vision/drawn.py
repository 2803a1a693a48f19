"""Textures that a lens's components draw anew in every frame."""

from collections.abc import Mapping
from typing import Any

import moderngl

from framefit.engine.following.passes import Passes, Pool, Size, Surface
from framefit.engine.rendering.textures import TextureLike, current_texture, new_texture
from framefit.inference.embedding import Gpu


class DrawnTexture:
    def __init__(self, gpu: Gpu) -> None:
        self.is_ready = False
        self._gpu = gpu
        self._surface: Surface | None = None

    def sized(self, size: Size) -> Surface:
        """A texture of an earlier size lasts as long as someone shows it."""
        if self._surface is None or self._surface.size != size:
            self._surface, self.is_ready = Pool(self._gpu).around(new_texture(self._gpu, size, "A picture")), True
            self.blank()
        return self._surface

    def blank(self) -> None:
        if self.is_ready and self._surface is not None:
            self._surface.framebuffer.clear(0, 0, 0, 1, viewport=self._surface.size)
        self.is_ready = False


def draw_pass(gpu: Gpu, shader: str, form: Mapping[str, Any], target: Surface, **uniforms: Any) -> None:
    """`form` has the template's variables."""
    passes = gpu.service(Passes)
    passes.cover(passes.shader(f"vision/{shader}", **form), target, **uniforms).submit(0, 1)


def first_picture(source: TextureLike) -> moderngl.Texture | None:
    """As `current_texture`, but a source that is still decoding its first frame is waited for."""
    return current_texture(getattr(source, "texture", source))

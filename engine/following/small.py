"""Small pictures of a source, by which following tells what looks the same as it did."""

from typing import Any, NamedTuple

import moderngl

from framefit.engine.following.passes import Drawing, Passes, Pool, Size, Surface, pixel_size, scaled

_MOST_TAPS = 4


class Small(NamedTuple):
    """A texture as it looks at a smaller size. A shader works that out for only the pixels that it reads."""

    texture: moderngl.Texture
    size: Size
    taps: int  # Along each side of a small pixel. With 0 the texture is small already, and is read between its pixels.

    @classmethod
    def of(cls, texture: moderngl.Texture, side: int) -> "Small":
        """The longer side is at most `side`."""
        factor = min(1, side / max(texture.size))
        return cls(texture, scaled(texture.size, factor), min(max(1, round(0.5 / factor)), _MOST_TAPS))

    @classmethod
    def already(cls, picture: Surface) -> "Small":
        return cls(picture.texture, picture.size, 0)

    @property
    def uniforms(self) -> dict[str, Any]:
        """These are for `small.glsl`, which also takes `taps` as a setting."""
        return {"now": self.texture, "small_pixel": pixel_size(self.size)}

    def drawn(self, passes: Passes, pool: Pool, spread: float = 1) -> Drawing[Surface]:
        """Each pixel is the average of a square that is `spread` pixels wide."""
        picture = pool.take(self.size)
        wide = tuple(spread * each for each in pixel_size(self.size))
        yield passes.cover(passes.shader("shrink", taps=self.taps), picture, now=self.texture, small_pixel=wide)
        return picture

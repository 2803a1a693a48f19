"""2-D drawing over the frame: pictures, rectangles and text."""

from collections.abc import Sequence
from typing import Any, Literal

import moderngl
import numpy as np
from numpy.typing import ArrayLike, NDArray

from framefit import shaders
from framefit.engine.rendering.color import Color, rgba
from framefit.engine.rendering.glyphs import LARGEST_TEXT, AtlasFull, GlyphAtlas
from framefit.inference.errors import InputError, StateError
from framefit.inference.gpu.context import Gpu

Rect = Sequence[float]  # Left, top, width and height.

_BATCH = 2048
_OVER: Any = (moderngl.SRC_ALPHA, moderngl.ONE_MINUS_SRC_ALPHA, moderngl.ONE, moderngl.ONE_MINUS_SRC_ALPHA)
_ALIGNMENTS = {"left": 0.0, "center": 0.5, "right": 1.0}


class Draw:
    """`app.draw`, for use in `on_render` and `on_render_image`. Places are in pixels from the top left."""

    def __init__(self, gpu: Gpu) -> None:
        self._context, self._gl = gpu.context, gpu.gl
        self._spare_framebuffer = gpu.gl.generate("Framebuffers")
        self._program: Any = gpu.context.program(shaders.render("render/quad.vert"), shaders.render("render/quad.frag"))
        self._buffer = gpu.context.buffer(reserve=_BATCH * 12 * 4, dynamic=True)
        self._array = gpu.context.vertex_array(self._program, [(self._buffer, "4f 4f 4f/i", "rect", "region", "color")])
        self._atlas = GlyphAtlas(gpu.context)
        self._pending: list[NDArray[np.float32]] = []
        self._size: tuple[int, int] | None = None

    def image(
        self, texture: moderngl.Texture, rect: Rect | None = None, *, region: Rect = (0, 0, 1, 1), blend: bool = False
    ) -> None:
        """Show a texture, or the `region` of it given in fractions from its top left. No `rect` fills the target."""
        size = self._target_size()
        self.flush()
        left, top, width, height = region
        place = (0, 0, *size) if rect is None else rect
        if blend or not self._copy_pixels(texture, np.multiply(region, [*texture.size] * 2), place):
            self._submit(np.array([(*place, left, 1 - top, width, -height, 1, 1, 1, 1)], np.float32), texture, blend)

    def rect(self, rect: Rect, color: Color) -> None:
        self.rects([rect], color)

    def rects(self, rects: ArrayLike, color: Color) -> None:
        """Many rectangles of one colour, from an array of shape (count, 4)."""
        places = np.asarray(rects, np.float32).reshape(-1, 4)
        quads = self._queue(len(places), color)
        quads[:, :4], quads[:, 4:8] = places, GlyphAtlas.WHITE

    def text(
        self,
        text: str,
        position: Sequence[float],
        *,
        size: int = 14,
        color: Color = "white",
        align: Literal["left", "center", "right"] = "left",
    ) -> None:
        """One line of text, with its top at `position`."""
        if align not in _ALIGNMENTS:
            raise InputError(f"Text is aligned to one of {', '.join(_ALIGNMENTS)}, not {align!r}.")
        letters, width = self._line(text, size)
        quads = self._queue(len(letters), color)
        quads[:, :8] = letters
        quads[:, :2] += (round(position[0] - width * _ALIGNMENTS[align]), round(position[1]))

    def text_width(self, text: str, size: int = 14) -> float:
        return self._line(text, size)[1]

    def flush(self) -> None:
        """Draw the rectangles and text so far. Only needed before drawing over them with moderngl in the same hook."""
        if self._pending:
            quads = np.concatenate(self._pending)
            self._pending.clear()
            self._submit(quads, self._atlas.texture, blend=True)

    def _begin(self, size: tuple[int, int]) -> None:
        self._size = size
        self._program["target_size"].value = size

    def _end(self) -> None:
        self._pending.clear()
        self._size = None

    def _target_size(self) -> tuple[int, int]:
        if self._size is None:
            raise StateError("app.draw works only in on_render and on_render_image.")
        return self._size

    def _line(self, text: str, size: int) -> tuple[NDArray[np.float32], float]:
        if not 1 <= size <= LARGEST_TEXT:
            raise InputError(f"The size of text is from 1 to {LARGEST_TEXT} pixels, not {size}.")
        for _ in range(2):
            try:
                return self._atlas.line(text, size)
            except AtlasFull:
                self.flush()
                self._atlas.clear()
        raise InputError(f"This line has too many different letters to draw at {size} pixels. Split it.")

    def _copy_pixels(self, texture: moderngl.Texture, source: NDArray[np.float64], place: Rect) -> bool:
        """If pixels fall on pixels, copy them: a software renderer does that ten times faster than it draws."""
        both = np.array([source, place])
        (left, top, width, height), (x, y, *size) = both.round().astype(int).tolist()
        aligned = np.abs(both - both.round()).max() < 1e-3 and size == [width, height]
        inside = min(left, top, width, height) >= 0 and left + width <= texture.width and top + height <= texture.height
        if not (aligned and inside and (texture.components, texture.dtype, texture.swizzle) == (4, "f1", "RGBA")):
            return False
        bottom, y = texture.height - top - height, self._target_size()[1] - y - height
        corners = (left, bottom, left + width, bottom + height, x, y, x + width, y + height)
        self._gl.copy_to_framebuffer(self._spare_framebuffer, texture.glo, corners)
        return True

    def _queue(self, count: int, color: Color) -> NDArray[np.float32]:
        self._target_size()
        quads = np.empty((count, 12), np.float32)
        quads[:, 8:] = rgba(color)
        self._pending.append(quads)
        return quads

    def _submit(self, quads: NDArray[np.float32], texture: moderngl.Texture, blend: bool) -> None:
        self._context.enable_only(moderngl.BLEND if blend else moderngl.NOTHING)
        self._context.blend_func = _OVER
        texture.use(0)
        for first in range(0, len(quads), _BATCH):
            batch = quads[first : first + _BATCH]
            self._buffer.orphan()  # Otherwise the write would wait for the last draw that read it.
            self._buffer.write(batch)
            self._array.render(moderngl.TRIANGLE_STRIP, 4, instances=len(batch))
        self._context.enable_only(moderngl.NOTHING)

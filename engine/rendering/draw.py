"""2-D drawing over the frame: pictures, rectangles and text."""

import math
from collections.abc import Sequence
from typing import Any, Literal, get_args

import moderngl
import numpy as np
from numpy.typing import ArrayLike, NDArray

from framefit import shaders
from framefit.engine.core.checks import checked_array, checked_flag, checked_number
from framefit.engine.rendering.color import Color, rgba
from framefit.engine.rendering.glyphs import LARGEST_TEXT, AtlasFull, GlyphAtlas
from framefit.engine.rendering.textures import TextureLike, current_texture
from framefit.inference import InputError, StateError
from framefit.inference.embedding import Gpu, check_choice

Rect = Sequence[float]  # Left, top, width and height.
Fit = Literal["stretch", "contain", "cover"]
Alignment = Literal["left", "center", "right"]

POINT, RECT = ("x", "y"), ("left", "top", "width", "height")
_LINE_SPACING = 1.25
_BATCH = 2048
_LONGEST_LINE = 100_000  # In letters.
_WHITE = (1, 1, 1, 1)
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
        self,
        texture: TextureLike | None,
        rect: Rect | None = None,
        *,
        region: Rect = (0, 0, 1, 1),
        fit: Fit = "stretch",
        color: Color = "white",
        blend: bool = False,
    ) -> Rect | None:
        """Show a texture, or the `region` of it given in fractions from its top left. No `rect` fills the target.

        `color` multiplies it. Returns where the whole region lies, or None if there is no picture yet.
        """
        size, shown, tint = self._target_size(), current_texture(texture), rgba(color)
        check_choice("fit", str(fit), *get_args(Fit))
        place: Rect = (0, 0, *size) if rect is None else checked_numbers("A rectangle", rect, RECT)
        region = checked_numbers("A region", region, RECT)
        if shown is None or 0 in (*place[2:], *region[2:]):
            return None
        self.flush()
        whole = fitted(np.multiply(region[2:], shown.size), place, fit)
        if fit == "cover":
            kept = np.multiply(region[2:], place[2:]) / whole[2:]
            region = (*(region[:2] + (region[2:] - kept) / 2), *kept)
        else:
            place = whole
        left, top, width, height = region
        blend = checked_flag("blend", blend) or tint[3] < 1
        if blend or tint != _WHITE or not self._copy_pixels(shown, np.multiply(region, [*shown.size] * 2), place):
            self._submit(np.array([(*place, left, 1 - top, width, -height, *tint)], np.float32), shown, blend)
        return whole

    def rect(self, rect: Rect, color: Color) -> None:
        self.rects([checked_numbers("A rectangle", rect, RECT)], color)

    def rects(self, rects: ArrayLike, color: Color) -> None:
        """Many rectangles of one colour, from an array of shape (count, 4)."""
        places = checked_array("Rectangles", rects, np.float32)
        if places.size and places.shape[-1:] != (4,):
            raise InputError(f"Rectangles are an array of shape (count, 4), not {places.shape}.")
        places = places.reshape(-1, 4)
        quads = self._queue(len(places), color)
        quads[:, :4], quads[:, 4:8] = places, GlyphAtlas.WHITE

    def outline(self, rect: Rect, color: Color, width: float = 1) -> None:
        """A frame just inside a rectangle."""
        left, top, across, down = checked_numbers("A rectangle", rect, RECT)
        width = min(checked_number("An outline's width", width), across / 2, down / 2)
        bars = [(left, y, across, width) for y in (top, top + down - width)]
        self.rects(bars + [(x, top + width, width, down - 2 * width) for x in (left, left + across - width)], color)

    def text(
        self,
        text: str,
        position: Sequence[float],
        *,
        size: int = 14,
        color: Color = "white",
        align: Alignment = "left",
    ) -> None:
        """Text with its top at `position`. Each line is aligned by itself."""
        x, y = checked_numbers("The position of text", position, POINT)
        if not math.isfinite(x + y):
            raise InputError(f"The position of text is two finite numbers, not {position!r}.")
        if not isinstance(align, str) or align not in _ALIGNMENTS:
            raise InputError(f"Text is aligned to one of {', '.join(_ALIGNMENTS)}, not {align!r}.")
        for index, line in enumerate(str(text).splitlines()):
            letters, width = self._line(line, size)
            quads = self._queue(len(letters), color)
            quads[:, :8] = letters
            quads[:, :2] += (round(x - width * _ALIGNMENTS[align]), round(y + index * size * _LINE_SPACING))

    def text_width(self, text: str, size: int = 14) -> float:
        return max((self._line(line, size)[1] for line in str(text).splitlines()), default=0.0)

    def flush(self) -> None:
        """Draw the rectangles and text so far. Only needed before drawing over them with moderngl in the same hook."""
        if self._pending:
            quads = np.concatenate(self._pending)
            self._pending.clear()
            # Writing to any texture makes virgl forget a binding that has not changed, so this one is made to change.
            self._atlas.texture.repeat_x ^= True
            self._submit(quads, self._atlas.texture, blend=True)

    def _set_target(self, size: tuple[int, int] | None) -> None:
        """Allow drawing on a framebuffer of that size, or with None forbid it."""
        self._pending.clear()
        self._size = size
        if size is not None:
            self._program["target_size"].value = size

    def _target_size(self) -> tuple[int, int]:
        if self._size is None:
            raise StateError("app.draw works only in on_render and on_render_image.")
        return self._size

    def _line(self, text: str, size: int) -> tuple[NDArray[np.float32], float]:
        if not 1 <= (size if type(size) is int else checked_number("The size of text", size)) <= LARGEST_TEXT:
            raise InputError(f"The size of text is from 1 to {LARGEST_TEXT} pixels, not {size}.")
        if len(text) > _LONGEST_LINE:
            raise InputError(f"A line of text has at most {_LONGEST_LINE:,} letters, not {len(text):,}.")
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


set_target = Draw._set_target  # noqa: SLF001  Only the pipeline says when scripts may draw.


def checked_numbers(what: str, values: Sequence[float], names: tuple[str, ...]) -> tuple[float, ...]:
    try:
        numbers = () if isinstance(values, str) else tuple(map(float, values))
    except (TypeError, ValueError, OverflowError):
        numbers = ()
    if len(numbers) != len(names):
        raise InputError(f"{what} is ({', '.join(names)}), not {values!r}.")
    return numbers


def fitted(size: NDArray[np.float64], place: Rect, fit: Fit) -> Rect:
    """Where a picture of that size lies. Unless it is stretched, it keeps its proportions and is centred."""
    if fit == "stretch":
        return place
    check_choice("fit", fit, *get_args(Fit))
    room = np.array(place[2:], np.float64)
    extent = size * (min if fit == "contain" else max)(room / size)
    return (*(place[:2] + (room - extent) // 2).tolist(), *extent.tolist())

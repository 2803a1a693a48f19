"""2-D drawing over the frame: pictures, rectangles and text."""

import math
import struct
from collections.abc import Sequence
from typing import Any, Literal, get_args

import moderngl
import numpy as np
from numpy.typing import ArrayLike, NDArray

from framefit import shaders
from framefit.engine.core.checks import checked_array, checked_between, checked_number, truth_of
from framefit.engine.rendering.color import Color, rgba
from framefit.engine.rendering.fonts import Font, font_path
from framefit.engine.rendering.glyphs import LARGEST_RADIUS, LARGEST_TEXT, AtlasFull, GlyphAtlas
from framefit.engine.rendering.textures import TextureLike, current_texture
from framefit.inference import InputError, StateError
from framefit.inference.embedding import Gpu, check_choice

Rect = Sequence[float]  # Left, top, width and height.
Fit = Literal["stretch", "contain", "cover"]
Alignment = Literal["left", "center", "right"]

POINT, RECT = ("x", "y"), ("left", "top", "width", "height")
_LINE_SPACING = 1.25
_QUAD = struct.Struct("@12f")  # Its rectangle, its region of the texture, and its colour.
_BATCH = 2048
_MOST_LINES = 512
_LONGEST_LINE = 100_000  # In letters.
_WHITE = (1, 1, 1, 1)
OVER: Any = (moderngl.SRC_ALPHA, moderngl.ONE_MINUS_SRC_ALPHA, moderngl.ONE, moderngl.ONE_MINUS_SRC_ALPHA)
_ALIGNMENTS = {"left": 0.0, "center": 0.5, "right": 1.0}


class Draw:
    """Draws over the frame. You get it as `app.draw`, and it works in `on_render` and `on_render_image`.

    Places are in pixels from the top left, and a rectangle is (left, top, width, height).
    """

    def __init__(self, gpu: Gpu) -> None:
        self._context, self._gl = gpu.context, gpu.gl
        self._spare_framebuffer = gpu.gl.generate("Framebuffers")
        self._program: Any = gpu.context.program(shaders.render("render/quad.vert"), shaders.render("render/quad.frag"))
        self._buffer = gpu.context.buffer(reserve=_QUAD.size, dynamic=True)
        self._array = gpu.context.vertex_array(self._program, [(self._buffer, "4f 4f 4f", "rect", "region", "color")])
        self._atlas = GlyphAtlas(gpu.context)
        self._pending: list[bytes] = []
        self._placed: dict[tuple[object, ...], bytes] = {}  # Lines of text, as they were last drawn.
        self._size: tuple[int, int] | None = None
        self._font: str | None = None

    @property
    def font(self) -> Font:
        """The font of all text that names none, the overlay's and the error panel's too. None is the default one."""
        return self._font

    @font.setter
    def font(self, value: Font) -> None:
        self._font = font_path(value)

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
        """Draw a texture into `rect`, or over the whole frame.

        `region` is the part to show, in fractions from its top left, and `color` multiplies it. This returns the
        rectangle where the whole region lies, or None if there is no picture yet.
        """
        size, shown, tint = self._target_size(), current_texture(texture), rgba(color)
        check_choice("fit", str(fit), *get_args(Fit))
        place: Rect = (0, 0, *size) if rect is None else checked_numbers("A rectangle", rect, RECT)
        region = checked_numbers("A region", region, RECT)
        if shown is None or 0 in (*place[2:], *region[2:]):
            return None
        self.flush()
        whole = fitted((region[2] * shown.width, region[3] * shown.height), place, fit)
        left, top, width, height = region
        if fit == "cover":
            across, down = width * place[2] / whole[2], height * place[3] / whole[3]
            left, top, width, height = left + (width - across) / 2, top + (height - down) / 2, across, down
        else:
            place = whole
        blend = truth_of("blend", blend) or tint[3] < 1
        pixels = (left * shown.width, top * shown.height, width * shown.width, height * shown.height)
        if blend or tint != _WHITE or not self._copy_pixels(shown, pixels, place):
            self._submit(_QUAD.pack(*place, left, 1 - top, width, -height, *tint), shown, blend)
        return whole

    def rect(self, rect: Rect, color: Color, *, radius: float = 0) -> None:
        """Fill a rectangle with a colour. `radius` rounds its corners."""
        place, tint = checked_numbers("A rectangle", rect, RECT), rgba(color)
        radius = checked_between("A rectangle's radius", radius, 0, LARGEST_RADIUS)
        if radius >= 1 and math.isfinite(sum(place)) and min(place[2:]) >= 2:
            self._queue(self._rounded(tuple(map(round, place)), int(radius), tint))
        else:
            self._queue(_QUAD.pack(*place, *GlyphAtlas.WHITE, *tint))

    def rects(self, rects: ArrayLike, color: Color) -> None:
        """Fill many rectangles with one colour. They are the rows of an array of (count, 4)."""
        places = checked_array("Rectangles", rects, np.float32)
        if places.size and places.shape[-1:] != (4,):
            raise InputError(f"Rectangles are an array of shape (count, 4), not {places.shape}.")
        places = places.reshape(-1, 4)
        quads = np.empty((len(places), 12), np.float32)
        quads[:, :4], quads[:, 4:] = places, (*GlyphAtlas.WHITE, *rgba(color))
        self._queue(quads.tobytes())

    def outline(self, rect: Rect, color: Color, width: float = 1) -> None:
        """Draw a frame just inside a rectangle, `width` pixels thick."""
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
        font: Font = None,
    ) -> None:
        """Draw text with its top at `position`. Each line is aligned by itself.

        `size` is in pixels, up to 128, and `font` is the path of a TrueType or OpenType file.
        """
        x, y = checked_numbers("The position of text", position, POINT)
        if not math.isfinite(x + y):
            raise InputError(f"The position of text is two finite numbers, not {position!r}.")
        if not isinstance(align, str) or align not in _ALIGNMENTS:
            raise InputError(f"Text is aligned to one of {', '.join(_ALIGNMENTS)}, not {align!r}.")
        tint, path = rgba(color), font_path(font) or self._font
        for index, line in enumerate(str(text).splitlines()):
            letters, width = self._line(line, size, path)
            pen = (round(x - width * _ALIGNMENTS[align]), round(y + index * size * _LINE_SPACING))
            if (key := (line, size, path, pen, tint)) not in self._placed:
                if len(self._placed) >= _MOST_LINES:
                    self._placed.clear()
                quads = np.empty((len(letters), 12), np.float32)
                quads[:, :8], quads[:, 8:] = letters, tint
                quads[:, :2] += pen
                self._placed[key] = quads.tobytes()
            self._queue(self._placed[key])

    def text_width(self, text: str, size: int = 14, *, font: Font = None) -> float:
        """Give the width in pixels of the longest line of some text."""
        path = font_path(font) or self._font
        return max((self._line(line, size, path)[1] for line in str(text).splitlines()), default=0.0)

    def flush(self) -> None:
        """Draw the rectangles and text so far.

        Call it only before you draw over them with moderngl in the same hook.
        """
        if self._pending:
            quads = b"".join(self._pending)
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

    def _line(self, text: str, size: int, font: str | None) -> tuple[NDArray[np.float32], float]:
        if not 1 <= (size if type(size) is int else checked_number("The size of text", size)) <= LARGEST_TEXT:
            raise InputError(f"The size of text is from 1 to {LARGEST_TEXT} pixels, not {size}.")
        if len(text) > _LONGEST_LINE:
            raise InputError(f"A line of text has at most {_LONGEST_LINE:,} letters, not {len(text):,}.")
        for _ in range(2):
            try:
                return self._atlas.line(text, size, font)
            except AtlasFull:
                self._empty_atlas()
        raise InputError(f"This line has too many different letters to draw at {size} pixels. Split it.")

    def _rounded(self, place: tuple[int, ...], radius: int, tint: tuple[float, ...]) -> bytes:
        """Four corners and three bars, none of which overlap."""
        left, top, width, height = place
        r = min(radius, width // 2, height // 2)
        try:
            regions = self._atlas.corners(r)
        except AtlasFull:
            self._empty_atlas()
            regions = self._atlas.corners(r)
        rows = (top, top + height - r)
        corners = [(x, y, r, r) for y in rows for x in (left, left + width - r)]
        bars = [(left, top + r, width, height - 2 * r), *((left + r, y, width - 2 * r, r) for y in rows)]
        quads = zip(corners + bars, regions + [GlyphAtlas.WHITE] * 3, strict=True)
        return b"".join(_QUAD.pack(*quad, *region, *tint) for quad, region in quads)

    def _empty_atlas(self) -> None:
        self.flush()
        self._atlas.clear()
        self._placed.clear()

    def _copy_pixels(self, texture: moderngl.Texture, source: Rect, place: Rect) -> bool:
        """If pixels fall on pixels, copy them: a software renderer does that ten times faster than it draws."""
        both = (*source, *place)
        if not all(math.isfinite(value) and abs(value - round(value)) < 1e-3 for value in both):
            return False
        left, top, width, height, x, y, *size = map(round, both)
        aligned = size == [width, height]
        inside = min(left, top, width, height) >= 0 and left + width <= texture.width and top + height <= texture.height
        if not (aligned and inside and (texture.components, texture.dtype, texture.swizzle) == (4, "f1", "RGBA")):
            return False
        bottom, y = texture.height - top - height, self._target_size()[1] - y - height
        corners = (left, bottom, left + width, bottom + height, x, y, x + width, y + height)
        self._gl.copy_to_framebuffer(self._spare_framebuffer, texture.glo, corners)
        return True

    def _queue(self, quads: bytes) -> None:
        self._target_size()
        self._pending.append(quads)

    def _submit(self, packed: bytes, texture: moderngl.Texture, blend: bool) -> None:
        quads = np.frombuffer(packed, f"V{_QUAD.size}")
        self._context.enable_only(moderngl.BLEND if blend else moderngl.NOTHING)
        self._context.blend_func = OVER
        texture.use(0)
        for first in range(0, len(quads), _BATCH):
            # A software renderer sets a whole draw up for each instance, so each corner gets a copy of its quad.
            corners = quads[first : first + _BATCH].repeat(6)
            self._buffer.orphan(corners.nbytes)  # Otherwise the write would wait for the last draw that read it.
            self._buffer.write(corners)
            self._array.render(vertices=len(corners))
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


def fitted(size: Sequence[float], place: Rect, fit: Fit) -> Rect:
    """Where a picture of that size lies. Unless it is stretched, it keeps its proportions and is centred."""
    if fit == "stretch":
        return place
    check_choice("fit", fit, *get_args(Fit))
    left, top, across, down = place
    scale = (min if fit == "contain" else max)(across / size[0], down / size[1])
    width, height = size[0] * scale, size[1] * scale
    return left + (across - width) // 2, top + (down - height) // 2, width, height

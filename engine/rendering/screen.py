"""Components that put a picture or some text on the screen, with no script."""

from framefit.engine.core.checks import checked_number
from framefit.engine.core.component import Component
from framefit.engine.rendering.color import Color
from framefit.engine.rendering.draw import POINT, RECT, Alignment, Fit, checked_numbers, fitted
from framefit.engine.rendering.fonts import Font
from framefit.engine.rendering.glyphs import LARGEST_TEXT
from framefit.engine.rendering.textures import TextureLike, current_texture
from framefit.inference import InputError, StateError

_MOST_SCREENS = 8  # A place may be off the screen. One further than this was meant in pixels.


class ScreenImage(Component):
    """Shows a picture over what the cameras drew, and under the post effects."""

    texture: TextureLike | None = None
    """The picture. It is a texture, or anything that has one."""
    rect: tuple[float, float, float, float] = (0, 0, 1, 1)
    """Where it goes, as (left, top, width, height) in fractions of the screen."""
    fit: Fit = "contain"
    """How a picture of another shape fills `rect`.

    "contain" shows all of it, "cover" cuts off its edges, and "stretch" changes its shape.
    """
    color: Color = "white"
    """A colour that multiplies the picture."""
    blend: bool = True
    """Whether the picture's alpha lets what is behind show through. Drawing is quicker without that."""
    render_order: int = 0
    """Pictures with a lower number are drawn first."""

    def screen_to_texture(self, point: tuple[float, float]) -> tuple[float, float]:
        """Give the texture's pixel that lies under a pixel of the screen, such as the mouse's. Both start top left."""
        x, y = checked_numbers("A point", point, POINT)
        if (texture := current_texture(self.texture)) is None:
            raise StateError("This ScreenImage has no picture yet.")
        left, top, width, height = fitted(texture.size, _place(self), self.fit)
        return (x - left) * texture.width / (width or 1), (y - top) * texture.height / (height or 1)


class ScreenText(Component):
    """Shows text over the cameras' pictures and the post effects, and under the widgets."""

    text: str = ""
    """What it says. It can have several lines."""
    position: tuple[float, float] = (0.02, 0.02)
    """The (x, y) of its top, in fractions of the screen."""
    size: int = 20
    """The size of its letters in the desktop's points, so that it is as easy to read on a dense screen."""
    color: Color = "white"
    """The colour of its letters."""
    align: Alignment = "left"
    """Which part of each line lies at `position`."""
    font: Font = None
    """The path of a TrueType or OpenType file. None takes `Draw.font`."""

    def on_render(self) -> None:
        place = _in_pixels("A ScreenText's position", self.position, POINT, self.app.size)
        size = min(
            round(checked_number("A ScreenText's size", self.size) * self.app.density), max(self.size, LARGEST_TEXT)
        )
        self.app.draw.text(self.text, place, size=size, color=self.color, align=self.align, font=self.font)


def draw_image(image: ScreenImage) -> None:
    image.app.draw.image(image.texture, _place(image), fit=image.fit, color=image.color, blend=image.blend)


def _place(image: ScreenImage) -> list[int]:
    return _in_pixels("A ScreenImage's rect", image.rect, RECT, image.app.size)


def _in_pixels(what: str, place: tuple[float, ...], names: tuple[str, ...], size: tuple[int, int]) -> list[int]:
    parts = checked_numbers(what, place, names)
    if not all(abs(part) <= _MOST_SCREENS for part in parts):
        raise InputError(f"{what} is in fractions of the screen, from 0 to 1, not in pixels: {place}.")
    return [round(part * size[index % 2]) for index, part in enumerate(parts)]

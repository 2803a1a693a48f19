"""Components that put a picture or some text on the screen, with no script."""

from framefit.engine.component import Component
from framefit.engine.rendering.color import Color
from framefit.engine.rendering.draw import Alignment, Fit
from framefit.engine.rendering.textures import TextureLike


class ScreenImage(Component):
    """Shows a texture over what the cameras drew, and under the post effects. Lower `render_order` draws first."""

    texture: TextureLike | None = None
    rect: tuple[float, float, float, float] = (0, 0, 1, 1)  # Left, top, width and height, in fractions of the screen.
    fit: Fit = "contain"
    color: Color = "white"  # Multiplies the picture.
    blend: bool = True  # False ignores the picture's alpha, which is quicker.
    render_order: int = 0

    def _show(self) -> None:
        place = [round(part * side) for part, side in zip(self.rect, 2 * self.app.size, strict=True)]
        self.app.draw.image(self.texture, place, fit=self.fit, color=self.color, blend=self.blend)


class ScreenText(Component):
    """Shows text over everything else."""

    text: str = ""
    position: tuple[float, float] = (0.02, 0.02)  # Of its top, in fractions of the screen.
    size: int = 20  # In pixels.
    color: Color = "white"
    align: Alignment = "left"

    def on_render(self) -> None:
        place = [part * side for part, side in zip(self.position, self.app.size, strict=True)]
        self.app.draw.text(self.text, place, size=self.size, color=self.color, align=self.align)

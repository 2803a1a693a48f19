"""A live 3-D scene, repainted by a neural network within a budget."""

from framefit.assets import MODELS
from framefit.demos.island import build_island
from framefit.engine import (
    App,
    Budget,
    Camera,
    Component,
    InputPlaceholder,
    MLComponent,
    OutputMode,
    OutputPlaceholder,
    RenderTarget,
)

BUDGET = Budget(ms=5)
PAINTED_PIXELS = 432 * 244  # The network's strokes have a fixed size in pixels, and suit the scene at about this many.
PANEL = "#0d1220d0"


class SplitView(Component):
    """Shows the camera's picture left of a divider, and the painted one right of it."""

    camera: Camera
    ml: MLComponent
    divider: float = 0.36

    def awake(self) -> None:
        self._fit_to_window()

    def update(self) -> None:
        if self.input.is_held("mouse_left") or self.input.was_pressed("mouse_left"):
            self.divider = self.input.mouse_position[0] / self.app.size[0]
        self.divider += 0.5 * self.time.delta * (self.input.is_held("right") - self.input.is_held("left"))
        self.divider = min(max(self.divider, 0), 1)
        if self.input.was_pressed("escape"):
            self.app.quit()

    def late_update(self) -> None:
        if self._live.size != self.app.size:
            self._fit_to_window()

    def _fit_to_window(self) -> None:
        """The model keeps its size. Only the picture that it is given changes."""
        self._live = self.camera.target = RenderTarget(self.app.size)
        for placeholder in self.ml.placeholders:
            if isinstance(placeholder, InputPlaceholder):
                placeholder.texture = self._live.texture

    def on_render(self) -> None:
        draw, (width, height) = self.app.draw, self.app.size
        unit, x = max(1, round(height / 600)), round(self.divider * width)
        painted = self.ml.output_frame is not None
        right = self.ml.get_output().texture if painted else self._live.texture
        draw.image(self._live.texture, (0, 0, x, height), region=(0, 0, x / width, 1))
        draw.image(right, (x, 0, width - x, height), region=(x / width, 0, 1 - x / width, 1))

        draw.rect((x - unit, 0, 2 * unit, height), "white")
        draw.rect((x - 7 * unit, height // 2 - 20 * unit, 14 * unit, 40 * unit), "white")
        draw.rects([(x + grip * unit, height // 2 - 11 * unit, 2 * unit, 22 * unit) for grip in (-3, 1)], "#56607a")
        self._label("live", x - 10 * unit, height - 66 * unit, unit, align=1)
        self._label(
            "painted" if painted else f"loading {self.ml.loading_progress:.0%}", x + 10 * unit, height - 66 * unit, unit
        )
        self._label(
            "Drag: move the divider     F3: graph     Esc: quit", width - 10 * unit, height - 34 * unit, unit, align=1
        )

    def _label(self, text: str, x: float, y: float, unit: int, align: float = 0) -> None:
        width = round(self.app.draw.text_width(text, 14 * unit)) + 16 * unit
        self.app.draw.rect((x - align * width, y, width, 24 * unit), PANEL)
        self.app.draw.text(text, (x - align * width + 8 * unit, y + 3 * unit), size=14 * unit)


def setup(app: App) -> None:
    shrink = min(1, (PAINTED_PIXELS / (app.size[0] * app.size[1])) ** 0.5)
    # The network halves its picture twice and doubles it twice, so its sides are multiples of four.
    width, height = (max(8, 4 * round(side * shrink / 4)) for side in app.size)
    # Enlarging each result once, within the budget, is cheaper than doing it in every frame.
    styled = OutputPlaceholder("styled", (*app.size, 3), mode=OutputMode.TEXTURE)
    placeholders = [InputPlaceholder("image", (width, height, 3)), styled]
    painter = app.scene.create_object("painter")
    ml = painter.add_component(
        MLComponent(MODELS / "brushwork.onnx", placeholders=placeholders, budget=BUDGET, auto_run=True)
    )
    painter.add_component(SplitView(camera=build_island(app.scene), ml=ml))
    app.overlay.visible = True

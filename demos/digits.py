"""Draw a digit with the mouse, and watch a network read it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from framefit.assets import MODELS
from framefit.demos.hud import ACCENT, DARK, Keys, unit
from framefit.engine import (
    App,
    ArraySource,
    Camera,
    Canvas,
    Component,
    InputPlaceholder,
    MLComponent,
    ModelState,
    OutputMode,
    OutputPlaceholder,
)
from framefit.inference import Readback

SIDE = 28  # Of the model's picture.
PAD = 512  # Of the canvas.
PAD_PLACE = (308, 22, 414, 414)
PAUSE_SECONDS = 1.5  # A stroke after a longer pause begins a new digit.
PAPER, MUTED, TRACK = "#f8f0dc", "#8b94ad", "#1d2540"


def picture_of(strokes: Sequence[ArrayLike], pen: float = 2.2) -> NDArray[np.float32]:
    """The strokes, centred and scaled to fill the model's picture, so that their place and size do not matter."""
    lines = [np.asarray(stroke, float) for stroke in strokes]
    low, high = np.concatenate(lines).min(axis=0), np.concatenate(lines).max(axis=0)
    large = Image.new("L", (4 * SIDE, 4 * SIDE))  # Drawn large and shrunk, for smooth edges.
    canvas = ImageDraw.Draw(large)
    for line in lines:
        points = 4 * ((line - (low + high) / 2) * 19 / max(*(high - low), 1e-6) + SIDE / 2)
        canvas.line(points.ravel().tolist(), 255, round(4 * pen))
        for joint in np.hstack([points - (2 * pen - 0.5), points + (2 * pen - 0.5)]).tolist():
            canvas.ellipse(joint, 255)
    return np.asarray(np.asarray(large.reduce(4)) / 255, np.float32)


class DigitReader(Component):
    ml: MLComponent
    canvas: Canvas
    seen: ArraySource  # What the model is given, to show.

    def awake(self) -> None:
        self.strokes: list[list[tuple[float, float]]] = []  # In the canvas's pixels.
        self.probabilities = np.zeros(10, np.float32)
        self._bars = np.zeros(10)
        self._is_drawing = self._is_unread = False
        self._last_drawn = 0.0
        self.ml.on_running_finished = self._ask_for_result
        self._changed()

    def update(self) -> None:
        self._follow_mouse()
        if self.input.was_pressed("backspace"):
            self._keep(self.strokes[:-1])
        if self.input.was_pressed("space") or self.input.was_pressed("mouse_right"):
            self._keep([])
        if self._is_unread and self.ml.state is ModelState.IDLE:
            self.ml.get_input().data[...] = self._picture
            self.ml.run_immediate(sync=False)
            self._is_unread = False
        self._bars += (self.probabilities - self._bars) * min(1, 18 * self.time.delta)

    def _ask_for_result(self) -> None:
        """The result is on the GPU. Asking for it never stalls the frame: it comes a frame or two later."""
        self.ml.get_output().tensor.readback_async().add_done_callback(self._receive)

    def _receive(self, readback: Readback) -> None:
        if self.strokes:
            self.probabilities = readback.result()[0]

    def _follow_mouse(self) -> None:
        left, top, side, _ = self.place(*PAD_PLACE)
        x, y = (np.subtract(self.input.mouse_position, (left, top)) * PAD / side).tolist()
        if self.input.was_pressed("mouse_left") and 0 <= x <= PAD and 0 <= y <= PAD:
            is_new = self.time.elapsed - self._last_drawn > PAUSE_SECONDS
            self.strokes, self._is_drawing = [[]] if is_new else [*self.strokes, []], True
        if self._is_drawing:
            self._is_drawing, self._last_drawn = self.input.is_held("mouse_left"), self.time.elapsed
            point = min(max(x, 0), PAD), min(max(y, 0), PAD)
            if [point] != self.strokes[-1][-1:]:
                self.strokes[-1].append(point)
                self._changed()

    def _keep(self, strokes: list[list[tuple[float, float]]]) -> None:
        self.strokes, self._is_drawing, self._last_drawn = strokes, False, self.time.elapsed
        self._changed()

    def _changed(self) -> None:
        import pygame  # After the canvas has imported it, which spares us its greeting.

        self.canvas.surface.fill(PAPER)
        for stroke in self.strokes:
            for start, end in zip(np.array(stroke), [*stroke[1:], stroke[-1]], strict=True):
                for point in np.linspace(start, end, 1 + int(np.hypot(*(end - start)) / 2)).tolist():
                    pygame.draw.circle(self.canvas.surface, DARK, point, 9)
        self._picture = picture_of(self.strokes) if self.strokes else np.zeros((SIDE, SIDE), np.float32)
        self.seen.push((self._picture * 255).astype(np.uint8))
        self._is_unread = bool(self.strokes)
        if not self.strokes:
            self.probabilities = np.zeros(10, np.float32)

    def place(self, x: float, y: float, width: float = 0, height: float = 0) -> list[int]:
        """From a layout of 864×486 to the middle of the window."""
        step = unit(self.app, least=0.1)
        left, top = (self.app.size[0] - 864 * step) / 2, (self.app.size[1] - 486 * step) / 2
        return [round(value) for value in (left + x * step, top + y * step, width * step, height * step)]

    def on_render(self) -> None:
        draw, best = self.app.draw, int(self.probabilities.argmax()) if self.probabilities.any() else None

        def text(words: str, x: float, y: float, size: int, color: str) -> None:
            draw.text(
                words, self.place(x, y)[:2], size=min(self.place(0, 0, size)[2], 128), color=color, align="center"
            )

        draw.image(self.canvas.texture, self.place(*PAD_PLACE))
        if not self.strokes:
            text("Draw a digit", 515, 212, 26, MUTED)
        draw.image(self.seen.texture, self.place(24, 304, 112, 112))
        text("the model sees", 80, 424, 13, MUTED)
        text("?" if best is None else str(best), 206, 292, 110, TRACK if best is None else ACCENT)
        text("" if best is None else f"{self.probabilities[best]:.0%} sure", 206, 424, 13, MUTED)
        for digit, share in enumerate(self._bars):
            y, color = 20 + 43 * digit, ACCENT if digit == best else MUTED
            text(str(digit), 744, y + 2, 22, color)
            draw.rect(self.place(762, y, 90, 31), TRACK)
            draw.rect(self.place(762, y, 90 * share, 31), color)


def setup(app: App) -> None:
    app.scene.create_object("camera").add_component(Camera(background=DARK))
    pad = app.scene.create_object("pad")
    placeholders = [InputPlaceholder(shape=(SIDE, SIDE, 1)), OutputPlaceholder(mode=OutputMode.TENSOR)]
    ml = pad.add_component(MLComponent(MODELS / "digits.onnx", placeholders=placeholders))
    canvas, seen = pad.add_component(Canvas(size=(PAD, PAD))), pad.add_component(ArraySource(size=(SIDE, SIDE)))
    pad.add_component(DigitReader(ml=ml, canvas=canvas, seen=seen))
    pad.add_component(Keys(hints=["Drag: draw", "Backspace: undo", "Space: clear"]))

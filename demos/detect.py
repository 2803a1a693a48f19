"""A detector draws labelled boxes over a moving scene, in a window of any shape."""

import numpy as np

from framefit.assets import MODELS
from framefit.demos.harbor import KINDS, Harbor
from framefit.demos.hud import DARK, Keys, labels, unit
from framefit.engine import App, Budget, Component, InputPlaceholder, MLComponent, RenderTarget, Transformer
from framefit.inference import FunctionalGraph, Model, load_model
from framefit.inference import functional as F

SIZE, CELL = (320, 176), 8  # The model's picture, and the side of each cell of its output.
CENTERS = (np.indices((SIZE[1] // CELL, SIZE[0] // CELL))[::-1].reshape(2, -1).T + 0.5) * CELL
COLORS = ("#ff7fae", "#ffc921", "#ff9a4d", "#ffffff", "#a5f04a", "#c9a6ff")
EASING = 0.75  # This much of a box's step to a new result is still to go after each frame.


def with_nms(network: Model) -> Model:
    """Each cell gives the distances to a box's sides, and scores. This makes them a row for each object found."""
    graph = FunctionalGraph()
    cells = F.forward(network, graph.add_input(network.inputs[0]))[0][0].flatten(1).T
    sides, centers = cells[:, :4] * CELL, CENTERS.astype(np.float32)
    boxes = F.cat([centers - sides[:, :2], centers + sides[:, 2:]], 1) / [*SIZE, *SIZE]
    scores, kinds = F.max(F.sigmoid(cells[:, 4:]), 1)
    kept = F.batched_nms(boxes, scores, kinds, 0.4, score_threshold=0.4, max_output=32)
    graph.add_output(F.cat([boxes, kinds[:, None], scores[:, None]], 1)[kept], "found")
    return graph.compile(name=network.name)


def steps_back(rows: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """From each new box to where it was last drawn. No two results agree exactly, so it would jump."""
    steps = np.zeros((len(rows), 4))
    for step, row in zip(steps, rows, strict=True):
        ways = drawn[drawn[:, 4] == row[4], :4] - row[:4]
        shares = np.abs(ways) / np.maximum(np.tile(row[2:4] - row[:2], 2), 1e-6)
        if len(ways) and shares.max(axis=1).min() < 0.3:
            step[:] = ways[shares.max(axis=1).argmin()]
    return steps


class Detections(Component):
    harbor: Harbor
    ml: MLComponent
    image: InputPlaceholder
    shows_input: bool = False
    follows: bool = True  # Otherwise each box is held where it was found.

    def awake(self) -> None:
        self.found = np.empty((0, 6))  # Left, top, right and bottom, in fractions of the window; kind; score.
        self._drawn = self.found
        self._lag: np.ndarray | None = None
        self.ml.on_running_finished = self._receive
        self._fit_to_window()

    def update(self) -> None:
        if self.input.was_pressed("space"):
            self.harbor.shuffle()
        if self.input.was_pressed("p"):
            self.time.scale = 0 if self.time.scale else 1
        self.shows_input ^= self.input.was_pressed("l")
        self.follows ^= self.input.was_pressed("f")
        self.image.follow = self.follows
        if self._live.size != self.app.size:
            self._fit_to_window()

    def _fit_to_window(self) -> None:
        """The model keeps its size. The transformer fits whatever it is given into that."""
        self._live = self.harbor.camera.target = RenderTarget(self.app.size)
        self.image.texture = self._live.texture

    def _receive(self) -> None:
        """Boxes are in the model's picture, bars and all. The inverse matrix takes them back to the window."""
        self.found = self.ml.get_output("found").data.astype(float)
        assert self.image.captured_transformer is not None
        back = self.image.captured_transformer.inverse_matrix
        self.found[:, :4] = (self.found[:, :4].reshape(-1, 2) @ back[:2, :2].T + back[:2, 2]).reshape(-1, 4).clip(0, 1)
        self._lag = None

    def boxes_now(self) -> np.ndarray:
        """The rows of `found`, moved with their objects. Those that have been lost are left out."""
        rows = self.found.copy()
        if self.follows and len(rows):
            rows[:, :4] = self.image.follow_boxes(rows[:, :4]).clip(0, 1)
            self._lag = EASING * (steps_back(rows, self._drawn) if self._lag is None else self._lag)
            rows[:, :4] += self._lag
        self._drawn = rows[np.isfinite(rows).all(axis=1)]
        return self._drawn

    def on_render(self) -> None:
        draw, step = self.app.draw, unit(self.app)
        size, tall = round(12 * step), round(17 * step)
        draw.image(self._live.texture)
        for *corners, kind, score in self.boxes_now()[::-1]:
            left, top, right, bottom = np.multiply(corners, 2 * self.app.size).round()
            text, color = f"{KINDS[int(kind)]} {score:.0%}", COLORS[int(kind)]
            draw.outline((left, top, right - left, bottom - top), color, round(2 * step))
            draw.rect((left, max(0, top - tall), round(draw.text_width(text, size) + 8 * step), tall), color)
            draw.text(text, (left + 4 * step, max(0, top - tall) + step), size=size, color=DARK)
        labels(
            self.app,
            ["F: follow"],
            self.app.size[0] - 10 * step,
            10 * step,
            align=1,
            chosen=0 if self.follows else None,
        )
        if self.shows_input:
            width, height = np.multiply(SIZE, 0.7 * step).round()
            place = round(10 * step), self.app.size[1] - round(40 * step) - height, width, height
            draw.rect(place, "black")
            draw.image(self._live.texture, place, fit="contain")
            labels(self.app, [f"the model's {SIZE[0]}x{SIZE[1]}"], place[0], place[1] - 22 * step)


def setup(app: App, seed: int = 0) -> None:
    image = InputPlaceholder("image", transformer=Transformer(stretch=False), follow=True)
    model = with_nms(load_model(MODELS / "harbor.onnx"))
    detector = app.scene.create_object("detector")
    ml = detector.add_component(MLComponent(model, placeholders=[image], budget=Budget(ms=3), auto_run=True))
    detector.add_component(Detections(harbor=Harbor(app.scene, seed), ml=ml, image=image))
    detector.add_component(Keys(hints=["Space: new harbor", "P: pause", "L: letterbox"]))

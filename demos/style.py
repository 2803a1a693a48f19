"""A live picture, repainted by a neural network. Keys change when it runs, and the graph shows what that costs."""

import textwrap
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from framefit.assets import MODELS
from framefit.demos.hud import Keys, labels, unit
from framefit.demos.island import build_island
from framefit.demos.split_view import SplitView
from framefit.demos.style_model import StyleModel, load_style
from framefit.engine import App, Budget, Component, FrameTiming, MLComponent, ModelState, source_for
from framefit.inference import Backend, FramefitError, InputError

STYLES = ("brushwork", "glass", "ink")
SMALL = 384 * 216  # The pixels that are painted where there is no GPU to do it.
LARGEST_SOURCE = 1920
# For each key: where in the frame a run starts, and where it must end.
TIMINGS = {
    "q": (FrameTiming.ON_RENDER, FrameTiming.ON_RENDER),
    "w": (FrameTiming.UPDATE, FrameTiming.ON_RENDER),
    **dict.fromkeys("ert", (FrameTiming.ON_RENDER, FrameTiming.NONE)),
}


class Painter(Component):
    """Keeps every style loaded, so that changing style is only a change of which one runs."""

    view: SplitView
    styles: list[StyleModel]
    chosen: int = 0
    follows: bool = True  # Otherwise each result is held where it was painted.

    def awake(self) -> None:
        if self.chosen not in range(len(self.styles)):
            raise InputError(f"The chosen style is from 0 to {len(self.styles) - 1}, not {self.chosen}.")
        self._dropped: StyleModel | None = None
        self._make_components()
        # The command line sets these on each MLComponent as it is added.
        backend, budget = self.ml.backend, self.ml.budget
        self.has_gpu = backend != Backend.CPU and self.app.context.version_code >= 430
        self.has_gpu &= not self.app.is_software_rendered
        self.budgets = {"e": Budget(layers=2), "r": Budget(ms=4 if self.has_gpu else 16), "t": Budget.auto(min_ms=3)}
        self.mode = ("r" if budget.ms else "e") if budget else "q" if self.has_gpu else "t"
        if budget:
            self.budgets[self.mode] = budget
        self.message = ""
        self._message_ends = self._resized_at = 0.0

    @property
    def ml(self) -> MLComponent:
        return self.components[self.chosen]

    def update(self) -> None:
        self._read_keys()
        for path in self.input.dropped_files:
            self.start_coroutine(self._open_model(path) if path.suffix.lower() == ".onnx" else self._open_source(path))
        if self.app.size == self._size:
            self._resized_at = self.time.elapsed
        elif self.time.elapsed - self._resized_at > 0.5:  # Until then the results are stretched to fit.
            for ml in self.components:
                ml.destroy()
            self._make_components()
        self._load_next()

        self.ml.budget = self.budgets.get(self.mode)
        if self.ml.state is ModelState.IDLE and not self.ml.is_recurring and self.ml.error is None:
            self.ml.run_scheduled(True, *TIMINGS[self.mode])
        for ml in self.components:
            if ml.state in (ModelState.IDLE, ModelState.RUNNING):
                image, styled = ml.get_input(), ml.get_output()
                if image.texture is not self.view.live.texture:
                    image.texture = self.view.live.texture
                styled.follow = self.follows and (ml is self.ml or styled.texture is self.view.painted)
        if self.ml.error is not None:
            self.view.painted, self.view.caption = None, "failed"
        elif self.ml.loading_progress < 1:
            self.view.caption = f"loading {self.ml.loading_progress:.0%}"
        else:
            self.view.caption = "painting..." if self.ml.output_frame is None else "painted"

    def _read_keys(self) -> None:
        for key in filter(self.input.was_pressed, "1234"[: len(self.styles)]):
            self._choose(int(key) - 1)
        for key in filter(self.input.was_pressed, TIMINGS):
            self.ml.cancel()
            self.mode = key
        more, budget = self.input.was_pressed("up") - self.input.was_pressed("down"), self.budgets.get(self.mode)
        if more and budget and self.mode == "e":
            self.budgets["e"] = Budget(layers=max(1, (budget.layers or 0) + more))
        if more and budget and self.mode == "r":
            self.budgets["r"] = replace(budget, ms=max(1, (budget.ms or 0) + more))
        self.follows ^= self.input.was_pressed("f")
        if self.input.was_pressed("space"):
            self.view.show(None)

    def _choose(self, index: int) -> None:
        self.ml.cancel()  # Its last result stays on screen until the new style has one.
        self.chosen = index

    def _make_components(self) -> None:
        self._size, self.view.painted = self.app.size, None
        self.components = [self._component_for(style) for style in self.styles]

    def _component_for(self, style: StyleModel) -> MLComponent:
        ml = self.scene_object.add_component(MLComponent(style.model, auto_build=False))
        ml.on_running_finished = lambda: setattr(self.view, "painted", ml.get_output().texture)
        if style is self._dropped:  # Otherwise a failure ends the demo.
            ml.on_loading_failed = ml.on_running_failed = self.say
        return ml

    def _load_next(self) -> None:
        """One at a time, the chosen one first."""
        states = [ml.state for ml in self.components]
        if ModelState.NOT_READY in states and ModelState.LOADING not in states:
            index = self.chosen if self.ml.state is ModelState.NOT_READY else states.index(ModelState.NOT_READY)
            self._load(self.styles[index], self.components[index])

    def _load(self, style: StyleModel, ml: MLComponent) -> None:
        (width, height), most = self._size, SMALL / 4 if style.is_large else SMALL
        shrink = 1 if self.has_gpu else min(1, (most / (width * height)) ** 0.5)
        image, styled = style.placeholders((shrink * width, shrink * height))
        image.texture, ml.budget = self.view.live.texture, Budget(ms=2)
        ml.build([image, styled])
        if style in self.styles[len(STYLES) :] and image.shape:
            self.say(f"{style.model.name}: {image.shape[0]}x{image.shape[1]}, {style.about}")

    def _open_model(self, path: Path) -> Generator[None]:
        """Guessing a model's ranges runs it, so that is done on a thread."""
        self.say(f"Opening {path.name}")
        threads = ThreadPoolExecutor(1)
        opening = threads.submit(load_style, path)
        threads.shutdown(wait=False)
        while not opening.done():
            yield
        try:
            style = self._dropped = opening.result()
        except FramefitError as error:
            return self.say(error)
        self._choose(0)
        for ml in self.components[len(STYLES) :]:
            ml.destroy()
            self.view.painted = None
        self.styles[len(STYLES) :], self.components[len(STYLES) :] = [style], [self._component_for(style)]
        self._choose(len(STYLES))

    def _open_source(self, path: Path) -> Generator[None]:
        source = self.scene_object.add_component(source_for(path, max_side=LARGEST_SOURCE))
        failures: list[Exception] = []
        source.on_failed = failures.append
        while not (source.is_ready or failures):
            yield
        source.on_failed = self.say
        if failures:
            source.destroy()
            return self.say(failures[0])
        self.view.show(source)

    def say(self, message: object) -> None:
        self.message, self._message_ends = str(message), self.time.elapsed + 8
        print(message)

    def on_render(self) -> None:
        step = unit(self.app)
        right = self.app.size[0] - 10 * step
        names = [f"{index + 1}: {style.name}" for index, style in enumerate(self.styles)]
        layers, ms = self.budgets["e"].layers, self.budgets["r"].ms
        modes = [
            "Q: whole",
            "W: Update to OnRender",
            f"E: {layers} layer{'s' * (layers != 1)}",
            f"R: {ms:g} ms",
            "T: auto",
        ]
        labels(self.app, modes, right, 10 * step, align=1, chosen=list(TIMINGS).index(self.mode))
        labels(self.app, names, right, 35 * step, align=1, chosen=self.chosen)
        labels(self.app, ["F: follow"], right, 60 * step, align=1, chosen=0 if self.follows else None)
        if self.time.elapsed < self._message_ends:
            for row, line in enumerate(textwrap.wrap(self.message, 70)):
                labels(self.app, [line], right, (91 + 22 * row) * step, align=1)


def setup(
    app: App,
    source: str | None = None,
    model: Path | None = None,
    input_range: str | None = None,
    output_range: str | None = None,
) -> None:
    styles = [load_style(MODELS / f"{name}.onnx") for name in STYLES]
    if model is not None:
        styles.append(load_style(model, input_range, output_range))
    studio = app.scene.create_object("studio")
    view = studio.add_component(SplitView(camera=build_island(app.scene)))
    if source is not None:
        view.show(studio.add_component(source_for(source, max_side=LARGEST_SOURCE)))
    chosen = 0 if model is None else len(STYLES)
    studio.add_component(Painter(view=view, styles=styles, chosen=chosen))
    studio.add_component(Keys(hints=["Up, Down: budget", "Drag: divider", "Drop a picture, video or model"]))

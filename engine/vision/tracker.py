"""What the components that run Google's models on a source have in common."""

import math
import os
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, ClassVar

import moderngl

from framefit.engine.core import rules
from framefit.engine.core.lifecycle import state_of
from framefit.engine.following.source import Sources
from framefit.engine.ml.budget import Budget
from framefit.engine.ml.budgeting import Budgets
from framefit.engine.ml.built import LateModel
from framefit.engine.ml.component import MLComponent
from framefit.engine.ml.placeholders import InputPlaceholder, Placeholder, link_of
from framefit.engine.ml.timing import ModelState
from framefit.engine.rendering.prepass import Prepass
from framefit.engine.rendering.textures import TextureLike, current_texture
from framefit.engine.sources.components import TextureSource
from framefit.engine.vision import settings
from framefit.engine.vision.drawn import first_picture
from framefit.engine.vision.failures import Fallible
from framefit.inference import Backend, InputError, Model, StateError
from framefit.inference.embedding import Providers, Steps, checked_providers, idle_until

_HANDED_ON = ("budget", "priority", "render_order")
_WHILE_LOADING = Budget.auto(min_ms=12)  # At the default's least, a busy frame would take half a minute to load.


class Tracker(Fallible, Prepass):
    """Each of its models is an `MLComponent` on a child object, and they divide its `budget` between them."""

    source: TextureLike | None = None
    """The picture to look at. None takes the first source on the same object."""
    budget: Budget | None = Budget.auto(min_ms=3.5)
    """How much of each frame its models may have together. With None, every frame waits for its own results."""
    max_rate: float | None = None
    """The most results a second from each model. None sets a limit only on a software renderer with a budget."""
    priority: float = 0
    """Its rank among the models, as for `MLComponent.priority`."""
    backend: Backend | str = Backend.AUTO
    """Where its models run. It is "gpu", "cpu" or "auto"."""
    providers: Providers | None = None
    """ONNX Runtime's execution providers, for the CPU backend."""
    models: str | os.PathLike[str] | None = None
    """A folder in which to look for its models first. `framefit fetch FOLDER` fills one."""
    render_order: int = -20

    _RULES: ClassVar[dict[str, rules.Rule]] = Fallible._RULES | {  # noqa: SLF001
        "source": settings.PICTURE,
        "budget": rules.one(Budget),
        "backend": (f"one of {', '.join(Backend)}", lambda value: isinstance(value, str) and value in tuple(Backend)),
        "max_rate": ("a number above 0", lambda value: value is None or (isinstance(value, Real) and float(value) > 0)),
        "models": settings.FOLDER,
    }
    _BUILT_FROM: ClassVar[tuple[str, ...]] = ("backend", "providers", "models")
    _SOFTWARE_RATE: ClassVar[float] = 10  # There the models and the drawing take turns on the same cores.
    _runs: Sequence[tuple[MLComponent, InputPlaceholder]] = ()
    _built_from: object = None
    _error: Exception | None = None
    _seconds = _delta = 0.0

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "providers":
            checked_providers(value)
        for ml, _ in self._runs if name in _HANDED_ON else ():
            setattr(ml, name, value)
        super().__setattr__(name, value)

    @property
    def loading_progress(self) -> float:
        """The share of the loading that is done, from 0 to 1. It includes any download."""
        return sum(ml.loading_progress for ml, _ in self._runs) / len(self._runs) if self._runs else 0.0

    @property
    def error(self) -> Exception | None:
        """The error that has stopped it, or None."""
        return self._error

    def wait_on_loading(self) -> None:
        """Finish loading now, waiting for the source's first frame and any download. A failure is raised here."""
        state_of(self).loop.check_open()
        if self.is_destroyed:
            raise StateError(f"This {type(self).__name__} has been destroyed.")
        first_picture(source_of(self))
        self._connect()
        for ml, _ in self._runs:
            ml.wait_on_loading()
            if self._error is not None:
                self._has_reported = True
                raise self._error

    def start(self) -> None:
        self._connect()

    def late_update(self) -> None:
        self._delta = self.time.unscaled_delta or state_of(self).loop.period()  # A driven clock may stand still.
        self._seconds += self._delta
        self._connect()
        for ml, _ in self._runs if self._is_loaded() else ():
            if ml.budget is _WHILE_LOADING:
                ml.budget = self.budget
        self._plan()
        self._pace()
        if self._error is not None:
            self._withdraw()  # A component that has raised its error may never be prepared again.
        self._report_once(self._error)

    def on_enable(self) -> None:
        for ml, _ in self._runs:
            ml.enabled = True

    def on_disable(self) -> None:
        for ml, _ in self._runs:
            ml.enabled = False
        self._withdraw()

    def on_destroy(self) -> None:
        self._unload()

    def _build(self) -> None:
        """Call `_add_model` for each model."""
        raise NotImplementedError

    def _plan(self) -> None:
        """Choose which models are to run in this frame."""

    def _withdraw(self) -> None:
        """Take back the results, which would no longer fit the picture, and drop the runs that are under way."""
        raise NotImplementedError

    def _shape(self) -> object:
        """If this changes, the models are loaded again."""
        return [getattr(self, name) for name in self._BUILT_FROM]

    def _add_model(self, name: str, steps: Callable[[], Steps[Model]], *placeholders: Placeholder) -> MLComponent:
        """The first placeholder is the input that reads the source."""
        image = placeholders[0]
        assert isinstance(image, InputPlaceholder)

        def model() -> Steps[Model]:
            made = yield from steps()
            yield from idle_until(lambda: image.texture is not None, 1)  # Its kind decides which shaders are needed.
            return made

        handed_on = {name: getattr(self, name) for name in (*_HANDED_ON, "backend", "providers")}
        ml = MLComponent(placeholders=placeholders, auto_build=False, **handed_on)
        ml.model, ml.enabled = LateModel(model), self.enabled  # type: ignore[assignment]
        if self.budget is not None and self.budget is type(self).budget and self.budget.is_auto:
            ml.budget = _WHILE_LOADING
        ml.on_loading_failed = ml.on_running_failed = self._fail
        self.app.scene.create_object(name, parent=self.scene_object).add_component(ml)
        state_of(self).loop[Budgets].pools[ml] = self
        self._runs = [*self._runs, (ml, image)]
        ml.build()
        return ml

    def _is_loaded(self) -> bool:
        ready = (ModelState.IDLE, ModelState.RUNNING)
        return bool(self._runs) and self._error is None and all(ml.state in ready for ml, _ in self._runs)

    def _connect(self) -> None:
        texture = picture_of(self)
        if self._built_from != (shape := self._shape()):
            self._unload()
            self._built_from, self._error, self._has_reported = shape, None, False
            self._started: dict[MLComponent, float] = {}
            self._build()
        if texture is not None:
            state_of(self).loop.gpu.service(Sources).coarse.add(texture)
        for _, image in self._runs:
            link_of(image).is_waiting = texture is None
            if image.texture is not texture:
                image.texture = texture

    def _pace(self) -> None:
        """Hold back each model whose last run started too lately."""
        loop, now = state_of(self).loop, self._seconds
        is_limited = loop.gpu.record.is_software and self.budget is not None
        if (rate := self.max_rate or (self._SOFTWARE_RATE if is_limited else None)) is None:
            return
        for ml, image in self._runs:
            is_due = now >= self._started.get(ml, -math.inf) + 1 / rate - loop.period() / 2
            if is_due and ml.state is ModelState.IDLE and ml.auto_run:
                self._started[ml] = now
            else:
                link_of(image).is_waiting = True

    def _fail(self, error: Exception) -> None:
        self._error = self._error or error
        for ml, _ in self._runs:
            ml.cancel()

    def _unload(self) -> None:
        for ml, _ in self._runs:
            del state_of(self).loop[Budgets].pools[ml]
            if not ml.is_destroyed:
                ml.enabled = False
                ml.scene_object.destroy()
        self._runs = ()


def source_of(tracker: Tracker) -> TextureLike:
    if (source := tracker.source or tracker.get_component(TextureSource)) is None:
        raise InputError(f"A {type(tracker).__name__} needs a source: as its input, or on the same object.")
    return source


def picture_of(tracker: Tracker) -> moderngl.Texture | None:
    """None until the source's first frame."""
    return current_texture(source_of(tracker))

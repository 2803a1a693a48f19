"""The component that runs a model."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import moderngl

from framefit.engine.core.component import Component, checked_rank
from framefit.engine.core.coroutines import Wait
from framefit.engine.core.lifecycle import find_state, state_of
from framefit.engine.ml.budget import Budget, checked_budget
from framefit.engine.ml.budgeting import Budgets
from framefit.engine.ml.built import BuildSettings
from framefit.engine.ml.driver import ModelDriver, Schedule
from framefit.engine.ml.output_placeholder import OutputPlaceholder
from framefit.engine.ml.placeholders import InputPlaceholder, Placeholder, is_built
from framefit.engine.ml.settings import check_assignable
from framefit.engine.ml.stages import Loading
from framefit.engine.ml.timing import FrameTiming, ModelState
from framefit.engine.profiling.recorder import WORKERS_LABEL
from framefit.engine.rendering.textures import current_texture
from framefit.inference import Backend, InputError, Model, StateError
from framefit.inference.embedding import (
    ModelSource,
    Providers,
    checked_flag,
    checked_providers,
    default_runtime,
    index_of,
)

_CALLBACKS = ("on_loading_finished", "on_running_finished", "on_loading_failed", "on_running_failed")


class MLComponent(Component):
    """Loads a model over several frames, and runs it at chosen points of the frame.

    Every argument is also an attribute. Changes to `model`, `placeholders`, `backend`, `precision`, `cpu_fallback` and
    `providers` apply at the next `build`, and the others apply at once.
    """

    def __init__(
        self,
        model: Model | ModelSource | None = None,
        *,
        placeholders: Sequence[Placeholder] = (),
        budget: Budget | None = None,
        priority: float = 0,
        render_order: int | None = None,
        backend: Backend | str = Backend.AUTO,
        precision: str = "float32",
        cpu_fallback: bool = True,
        providers: Providers | None = None,
        auto_build: bool = True,
        auto_run: bool = False,
    ) -> None:
        self.model = model
        """The model to load. It is a path, a `framefit.inference.Model`, or a file's bytes."""
        self.placeholders = placeholders
        """The settings of the model's inputs and outputs. Those that have no placeholder here get a plain one."""
        self.budget = budget
        self.priority = priority
        self.render_order = render_order
        self.providers = providers
        """ONNX Runtime's execution providers, for the CPU backend. An empty tuple chooses NumPy."""
        self.backend = backend
        """Where the model runs. It is "gpu", "cpu" or "auto"."""
        self.precision = precision
        """With "float16", the model takes half the memory on the GPU that it does with "float32"."""
        self.cpu_fallback = cpu_fallback
        """Whether a layer with no GPU kernel may run on the CPU. If not, such a model fails to load."""
        self.auto_build = auto_build
        self.auto_run = auto_run

        self.on_loading_finished: Callable[[], object] | None = None
        """A function that is called, with no arguments, when the model is ready to run."""
        self.on_running_finished: Callable[[], object] | None = None
        """A function that is called, with no arguments, when a run has published its outputs."""
        self.on_loading_failed: Callable[[Exception], object] | None = None
        """A function that is called with the error if loading fails. Without one, the error is logged."""
        self.on_running_failed: Callable[[Exception], object] | None = None
        """A function that is called with the error if a run fails. Without one, the error is logged."""

    def __setattr__(self, name: str, value: Any) -> None:
        check_assignable(self, name)
        if name in _CALLBACKS and not (value is None or callable(value)):
            raise InputError(f"{name} is a function or None, not {value!r}.")
        if name == "providers":
            checked_providers(value)
        super().__setattr__(name, checked_flag(name, value) if name == "cpu_fallback" else value)
        if name in ("backend", "providers") and _may_need_onnx_runtime(self):
            default_runtime()  # Importing it holds the GIL, so that is done before the frames of loading.
        if name in ("priority", "render_order") and self._engine_state is not None:
            self._engine_state.loop[Budgets].has_new_ranks = True

    @property
    def auto_build(self) -> bool:
        """Whether it calls `build` by itself in its first frame."""
        return self._auto_build

    @auto_build.setter
    def auto_build(self, value: bool) -> None:
        self._auto_build = checked_flag("auto_build", value)
        if _has_started(self) and not self.is_destroyed:
            self._build_if_due()

    @property
    def auto_run(self) -> bool:
        """Whether it runs again and again once it has loaded. Each run starts at `FrameTiming.ON_RENDER`.

        With a `budget`, a run takes as many frames as it needs. With none, each frame has one whole run.
        """
        return self._auto_run

    @auto_run.setter
    def auto_run(self, value: bool) -> None:
        if self._engine_state is not None:
            self._engine_state.loop.check_thread()
        self._auto_run = checked_flag("auto_run", value)
        self._engine_driver.set_automatic(self._auto_run)

    @property
    def budget(self) -> Budget | None:
        """How much of each frame its loading and its runs may have. A run with a deadline ignores it."""
        return self._budget

    @budget.setter
    def budget(self, value: Budget | None) -> None:
        self._budget = checked_budget(value)

    @property
    def priority(self) -> float:
        """Its rank among the models. A higher one starts first, and gets more of a budget that they share."""
        return self._priority

    @priority.setter
    def priority(self, value: float) -> None:
        self._priority = checked_rank("priority", value)

    @property
    def render_order(self) -> float | None:
        """Its `ON_RENDER` point comes after the cameras whose `render_order` is at most this. None means all."""
        return self._render_order

    @render_order.setter
    def render_order(self, value: float | None) -> None:
        self._render_order = None if value is None else checked_rank("render_order", value)

    @property
    def state(self) -> ModelState:
        """Whether it is loading, idle or running."""
        return self._engine_driver.stage.state

    @property
    def loading_progress(self) -> float:
        """The share of the loading that is done, from 0 to 1."""
        stage = self._engine_driver.stage
        return stage.progress if isinstance(stage, Loading) else 1.0 if self._engine_driver.idle else 0.0

    @property
    def error(self) -> Exception | None:
        """The error from loading, or from the last run that failed. It is None again after `build`."""
        return self._engine_driver.error

    @property
    def output_frame(self) -> int | None:
        """The number of the frame whose inputs made the current outputs. It is None before the first result."""
        return idle.output_frame if (idle := self._engine_driver.idle) else None

    @property
    def scheduled_start(self) -> FrameTiming:
        """The point of the frame at which its scheduled runs start."""
        return self._engine_driver.schedule.start

    @property
    def scheduled_end(self) -> FrameTiming:
        """The point of the frame at which its scheduled runs must end, or `FrameTiming.NONE`."""
        return self._engine_driver.scheduled_end

    @property
    def is_recurring(self) -> bool:
        """Whether another run starts after each one that ends."""
        return self._engine_driver.schedule.is_recurring

    def build(self, placeholders: Sequence[Placeholder] = ()) -> None:
        """Start to load the model over the coming frames. Placeholders given here are used in place of its own.

        Any earlier build is dropped, with its run, its schedule and its outputs.
        """
        chosen = _listed(placeholders) or _listed(self.placeholders)
        self._check_usable()
        if self.model is None:
            raise InputError("This MLComponent has no model to build. Set its model first.")
        taken = {driver_of(each).label for each in self.app.scene.find_components(MLComponent) if each is not self}
        taken.add(WORKERS_LABEL)
        name = self.scene_object.name
        label = next(each for each in (name, *(f"{name} {n + 2}" for n in range(len(taken)))) if each not in taken)
        settings = BuildSettings(self.model, chosen, self.backend, self.precision, self.cpu_fallback, self.providers)
        self._engine_driver.build(state_of(self), label, settings)

    def get_input(self, name: str | int = 0) -> InputPlaceholder:
        """Give the placeholder of an input, by its name or index. The model must have loaded."""
        self._check_usable()
        built = self._engine_driver.ready().built
        return built.inputs[index_of(built.model, "input", name)].placeholder

    def get_output(self, name: str | int = 0) -> OutputPlaceholder:
        """Give the placeholder of an output, by its name or index. The model must have loaded."""
        self._check_usable()
        built = self._engine_driver.ready().built
        return built.outputs[index_of(built.model, "output", name)].placeholder

    def run_immediate(self, sync: bool) -> None:
        """Start a run now.

        With `sync`, the outputs are ready when this returns. Without it, the run goes on by its budget in the coming
        frames. `on_running_finished` is called at the first `UPDATE` point after the run ends.
        """
        checked_flag("sync", sync)
        self._check_idle()
        self._engine_driver.launch(
            FrameTiming.UPDATE, FrameTiming.UPDATE if sync else FrameTiming.NONE, is_immediate=True
        )

    def run_scheduled(self, recurring: bool, start: FrameTiming, end: FrameTiming) -> None:
        """Start a run when the point `start` next comes round, and finish it at the point `end`.

        If `end` is `FrameTiming.NONE` the run has no deadline, and goes at the pace of its budget. With `recurring`,
        another run follows each one until `stop` or `cancel`.
        """
        if not (isinstance(start, FrameTiming) and isinstance(end, FrameTiming)) or start is FrameTiming.NONE:
            raise InputError(
                f"start and end are FrameTiming points, and start is not NONE. They were {start} and {end}."
            )
        self._check_idle()
        self._engine_driver.schedule = Schedule(start, end, checked_flag("recurring", recurring), is_due=True)

    def reset_state(self) -> None:
        """Have the next run read zeros from every `state` input. A run in flight goes on with what it had."""
        self._check_usable()
        if (idle := self._engine_driver.idle) is not None and idle.built.states is not None:
            idle.built.states.needs_reset = True

    def stop(self) -> None:
        """Start no more runs. A run that is in flight finishes, and calls `on_running_finished`."""
        if self._engine_state is not None:
            self._engine_state.loop.check_thread()
        self._engine_driver.schedule = Schedule()

    def cancel(self) -> None:
        """Start no more runs, and drop the one in flight. No callback is called for it."""
        self.stop()
        self._engine_driver.cancel()

    def wait_on_loading(self) -> None:
        """Finish loading now, however long that holds up the frame. Check `error` to see whether it failed."""
        self._check_usable()
        if (settings := self._engine_driver.interrupted) is not None:
            self.build(settings.placeholders)
        elif self.state is ModelState.NOT_READY and not _has_started(self):
            self.start()
        while isinstance(self._engine_driver.stage, Loading):  # A callback may build again.
            self._engine_driver.load(self._engine_driver.stage, math.inf)

    def wait_on_running(self) -> None:
        """Finish the run in flight now, however long that holds up the frame."""
        self._check_usable()
        self._engine_driver.finish()

    def when_loaded(self) -> Wait:
        """Give something that a coroutine can await or yield, to go on when loading ends.

        If loading fails, its error is raised in the coroutine.
        """

        def check() -> None:
            self._check_usable()
            if self.state is ModelState.LOADING_ERROR and self.error is not None:
                raise self.error

        self._check_usable()
        return Wait(lambda: self.is_destroyed or self.state not in (ModelState.NOT_READY, ModelState.LOADING), check)

    def when_finished(self) -> Wait:
        """Give something that a coroutine can await or yield, to go on after the next `on_running_finished`.

        If the run fails, its error is raised in the coroutine. So is a `StateError` if no run is on its way.
        """
        self._check_usable()
        driver, reported, old_error = self._engine_driver, self._engine_driver.reported, self.error

        def is_over() -> bool:
            is_busy = self.state in (ModelState.LOADING, ModelState.RUNNING)
            is_new = not (_has_started(self) or self.is_destroyed)
            return driver.reported > reported or not (is_busy or is_new or driver.schedule.is_due or driver.unreported)

        def check() -> None:
            if driver.reported == reported:
                if self.error is not None and self.error is not old_error:
                    raise self.error
                raise StateError("No run is on its way: none was started, or it was cancelled.")

        return Wait(is_over, check)

    def start(self) -> None:
        self._build_if_due()

    def on_destroy(self) -> None:
        self._engine_driver.unload()

    @cached_property
    def _engine_driver(self) -> ModelDriver:
        return ModelDriver()

    def _build_if_due(self) -> None:
        if self.auto_build and self.model is not None and self.state is ModelState.NOT_READY:
            interrupted = self._engine_driver.interrupted
            self.build(() if interrupted is None else interrupted.placeholders)

    def _check_usable(self) -> None:
        if self._engine_state is not None:
            self._engine_state.loop.check_open()
        if self.is_destroyed:
            raise StateError("This MLComponent has been destroyed.")

    def _check_idle(self) -> None:
        self._check_usable()
        if self._engine_driver.ready() is not self._engine_driver.stage:
            raise StateError("A run is in flight. Wait for on_running_finished, or call cancel or wait_on_running.")


def driver_of(ml: MLComponent) -> ModelDriver:
    return ml._engine_driver  # noqa: SLF001


def _listed(given: Sequence[Placeholder] | Placeholder | None) -> list[Placeholder]:
    listed: list[Any] = [] if given is None else list(given) if isinstance(given, Iterable) else [given]
    if wrong := [each for each in listed if not isinstance(each, InputPlaceholder | OutputPlaceholder)]:
        raise InputError(f"In placeholders, {wrong[0]!r} is not an InputPlaceholder or an OutputPlaceholder.")
    return listed


def _may_need_onnx_runtime(ml: MLComponent) -> bool:
    """A subclass may set one of these two before the other exists."""
    is_on_cpu = getattr(ml, "backend", None) == Backend.CPU or sys.platform == "darwin"
    return is_on_cpu and checked_providers(getattr(ml, "providers", ())) != {}


def _has_started(ml: MLComponent) -> bool:
    return (state := find_state(ml)) is not None and state.is_started


@current_texture.register
def _first_output(ml: MLComponent) -> moderngl.Texture | None:
    return None if ml.output_frame is None else ml.get_output().texture


@current_texture.register
def _output(placeholder: OutputPlaceholder) -> moderngl.Texture | None:
    return current_texture(placeholder.texture) if is_built(placeholder) else None

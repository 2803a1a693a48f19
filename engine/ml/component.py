"""The component that runs a model."""

import logging
import math
import warnings
from collections.abc import Callable, Sequence

from framefit.engine.core.component import Component, checked_rank
from framefit.engine.core.coroutines import Wait
from framefit.engine.ml import waits
from framefit.engine.ml.budget import Budget, checked_budget
from framefit.engine.ml.built import BuildSettings, BuiltModel
from framefit.engine.ml.flight import Flight
from framefit.engine.ml.placeholders import InputPlaceholder, OutputPlaceholder, Placeholder
from framefit.engine.ml.timing import FrameTiming, ModelState
from framefit.engine.profiling.timeline import ModelRun, Outcome
from framefit.inference import Backend, FramefitError, FramefitWarning, InputError, Model, StateError
from framefit.inference.embedding import Blocking, ModelSource, Steps, index_of

_log = logging.getLogger("framefit")

_LOADING_SECONDS = 0.006  # A frame, where no budget gives a time.


class MLComponent(Component):
    """Loads a model over several frames, and runs it at chosen points of the frame.

    `budget`, `priority` and `render_order` apply at once. The model and its other settings apply at the next `build`.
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
        auto_build: bool = True,
        auto_run: bool = False,
    ) -> None:
        self.model = model
        self.placeholders = placeholders
        self.budget = budget
        self.priority = priority
        self.render_order = render_order
        self.backend = backend
        self.precision = precision
        self.cpu_fallback = cpu_fallback
        self.auto_build = auto_build
        self.auto_run = auto_run

        self.on_loading_finished: Callable[[], object] | None = None
        self.on_running_finished: Callable[[], object] | None = None
        self.on_loading_failed: Callable[[Exception], object] | None = None
        self.on_running_failed: Callable[[Exception], object] | None = None

        self._state = ModelState.NOT_READY
        self._built: BuiltModel | None = None
        self._loading: Steps[None] | None = None
        self._loading_progress = 0.0
        self._error: Exception | None = None
        self._flight: Flight | None = None
        self._output_frame: int | None = None
        self._unreported = self._reports_due = 0
        self._has_warned = False
        self._reported = 0
        self._label = ""  # Its name in the profiler.
        self._last_result: ModelRun | None = None
        self._start = self._end = FrameTiming.NONE
        self._recurring = self._is_due = False

    @property
    def budget(self) -> Budget | None:
        return self._budget

    @budget.setter
    def budget(self, value: Budget | None) -> None:
        self._budget = checked_budget(value)

    @property
    def priority(self) -> float:
        return self._priority

    @priority.setter
    def priority(self, value: float) -> None:
        self._priority = checked_rank("priority", value)

    @property
    def render_order(self) -> float | None:
        return self._render_order

    @render_order.setter
    def render_order(self, value: float | None) -> None:
        self._render_order = None if value is None else checked_rank("render_order", value)

    @property
    def state(self) -> ModelState:
        return self._state

    @property
    def loading_progress(self) -> float:
        return self._loading_progress

    @property
    def error(self) -> Exception | None:
        """Why loading, or the last run that failed, did. `build` clears it."""
        return self._error

    @property
    def output_frame(self) -> int | None:
        """The frame whose inputs made the current outputs. None before the first."""
        return self._output_frame

    @property
    def scheduled_start(self) -> FrameTiming:
        return self._start

    @property
    def scheduled_end(self) -> FrameTiming:
        return self._end

    @property
    def is_recurring(self) -> bool:
        return self._recurring

    def build(self, placeholders: Sequence[Placeholder] = ()) -> None:
        """Load over the coming frames. Any earlier build goes, with its run, its schedule and its outputs."""
        given = placeholders or self.placeholders
        chosen = [given] if isinstance(given, Placeholder) else list(given)
        self._check_usable()
        if self.model is None:
            raise InputError("This MLComponent has no model to build. Set its model first.")
        if wrong := [each for each in chosen if not isinstance(each, InputPlaceholder | OutputPlaceholder)]:
            raise InputError(f"{wrong[0]!r} is not an InputPlaceholder or an OutputPlaceholder.")
        built = BuiltModel(self.app._gpu, self.app._ml.meter)
        self._unload()
        self._label = self._free_label()
        self._built, self._state, self._error = built, ModelState.LOADING, None
        self._loading = built.load(BuildSettings(self.model, chosen, self.backend, self.precision, self.cpu_fallback))

    def get_input(self, name: str | int = 0) -> InputPlaceholder:
        self._check_usable()
        built = self._ready()
        return built.inputs[index_of(built.model, "input", name)].placeholder

    def get_output(self, name: str | int = 0) -> OutputPlaceholder:
        self._check_usable()
        built = self._ready()
        return built.outputs[index_of(built.model, "output", name)].placeholder

    def run_immediate(self, sync: bool) -> None:
        """Start now. With `sync` the outputs are ready on return. It reports at the `UPDATE` point after its end."""
        self._check_idle()
        if sync:
            self._warn_of_deadline()
        self._launch(FrameTiming.UPDATE, FrameTiming.UPDATE if sync else FrameTiming.NONE, is_immediate=True)
        if sync:
            self.wait_on_running()

    def run_scheduled(self, recurring: bool, start: FrameTiming, end: FrameTiming) -> None:
        """Start when `start` next comes round. An `end` of `NONE` has no deadline, and goes at the budget's pace."""
        if not (isinstance(start, FrameTiming) and isinstance(end, FrameTiming)) or start is FrameTiming.NONE:
            raise InputError(
                f"start and end are FrameTiming points, and start is not NONE. They were {start} and {end}."
            )
        self._check_idle()
        self._start, self._end, self._recurring, self._is_due = start, end, bool(recurring), True

    def stop(self) -> None:
        """Start no more runs. One in flight finishes and reports."""
        self._check_thread()
        self._unschedule()

    def cancel(self) -> None:
        """Start no more runs, and drop the one in flight without a word."""
        self.stop()
        self._unreported = 0
        self._land("cancelled")

    def wait_on_loading(self) -> None:
        self._check_usable()
        if self._state is ModelState.NOT_READY and not self._engine_started:
            self.start()
        while self._state is ModelState.LOADING:  # A callback may build again.
            if self._loading is None:
                self._finish_loading()
            else:
                self._load(math.inf)

    def wait_on_running(self) -> None:
        self._check_usable()
        if self._flight is not None:
            self._attempt(self._flight.advance, Blocking.ALWAYS)
        if self._flight is not None:
            self._try_to_publish(self._flight, wait=True)

    def when_loaded(self) -> Wait:
        """For a coroutine to await or yield. If loading fails, the error is raised there."""
        self._check_usable()
        return waits.for_loading(self)

    def when_finished(self) -> Wait:
        """For a coroutine to await or yield: the next `on_running_finished`. It raises there if none is to come."""
        self._check_usable()
        return waits.for_result(self)

    def start(self) -> None:
        if self.auto_build and self.model is not None and self._state is ModelState.NOT_READY:
            self.build()

    def on_destroy(self) -> None:
        self._unload()

    # The scheduler calls these at each ML point.

    @property
    def _wants_time(self) -> bool:
        if self._flight is not None and self._flight.run.progress < 1:
            return self._flight.ends_at is FrameTiming.NONE
        return self._state is ModelState.LOADING or (self._is_due and self._end is FrameTiming.NONE)

    def _note_reports_due(self) -> None:
        """Before any callback at an UPDATE point. A run that one of those starts reports at the next."""
        self._reports_due = self._unreported + (self._flight is not None and self._flight.is_immediate)

    def _end_runs_at(self, point: FrameTiming) -> None:
        if point is FrameTiming.UPDATE and self._state is ModelState.LOADING:
            self._continue_loading()
        flight = self._flight
        due, self._reports_due = self._reports_due, 0
        if flight is not None:
            if flight.ends_at is point:
                self.wait_on_running()
            elif flight.ends_at is not FrameTiming.NONE or not self.app._ml.is_budgeted(self):
                self._attempt(flight.advance, Blocking.NEVER)
            if self._flight is flight and flight.ends_at is FrameTiming.NONE:
                self._try_to_publish(flight, wait=False)
        for _ in range(min(due, self._unreported)):
            if self._unreported:  # A callback may have cancelled the rest.
                self._unreported -= 1
                self._report()

    def _start_runs_at(self, point: FrameTiming) -> None:
        if (flight := self._flight) is not None:
            if (
                flight.ends_at is FrameTiming.NONE
                and flight.advances_at is point
                and flight.advanced_in != self.time.frame
            ):
                self._attempt(flight.advance_on_budget)
        elif self._is_due and self._start is point:
            self._is_due, end = self._recurring, self._end
            if end is not FrameTiming.NONE:
                self._warn_of_deadline()
            self._launch(point, end, is_immediate=False)
            if end is point:
                self.wait_on_running()

    def _continue_loading(self) -> None:
        if self._loading is None:  # A frame after the last step, so that the first run has a whole budget.
            return self._finish_loading()
        seconds = self.app._ml.allowance(self)[0]
        if seconds > 0:
            self._load(_LOADING_SECONDS if seconds == math.inf else seconds)

    def _load(self, seconds: float) -> None:
        scheduler = self.app._ml
        start = before = scheduler.now()
        try:
            with scheduler.timing(self):
                self.app._gpu.activate()
                for share in self._loading or ():
                    self._loading_progress = max(self._loading_progress, min(share, 0.99))
                    now = scheduler.now()
                    # Stop if another step like the last would not fit. After a compile it never does.
                    if (now - start) + max(now - before, 0.1 * min(seconds, 1)) >= seconds:
                        return
                    before = now
            self._loading = None
        except Exception as error:
            self._fail_loading(error)

    def _finish_loading(self) -> None:
        assert self._built is not None
        try:
            self._built.attach()
        except FramefitError as error:
            return self._fail_loading(error)
        self._state, self._loading_progress = ModelState.IDLE, 1.0
        self.app.profiler._backends.add(self._built.backend)
        if self.auto_run:
            paced = self.app._ml.is_budgeted(self)
            self.run_scheduled(True, FrameTiming.ON_RENDER, FrameTiming.NONE if paced else FrameTiming.ON_RENDER)
        self._call(self.on_loading_finished)

    def _fail_loading(self, error: Exception) -> None:
        self._unload()
        self._state = ModelState.LOADING_ERROR
        self._deliver(error, self.on_loading_failed, "could not load its model")

    def _launch(self, start: FrameTiming, end: FrameTiming, is_immediate: bool) -> None:
        self._flight = flight = Flight(self, self._ready(), start, end, is_immediate)
        self._state = ModelState.RUNNING
        if end is FrameTiming.NONE:
            self._attempt(flight.advance_on_budget)
        else:
            self._attempt(flight.advance, Blocking.FOR_INPUTS)

    def _attempt(self, step: Callable[..., object], *arguments: object) -> object:
        """Take a step of the run in flight. An error in it fails the run, and gives None."""
        try:
            return step(*arguments)
        except Exception as error:
            self._unschedule()  # It would fail again every frame.
            self._land("failed")
            self._deliver(error, self.on_running_failed, "failed in a run")
            return None

    def _try_to_publish(self, flight: Flight, wait: bool) -> None:
        if not self._attempt(flight.publish, wait):
            return
        self._land("finished")
        self._output_frame, self._last_result = flight.frame, flight.record
        if flight.is_immediate:
            self._unreported += 1
        else:
            self._report()

    def _report(self) -> None:
        self._reported += 1
        self._call(self.on_running_finished)

    def _call(self, callback: Callable[..., object] | None, *arguments: object) -> None:
        if callback is not None:
            self.scene_object.scene._call_back(self, callback, *arguments)

    def _deliver(self, error: Exception, callback: Callable[[Exception], object] | None, what: str) -> None:
        self._error = error
        if callback is not None:
            self._call(callback, error)
        else:
            trace = None if isinstance(error, FramefitError) else error
            _log.error("The MLComponent on %r %s: %s", self.scene_object.name, what, error, exc_info=trace)

    def _land(self, outcome: Outcome) -> None:
        if self._flight is not None:
            self._flight.end(outcome)
            self._flight, self._state = None, ModelState.IDLE

    def _unschedule(self) -> None:
        self._start = self._end = FrameTiming.NONE
        self._recurring = self._is_due = False

    def _unload(self) -> None:
        self.cancel()
        if self._loading is not None:
            self._loading.close()
        if self._built is not None:
            self._built.free()
        self._built = self._loading = self._output_frame = self._last_result = None
        self._state, self._loading_progress = ModelState.NOT_READY, 0.0

    def _ready(self) -> BuiltModel:
        if self._state is ModelState.LOADING_ERROR:
            raise StateError(f"The model could not be loaded: {self._error}") from self._error
        if self._built is None or self._state is ModelState.LOADING:
            raise StateError(f"The model is not built: its state is {self._state.name}. Wait for on_loading_finished.")
        return self._built

    def _free_label(self) -> str:
        taken = {each._label for each in self.app.scene.find_components(MLComponent) if each is not self}
        name = self.scene_object.name
        return next(label for label in (name, *(f"{name} {n + 2}" for n in range(len(taken)))) if label not in taken)

    def _check_thread(self) -> None:
        if self._engine_object is not None:
            self.app._check_thread()

    def _check_usable(self) -> None:
        if self._engine_object is not None:
            self.app._check_open()
        if self.is_destroyed:
            raise StateError("This MLComponent has been destroyed.")

    def _check_idle(self) -> None:
        self._check_usable()
        self._ready()
        if self._state is ModelState.RUNNING:
            raise StateError("A run is in flight. Wait for on_running_finished, or call cancel or wait_on_running.")

    def _warn_of_deadline(self) -> None:
        if not self._has_warned and self.app._ml.is_budgeted(self):
            self._has_warned = True
            message = "A run with a deadline ignores its budget. Use end=FrameTiming.NONE or run_immediate(False)."
            warnings.warn(message, FramefitWarning, stacklevel=3)

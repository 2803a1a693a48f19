"""The state machine behind an `MLComponent`.

    Unbuilt --build--> Loading --load--> Idle --launch--> Running

A run that finishes, fails, is cancelled or is interrupted goes back to Idle. `unload`, or a load that fails or is
interrupted, goes back to Unbuilt.
"""

import logging
import math
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from framefit.engine.core.lifecycle import ComponentState
from framefit.engine.following.source import Sources
from framefit.engine.ml.budgeting import Budgets
from framefit.engine.ml.built import BuildSettings, BuiltModel
from framefit.engine.ml.following import Following
from framefit.engine.ml.placeholders import link_of
from framefit.engine.ml.stages import Idle, Loading, Running, Unbuilt
from framefit.engine.ml.timing import FrameTiming, ModelState
from framefit.engine.profiling.timeline import Outcome
from framefit.inference import FramefitError, FramefitWarning, StateError
from framefit.inference.embedding import Blocking

_log = logging.getLogger("framefit")

_NO_DEADLINE = FrameTiming.NONE  # An enum's members are slow to look up, and a crowd is visited three times a frame.
_ON_RENDER = FrameTiming.ON_RENDER
_LOADING_SECONDS = 0.006  # Loading has this much of each frame, where no budget gives a time.


@dataclass
class Schedule:
    start: FrameTiming = FrameTiming.NONE
    end: FrameTiming = FrameTiming.NONE
    is_recurring: bool = False
    is_due: bool = False  # Another run is still to start.
    is_automatic: bool = False  # It is `auto_run`'s, whose end depends on whether there is a budget.


class ModelDriver:
    def __init__(self) -> None:
        self.stage: Unbuilt | Loading | Idle | Running = Unbuilt()
        self.schedule = Schedule()
        self.error: Exception | None = None
        self.label = ""  # This is its name in the profiler.
        self.reported = self.unreported = self.reports_due = 0  # These count finished runs.
        self.interrupted: BuildSettings | None = None  # These are the settings of a load that was cut short.
        self._has_warned = self.has_streams = False
        self._followed_in = -1  # This is a frame.

    @property
    def idle(self) -> Idle | None:
        """The build, during a run too. It is None until the model has loaded."""
        stage = self.stage
        return stage.idle if isinstance(stage, Running) else stage if isinstance(stage, Idle) else None

    @property
    def scheduled_end(self) -> FrameTiming:
        is_paced = self.schedule.is_automatic and self._budgets.is_budgeted(self._owner.component)
        return _NO_DEADLINE if is_paced else self.schedule.end

    @property
    def wants_time(self) -> bool:
        stage, schedule = self.stage, self.schedule
        if isinstance(stage, Running) and (stage.is_paced or stage.job.progress < 1):
            return stage.ends_at is _NO_DEADLINE
        if isinstance(stage, Idle) and self.has_streams and not stage.built.backlog:
            return False
        return isinstance(stage, Loading) or (schedule.is_due and self.scheduled_end is _NO_DEADLINE)

    def ready(self) -> Idle:
        if (idle := self.idle) is not None:
            return idle
        if (state := self.stage.state) is ModelState.LOADING_ERROR:
            raise StateError(f"The model could not be loaded: {self.error}") from self.error
        raise StateError(f"The model is not built: its state is {state.name}. Wait for on_loading_finished.")

    def build(self, owner: ComponentState, label: str, settings: BuildSettings) -> None:
        self._owner, self._budgets = owner, owner.loop[Budgets]
        self._sources = owner.loop.gpu.service(Sources)
        built = BuiltModel(owner.loop.gpu, self._budgets.meter, owner.loop.time, self._time_following)
        self.unload()
        self._settings = settings
        self.stage, self.label, self.error = Loading(built, built.load(settings)), label, None

    def load(self, loading: Loading, seconds: float | None = None) -> None:
        """Load for that long, or for as long as the budget allows.

        It becomes idle in the call after the last step, so that the first run has a frame's whole budget.
        """
        component = self._owner.component
        try:
            if not loading.is_complete:
                return self._advance(loading, seconds)
            loading.built.attach()
            self.stage, self.has_streams = Idle(loading.built), bool(loading.built.streams)
            self._budgets.recorder.backends.add(str(loading.built.backend))
            self.set_automatic(component.auto_run)
        except Exception as error:
            self.unload(ModelState.LOADING_ERROR)
            return self._deliver(error, component.on_loading_failed, "could not load its model")
        except BaseException:  # The steps cannot go on, and would look as if they had ended.
            self.unload()
            self.interrupted = self._settings
            raise
        if component.on_loading_finished is not None:
            self._call_back(component.on_loading_finished)

    def _advance(self, loading: Loading, seconds: float | None = None) -> None:
        component = self._owner.component
        if seconds is None:
            allowed = self._budgets.allowance(component)[0]
            seconds = _LOADING_SECONDS if allowed == math.inf else allowed
        if seconds > 0:
            with self._budgets.timing(component, f"{self.label} (loading)"):
                self._owner.loop.gpu.activate()
                loading.advance(seconds, self._budgets)

    def set_automatic(self, is_on: bool) -> None:
        """Start or end the recurrence of `auto_run`. A run in flight goes on."""
        if is_on and self.idle is not None:
            point = FrameTiming.ON_RENDER
            self.schedule = Schedule(point, point, is_recurring=True, is_due=True, is_automatic=True)
        elif self.schedule.is_automatic:
            self.schedule = Schedule()

    def launch(self, start: FrameTiming, end: FrameTiming, is_immediate: bool) -> None:
        idle, budgets, component, frame = self.ready(), self._budgets, self._owner.component, self._frame
        if idle.built.streams and not idle.built.backlog:
            raise StateError("No window of the stream is ready. Check the input's backlog first, or use auto_run.")
        if end is not FrameTiming.NONE and not self._has_warned and budgets.is_budgeted(component):
            self._has_warned = True
            message = "A run with a deadline ignores its budget. Use end=FrameTiming.NONE or run_immediate(False)."
            warnings.warn(message, FramefitWarning, stacklevel=3)
        if is_immediate:
            self._sources.epoch += 1
        job, record = idle.built.start(), budgets.recorder.begin_run(self.label)
        self.stage = run = Running(idle, job, record, component, budgets, frame, start, end, is_immediate)
        if end is FrameTiming.NONE:
            self.attempt(run.advance_on_budget, frame)
        else:
            self.attempt(run.advance, Blocking.FOR_INPUTS)
        if end is start:
            self.finish()

    def finish(self) -> None:
        """Wait for the run in flight, if there is one."""
        if isinstance(self.stage, Running):
            self.attempt(self.stage.advance, Blocking.ALWAYS)
        if isinstance(self.stage, Running):
            self.publish(self.stage, wait=True)

    def cancel(self) -> None:
        self.schedule, self.unreported = Schedule(), 0
        self._end("cancelled")

    def unload(self, state: ModelState = ModelState.NOT_READY) -> None:
        self.cancel()
        if isinstance(self.stage, Loading):
            self.stage.steps.close()
        if isinstance(self.stage, Loading | Idle):
            self.stage.built.free()
        self.stage, self.interrupted = Unbuilt(state), None

    # The scheduler calls these three at the ML points of a frame.

    def note_reports_due(self) -> None:
        """This comes before any callback at an UPDATE point. A run that one of those starts reports at the next."""
        self.reports_due = self.unreported + (isinstance(self.stage, Running) and self.stage.is_immediate)

    def end_runs_at(self, point: FrameTiming) -> None:
        if not self.unreported and self._has_nothing_to_end():
            self.reports_due = 0
            return
        if point is FrameTiming.UPDATE and isinstance(self.stage, Loading):
            self.load(self.stage)
        due, self.reports_due = self.reports_due, 0
        if isinstance(run := self.stage, Running):
            if run.ends_at is point:
                self.finish()
            elif run.ends_at is not FrameTiming.NONE or not self._budgets.is_budgeted(run.owner):
                self.attempt(run.advance, Blocking.NEVER)
            if self.stage is run and run.ends_at is FrameTiming.NONE:
                self.publish(run, wait=False)
        for _ in range(min(due, self.unreported)):
            if self.unreported:  # A callback may have cancelled the rest.
                self.unreported -= 1
                self._report()

    def start_runs_at(self, point: FrameTiming) -> None:
        if point is _ON_RENDER and (idle := self.idle) is not None and idle.built.following.is_on:
            if self.schedule.is_due and self.schedule.start is point is self.scheduled_end:
                self._start_runs_at(point)  # A run that ends here leaves nothing to move.
                return self.follow()
            self.follow()
        self._start_runs_at(point)

    def _start_runs_at(self, point: FrameTiming) -> None:
        if isinstance(run := self.stage, Running):
            is_due = run.advances_at is point and run.ends_at is _NO_DEADLINE
            if is_due and not self._budgets.must_wait(run.owner) and run.advanced_in != self._frame:
                self.attempt(run.advance_on_budget, self._frame)
        elif self.schedule.is_due and self.schedule.start is point:
            # Capturing cannot be cut, so a crowd that all started at once would overrun any budget.
            is_paced = self.schedule.is_recurring and self.scheduled_end is _NO_DEADLINE
            if is_paced and (self._budgets.must_wait(self._owner.component) or self._warms_up_following()):
                return
            self.start_scheduled()

    def _warms_up_following(self) -> bool:
        """Where `follow` was first turned on after loading, the next run waits while helpers compile for it."""
        idle = self.ready()
        if idle.warming is None and idle.built.following.is_on and idle.built.following.is_cold:
            idle.warming = Loading(idle.built, idle.built.following.warm_up())
        if (warming := idle.warming) is None:
            return False
        self.attempt(self._advance, warming)
        if warming.is_complete:  # Steps that have failed end at the next call.
            idle.warming = None
        return True

    def start_scheduled(self) -> bool:
        """Start the run that is due, if it has its inputs. The end of a stream ends the schedule."""
        built = self.ready().built
        if built.streams and not built.backlog:
            if any(port.placeholder.is_finished for port in built.streams):
                self.schedule = Schedule()
            return False
        if any(link_of(port.placeholder).is_waiting for port in built.inputs):
            return False
        self.schedule.is_due = self.schedule.is_recurring
        self.launch(self.schedule.start, self.scheduled_end, is_immediate=False)
        return True

    def _time_following(self) -> AbstractContextManager[object]:
        return self._budgets.following_places(self._owner.component, self.label)

    def follow(self) -> None:
        """Move the late results to this frame's pictures. Doing it twice costs no more than once."""
        self._followed_in = self._frame
        if (idle := self.idle) is not None and idle.built.following.is_on:
            self.attempt(self._follow, idle.built.following)

    def _follow(self, following: Following) -> None:
        try:
            self._budgets.follow(self._owner.component, self.label, following.update())
        except Exception:
            following.is_on = False  # It would fail again every frame. The next run turns it back on.
            raise

    @property
    def _frame(self) -> int:
        return self._owner.loop.time.frame

    def _has_nothing_to_end(self) -> bool:
        if isinstance(run := self.stage, Running):
            return run.is_paced and self._budgets.is_budgeted(run.owner)
        return isinstance(run, Idle)

    def attempt(self, step: Callable[..., object], argument: object) -> object:
        """Take a step of the run in flight. An error in it fails the run, and gives None."""
        try:
            return step(argument)
        except Exception as error:
            self.schedule = Schedule()  # It would fail again every frame.
            self._end("failed")
            self._deliver(error, self._owner.component.on_running_failed, "failed in a run")
            return None
        except BaseException:
            self._end("cancelled")
            raise

    def _end(self, outcome: Outcome) -> None:
        if isinstance(run := self.stage, Running):
            self.stage = run.idle
            run.end(outcome)

    def publish(self, run: Running, wait: bool) -> None:
        if self.attempt(run.publish, wait):
            self._end("finished")
            if self._followed_in == self._frame:
                self.follow()
            if run.is_immediate:
                self.unreported += 1
            else:
                self._report()

    def _report(self) -> None:
        self.reported += 1
        if (callback := self._owner.component.on_running_finished) is not None:
            self._call_back(callback)

    def _call_back(self, callback: Callable[..., object], *arguments: object) -> None:
        with self._budgets.upkeep.counting(False):  # A script's time is the game's.
            self._owner.call_back(callback, *arguments)
        self._sources.epoch += 1

    def _deliver(self, error: Exception, callback: Callable[[Exception], object] | None, what: str) -> None:
        self.error = error
        if callback is not None:
            self._call_back(callback, error)
        else:
            trace = None if isinstance(error, FramefitError) else error
            _log.error("The MLComponent on %r %s: %s", self._owner.scene_object.name, what, error, exc_info=trace)

"""The states of an ML component, each with what exists only in that state."""

import math
from contextlib import nullcontext
from dataclasses import dataclass

from framefit.engine.ml.budgeting import Budgets, Claimant
from framefit.engine.ml.built import BuiltModel
from framefit.engine.ml.timing import FrameTiming, ModelState
from framefit.engine.profiling.timeline import ModelRun, Outcome
from framefit.inference.embedding import Blocking, Job, Steps, taking_turn


@dataclass(eq=False)
class Unbuilt:
    state: ModelState = ModelState.NOT_READY  # After a failure it is LOADING_ERROR.


@dataclass(eq=False)
class Loading:
    state = ModelState.LOADING
    built: BuiltModel
    steps: Steps[None]
    progress: float = 0.0
    is_complete: bool = False

    def advance(self, seconds: float, budgets: Budgets) -> None:
        start = before = budgets.now()
        with taking_turn(paced=seconds < math.inf) as turn:
            for share in self.steps:
                self.progress = max(self.progress, min(share, 0.99))
                now = budgets.now()
                # Stop if another step like the last would not fit. After a compile it never does.
                if turn.is_waiting or (now - start) + max(now - before, 0.1 * min(seconds, 1)) >= seconds:
                    return
                before = now
        self.is_complete = True


@dataclass(eq=False)
class Idle:
    """A build has one of these, which it comes back to after each run."""

    state = ModelState.IDLE
    built: BuiltModel
    output_frame: int | None = None
    last_result: ModelRun | None = None
    warming: Loading | None = None  # It has the shaders of following, where that was turned on after loading.


@dataclass(eq=False)
class Running:
    """One run, with its time charged to the budgets and shown to the profiler."""

    state = ModelState.RUNNING
    idle: Idle
    job: Job
    record: ModelRun
    owner: Claimant
    budgets: Budgets
    frame: int  # It started in this one.
    advances_at: FrameTiming
    ends_at: FrameTiming  # With NONE it ends wherever it is found to be done.
    is_immediate: bool
    advanced_in: int = -1  # This is the last frame in which it had its budget.
    is_paced: bool = False  # It has no deadline, and more to submit.

    @property
    def is_waiting(self) -> bool:
        """Whether it can do nothing until the device, or the CPU's thread, has caught up."""
        if self.job.progress < 1:
            return (awaited := self.job.awaited) is not None and not awaited.done()
        return not self.idle.built.have_results_come()

    def advance_on_budget(self, frame: int) -> None:
        if self.job.progress < 1:
            is_new, self.advanced_in = self.advanced_in < 0, frame
            seconds, layers = self.budgets.allowance(self.owner)
            if is_new or (seconds and layers):  # A new run captures its inputs even with nothing left.
                self.advance(Blocking.NEVER, seconds, layers if seconds else 0, is_new)

    def advance(
        self, blocking: Blocking, seconds: float = math.inf, layers: float = math.inf, is_new: bool = False
    ) -> None:
        if self.job.progress < 1:
            with self.budgets.recorder.model_work(self.record.label) as report:
                finished = self.job.drive(seconds, layers, blocking, report)
            self.is_paced = not finished and self.ends_at is FrameTiming.NONE
            self.budgets.charge_batch(self.owner, self.job.layers_touched, whole_run=is_new and finished)

    def publish(self, wait: bool) -> bool:
        """Show the results to scripts, if they are there."""
        if self.job.progress < 1:
            return False
        with self.budgets.recorder.model_work(self.record.label) if wait else nullcontext():
            if not self.idle.built.has_results(wait):
                return False
        try:
            self._show()
        except BaseException as error:
            if not isinstance(error, Exception):  # An interruption must not leave outputs of two different runs.
                self._show()
            raise
        return True

    def _show(self) -> None:
        with self.budgets.recorder.model_work(self.record.label) as report:
            self.idle.built.publish(report)
        self.budgets.charge_batch(self.owner)
        self.idle.output_frame, self.idle.last_result = self.frame, self.record

    def end(self, outcome: Outcome) -> None:
        self.budgets.recorder.end_run(self.record, outcome)
        self.job.cancel()
        self.idle.built.drop_results()

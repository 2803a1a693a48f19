"""One run of an ML component, with its time charged to the budgets and shown to the profiler."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from framefit.engine.ml.built import BuiltModel
from framefit.engine.ml.timing import FrameTiming
from framefit.engine.profiling.timeline import Outcome
from framefit.inference.embedding import Blocking

if TYPE_CHECKING:
    from framefit.engine.ml.component import MLComponent


class Flight:
    def __init__(
        self, owner: MLComponent, built: BuiltModel, start: FrameTiming, end: FrameTiming, is_immediate: bool
    ) -> None:
        self._owner, self._built = owner, built
        self._scheduler, self._profiler = owner.app._ml, owner.app.profiler
        self.run = built.start()
        self.record = self._profiler._begin_run(owner._label)
        self.frame = owner.time.frame
        self.advances_at = start
        self.ends_at = end  # NONE: wherever it is found to be done.
        self.is_immediate = is_immediate
        self.advanced_in = -1  # The last frame in which it had its budget.

    def advance_on_budget(self) -> None:
        if self.run.progress < 1:
            is_new, self.advanced_in = self.advanced_in < 0, self._owner.time.frame
            seconds, layers = self._scheduler.allowance(self._owner)
            if is_new or (seconds and layers):  # A new run captures its inputs even with nothing left.
                self.advance(Blocking.NEVER, seconds, layers if seconds else 0, is_new)

    def advance(
        self, blocking: Blocking, seconds: float = math.inf, layers: float = math.inf, is_new: bool = False
    ) -> None:
        if self.run.progress < 1:
            with self._profiler._model_work(self.record.label) as report:
                finished = self.run.drive(seconds, layers, blocking, report)
            self._scheduler.charge_batch(self._owner, self.run.layers_touched, whole_run=is_new and finished)

    def publish(self, wait: bool) -> bool:
        """Show the results to scripts, if they are there."""
        built = self._built
        if self.run.progress < 1 or not (wait or built.has_results(wait=False)):
            return False
        with self._profiler._model_work(self.record.label) as report:
            built.publish(report)
        self._scheduler.charge_batch(self._owner)
        return True

    def end(self, outcome: Outcome) -> None:
        self._profiler._end_run(self.record, outcome)
        self.run.cancel()
        self._built.drop_results()

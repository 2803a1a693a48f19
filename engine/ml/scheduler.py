"""The ML points of a frame: which components start, advance and end there, and in what order."""

import math
from itertools import takewhile

from framefit.engine.core.lifecycle import Lifecycle
from framefit.engine.core.loop import Loop
from framefit.engine.following.source import Sources
from framefit.engine.ml.budgeting import Budgets
from framefit.engine.ml.catching_up import catch_up
from framefit.engine.ml.component import MLComponent, driver_of
from framefit.engine.ml.driver import ModelDriver
from framefit.engine.ml.stages import Idle, Running
from framefit.engine.ml.timing import FrameTiming

_Member = tuple[MLComponent, ModelDriver]


class MLScheduler:
    def __init__(self, loop: Loop) -> None:
        self.budgets = loop.add(Budgets(loop, self._wanting_time))
        self._lifecycle, self._sources = loop[Lifecycle], loop.gpu.service(Sources)
        self._rendered: set[MLComponent] = set()
        self._listed: list[MLComponent] | None = None
        self._by_priority: list[_Member] = []
        self._by_order: list[_Member] = []

    def reach(self, point: FrameTiming, before_order: float = math.inf) -> None:
        """`ON_RENDER` is reached before each camera, for the components that come before it, and once more after."""
        with self.budgets.sharing():
            self._reach(point, before_order)

    def end_frame(self, work: float, before_present: float) -> None:
        self.budgets.end_frame(work, before_present, (each for each, _ in self._ranked() if each.is_active))

    def _reach(self, point: FrameTiming, before_order: float) -> None:
        is_rendering, budgets = point is FrameTiming.ON_RENDER, self.budgets
        members = self._due_before(before_order) if is_rendering else self._ranked()
        budgets.reach(point)
        self._sources.advance()
        if point is FrameTiming.UPDATE:
            self._rendered.clear()
            for component, driver in members:
                if component.is_active:
                    driver.note_reports_due()
        # Most of a crowd has nothing to do at most points, so it is passed over without a call.
        for component, driver in members:
            stage = driver.stage
            rests = type(stage) is Idle or (type(stage) is Running and stage.is_paced and budgets.shared is not None)
            if (not rests or driver.unreported or driver.reports_due) and component.is_active:
                driver.end_runs_at(point)
        for component, driver in members:
            stage = driver.stage
            advances = type(stage) is Running and stage.advances_at is point
            if (is_rendering or advances or driver.schedule.start is point) and component.is_active:
                driver.start_runs_at(point)
                if driver.has_streams and driver.schedule.start is point:
                    catch_up(component, budgets)

    def _due_before(self, camera: float) -> list[_Member]:
        """Those without a `render_order` come after every camera."""
        self._ranked()
        members = self._by_order if camera == math.inf else takewhile(lambda m: _order(m) < camera, self._by_order)
        due = [each for each in members if each[0] not in self._rendered] if self._rendered else list(members)
        self._rendered.update([each for each, _ in due if camera == math.inf or each.is_active])
        return due

    def _ranked(self) -> list[_Member]:
        """All the components, by priority. They are sorted again only after a change."""
        components = self._lifecycle.of_kind(MLComponent)
        if components is not self._listed or self.budgets.has_new_ranks:
            self._listed, self.budgets.has_new_ranks = components, False
            self._by_priority = [(each, driver_of(each)) for each in sorted(components, key=lambda ml: -ml.priority)]
            self._by_order = sorted(self._by_priority, key=_order)
        return self._by_priority

    def _wanting_time(self) -> list[MLComponent]:
        return [each for each, driver in self._ranked() if driver.wants_time and each.is_active]


def _order(member: _Member) -> float:
    return math.inf if member[0].render_order is None else member[0].render_order

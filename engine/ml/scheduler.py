"""The ML points of a frame: which components start, advance and end there, and in what order."""

import math

from framefit.engine.core.lifecycle import Lifecycle
from framefit.engine.core.loop import Loop
from framefit.engine.following.source import Sources
from framefit.engine.ml.budgeting import Budgets
from framefit.engine.ml.catching_up import catch_up
from framefit.engine.ml.component import MLComponent, driver_of
from framefit.engine.ml.timing import FrameTiming


class MLScheduler:
    def __init__(self, loop: Loop) -> None:
        self.budgets = loop.add(Budgets(loop, self._wanting_time))
        self._lifecycle, self._sources = loop[Lifecycle], loop.gpu.service(Sources)
        self._rendered: set[MLComponent] = set()

    def reach(self, point: FrameTiming, before_order: float = math.inf) -> None:
        """`ON_RENDER` is reached before each camera, for the components that come before it, and once more after."""
        with self.budgets.sharing():
            self._reach(point, before_order)

    def end_frame(self, work: float, before_present: float) -> None:
        self.budgets.end_frame(work, before_present, self._active())

    def _reach(self, point: FrameTiming, before_order: float) -> None:
        components = self._components()
        if point is FrameTiming.ON_RENDER:
            order = {each: math.inf if each.render_order is None else each.render_order for each in components}
            due = [each for each in components if order[each] < before_order or before_order == math.inf]
            components = sorted((each for each in due if each not in self._rendered), key=order.__getitem__)
            self._rendered.update(components)
        self.budgets.reach(point)
        self._sources.epoch += 1
        if point is FrameTiming.UPDATE:
            self._rendered.clear()
            for component in components:
                driver_of(component).note_reports_due()
        drivers = [(component, driver_of(component)) for component in components]
        for component, driver in drivers:
            if component.is_active:  # A callback may have disabled it.
                driver.end_runs_at(point)
        for component, driver in drivers:
            if component.is_active:
                driver.start_runs_at(point)
                if driver.has_streams and driver.schedule.start is point:
                    catch_up(component, self.budgets)

    def _active(self) -> list[MLComponent]:
        return [each for each in self._lifecycle.of_kind(MLComponent) if each.is_active]

    def _components(self) -> list[MLComponent]:
        return sorted(self._active(), key=lambda component: -component.priority)

    def _wanting_time(self) -> list[MLComponent]:
        return [each for each in self._components() if driver_of(each).wants_time]

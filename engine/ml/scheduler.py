"""The ML points of a frame: which components start, advance and end there, and on how much time."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from framefit.engine.ml.component import MLComponent
from framefit.engine.ml.sharing import Pool, SpareTime
from framefit.engine.ml.timing import FrameTiming
from framefit.inference.embedding import make_meter

if TYPE_CHECKING:
    from framefit.engine.app import App

_SMALLEST_GRANT = {"seconds": 0.0003, "layers": 1}
_AUTO = "auto"
_LATEST_TIMESTAMPS = 8  # Frames. The times of drawing come a few late, and read 0 until then.

# Whose limit it is (a component, the app, or all that are on auto), and in what unit.
PoolKey = tuple[Hashable, str]


class MLScheduler:
    def __init__(self, app: App) -> None:
        self.now = app._clock.now
        self.meter = make_meter(app._gpu, self.now)
        self._app = app
        self._pools: dict[PoolKey, Pool] = {}
        self._spare = SpareTime()
        self._spare_now: float | None = None
        self._point = FrameTiming.NONE
        self._rendered: set[MLComponent] = set()
        self._charged = self._on_host = 0.0  # By all components in this frame, and the CPU's part of that.

    def reach(self, point: FrameTiming, before_order: float = math.inf) -> None:
        """`ON_RENDER` is reached before each camera, for the components that come before it, and once more after."""
        components = self._components()
        if point is FrameTiming.ON_RENDER:
            order = {each: math.inf if each.render_order is None else each.render_order for each in components}
            due = [each for each in components if order[each] < before_order or before_order == math.inf]
            components = sorted((each for each in due if each not in self._rendered), key=order.__getitem__)
            self._rendered.update(components)
        self._point, self._spare_now = point, None
        if point is FrameTiming.UPDATE:
            self._rendered.clear()
            for component in components:
                component._note_reports_due()
        for phase in (MLComponent._end_runs_at, MLComponent._start_runs_at):
            for component in components:
                if component.is_active:  # A callback may have disabled it.
                    phase(component, point)

    def end_frame(self, work: float, before_present: float) -> None:
        """Both are the CPU's seconds. Presenting may wait for the device, and so for models too."""
        game, period = max(0.0, work - self._charged), self._app._period
        if not self._app._gpu.blocks and (_AUTO, "seconds") in self._pools:
            recent = self._app.profiler.recent(_LATEST_TIMESTAMPS)
            game = max(game, before_present - self._on_host + max((r.drawing_ms for r in recent), default=0) / 1000)
            self._spare.note_pace(bool(recent) and work < period < recent[-1].frame_ms / 1500, period)
        self._spare.end_frame(game, period)
        self._charged = self._on_host = 0.0
        self._point, self._spare_now = FrameTiming.NONE, None
        if self._pools:
            in_use = {key for component in self._components() for key in self._keys(component)}
            self._pools = {key: pool for key, pool in self._pools.items() if key in in_use}
            for pool in self._pools.values():
                pool.end_frame()
        self.meter.collect()

    def is_budgeted(self, component: MLComponent) -> bool:
        return bool(self._keys(component))

    def allowance(self, component: MLComponent) -> tuple[float, float]:
        """The seconds and the layers that a component may use now. Either may be 0, or infinite."""
        granted = {"seconds": math.inf, "layers": math.inf}
        for key, total in self._keys(component).items():
            claims = {
                each: each.priority for each in self._components() if each._wants_time and key in self._keys(each)
            }
            amount = self._pool(key).grant(component, self._spare_time() if total is None else total, claims)  # type: ignore[arg-type]
            granted[key[1]] = min(granted[key[1]], amount)
        return granted["seconds"], granted["layers"] if granted["layers"] == math.inf else int(granted["layers"] + 1e-9)

    def charge_batch(self, component: MLComponent, layers: int = 0, whole_run: bool | None = None) -> None:
        """Charge a component for the meter's last batch."""
        self._charge(component, self.meter.spent, self.meter.spent_on_host, layers, whole_run)

    def _charge(
        self, component: MLComponent, seconds: float, on_host: float, layers: int = 0, whole_run: bool | None = None
    ) -> None:
        self._charged += seconds
        self._on_host += on_host
        for key in self._keys(component):
            amount = seconds if key[1] == "seconds" else layers
            self._pool(key).charge(component, amount)
            if whole_run is not None:
                self._pool(key).note_need(component, amount if whole_run else None)

    @contextmanager
    def timing(self, component: MLComponent) -> Iterator[None]:
        """Charge a component for work that the meter does not see."""
        start = self.now()
        try:
            with self._app.profiler._model_work(f"{component._label} (loading)"):
                yield
        finally:
            seconds = self.now() - start
            self._charge(component, seconds, seconds)

    def _components(self) -> list[MLComponent]:
        running = [each for each in self._app.scene.find_components(MLComponent) if each.is_active]
        return sorted(running, key=lambda component: -component.priority)

    def _pool(self, key: PoolKey) -> Pool:
        if key not in self._pools:
            self._pools[key] = Pool(_SMALLEST_GRANT[key[1]])
        return self._pools[key]

    def _keys(self, component: MLComponent) -> dict[PoolKey, float | None]:
        """The pools that a component draws on, each with its amount a frame. None is whatever is spare."""
        keys: dict[PoolKey, float | None] = {}
        for owner, budget in (component, component.budget), (self._app, self._app.ml_budget):
            if budget is None:
                continue
            if budget.ms is not None:
                keys[owner, "seconds"] = budget.ms / 1000
            if budget.layers is not None:
                keys[owner, "layers"] = budget.layers
            if budget.is_auto:
                keys[_AUTO, "seconds"] = None
        return keys

    def _spare_time(self) -> float:
        if self._spare_now is None:
            start = self._app._frame_start
            so_far = self.now() - start - self._on_host if start is not None and self._app._in_frame else 0.0
            self._spare_now = self._spare.at(self._point, so_far, self._app._period)
        return self._spare_now

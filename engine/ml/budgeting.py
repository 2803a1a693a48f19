"""How much of this frame each ML component may still use, and charging it for what it has used."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

from framefit.engine.core.loop import Loop
from framefit.engine.ml.budget import Budget
from framefit.engine.ml.sharing import Quota, SpareTime
from framefit.engine.ml.timing import FrameTiming
from framefit.engine.profiling.recorder import Recorder
from framefit.engine.profiling.timeline import Column
from framefit.inference.embedding import make_meter

_SMALLEST_GRANT = {"seconds": 0.0003, "layers": 1}
_AUTO = "auto"
_LATEST_TIMESTAMPS = 8  # Frames. The times of drawing come a few late, and read 0 until then.

# Whose limit it is (a component, the app, or all that are on auto), and in what unit.
QuotaKey = tuple[Hashable, str]


class Claimant(Hashable, Protocol):
    budget: Budget | None
    priority: float


class Budgets:
    def __init__(self, loop: Loop, wanting_time: Callable[[], Iterable[Claimant]]) -> None:
        self.now, self.recorder = loop.now, loop[Recorder]
        self.meter = make_meter(loop.gpu, self.now)
        self.shared: Budget | None = None  # This is `app.ml_budget`.
        self._loop, self._wanting_time = loop, wanting_time
        self._quotas: dict[QuotaKey, Quota] = {}
        self._spare = SpareTime()
        self._charged = self._on_host = 0.0  # By all components in this frame, and the CPU's part of that.
        self.reach(FrameTiming.NONE)

    def reach(self, point: FrameTiming) -> None:
        self._point = point
        self._spare_now: float | None = None

    def end_frame(self, work: float, before_present: float, active: Iterable[Claimant]) -> None:
        """Both times are the CPU's seconds. Presenting may wait for the device, and so for models too."""
        game, period = max(0.0, work - self._charged), self._loop.period()
        if not self._loop.gpu.blocks and (_AUTO, "seconds") in self._quotas:
            recent = self.recorder.rows(_LATEST_TIMESTAMPS)
            game = max(game, before_present - self._on_host + float(recent[:, Column.DRAWING].max()) / 1000)
            self._spare.note_pace(work < period < recent[-1, Column.FRAME] / 1500, period)
        self._spare.end_frame(game, period)
        self._charged = self._on_host = 0.0
        self.reach(FrameTiming.NONE)
        if self._quotas:
            in_use = {key for component in active for key in self._keys(component)}
            self._quotas = {key: quota for key, quota in self._quotas.items() if key in in_use}
            for quota in self._quotas.values():
                quota.end_frame()
        self.meter.collect()

    def is_budgeted(self, component: Claimant) -> bool:
        return bool(self._keys(component))

    def allowance(self, component: Claimant) -> tuple[float, float]:
        """The seconds and the layers that a component may use now. Either may be 0, or infinite."""
        granted = {"seconds": math.inf, "layers": math.inf}
        for key, total in self._keys(component).items():
            claims = {each: each.priority for each in self._wanting_time() if key in self._keys(each)}
            amount = self._quota(key).grant(component, self._spare_time() if total is None else total, claims)  # type: ignore[arg-type]
            granted[key[1]] = min(granted[key[1]], amount)
        return granted["seconds"], granted["layers"] if granted["layers"] == math.inf else int(granted["layers"] + 1e-9)

    def charge_batch(self, component: Claimant, layers: int = 0, whole_run: bool | None = None) -> None:
        """Charge a component for the meter's last batch."""
        self._charge(component, self.meter.spent, self.meter.spent_on_host, layers, whole_run)

    def _charge(
        self, component: Claimant, seconds: float, on_host: float, layers: int = 0, whole_run: bool | None = None
    ) -> None:
        self._charged += seconds
        self._on_host += on_host
        for key in self._keys(component):
            amount = seconds if key[1] == "seconds" else layers
            self._quota(key).charge(component, amount)
            if whole_run is not None:
                self._quota(key).note_need(component, amount if whole_run else None)

    @contextmanager
    def timing(self, component: Claimant, label: str) -> Iterator[None]:
        """Charge a component for work that the meter does not see."""
        start = self.now()
        try:
            with self.recorder.model_work(label):
                yield
        finally:
            seconds = self.now() - start
            self._charge(component, seconds, seconds)

    def _quota(self, key: QuotaKey) -> Quota:
        if key not in self._quotas:
            self._quotas[key] = Quota(_SMALLEST_GRANT[key[1]])
        return self._quotas[key]

    def _keys(self, component: Claimant) -> dict[QuotaKey, float | None]:
        """The quotas that a component draws on, each with its amount a frame. None is whatever is spare."""
        keys: dict[QuotaKey, float | None] = {}
        for owner, budget in (component, component.budget), (self, self.shared):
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
            start = self._loop.frame_start
            so_far = self.now() - start - self._on_host if start is not None and self._loop.in_frame else 0.0
            self._spare_now = self._spare.at(self._point, so_far, self._loop.period())
        return self._spare_now

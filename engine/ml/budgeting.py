"""How much of this frame each ML component may still use, and charging it for what it has used."""

import logging
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Protocol
from weakref import WeakSet

from framefit.engine.core.loop import Loop
from framefit.engine.ml.budget import Budget
from framefit.engine.ml.forecasts import FollowingTime, SpareTime, Upkeep
from framefit.engine.ml.sharing import MOST_SET_ASIDE, Quota
from framefit.engine.ml.timing import FrameTiming
from framefit.engine.profiling.recorder import FOLLOWING, Recorder
from framefit.engine.profiling.timeline import Column
from framefit.inference.embedding import Command, Job, make_meter

_SMALLEST_GRANT = {"seconds": 0.0003, "layers": 1}
_AUTO = "auto"
_MOST_FOR_SHARING = 0.8  # This part of a budget may go to sharing it, so that models always get some.
_FRAMES_TO_WARN = 30
_log = logging.getLogger("framefit")
_LATEST_TIMESTAMPS = 8  # Frames. The times of drawing come a few late, and read 0 until then.

# Whose limit it is (a component, a pool, the app, or all that are on auto), and in what unit.
QuotaKey = tuple[Hashable, str]


class Claimant(Hashable, Protocol):
    budget: Budget | None
    priority: float


class Budgets:
    def __init__(self, loop: Loop, wanting_time: Callable[[], Iterable[Claimant]]) -> None:
        self.now, self.recorder = loop.now, loop[Recorder]
        self.meter = make_meter(loop.gpu, self.now)
        self.shared: Budget | None = None  # This is `app.ml_budget`.
        self.has_new_ranks = False  # A component's `priority` or `render_order` has been set.
        self.pools: dict[Claimant, Hashable] = {}  # Those with the same owner here divide one `budget` between them.
        self._loop, self._wanting_time = loop, wanting_time
        self._quotas: dict[QuotaKey, Quota] = {}
        self._spare = SpareTime()
        self._following: dict[Claimant, FollowingTime] = {}
        self._warned: WeakSet[Claimant] = WeakSet()
        self._charged = self._on_host = 0.0  # By all components in this frame, and the CPU's part of that.
        self._had: dict[Claimant, float] = {}  # These are the seconds in this frame of those that have a `min_ms`.
        self.upkeep = Upkeep(lambda: self.now() - self._on_host)
        self.reach(FrameTiming.NONE)

    def reach(self, point: FrameTiming) -> None:
        self._point = point
        self._spare_now: float | None = None
        self._spoken_for: Quota | None = None  # Until its next grant, this has nothing for those without a share.

    def end_frame(self, work: float, before_present: float, active: Iterable[Claimant]) -> None:
        """Both times are the CPU's seconds. Presenting may wait for the device, and so for models too."""
        game, period = max(0.0, work - self._charged), self._loop.period()
        if not self._loop.gpu.blocks and (_AUTO, "seconds") in self._quotas:
            recent = self.recorder.rows(_LATEST_TIMESTAMPS)
            game = max(game, before_present - self._on_host + float(recent[:, Column.DRAWING].max()) / 1000)
            self._spare.note_pace(work < period < recent[-1, Column.FRAME] / 1500, period)
        self._spare.end_frame(game, period)
        self._charged = self._on_host = 0.0
        self._had.clear()
        self.upkeep.end_frame()
        self.reach(FrameTiming.NONE)
        if self._quotas:
            # All that have no budget of their own draw on the same quotas, so one stands for them.
            distinct = {each.budget and each: each for each in active}.values()
            in_use = {key for component in distinct for key in self._keys(component)}
            self._quotas = {key: quota for key, quota in self._quotas.items() if key in in_use}
            for quota in self._quotas.values():
                quota.end_frame()
        for component, following in list(self._following.items()):
            self._warn_if_over(component, following)
            # A run that advances before the ON_RENDER point must leave room for what comes there.
            if foreseen := following.end_frame():
                self._set_aside(component, foreseen)
            else:
                del self._following[component]
        self.meter.collect()

    def is_budgeted(self, component: Claimant) -> bool:
        return component.budget is not None or self.shared is not None

    def must_wait(self, component: Claimant) -> bool:
        """Whether it has no turn now, in a budget that has too many claimants for each to have some of every frame."""
        if self._spoken_for is not None and not self._spoken_for.has_share(component):
            return True
        for key, total in self._keys(component).items():
            if key[0] is not component and key[1] == "seconds" and not (total is None and self._owed(component)):
                quota = self._quota(key)
                offer = quota.offer(component, self._amount(key, total), partial(self._claims, key, component))
                if not offer and (quota.is_crowded or (quota.is_shared and key[0] is self)):
                    self._spoken_for = quota if key[0] is self and not quota.has_share(component) else None
                    return True
        return False

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """Around an ML point. The time of sharing, which no model or script accounts for, comes out of the budget."""
        quota = self._quotas.get((self, "seconds"))
        if quota is None or not quota.is_shared:
            yield
            return
        if self._loop.gpu.blocks:  # The game's queued drawing would otherwise be done, and timed, in here.
            self._loop.gpu.finish()
        with self.upkeep.counting(True):
            yield

    def allowance(self, component: Claimant) -> tuple[float, float]:
        """The seconds and the layers that a component may use now. Either may be 0, or infinite."""
        granted, self._spoken_for = {"seconds": math.inf, "layers": math.inf}, None
        for key, total in self._keys(component).items():
            amount = self._quota(key).grant(component, self._amount(key, total), partial(self._claims, key, component))
            if total is None:
                amount = max(amount, self._owed(component))
            granted[key[1]] = min(granted[key[1]], amount)
        if granted["seconds"]:
            self.upkeep.note_grant()
        return granted["seconds"], granted["layers"] if granted["layers"] == math.inf else int(granted["layers"] + 1e-9)

    def charge_batch(self, component: Claimant, layers: int = 0, whole_run: bool | None = None) -> None:
        """Charge a component for the meter's last batch."""
        self._charge(component, self.meter.spent, self.meter.spent_on_host, layers, whole_run)

    def _charge(
        self, component: Claimant, seconds: float, on_host: float, layers: int = 0, whole_run: bool | None = None
    ) -> None:
        self._charged += seconds
        self._on_host += on_host
        if _least(component.budget):
            self._had[component] = self._had.get(component, 0.0) + seconds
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

    @contextmanager
    def catching_up(self, component: Claimant) -> Iterator[None]:
        """Around one of many short runs in a frame, whose waits and bookkeeping can take longer than their work."""
        start = self.now() - self._on_host
        yield
        unseen = max(0.0, self.now() - self._on_host - start)
        self._charge(component, unseen, unseen, whole_run=False)

    def follow(self, component: Claimant, label: str, commands: Iterator[Command]) -> None:
        """Do a component's following for this frame, all of it, at the cost of its model's time."""
        if (first := next(commands, None)) is None:
            return
        with self.recorder.model_work(label + FOLLOWING) as report:
            Job(chain([first], commands), 0, self.meter).drive(report=report)
        self._charge_following(component, label, self.meter.spent, self.meter.spent_on_host)

    @contextmanager
    def following_places(self, component: Claimant, label: str) -> Iterator[None]:
        """Around a script's call that moves points or boxes."""
        with self.recorder.model_work(label + FOLLOWING):
            start = self.now()
            yield
            seconds = self.now() - start
        self._following.setdefault(component, FollowingTime(label)).on_places += seconds
        self._charge_following(component, label, seconds, seconds)

    def _charge_following(self, component: Claimant, label: str, seconds: float, on_host: float) -> None:
        self._charged += seconds
        self._on_host += on_host
        following = self._following.setdefault(component, FollowingTime(label))
        following.spent += seconds
        self._set_aside(component, following.due)

    def _warn_if_over(self, component: Claimant, following: FollowingTime) -> None:
        limits = [each.ms for each in (component.budget, self.shared) if each is not None and each.ms is not None]
        is_over = following.spent > MOST_SET_ASIDE * min(limits, default=math.inf) / 1000
        following.frames_over = following.frames_over + 1 if is_over else 0
        if following.frames_over == _FRAMES_TO_WARN and component not in self._warned:
            self._warned.add(component)
            _log.warning(
                "Following takes %.1f ms a frame, so %r goes over its budget of %g ms. "
                "Give it more, or a smaller output to follow.",
                *(1000 * following.spent, following.label, min(limits)),
            )

    def _set_aside(self, component: Claimant, seconds: float) -> None:
        for key in self._keys(component):
            if key[1] == "seconds":
                self._quota(key).set_aside(component, seconds)

    def _owed(self, component: Claimant) -> float:
        """What is left of its `min_ms` in this frame. Following has no part in that."""
        if (least := _least(component.budget)) and (pool := self.pools.get(component)) is not None:
            least /= max(1, sum(self.pools.get(each) is pool for each in self._wanting_time()))
        return max(0.0, least - self._had.get(component, 0.0))

    def _claims(self, key: QuotaKey, asking: Claimant) -> dict[Hashable, float]:
        if key[0] is asking:
            return {asking: asking.priority}
        return {each: each.priority for each in self._wanting_time() if key[0] is self or key in self._keys(each)}

    def _amount(self, key: QuotaKey, total: float | None) -> float:
        """What there is to divide. `Budget.auto` already takes the time of sharing for the game's."""
        if total is None:
            return self._spare_time()
        return total - min(self.upkeep.expected(), _MOST_FOR_SHARING * total) if key == (self, "seconds") else total

    def _quota(self, key: QuotaKey) -> Quota:
        if key not in self._quotas:
            self._quotas[key] = Quota(_SMALLEST_GRANT[key[1]])
        return self._quotas[key]

    def _keys(self, component: Claimant) -> dict[QuotaKey, float | None]:
        """The quotas that a component draws on, each with its amount a frame. None is whatever is spare."""
        keys: dict[QuotaKey, float | None] = {}
        for owner, budget in (self.pools.get(component, component), component.budget), (self, self.shared):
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
            spare = self._spare.at(self._point, so_far, self._loop.period())
            self._spare_now = max(spare, _least(self.shared))
        return self._spare_now


def _least(budget: Budget | None) -> float:
    return 0.0 if budget is None or budget.min_ms is None else budget.min_ms / 1000

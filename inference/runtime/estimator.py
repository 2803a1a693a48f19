"""Learning what work costs on a GPU whose clock keeps changing.

A slice takes `count × cost × slowness`. A change of clock moves only the slowness, so layers that have not run since
are predicted right too. The two are told apart as a Kalman filter would, on logarithms: a surprise goes to whichever
is less certain.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from framefit.inference.devices.commands import Cost
from framefit.inference.devices.timing import QueueTraits

# Standard deviations, as shares.
_LEAST_JITTER, _MOST_JITTER = 0.02, 0.2
_CLOCK_DRIFT = 0.03
_SURE, _UNSURE = 0.03, 0.3
# A stall, such as a driver's late compile, must not pass for a change of clock. It shows most in the shortest work.
_SHORTEST_EVIDENCE, _LARGEST_DROP = 0.0003, math.log(8)


@dataclass(slots=True)
class Sample:
    cost: Cost
    count: int
    is_whole: bool
    seconds: float


class Estimator:
    def __init__(self, traits: QueueTraits) -> None:
        self.slowness = 1.0
        # Real kernels keep fewer groups in flight than the probe's does, and reach less of the device's speed.
        self._seconds_an_operation = 1 / min(traits.operations_a_second, QueueTraits.operations_a_second)
        self._wave = min(traits.parallel_groups, QueueTraits.parallel_groups)
        self._empty_dispatch = max(traits.empty_dispatch, QueueTraits.empty_dispatch)
        self._jitter = _LEAST_JITTER
        self._fresh: dict[Cost, float] = {}  # What the last batch ran, with variances against the present slowness.

    def seconds(self, cost: Cost) -> float:
        return self.slowness * (cost.seconds or cost.effort * self._seconds_an_operation)

    def learn(self, samples: Sequence[Sample]) -> None:
        """From one batch, during which the clock is taken to be steady."""
        surprises = {each.cost: self._surprise(each) for each in samples if each.cost.seconds is not None}
        self._learn_slowness([each for each in samples if each.cost in surprises])
        if new := [each for each in samples if each.cost.seconds is None]:
            seen = sum(each.seconds for each in new) / sum(each.count * each.cost.effort for each in new)
            # Three times what was seen, and slow to fall: the next kernel may be less efficient.
            self._seconds_an_operation = max(3 * seen / self.slowness, self._seconds_an_operation / 2)
        fresh = {each.cost: self._learn_cost(each) for each in samples}
        # Whichever took the blame for a surprise, it may have been the other. So the cost gets it, if it comes again.
        for each in samples:
            if each.cost in surprises:
                kept = 1 if each.cost in self._fresh else 0.3
                unexplained = surprises[each.cost] ** 2 - 4 * (self._noise(each) + self._fresh.get(each.cost, 0))
                each.cost.doubt = max(_SURE**2, kept * each.cost.doubt, unexplained)
        self._fresh = fresh

    def _surprise(self, sample: Sample) -> float:
        return math.log(sample.seconds / (sample.count * self.seconds(sample.cost)))

    def _noise(self, sample: Sample) -> float:
        """The variance of its logarithm. A cut layer may end in a part-filled wave of groups."""
        cut = 0 if sample.is_whole else self._wave / sample.count
        return self._jitter**2 + cut**2 + (self._empty_dispatch / sample.seconds) ** 2

    def _variance(self, cost: Cost) -> float:
        return self._fresh.get(cost, cost.doubt)

    def _learn_slowness(self, samples: Sequence[Sample]) -> None:
        if sum(each.count * self.seconds(each.cost) for each in samples) > _SHORTEST_EVIDENCE:
            weights = [1 / (self._variance(each.cost) + self._noise(each)) for each in samples]
            surprise = sum(w * self._surprise(each) for w, each in zip(weights, samples, strict=True)) / sum(weights)
            variance = 1 / sum(weights) + _CLOCK_DRIFT**2
            jumped = surprise**2 > 9 * variance
            self.slowness *= math.exp(min(surprise, _LARGEST_DROP) if jumped else surprise * _CLOCK_DRIFT**2 / variance)
            # Jitter creeps towards what readings usually scatter by, and so is not moved by one change of clock.
            jitter = self._jitter * (1.05 if surprise**2 > variance else 0.975)
            self._jitter = min(max(jitter, _LEAST_JITTER), _MOST_JITTER)

    def _learn_cost(self, sample: Sample) -> float:
        cost, noise = sample.cost, self._noise(sample)
        cost.readings += 1
        if cost.seconds is None:
            cost.seconds, cost.doubt = sample.seconds / sample.count / self.slowness, _UNSURE**2
            return noise
        surprise = self._surprise(sample)
        # A surprise beyond all its noise shows that the cost was less sure than it seemed.
        variance = max(self._variance(cost), surprise**2 / 4 - noise)
        gain = variance / (variance + noise)
        cost.seconds *= math.exp(gain * surprise)
        return (1 - gain) * variance

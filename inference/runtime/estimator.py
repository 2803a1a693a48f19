"""Learning what work costs on a GPU whose clock keeps changing.

A slice takes `count × cost × slowness`. A change of clock moves only the slowness, so layers that have not run since
are predicted right too. The two are told apart as a Kalman filter would, on logarithms: a surprise goes to whichever
is less certain.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from framefit.inference.runtime.tasks import Cost

# Standard deviations, as shares.
_JITTER = 0.02
_CLOCK_DRIFT = 0.03
_SURE, _UNSURE = 0.03, 0.3
# A cut layer may end in a part-filled wave, which is about this many groups' worth of time lost.
_LOST_GROUPS = 48
_TIMER_SECONDS = 3e-6


@dataclass(slots=True)
class Sample:
    cost: Cost
    count: int
    is_whole: bool
    seconds: float
    members: Sequence[Cost] = ()  # Of a span of small dispatches, for whose sum `cost` stands in.

    @property
    def noise(self) -> float:
        """The variance of its logarithm."""
        cut = 0 if self.is_whole else _LOST_GROUPS / self.count
        return _JITTER**2 + cut**2 + (_TIMER_SECONDS / self.seconds) ** 2


class Estimator:
    def __init__(self) -> None:
        self.slowness = 1.0
        self._seconds_an_operation = 1 / 100e9  # A slow integrated GPU, until there is a measurement.
        self._fresh: dict[Cost, float] = {}  # What the last batch ran, with variances against the present slowness.

    def seconds(self, cost: Cost) -> float:
        return self.slowness * (cost.seconds or cost.effort * self._seconds_an_operation)

    def pooled(self, members: Sequence[Cost], predicted: float) -> Sample:
        return Sample(Cost(0, predicted / self.slowness, _UNSURE**2), 1, True, 0.0, members)

    def learn(self, samples: Sequence[Sample]) -> None:
        """From one batch, during which the clock is taken to be steady."""
        self._learn_slowness([each for each in samples if each.cost.seconds is not None])
        if new := [each for each in samples if each.cost.seconds is None]:
            seen = sum(each.seconds for each in new) / sum(each.count * each.cost.effort for each in new)
            # Three times what was seen, and slow to fall: the next kernel may be less efficient.
            self._seconds_an_operation = max(3 * seen / self.slowness, self._seconds_an_operation / 2)
        self._fresh = {each.cost: self._learn_cost(each) for each in samples}

    def _surprise(self, sample: Sample) -> float:
        return math.log(sample.seconds / (sample.count * self.seconds(sample.cost)))

    def _variance(self, cost: Cost) -> float:
        return self._fresh.get(cost, cost.doubt)

    def _learn_slowness(self, samples: Sequence[Sample]) -> None:
        if samples:
            weights = [1 / (self._variance(each.cost) + each.noise) for each in samples]
            surprise = sum(w * self._surprise(each) for w, each in zip(weights, samples, strict=True)) / sum(weights)
            variance = 1 / sum(weights) + _CLOCK_DRIFT**2
            jumped = surprise**2 > 9 * variance
            self.slowness *= math.exp(surprise if jumped else surprise * _CLOCK_DRIFT**2 / variance)

    def _learn_cost(self, sample: Sample) -> float:
        cost, noise = sample.cost, sample.noise
        cost.readings += 1
        if cost.seconds is None:
            cost.seconds, cost.doubt = sample.seconds / sample.count / self.slowness, _UNSURE**2 + noise
            return noise
        surprise = self._surprise(sample)
        # A surprise beyond all its noise shows that the cost was less sure than it seemed.
        variance = max(self._variance(cost), surprise**2 / 4 - noise)
        gain = variance / (variance + noise)
        factor = math.exp(gain * surprise)
        cost.seconds *= factor
        for member in sample.members:
            member.seconds *= factor  # type: ignore[operator]
        cost.doubt = max(_SURE**2, (1 - gain) * cost.doubt, (gain * surprise) ** 2)
        return (1 - gain) * variance

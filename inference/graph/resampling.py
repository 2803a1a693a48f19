"""The primitive behind every kind of resize."""

from dataclasses import dataclass

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.graph.reductions import widened
from framefit.inference.graph.value import Primitive, Value, apply


@dataclass(frozen=True, eq=False)
class Taps:
    """For each output index along one axis, the input indices that make it, and their weights.

    The host works these out, so every device picks exactly the same samples. No weights means one tap, copied.
    """

    indices: Array  # (output extent, taps)
    weights: Array | None = None

    def repeats(self, extent: int) -> int | None:
        """The factor, if this only repeats each of `extent` elements."""
        factor, rest = divmod(len(self.indices), extent)
        plain = self.weights is None and factor and not rest
        return factor if plain and (self.indices[:, 0] == np.arange(len(self.indices)) // factor).all() else None


@dataclass(frozen=True, eq=False)
class Resample(Primitive):
    taps: dict[int, Taps]

    def evaluate(self, *arrays: Array) -> Array:
        x = widened(arrays[0])
        for axis, taps in sorted(self.taps.items(), reverse=True):
            samples = [x.take(indices, axis) for indices in taps.indices.T]
            if taps.weights is not None:
                weights = taps.weights.T.astype(x.dtype).reshape(len(samples), -1, *[1] * (x.ndim - axis - 1))
                samples = [sample * weight for sample, weight in zip(samples, weights, strict=True)]
            x = sum(samples[1:], samples[0])
        return x

    def operations(self, value: Value) -> int:
        return sum(2 * value.size * taps.indices.shape[1] for taps in self.taps.values() if taps.weights is not None)


def resample(x: Value, taps: dict[int, Taps]) -> Value:
    taps = {axis: each for axis, each in taps.items() if each.repeats(x.shape[axis]) != 1}
    shape = (len(taps[axis].indices) if axis in taps else extent for axis, extent in enumerate(x.shape))
    return apply(Resample(taps), [x], shape) if taps else x

"""Winograd's convolution: transform tiles of the input, multiply a matrix at each point, and transform back.

With six points a 3×3 window takes a quarter of the multiplications. The matrices are Toom and Cook's: evaluate two
polynomials at some points, multiply there, and interpolate.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.compiler.problem import POINT, Problem

# Beside infinity. Points near 1 in size round least, and these are exact in binary.
_POINTS = {1: (), 4: (0, 1, -1), 6: (0, 0.625, -0.625, 1.5, -1.5)}
_MOST_PADDING = 64  # Floats between the tiles of the two temporaries.


class Transforms(NamedTuple):
    """Along one axis."""

    data: Array  # (point, input place)
    weights: Array  # (point, tap)
    results: Array  # (output place, point)


@cache
def transforms(count: int, taps: int) -> Transforms:
    points = np.array(_POINTS[count], float)
    others = [np.delete(points, index) for index in range(count - 1)]

    def powers(length: int) -> Array:
        return np.vstack([points[:, None] ** np.arange(length), np.eye(length)[-1]])

    data = np.array([*([*polyfromroots(rest), 0] for rest in others), polyfromroots(points)])
    scales = np.array([*(np.prod(point - rest) for point, rest in zip(points, others, strict=True)), 1])
    return Transforms(data, powers(taps) / scales[:, None], powers(count - taps + 1).T)


@dataclass(frozen=True)
class Winograd:
    """The tiles are done in bands, one after another, so that the temporaries stay small."""

    problem: Problem
    points: int
    bands: int = 1

    @classmethod
    def within(cls, problem: Problem, points: int, most_bytes: int) -> Self:
        whole = cls(problem, points)
        fitting = max(1, most_bytes // (4 * (whole.positions * (problem.inputs + problem.outputs + 6) + _MOST_PADDING)))
        return replace(whole, bands=math.ceil(whole.band_tiles / fitting))

    @cached_property
    def axes(self) -> list[Transforms]:
        return [transforms(self.points if taps > 1 else 1, taps) for taps in self.problem.window.size]

    @property
    def positions(self) -> int:
        return math.prod(len(axis.data) for axis in self.axes)

    @property
    def tiles(self) -> Shape:
        sides = zip(self.problem.output_size, self.axes, strict=True)
        return tuple(math.ceil(extent / len(axis.results)) for extent, axis in sides)

    @property
    def band_tiles(self) -> int:
        return math.ceil(self.problem.batch * math.prod(self.tiles) / self.bands)

    @cached_property
    def products(self) -> Problem:
        """The matrix products of one band."""
        mixing = np.kron(*(axis.weights for axis in self.axes))
        return Problem(self.positions, (1, self.band_tiles), POINT, self.problem.weights, mixing=mixing)

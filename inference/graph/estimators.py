"""The primitives of classical machine learning that loop on data: descending trees, and coupling probabilities."""

from dataclasses import dataclass

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.graph.value import Primitive, Value

# How a feature can compare with a threshold. A branch's test is a set of these, in the low bits beside the feature.
LESS, EQUAL, GREATER, MISSING = 1, 2, 4, 8
TEST_BITS = 4


@dataclass(frozen=True)
class Descend(Primitive):
    """The leaf that each row reaches in each tree. Inputs: rows of features, roots, branches and their thresholds.

    A branch is a row of four integers: its feature and test, where to go if the test holds, where to go if not, and
    a spare. A place is a branch's index, or the complement of a leaf's. No path has more than `depth` branches.
    """

    depth: int

    def evaluate(self, *arrays: Array) -> Array:
        rows, roots, branches, thresholds = arrays
        places = np.tile(roots, len(rows))
        going = np.flatnonzero(places >= 0)
        while going.size:
            test, if_true, if_false, _ = branches[places[going]].T
            x, threshold = rows[going // len(roots), test >> TEST_BITS], thresholds[places[going]]
            outcome = np.select([x < threshold, x == threshold, np.isnan(x)], [LESS, EQUAL, MISSING], GREATER)
            places[going] = np.where(test & outcome, if_true, if_false)
            going = going[places[going] >= 0]
        return ~places.reshape(len(rows), len(roots))

    def operations(self, value: Value) -> int:
        return 8 * self.depth * value.size


@dataclass(frozen=True)
class Couple(Primitive):
    """For each of a stack of matrices Q, the probabilities p that make pQp least.

    This is the second method of Wu, Lin and Weng. It stops as early as LIBSVM does, and so gives the same numbers.
    """

    classes: int
    sweeps: int = 100

    @property
    def tolerance(self) -> float:
        return 0.005 / self.classes

    def evaluate(self, *arrays: Array) -> Array:
        q = arrays[0]
        p = np.full(q.shape[:2], 1 / self.classes, q.dtype)
        for _ in range(self.sweeps):
            qp = np.einsum("nij,nj->ni", q, p)
            going = np.abs(qp - (p * qp).sum(1, keepdims=True)).max(1) >= self.tolerance
            if not going.any():
                break
            for index in range(self.classes):
                step = np.where(going, ((p * qp).sum(1) - qp[:, index]) / q[:, index, index], 0)[:, None]
                p[:, index] += step[:, 0]
                p, qp = p / (1 + step), (qp + step * q[:, index]) / (1 + step)
        return p

    def operations(self, value: Value) -> int:
        return 30 * self.classes * value.size  # A few sweeps are usual.

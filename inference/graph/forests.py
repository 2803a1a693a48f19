"""A forest's nodes, as a file lists them, checked and made into the tables that `Descend` reads."""

from dataclasses import dataclass

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import DEEPEST_TREE, check_table
from framefit.inference.graph.estimators import EQUAL, GREATER, LESS, MISSING, TEST_BITS, Descend
from framefit.inference.graph.movement import expand
from framefit.inference.graph.value import Value, apply, constant

TESTS = {
    "LEAF": 0,
    "BRANCH_LEQ": LESS | EQUAL,
    "BRANCH_LT": LESS,
    "BRANCH_GTE": GREATER | EQUAL,
    "BRANCH_GT": GREATER,
    "BRANCH_EQ": EQUAL,
    "BRANCH_NEQ": LESS | GREATER | MISSING,
}
_MOST_IDS = 2**31


@dataclass(frozen=True)
class Nodes:
    """An entry in each for every node. Children go by their ids in their tree, whose first node is its root."""

    trees: Array
    ids: Array
    tests: Array
    features: Array
    thresholds: Array
    if_true: Array
    if_false: Array


class Forest:
    def __init__(self, nodes: Nodes) -> None:
        keys = _keys(nodes.trees, nodes.ids)
        self._order = np.argsort(keys, kind="stable")
        self._keys = keys[self._order]
        if (repeats := self._order[1:][self._keys[1:] == self._keys[:-1]]).size:
            raise ModelError(f"tree {nodes.trees[repeats[0]]} has two nodes with the id {nodes.ids[repeats[0]]}")
        forks = nodes.tests != 0
        children = np.full((len(keys), 2), -1)
        for side, ids in enumerate((nodes.if_true, nodes.if_false)):
            children[forks, side] = self._find(nodes.trees[forks], ids[forks])
        self._depth = _depth(children, nodes.trees)
        self._places = np.where(forks, np.cumsum(forks) - 1, -np.cumsum(~forks))
        self._roots = self._places[np.unique(nodes.trees, return_index=True)[1]]
        self._features, self._tests = nodes.features[forks], nodes.tests[forks]
        self._children, self._thresholds = self._places[children[forks]], nodes.thresholds[forks]
        self.leaves = len(keys) - len(self._tests)

    def leaf_numbers(self, trees: Array, ids: Array) -> Array:
        """Leaves count from 0 through the whole forest. A node that is a branch gives a negative number."""
        return np.asarray(~self._places[self._find(trees, ids)])

    def descend(self, rows: Value) -> Value:
        """The number of the leaf that each row reaches in each tree."""
        shape, roots = (rows.shape[0], len(self._roots)), constant(self._roots, np.int32)
        if not self._depth:
            return expand(~roots, shape)
        check_table(rows.shape[1])
        if (outside := self._features[(self._features < 0) | (self._features >= rows.shape[1])]).size:
            raise ModelError(f"a branch tests feature {outside[0]}, and its input is {rows}")
        tests = self._features << TEST_BITS | self._tests
        branches = constant(np.column_stack([tests, self._children, np.zeros_like(tests)]), np.int32)
        tables = [roots, branches, constant(self._thresholds, rows.dtype)]
        return apply(Descend(self._depth), [rows, *tables], shape, np.int32)

    def _find(self, trees: Array, ids: Array) -> Array:
        keys = _keys(trees, ids)
        found = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        if (missing := np.flatnonzero(self._keys[found] != keys)).size:
            raise ModelError(f"tree {trees[missing[0]]} has no node {ids[missing[0]]}")
        return np.asarray(self._order[found])


def _keys(trees: Array, ids: Array) -> Array:
    for what, each in ("tree", trees), ("node", ids):
        if (outside := each[(each < 0) | (each >= _MOST_IDS)]).size:
            raise ModelError(f"the {what} id {outside[0]} is out of range")
    return np.asarray(trees * _MOST_IDS + ids)


def _depth(children: Array, trees: Array) -> int:
    """The most branches on any path. A node is taken once all its parents have been, so those of a cycle never are."""
    parents = np.bincount(children[children >= 0], minlength=len(children))
    level, depth = np.flatnonzero(parents == 0), 0
    while (below := children[level][children[level] >= 0]).size:
        if (depth := depth + 1) > DEEPEST_TREE:
            raise ModelError(f"tree {trees[below[0]]} is deeper than the limit of {DEEPEST_TREE:,} branches")
        below, counts = np.unique(below, return_counts=True)
        parents[below] -= counts
        level = below[parents[below] == 0]
    if parents.any():
        raise ModelError(f"the nodes of tree {trees[parents.argmax()]} form a cycle")
    return depth

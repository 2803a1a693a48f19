"""Decision trees, forests and boosting: find each tree's leaf, look up its weights, and fold them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table
from framefit.inference.graph.estimators import MISSING
from framefit.inference.graph.forests import TESTS, Forest, Nodes
from framefit.inference.graph.movement import cast, gather, part
from framefit.inference.graph.reductions import reduce
from framefit.inference.graph.value import Value, constant
from framefit.inference.operators.estimators import (
    Floats,
    Integers,
    as_rows,
    best_label,
    class_labels,
    numbers,
    transformed,
)
from framefit.inference.operators.registry import one_of, operator


def _reals(name: str, listed: Floats, tensor: Array | None, *lengths: int) -> Array:
    """A tensor stands in for a list where it needs doubles."""
    return numbers(name, listed if tensor is None else tensor, np.float64, *lengths)


def _forest(
    *,
    nodes_treeids: Integers,
    nodes_nodeids: Integers,
    nodes_modes: Sequence[str],
    nodes_featureids: Integers,
    nodes_truenodeids: Integers,
    nodes_falsenodeids: Integers,
    nodes_hitrates: Floats = (),
    nodes_hitrates_as_tensor: Array | None = None,
    nodes_missing_value_tracks_true: Integers = (),
    nodes_values: Floats = (),
    nodes_values_as_tensor: Array | None = None,
) -> Forest:
    """The hit rates are only hints."""
    if not (count := len(nodes_modes)):
        raise ModelError("it has no nodes")
    for mode in sorted(set(nodes_modes)):
        one_of("the mode", mode, *TESTS)
    tests = np.fromiter(map(TESTS.__getitem__, nodes_modes), np.int64, count)
    if (flags := numbers("nodes_missing_value_tracks_true", nodes_missing_value_tracks_true, np.int64, count, 0)).size:
        tests[(flags != 0) & (tests != 0)] |= MISSING

    def column(name: str, given: Integers) -> Array:
        return numbers(f"nodes_{name}", given, np.int64, count)

    return Forest(
        Nodes(
            column("treeids", nodes_treeids),
            column("nodeids", nodes_nodeids),
            tests,
            column("featureids", nodes_featureids),
            _reals("nodes_values", nodes_values, nodes_values_as_tensor, count),
            column("truenodeids", nodes_truenodeids),
            column("falsenodeids", nodes_falsenodeids),
        )
    )


def _leaf_table(
    forest: Forest, kind: str, trees: Integers, nodes: Integers, targets: Integers, weights: Array, width: int
) -> Array:
    """A row for each leaf. Weights at branches are never reached, and some converters write them."""
    named = {"treeids": trees, "nodeids": nodes, "ids": targets}
    *places, columns = (numbers(f"{kind}_{name}", each, np.int64, weights.size) for name, each in named.items())
    if width < 1 or ((columns < 0) | (columns >= width)).any():
        raise ModelError(f"its attribute '{kind}_ids' is out of range for {width:,} scores")
    check_table(forest.leaves, width)
    leaves = forest.leaf_numbers(*places)
    cells = (leaves * width + columns)[leaves >= 0]
    return np.bincount(cells, weights[leaves >= 0], forest.leaves * width).reshape(-1, width)


def _scores(x: Value, forest: Forest, table: Array, base: Array, fold: str = "SUM") -> Value:
    one_of("aggregate_function", fold, "SUM", "AVERAGE")
    rows = as_rows(x, np.float64 if x.dtype == np.float64 else np.float32)
    weights = gather(constant(table, rows.dtype), forest.descend(rows), 0)
    total = reduce("add", weights, [1])
    total = total / weights.shape[1] if fold == "AVERAGE" else total
    return part(total + constant(base, rows.dtype) if base.size else total, 1, 0)


@operator("ai.onnx.ml.TreeEnsembleRegressor", passes_to=_forest)
def tree_regressor(
    x: Value,
    *,
    n_targets: int,
    target_treeids: Integers,
    target_nodeids: Integers,
    target_ids: Integers,
    aggregate_function: str = "SUM",
    base_values: Floats = (),
    base_values_as_tensor: Array | None = None,
    post_transform: str = "NONE",
    target_weights: Floats = (),
    target_weights_as_tensor: Array | None = None,
    **nodes: Any,
) -> Value:
    one_of("post_transform", post_transform, "NONE")
    forest = _forest(**nodes)
    weights = _reals("target_weights", target_weights, target_weights_as_tensor)
    table = _leaf_table(forest, "target", target_treeids, target_nodeids, target_ids, weights, n_targets)
    base = _reals("base_values", base_values, base_values_as_tensor, n_targets, 0)
    return cast(_scores(x, forest, table, base, aggregate_function), np.float32)


def _one_of_two(labels: Value, score: Value, never_negative: bool, post_transform: str) -> list[Value]:
    """Two classes share one score, which is the second's probability or its margin over the first.

    ONNX does not say how to tell which. ONNX Runtime goes by whether any weight is negative.
    """
    one_of("post_transform", post_transform, "NONE", "LOGISTIC")
    label = gather(labels, part(cast(score > (0.5 if never_negative else 0), np.int32), 1, 0), 0)
    both = cast(score, np.float32) * constant([-1, 1], np.float32)
    is_probability = never_negative and post_transform == "NONE"
    return [label, both + constant([1, 0], np.float32) if is_probability else transformed(both, post_transform)]


@operator("ai.onnx.ml.TreeEnsembleClassifier", passes_to=_forest)
def tree_classifier(
    x: Value,
    *,
    class_treeids: Integers,
    class_nodeids: Integers,
    class_ids: Integers,
    base_values: Floats = (),
    base_values_as_tensor: Array | None = None,
    class_weights: Floats = (),
    class_weights_as_tensor: Array | None = None,
    classlabels_int64s: Integers = (),
    post_transform: str = "NONE",
    **nodes: Any,
) -> list[Value]:
    labels = class_labels(classlabels_int64s)
    forest = _forest(**nodes)
    weights = _reals("class_weights", class_weights, class_weights_as_tensor)
    width = 1 if labels.size == 2 and not any(class_ids) else labels.size
    table = _leaf_table(forest, "class", class_treeids, class_nodeids, class_ids, weights, width)
    scores = _scores(x, forest, table, _reals("base_values", base_values, base_values_as_tensor, width, 0))
    if width < labels.size:
        return _one_of_two(labels, scores, bool((weights >= 0).all()), post_transform)
    return [best_label(labels, scores), transformed(cast(scores, np.float32), post_transform)]

"""Convolutions, norms and other layers on padded values. Most treat each item of a batch alone."""

from collections.abc import Sequence
from typing import Any

from framefit.inference.graph.lengths import fixed
from framefit.inference.graph.movement import normalize_axis
from framefit.inference.graph.padded import filled, true_shape
from framefit.inference.graph.value import NeedsValue, Value
from framefit.inference.operators.registry import known
from framefit.inference.operators.sized.dispatch import Node, require_fixed, require_fixed_axes, sized_form

_BY_ITEM = """
AveragePool ConvTranspose DepthToSpace GlobalAveragePool GlobalLpPool GlobalMaxPool GroupNormalization
InstanceNormalization LpPool LRN MaxPool SpaceToDepth
"""


@sized_form(*_BY_ITEM.split())
def by_item(node: Node, x: Value, *rest: Any, **attributes: Any) -> list[Value]:
    require_fixed(*rest)
    require_fixed_axes(x, range(1, x.rank))
    results = node.plain(x, *rest, **attributes)
    return [node.result(each, [true_shape(x)[0], *true_shape(each)[1:]]) for each in results]


@sized_form("Resize")
def resize(node: Node, x: Value, *rest: Any, **attributes: Any) -> list[Value]:
    scales = known(rest[1]) if len(rest) == 2 else None
    crops = attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    if scales is None or crops or "axes" in attributes or scales[0] != 1:
        raise NeedsValue(x, "it needs a scale for every axis, and 1 for the batch")
    return by_item(node, x, *rest, **attributes)


@sized_form("GridSample")
def grid_sample(node: Node, x: Value, grid: Value, **attributes: Any) -> Value:
    """Each place of the grid is looked up alone, and any number is safe there, so the spare room needs no filling."""
    require_fixed_axes(x, range(1, x.rank))
    require_fixed_axes(grid, [grid.rank - 1])
    batch, *places, last = true_shape(grid)
    batch = node.sizes.agreed(true_shape(x)[0], batch)
    grid = node.matched(grid, [batch, *places, last])
    (result,) = node.plain(node.matched(x, [batch, *true_shape(x)[1:]]), grid, **attributes)
    return node.result(result, [batch, true_shape(x)[1], *places])


@sized_form("BatchNormalization")
def batch_norm(node: Node, x: Value, *rest: Any, training_mode: int = 0, **attributes: Any) -> Value:
    require_fixed(*rest)
    require_fixed_axes(x, range(x.rank) if training_mode else range(x.rank)[1:2])
    return node.result(node.plain(x, *rest, **attributes)[0], true_shape(x))


@sized_form("LayerNormalization", "RMSNormalization")
def layer_norm(node: Node, x: Value, *rest: Any, axis: int = -1, **attributes: Any) -> list[Value]:
    first = normalize_axis(axis, x.rank)
    require_fixed(*rest)
    ranks = [each.rank for each in rest if isinstance(each, Value)]
    require_fixed_axes(x, range(min(first, x.rank - max(ranks)), x.rank))
    results = node.plain(x, *rest, axis=axis, **attributes)
    return [node.result(each, true_shape(x)[:first] + true_shape(each)[first:]) for each in results]


@sized_form("Conv")
def convolution(node: Node, x: Value, weights: Value, *rest: Any, **attributes: Any) -> Value:
    """Zeros in the spare room are the padding at the real end."""
    require_fixed(weights, *rest)
    is_same = attributes.get("auto_pad", "NOTSET").startswith("SAME")
    require_fixed_axes(x, range(1, x.rank if is_same else 2))
    (result,) = node.plain(filled(node.sizes, x, range(2, x.rank), 0), weights, *rest, **attributes)
    own, shape, count = true_shape(x), true_shape(result), x.rank - 2
    strides: Sequence[int] = attributes.get("strides") or [1] * count
    dilations: Sequence[int] = attributes.get("dilations") or [1] * count
    pads = (attributes.get("auto_pad") != "VALID" and attributes.get("pads")) or [0] * 2 * count
    for index, length in enumerate(own[2:]):
        if not length.is_fixed:
            reach = fixed((weights.shape[2 + index] - 1) * dilations[index] + 1)
            whole = length + pads[index] + pads[count + index]
            node.sizes.require(lambda a, b: a >= b, "a padded length of {} is less than the window's {}", whole, reach)
            shape[2 + index] = (whole - reach).at_least(0) // strides[index] + 1
    return node.result(result, [own[0], *shape[1:]])


@sized_form("Dropout")
def dropout(node: Node, x: Value, *rest: Any, **attributes: Any) -> list[Value]:
    require_fixed(*rest)
    return [node.result(each, true_shape(x)) for each in node.plain(x, *rest, **attributes)]


@sized_form("QuantizeLinear", "DequantizeLinear")
def requantize(node: Node, x: Value, scale: Value, *rest: Any, axis: int = 1, **attributes: Any) -> Value:
    require_fixed(scale, *rest)
    if scale.size > 1:
        require_fixed_axes(x, range(x.rank) if scale.rank > 1 else [axis])
    return node.result(node.plain(x, scale, *rest, axis=axis, **attributes)[0], true_shape(x))


@sized_form("Trilu")
def triangle(node: Node, x: Value, *rest: Any, **attributes: Any) -> Value:
    require_fixed(*rest)
    return node.result(node.plain(x, *rest, **attributes)[0], true_shape(x))

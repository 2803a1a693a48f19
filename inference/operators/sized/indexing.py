"""Gathering and scattering, on padded values."""

from collections.abc import Sequence
from typing import Any

from framefit.inference.base.errors import ModelError
from framefit.inference.graph.counts import clamped
from framefit.inference.graph.lengths import Length, fixed, product
from framefit.inference.graph.movement import iota, normalize_axis, pad, part, reshape, stack
from framefit.inference.graph.padded import Padded, filled, held, true_shape
from framefit.inference.graph.value import Value, call
from framefit.inference.operators.elementwise import where
from framefit.inference.operators.sized.dispatch import Node, require_fixed, require_fixed_axes, sized_form


def _in_range(node: Node, indices: Value, shape: Sequence[Length], length: Length) -> Value:
    """Indices of that true shape, clamped to the real rows."""
    some = product([each.at_most(1) for each in shape])
    node.sizes.require(lambda a, b: (a == 0) | (b > 0), "it takes {} or more rows from {}", some, length)
    return clamped(indices, node.sizes.value(length))


def _elements(node: Node, x: Value, indices: Value, axis: int) -> tuple[Value, Value]:
    """The data with at least the indices' room on the other axes, and the indices in range."""
    own, shape = true_shape(x), true_shape(indices)
    if x.rank != indices.rank:
        raise ModelError(f"the indices {indices} do not fit {x}")
    others = [each for each in range(x.rank) if each != axis]
    for each in others:
        node.sizes.require(
            lambda a, b: a <= b, "its indices need a length of {}, and the axis has {}", shape[each], own[each]
        )
    data = pad(held(x), {each: (0, max(0, indices.shape[each] - x.shape[each])) for each in others})
    return data, _in_range(node, held(indices), shape, own[axis])


def _coordinates(node: Node, x: Value, indices: Value, first: int) -> list[Value]:
    """Each part of some tuples of indices, in range."""
    last, own = indices.rank - 1, true_shape(x)
    require_fixed_axes(indices, [last])
    if first + indices.shape[last] > x.rank:
        raise ModelError(f"the indices {indices} do not fit {x}")
    shape = true_shape(indices)[:last]
    return [_in_range(node, part(held(indices), last, i), shape, own[first + i]) for i in range(indices.shape[last])]


@sized_form("Gather")
def gather(node: Node, x: Value, indices: Value, *, axis: int = 0) -> Value:
    """An index that is not a constant is clamped to the real rows, as it always is on the GPU."""
    axis, own, places = normalize_axis(axis, x.rank), true_shape(x), held(indices)
    shape, length = [*own[:axis], *true_shape(indices), *own[axis + 1 :]], own[axis]
    if indices.array is not None and indices.size:
        needed = fixed(max(indices.array.max() + 1, -indices.array.min()))
        node.sizes.require(lambda a, b: a <= b, "its indices need a length of {}, and the axis has {}", needed, length)
    if not length.is_fixed and (indices.array is None or (indices.array < 0).any()):
        places = _in_range(node, places, true_shape(indices), length)
    return node.result(node.plain(x, places, axis=axis)[0], shape)


@sized_form("GatherElements")
def gather_elements(node: Node, x: Value, indices: Value, *, axis: int = 0) -> Value:
    data, places = _elements(node, x, indices, normalize_axis(axis, x.rank))
    return node.result(node.plain(data, places, axis=axis)[0], true_shape(indices))


@sized_form("GatherND")
def gather_rows(node: Node, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    own, shape = true_shape(x), true_shape(indices)
    places = stack(_coordinates(node, x, indices, batch_dims), indices.rank - 1)
    data = node.matched(x, [*shape[:batch_dims], *own[batch_dims:]])
    (result,) = node.plain(data, places, batch_dims=batch_dims)
    return node.result(result, [*shape[:-1], *own[batch_dims + indices.shape[-1] :]])


@sized_form("ScatterElements")
def scatter_elements(
    node: Node, x: Value, indices: Value, updates: Value, *, axis: int = 0, **attributes: Any
) -> Value:
    """The updates in the spare room go to a row that is added for them."""
    axis, shape = normalize_axis(axis, x.rank), true_shape(indices)
    data, places = _elements(node, x, indices, axis)
    places = filled(node.sizes, Padded(places, shape), range(x.rank), x.shape[axis])
    (result,) = node.plain(pad(data, {axis: (0, 1)}), places, node.matched(updates, shape), axis=axis, **attributes)
    return node.result(result, true_shape(x))


@sized_form("ScatterND")
def scatter_slices(node: Node, x: Value, indices: Value, updates: Value, **attributes: Any) -> Value:
    own, shape, places = true_shape(x), true_shape(indices)[:-1], _coordinates(node, x, indices, 0)
    added = [x.shape[0], *[0] * (len(places) - 1)]
    places = [filled(node.sizes, Padded(a, shape), range(len(shape)), b) for a, b in zip(places, added, strict=True)]
    rows = node.matched(updates, [*shape, *own[len(places) :]])
    return node.result(node.plain(pad(held(x), {0: (0, 1)}), stack(places, len(shape)), rows, **attributes)[0], own)


@sized_form("TensorScatter")
def write_into_cache(
    node: Node, cache: Value, update: Value, starts: Value | None = None, *, axis: int = -2, mode: str = "linear"
) -> Value:
    axis, own = normalize_axis(axis, cache.rank), true_shape(cache)
    require_fixed_axes(cache, [axis])
    length, extent = true_shape(update)[axis], cache.shape[axis]
    rows, starts = (
        node.matched(update, [*own[:axis], length, *own[axis + 1 :]]),
        starts and node.matched(starts, own[:1]),
    )
    (written,) = node.plain(cache, rows, starts, axis=axis, mode=mode)
    place = iota(extent, axis, cache.rank) - (0 if starts is None else reshape(starts, (-1, *[1] * (cache.rank - 1))))
    if mode == "circular":
        place = call("remainder", call("remainder", place, extent) + extent, extent)
    return node.result(where(place < node.sizes.value(length), written, held(cache)), own)


@sized_form("OneHot")
def one_hot(node: Node, indices: Value, *rest: Any, axis: int = -1) -> Value:
    require_fixed(*rest)
    (result,), own = node.plain(indices, *rest, axis=axis), true_shape(indices)
    axis = normalize_axis(axis, result.rank)
    return node.result(result, [*own[:axis], fixed(result.shape[axis]), *own[axis:]])

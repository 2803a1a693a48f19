"""Sequences, which exporters write for Python's lists, and for split and unbind."""

import onnx

from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_nodes
from framefit.inference.graph.counts import fixed_shape
from framefit.inference.graph.movement import concat, normalize_axis, part, stack, take_ranges
from framefit.inference.graph.sequences import TensorSequence
from framefit.inference.graph.value import Value, constant
from framefit.inference.operators.registry import integers, operator
from framefit.inference.operators.scope import Scope
from framefit.inference.operators.shape import split_into


def _place(sequence: Value, position: Value | None, beyond: int = 0) -> int:
    """With no position, the last. `beyond` is 1 where the place after the last tensor counts too."""
    length = len(sequence.inputs)
    (index,) = [length + beyond - 1] if position is None else integers(position)
    if not -length <= index < length + beyond:
        raise ModelError(f"the position {index} is outside {sequence}")
    return index + length * (index < 0)


@operator("SequenceEmpty")
def empty(*, dtype: int = 1) -> Value:
    return TensorSequence(())


@operator("SequenceConstruct")
def construct(*items: Value) -> Value:
    return TensorSequence(items)


@operator("SequenceLength")
def length_of(sequence: Value) -> Value:
    return constant(len(sequence.inputs), "i8")


@operator("SequenceAt")
def item_at(sequence: Value, position: Value) -> Value:
    return sequence.inputs[_place(sequence, position)]


@operator("SequenceInsert")
def insert(sequence: Value, item: Value, position: Value | None = None) -> Value:
    place = _place(sequence, position, beyond=1)
    return TensorSequence((*sequence.inputs[:place], item, *sequence.inputs[place:]))


@operator("SequenceErase")
def erase(sequence: Value, position: Value | None = None) -> Value:
    place = _place(sequence, position)
    return TensorSequence(sequence.inputs[:place] + sequence.inputs[place + 1 :])


@operator("SplitToSequence")
def split_to_sequence(x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1) -> Value:
    axis = normalize_axis(axis, x.rank)
    extent = fixed_shape(x)[axis] if x.count is not None and x.count.axis == axis else x.shape[axis]
    if split is not None and split.rank:
        return TensorSequence(split_into(x, split, axis=axis, outputs=split.size))
    (size,) = [1] if split is None else integers(split)
    if size < 1:
        raise ModelError(f"it cannot split into pieces of {size}")
    check_nodes(extent // size)
    if split is None and not keepdims:
        return TensorSequence(part(x, axis, index) for index in range(extent))
    return TensorSequence(take_ranges(x, {axis: range(extent)[at : at + size]}) for at in range(0, extent, size))


@operator("ConcatFromSequence")
def concat_from_sequence(sequence: Value, *, axis: int, new_axis: int = 0) -> Value:
    if not (items := sequence.inputs):
        raise ModelError("its sequence is empty")
    return stack(items, normalize_axis(axis, items[0].rank + 1)) if new_axis else concat(items, axis)


@operator("SequenceMap")
def map_over(sequence: Value, *others: Value, body: onnx.GraphProto, scope: Scope) -> list[Value]:
    columns = [x.inputs if isinstance(x, TensorSequence) else [x] * len(sequence.inputs) for x in (sequence, *others)]
    if len(set(map(len, columns))) > 1:
        raise ModelError("its sequences differ in length")
    rows = [scope.run(body, *arguments) for arguments in zip(*columns, strict=True)]
    return [TensorSequence(row[index] for row in rows) for index in range(len(body.output))]

"""Leaving a large float16 or 8-bit matrix as the file stores it, where a kernel can read it so.

A model restores such a weight with casts and arithmetic, which lowering would fold into a matrix of floats. So the
weight is hidden from lowering, and a pass then folds it only for the users that need floats.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import onnx

from framefit.inference.base.steps import Steps
from framefit.inference.graph.movement import (
    Gather,
    Reshape,
    Transpose,
    cast,
    expand,
    gather,
    reshape,
    stack,
    transpose,
)
from framefit.inference.graph.reductions import MatMul
from framefit.inference.graph.transformers import SMALLEST_MATRIX, Stored, StoredProduct, is_vector_product
from framefit.inference.graph.value import Elementwise, Value, apply, call, constant, in_order
from framefit.inference.model.model import Model, contents_of, full_name
from framefit.inference.model.onnx_types import graphs_in

_NARROW = (onnx.TensorProto.FLOAT16, onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
# Each is an operator and the place of the weight among its inputs.
_RESTORING = {(name, 0) for name in ("Cast", "DequantizeLinear", "Identity", "Mul", "Sub", "Transpose")}
_READING = {("Gather", 0), ("Gemm", 1), ("MatMul", 1), ("MatMulInteger", 1)} | {
    (f"com.microsoft.{name}", 1) for name in ("DynamicQuantizeMatMul", "MatMulIntegerToFloat")
}
_LONGEST_RESTORING = 6  # Nodes.


def hidden_weights(model: Model) -> Steps[dict[str, Value]]:
    """By name, the large narrow matrices that are only restored, and then multiplied or looked up in."""
    contents = contents_of(model)
    large = [
        name
        for name, each in contents.initializers.items()
        if each.data_type in _NARROW and len(each.dims) == 2 and math.prod(each.dims) >= SMALLEST_MATRIX
    ]
    if not large:
        return {}
    yield 0
    graphs = [contents.proto.graph, *graphs_in(contents.proto.graph.node)]
    results = {each.name for graph in graphs for each in graph.output}
    users: dict[str, list[tuple[onnx.NodeProto, int]]] = defaultdict(list)
    for node in (node for graph in graphs for node in graph.node):
        for place, name in enumerate(node.input):
            users[name].append((node, place))
        yield 0

    def is_only_read(name: str, steps: int) -> bool:
        return name not in results and all(
            (use := (full_name(node), place)) in _READING
            or (use in _RESTORING and steps > 0 and all(is_only_read(each, steps - 1) for each in node.output))
            for node, place in users[name]
        )

    hidden = {}
    for name in (each for each in large if is_only_read(each, _LONGEST_RESTORING)):
        x = constant(contents.weight(name))
        hidden[name] = Value(x.shape, x.dtype, Stored(), (x,))
        yield 0
    return hidden


def unhidden(value: Value) -> Value:
    """The constant that a value stands for, if it comes from hidden weights and constants alone."""
    source = value
    for _ in range(4 * _LONGEST_RESTORING):
        if isinstance(source.primitive, Stored):
            return _folded(value, {})
        if len(unknown := [each for each in source.inputs if each.array is None]) != 1:
            break
        source = unknown[0]
    return value


def _folded(value: Value, known: dict[Value, Value]) -> Value:
    """Only the result is kept in `known`, since each step on the way is as large."""
    made = dict(known)
    for each in in_order([value], known):
        inputs = [made[x] for x in each.inputs]
        made[each] = each if each.primitive is None else apply(each.primitive, inputs, each.shape, each.dtype)
    return known.setdefault(value, made[value])


@dataclass(frozen=True)
class _Weight:
    """(levels - zero) × scale. All three are constants with two axes."""

    levels: Value
    zero: Value | None = None
    scale: Value | None = None

    def after(self, value: Value) -> "_Weight | None":
        """What a step makes of it, if that is of the same form."""
        primitive, number = value.primitive, value.inputs[-1]
        if value.size != self.levels.size:
            return None
        if primitive == Elementwise("cast"):
            is_exact = value.dtype == np.int32 and number.dtype.kind in "iu"
            return self if is_exact or value.dtype == np.float32 else None
        if isinstance(primitive, Reshape):
            return self if value.shape[-2:] == self.levels.shape else None
        if primitive == Transpose((1, 0)):
            return _Weight(
                transpose(self.levels, (1, 0)), *(x and transpose(x, (1, 0)) for x in (self.zero, self.scale))
            )
        if number.array is None or number.rank > 2 or self.scale or value.dtype not in (np.int32, np.float32):
            return None
        number = cast(reshape(number, (1,) * (2 - number.rank) + number.shape), np.float32)
        if primitive == Elementwise("subtract") and self.zero is None and self.levels.dtype.kind != "f":
            return replace(self, zero=number)
        return replace(self, scale=number) if primitive == Elementwise("multiply") and value.dtype.kind == "f" else None

    def factors(self, axis: int) -> list[Value] | None:
        """The zero and the scale, if neither varies along an axis."""
        given = [self.zero or constant([[0]], np.float32), self.scale or constant([[1]], np.float32)]
        shape = [1 if each == axis else extent for each, extent in enumerate(self.levels.shape)]
        return [expand(each, shape) for each in given] if all(each.shape[axis] == 1 for each in given) else None


def read_as_stored(values: list[Value], uses: Counter[Value]) -> Callable[[Value], Value | None]:
    """A pass of rewriting. No hidden weight is left after it."""
    weights: dict[Value, _Weight] = {}
    folded: dict[Value, Value] = {}

    def rule(value: Value) -> Value | None:
        if isinstance(value.primitive, Stored):
            weights[value] = _Weight(value.inputs[0])
            return None
        if not weights:
            return None
        if (weight := weights.get(value.inputs[0])) and (restored := weight.after(value)):
            weights[value] = restored
            return None
        if weight and (rows := _looked_up(value, weight)):
            return rows
        if not weight and (matrix := weights.get(value.inputs[-1])) and (product := _product(value, matrix)):
            return product
        value.inputs = tuple(_folded(each, folded) if each in weights else each for each in value.inputs)
        if value.primitive is not None and all(each.array is not None for each in value.inputs):
            return apply(value.primitive, value.inputs, value.shape, value.dtype)
        return None

    return rule


def _product(value: Value, weight: _Weight) -> Value | None:
    vectors, factors = value.inputs[0], weight.factors(0)
    if not isinstance(value.primitive, MatMul) or value.dtype != np.float32 or factors is None:
        return None
    if not is_vector_product(vectors, *weight.levels.shape):
        return None
    return apply(StoredProduct(), [vectors, weight.levels, reshape(stack(factors, 0), (2, -1))], value.shape)


def _looked_up(value: Value, weight: _Weight) -> Value | None:
    """Rows are restored once they are taken."""
    factors, levels = weight.factors(1), weight.levels
    if value.primitive != Gather(0) or value.dtype != np.float32 or value.inputs[0].rank != 2 or factors is None:
        return None
    if levels.dtype.kind == "f":
        rows = gather(levels, value.inputs[1], 0)
    elif (array := np.asarray(levels.array)).flags.c_contiguous and array.shape[1] % 4 == 0:
        # The GPU holds every element in 32 bits, so the table goes there as words of four bytes.
        words = gather(constant(array.view("<u4")), value.inputs[1], 0)
        shifted = call("shift_right", reshape(words, (*words.shape, 1)), constant([0, 8, 16, 24], np.uint32))
        rows = reshape(cast(shifted & 255, levels.dtype), value.shape)
    else:
        return None
    rows, (zero, scale) = cast(rows, np.float32), factors
    rows = rows - gather(zero, value.inputs[1], 0) if weight.zero else rows
    return rows * gather(scale, value.inputs[1], 0) if weight.scale else rows

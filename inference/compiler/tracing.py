"""A model as layers, for given input shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from framefit.inference.compiler.fusion import Layer, fuse
from framefit.inference.compiler.lowering import lower
from framefit.inference.errors import ModelError
from framefit.inference.graph.movement import Reshape
from framefit.inference.graph.value import Array, Shape, Value, in_order
from framefit.inference.model import Model
from framefit.inference.operators.registry import NeedsValue
from framefit.inference.steps import Steps, portion

_LONGEST_SHAPE_ARGUMENT = 32


class NeedsInputs(Exception):
    """The contents of these inputs, by index, decide a shape."""

    def __init__(self, indices: list[int]) -> None:
        self.indices = indices


@dataclass(frozen=True)
class Trace:
    inputs: list[Value]
    outputs: list[Value]
    layers: list[Layer]


def trace(model: Model, shapes: Sequence[Shape], contents: Mapping[int, Array]) -> Steps[Trace]:
    """`contents` has the inputs that are taken as constants."""
    inputs = []
    for index, (info, shape) in enumerate(zip(model.inputs, shapes, strict=True)):
        assert info.dtype is not None
        inputs.append(Value(shape, info.dtype, array=contents.get(index), origin=f"the input {info.name!r}"))
    try:
        outputs = yield from portion(lower(model, inputs), 0, 0.7)
    except NeedsValue as need:
        sources = [value for value in in_order([need.value]) if value in inputs and value.array is None]
        if any(value.rank > 1 or value.size > _LONGEST_SHAPE_ARGUMENT for value in sources):
            raise ModelError(
                f"{model.name}: a shape depends on data, through {need.value.origin}. That is not supported."
            ) from None
        raise NeedsInputs([inputs.index(value) for value in sources]) from None
    for index, value in enumerate(outputs):
        # Each output gets a buffer of its own, so one that is an input, a constant or another output is copied.
        if value.size and (value.primitive is None or value in outputs[:index]):
            origin = f"the output {model.outputs[index].name!r}"
            outputs[index] = Value(value.shape, value.dtype, Reshape(value.shape), (value,), origin=origin)
    layers = yield from portion(fuse(outputs), 0.7, 1)
    return Trace(inputs, outputs, layers)

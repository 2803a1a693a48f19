"""The types and shapes of a model's outputs, found without running it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import ModelError
from framefit.inference.compiler.support import check_supported
from framefit.inference.graph.value import NeedsValue, Value
from framefit.inference.model.model import Model, TensorInfo, about, contents_of, declare, describe
from framefit.inference.model.nodes import sorted_nodes
from framefit.inference.model.onnx_types import SMALLEST_APART, copied
from framefit.inference.operators.scope import LoweringContext, Scope

# As in `TensorInfo`: a dynamic axis is its name or None, and a dynamic rank is None.
DynamicShape = tuple[int | str | None, ...] | None


@dataclass(frozen=True, eq=False)
class Known:
    """What is known of a tensor before any run. `array` is its contents, if it is a constant."""

    dtype: np.dtype[Any]
    shape: DynamicShape
    array: Array | None = None

    @staticmethod
    def of(value: Value) -> "Known":
        counted = None if value.count is None else value.count.axis
        shape = tuple(None if axis == counted else extent for axis, extent in enumerate(value.shape))
        return Known(value.dtype, shape, value.array)


def with_input_shapes(model: Model, shapes: Mapping[int, Shape]) -> Model:
    """A copy with these shapes for its inputs, by index, and what follows from them for its outputs."""
    check_supported(model)
    inputs = [replace(info, shape=shapes.get(index, info.shape)) for index, info in enumerate(model.inputs)]
    with about(model.name):
        found = known_outputs(model, [Known(np.dtype(info.dtype), info.shape) for info in inputs])
    outputs = [TensorInfo(info.name, each.dtype, each.shape) for info, each in zip(model.outputs, found, strict=True)]
    proto, declared = copied(contents_of(model).proto), {info.name: declare(info) for info in (*inputs, *outputs)}
    for value in (*proto.graph.input, *proto.graph.output):
        if value.name in declared:
            value.type.CopyFrom(declared[value.name].type)
    del proto.graph.value_info[:]
    return Model(proto, model.name, contents_of(model).weights)


def known_outputs(model: Model, inputs: Sequence[Known]) -> list[Known]:
    """Fixed shapes go through our own operators, which check all that a worker would. Others are left to ONNX."""
    infos = [TensorInfo(info.name, each.dtype, each.shape) for info, each in zip(model.inputs, inputs, strict=True)]
    if all(info.fixed_shape is not None for info in infos):
        with suppress(NeedsValue):
            return _lowered(model, infos, inputs)
    return _inferred(model, infos, inputs)


def _lowered(model: Model, infos: Sequence[TensorInfo], inputs: Sequence[Known]) -> list[Known]:
    values = {
        info.name: Value(info.fixed_shape or (), each.dtype, array=each.array, origin=info.name)
        for info, each in zip(infos, inputs, strict=True)
    }
    scope = Scope(LoweringContext(model, on_gpu=True), model.metadata.opset, values)
    for node in sorted_nodes(contents_of(model).proto.graph.node):
        scope.lower(node)
    return [Known.of(scope.output(info.name)) for info in model.outputs]


def _inferred(model: Model, infos: Sequence[TensorInfo], inputs: Sequence[Known]) -> list[Known]:
    proto = copied(contents_of(model).proto)
    graph, proto.ir_version = proto.graph, max(4, proto.ir_version)
    del graph.input[:], graph.output[:], graph.value_info[:]
    for info, each in zip(infos, inputs, strict=True):
        if each.array is not None and each.array.nbytes < SMALLEST_APART:
            graph.initializer.append(onnx.numpy_helper.from_array(each.array, info.name))
        else:
            graph.input.append(declare(info))
    graph.output.extend(onnx.ValueInfoProto(name=info.name) for info in model.outputs)
    # A whole model may hold a branch that fails at this shape and is never taken.
    alone = len(graph.node) == 1 and not any(each.HasField("g") for each in graph.node[0].attribute)
    try:
        proto = onnx.shape_inference.infer_shapes(proto, check_type=alone, strict_mode=alone, data_prop=not alone)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        cause = str(error).strip().rpartition("Error] ")[2].rstrip(".")
        raise ModelError(f"{cause}, for {' and '.join(str(info).partition(' ')[2] for info in infos)}") from error
    names = {axis for info in infos for axis in info.shape or ()}
    found = {info.name: info for info in (*map(describe, proto.graph.output), *infos)}
    return [_merged(found[declared.name], declared, names) for declared in model.outputs]


def _merged(found: TensorInfo, declared: TensorInfo, names: set[Any]) -> Known:
    """Only the inputs' names for axes mean anything outside the model."""
    dtype, shape = found.dtype or declared.dtype, declared.shape if found.shape is None else found.shape
    if dtype is None:
        raise ModelError(f"the type of its output {declared.name!r} cannot be found")
    if shape is None:
        return Known(dtype, None)
    said = declared.shape if declared.shape is not None and len(declared.shape) == len(shape) else shape
    axes = (
        ours if isinstance(ours, int) or (ours and found.shape and ours in names) else theirs
        for ours, theirs in zip(shape, (each if isinstance(each, int) else None for each in said), strict=True)
    )
    return Known(dtype, tuple(axes))

"""Operators that are functions of others: a model's own, and those that the ONNX standard defines so."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx

from framefit.inference.base.errors import ModelError
from framefit.inference.graph.padded import Padded
from framefit.inference.graph.value import Value
from framefit.inference.model.model import Model, contents_of, full_name, is_standard
from framefit.inference.model.onnx_types import type_code
from framefit.inference.model.opsets import RENAMED
from framefit.inference.operators.registry import OPERATORS, Operator


def operator_for(model: Model, node: onnx.NodeProto) -> Operator | None:
    """A model's own function outranks an operator of the same name that is not standard."""
    name = full_name(node)
    found = OPERATORS.get(name) or OPERATORS.get(RENAMED.get(name, name))
    yields = found is not None and (found.is_custom or not is_standard(node.domain))
    return None if yields and local_function(model, node) else found


def local_function(model: Model, node: onnx.NodeProto) -> onnx.FunctionProto | None:
    wanted = (node.domain, node.op_type, node.overload)
    return next(
        (each for each in contents_of(model).proto.functions if (each.domain, each.name, each.overload) == wanted), None
    )


def defined_schema(name: str, opset: int) -> Any:
    """The schema of a standard operator that has a definition, or None."""
    if not onnx.defs.has(name, opset):
        return None
    schema: Any = onnx.defs.get_schema(name, opset)
    return schema if schema.has_function or schema.has_context_dependent_function else None


def function_for(
    model: Model,
    node: onnx.NodeProto,
    attributes: Mapping[str, onnx.AttributeProto],
    inputs: Sequence[Value | None],
    opset: int,
) -> tuple[onnx.FunctionProto, dict[str, onnx.AttributeProto]]:
    """The body for this use of a node, and the defaults of its attributes."""
    if (function := local_function(model, node)) is not None:
        return function, {each.name: each for each in function.attribute_proto}
    schema = defined_schema(node.op_type, opset) if is_standard(node.domain) else None
    if schema is None:
        raise ModelError("it is not supported")
    by_context = schema.has_context_dependent_function
    versions = schema.context_dependent_function_opset_versions if by_context else schema.function_opset_versions
    # A body may be written in a newer opset than the operator that it defines.
    version = max((each for each in versions if each <= opset), default=min(versions))
    if by_context:
        names = [f"input{index}" if value else "" for index, value in enumerate(inputs)]
        call = onnx.NodeProto(op_type=node.op_type, input=names, output=node.output)
        for name, attribute in attributes.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        types = [_type_of(value).SerializeToString() for value in inputs]
        try:
            body = schema.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError) as error:
            raise ModelError(str(error)) from error
    else:
        body = schema.get_function_with_opset_version(version)
    function = onnx.FunctionProto.FromString(body)
    if not function.node:
        raise ModelError(f"it is not defined for these attributes and the inputs {', '.join(map(repr, inputs))}")
    return function, {name: each.default_value for name, each in schema.attributes.items() if each.default_value.name}


def _type_of(value: Value | None) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    shape = (
        [each.low if each.is_fixed else None for each in value.extents] if isinstance(value, Padded) else value.shape
    )
    return onnx.helper.make_tensor_type_proto(type_code(value.dtype), shape)

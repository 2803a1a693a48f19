"""From ONNX nodes to primitives, for known input shapes."""

import graphlib
import inspect
from collections import Counter
from collections.abc import Iterable

import onnx

import framefit.inference.operators  # noqa: F401
from framefit.inference.errors import ModelError
from framefit.inference.graph.value import Value, constant
from framefit.inference.model import Model, is_standard
from framefit.inference.onnx_types import attribute_value
from framefit.inference.operators.registry import OLDEST_OPSET, OPERATORS
from framefit.inference.steps import Steps

_SUPPLIED = ("opset", "outputs")


def unsupported_parts(model: Model) -> list[str]:
    """Every operator, attribute and input type that we cannot run, each with how often it occurs."""
    found: Counter[str] = Counter()
    for node in model._proto.graph.node:
        if not is_standard(node.domain):
            found[repr(f"{node.domain}.{node.op_type}")] += 1
        elif node.op_type not in OPERATORS:
            found[repr(node.op_type)] += 1
        else:
            parameters = OPERATORS[node.op_type].signature.parameters
            unknown = (each.name for each in node.attribute if each.name not in parameters or each.name in _SUPPLIED)
            found.update(f"the attribute {name!r} of {node.op_type}" for name in unknown)
    found.update(f"the type of the input {info.name!r}" for info in model.inputs if info.dtype is None)
    if not OLDEST_OPSET <= model.metadata.opset <= onnx.defs.onnx_opset_version():
        found[f"opset {model.metadata.opset}, which is outside {OLDEST_OPSET} to {onnx.defs.onnx_opset_version()}"] += 1
    return [part if count == 1 else f"{part} (×{count})" for part, count in found.items()]


def check_supported(model: Model) -> None:
    if parts := unsupported_parts(model):
        raise ModelError(f"{model.name} needs what framefit does not support: {', '.join(parts)}.")


def lower(model: Model, inputs: Iterable[Value]) -> Steps[list[Value]]:
    """The model's outputs in terms of its inputs. Raises `NeedsValue` if a shape depends on an input's contents."""
    values = {info.name: value for info, value in zip(model.inputs, inputs, strict=True)}

    def look_up(name: str) -> Value:
        if name not in values:
            if name not in model._initializers:
                raise ModelError(f"nothing makes the value {name!r}")
            values[name] = constant(model._weight(name))
        return values[name]

    nodes = _sorted_nodes(model)
    for index, node in enumerate(nodes):
        origin = f"node {node.name or ''.join(node.output[:1])!r} ({node.op_type}, opset {model.metadata.opset})"
        try:
            results = _lower_node(node, [look_up(name) if name else None for name in node.input], model.metadata.opset)
        except (ModelError, ValueError, IndexError, TypeError, AttributeError, ArithmeticError) as error:
            # Beside our own errors, these are what NumPy and unpacking raise on a node that is not valid.
            raise ModelError(f"{model.name}: {origin}: {str(error).rstrip('.')}.") from error
        _label(results, origin)
        values.update(zip(node.output, results, strict=False))
        yield index / len(nodes)
    try:
        return [look_up(info.name) for info in model.outputs]
    except ModelError as error:
        raise ModelError(f"{model.name}: {error}.") from error


def _sorted_nodes(model: Model) -> list[onnx.NodeProto]:
    nodes = list(model._proto.graph.node)
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = {index: [makers[name] for name in node.input if name in makers] for index, node in enumerate(nodes)}
    if all(need < index for index, needed in needs.items() for need in needed):
        return nodes
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        names = " -> ".join(repr(nodes[index].name or nodes[index].output[0]) for index in error.args[1])
        raise ModelError(f"{model.name}: its nodes form a cycle: {names}.") from None


def _lower_node(node: onnx.NodeProto, inputs: list[Value | None], opset: int) -> list[Value]:
    operator = OPERATORS[node.op_type]
    parameters = operator.signature.parameters
    keywords = {attribute.name: attribute_value(attribute) for attribute in node.attribute}
    keywords |= {name: value for name, value in (("opset", opset), ("outputs", len(node.output))) if name in parameters}
    while inputs and inputs[-1] is None:
        inputs.pop()
    arguments: list[object] = list(inputs)
    for index, parameter in zip(range(len(inputs)), parameters.values(), strict=False):
        if inputs[index] is None:
            if parameter.default is inspect.Parameter.empty:
                raise ModelError(f"its input {parameter.name!r} is missing")
            arguments[index] = parameter.default
    operator.signature.bind(*arguments, **keywords)
    result = operator.function(*arguments, **keywords)
    results = [result] if isinstance(result, Value) else list(result)
    if extra := [name for name in node.output[len(results) :] if name]:
        raise ModelError(f"its output {extra[0]!r} is not supported")
    return results


def _label(results: list[Value], origin: str) -> None:
    stack = list(results)
    while stack:
        value = stack.pop()
        if not value.origin:
            value.origin = origin
            stack.extend(value.inputs)

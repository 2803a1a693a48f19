"""Lowering the nodes of one graph: the model's own, a branch, a loop's body or a function."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from framefit.inference.base.errors import ModelError, printable
from framefit.inference.base.limits import MOST_FOLDED_BYTES, check_nesting, check_nodes
from framefit.inference.graph.counts import check_count_is_kept, follow_count
from framefit.inference.graph.lengths import follow_lengths, settled
from framefit.inference.graph.padded import Padded
from framefit.inference.graph.sequences import TensorSequence, as_tensor
from framefit.inference.graph.sizes import Sizes
from framefit.inference.graph.value import NeedsValue, Value, constant, in_order
from framefit.inference.model.model import Model, contents_of, full_name, is_standard
from framefit.inference.model.nodes import sorted_nodes
from framefit.inference.model.onnx_types import attribute_value, tensor_array
from framefit.inference.model.opsets import Edit, has_changed
from framefit.inference.operators.counted.dispatch import lower_counted
from framefit.inference.operators.expansion import function_for, operator_for
from framefit.inference.operators.registry import OPERATORS, Operator, known
from framefit.inference.operators.schemas import check_node
from framefit.inference.operators.sized.dispatch import lower_sized

SUPPLIED = ("opset", "outputs", "scope")
_SMALL = 4096  # Elements. The limit on nodes bounds how many such constants there are.

# It is told of each node that has been lowered: its inputs, its results, and how deep its graph is nested.
Watch = Callable[[onnx.NodeProto, Sequence[Value | None], Sequence[Value], int], None]


@dataclass
class LoweringContext:
    """What every scope of one lowering shares."""

    model: Model
    # The GPU does not wait for data: it computes both branches of an If, and keeps counts on the device.
    on_gpu: bool = False
    # Random numbers are a hash of their place, their node and this, which counts runs.
    run_number: Value = field(default_factory=lambda: Value((), np.dtype(np.uint32), origin="the run's number"))
    random_nodes: int = 0
    nodes: int = 0  # Lowered so far.
    folded_bytes: int = 0
    sizes: Sizes | None = None  # Set if the result must serve all shapes up to those of its inputs.
    watch: Watch | None = None


class _Labelled:
    def __contains__(self, value: object) -> bool:
        return isinstance(value, Value) and bool(value.origin)


class Scope:
    def __init__(
        self, context: LoweringContext, opset: int, values: Mapping[str, Value], outer: Scope | None = None
    ) -> None:
        self.context = context
        self.values = dict(values)
        self._opset = opset
        self._outer = outer
        self.depth: int = outer.depth + 1 if outer else 0
        self.origin: str = outer.origin if outer else ""
        self.attributes: Mapping[str, onnx.AttributeProto] = outer.attributes if outer else {}
        self.omitted: frozenset[str] = outer.omitted if outer else frozenset()  # Inputs that a caller left out.
        self._constants: dict[int, tuple[onnx.GraphProto, dict[str, Value]]] = {}
        check_nesting(self.depth)

    def look_up(self, name: str) -> Value:
        if name not in self.values:
            if self._outer is not None:
                return self._outer.look_up(name)
            if name not in contents_of(self.context.model).initializers:
                raise ModelError(f"nothing makes the value {name!r}")
            self.values[name] = constant(contents_of(self.context.model).weight(name))
        return self.values[name]

    def output(self, name: str) -> Value:
        return as_tensor(self.look_up(name), f"its output {name!r}")

    def run(self, graph: onnx.GraphProto, *arguments: Value) -> list[Value]:
        """Lower a subgraph, which sees this scope's values."""
        if id(graph) not in self._constants:  # Every trip round a loop shares its body's weights.
            self._constants[id(graph)] = graph, {each.name: constant(tensor_array(each)) for each in graph.initializer}
        given = dict(zip((each.name for each in graph.input), arguments, strict=False))
        inner = Scope(self.context, self._opset, self._constants[id(graph)][1] | given, self)
        return inner.lower_all(graph.node, [each.name for each in graph.output])

    def inline(self, model: Model, arguments: Sequence[Value]) -> list[Value]:
        """Lower the whole of another model here."""
        values = {name: constant(contents_of(model).weight(name)) for name in contents_of(model).initializers}
        values.update(zip((info.name for info in model.inputs), arguments, strict=True))
        inner = Scope(self.context, model.metadata.opset, values, self)
        inner.omitted = frozenset()
        return inner.lower_all(contents_of(model).proto.graph.node, [info.name for info in model.outputs])

    def describe(self, node: onnx.NodeProto) -> str:
        return f"node {node.name or ''.join(node.output[:1])!r} ({printable(node.op_type)}, opset {self._opset})"

    def lower(self, node: onnx.NodeProto) -> None:
        if self._outer is None:
            self.origin = self.describe(node)
        inputs: list[Value | None] = []
        try:
            inputs += (self.look_up(name) if name and name not in self.omitted else None for name in node.input)
            with np.errstate(all="ignore"):
                results = self._results(node, list(inputs))
            self._count(inputs, results)
        except (ModelError, ValueError, IndexError, TypeError, AttributeError, ArithmeticError, MemoryError) as error:
            if self.context.sizes is None and (
                unsized := next((each for each in inputs if each is not None and each.varies), None)
            ):
                raise NeedsValue(unsized, "it fits only some lengths of an axis that depends on data") from None
            # Beside our own errors, these are what NumPy and unpacking raise on a node that is not valid.
            raise ModelError(f"{self.describe(node)}: {str(error).rstrip('.')}") from error
        if extra := [name for name in node.output[len(results) :] if name]:
            raise ModelError(f"{self.describe(node)}: its output {extra[0]!r} is not supported")
        results = self._settled(inputs, results)
        self.values.update(zip(node.output, results, strict=False))
        if self.context.watch is not None:
            self.context.watch(node, inputs, results, self.depth)

    def _settled(self, inputs: Sequence[Value | None], results: Sequence[Value]) -> list[Value]:
        """An operator's results, with their origin and with the counts and lengths that follow from its inputs."""
        counts = [each.count.length.value for each in results if each.count is not None]
        for value in in_order([*results, *counts], _Labelled()):
            if not isinstance(value, TensorSequence | Padded):
                follow_count(value)
                follow_lengths(value)
            value.origin = self.origin
        for result in results:
            check_count_is_kept([each for each in inputs if each is not None], result)
        return [settled(each) for each in results]

    def _count(self, inputs: Sequence[Value | None], results: Sequence[Value]) -> None:
        context = self.context
        context.nodes += 1
        check_nodes(context.nodes)
        new = (each for each in results if each.array is not None and each.stored > _SMALL and each not in inputs)
        for value in new:
            given = (each.array for each in inputs if each is not None and each.array is not None)
            if not any(np.may_share_memory(np.asarray(value.array), array) for array in given):
                context.folded_bytes += value.stored * value.dtype.itemsize
        if context.folded_bytes > MOST_FOLDED_BYTES:
            weights = sum(math.prod(each.dims) for each in contents_of(context.model).initializers.values())
            if context.folded_bytes > MOST_FOLDED_BYTES + 16 * weights:
                raise ModelError(f"the constants that it works out are over the limit of {MOST_FOLDED_BYTES >> 30} GiB")

    def lower_all(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[Value]:
        for node in sorted_nodes(nodes):
            self.lower(node)
        return [self.look_up(name) for name in outputs]

    def _results(self, node: onnx.NodeProto, inputs: list[Value | None]) -> list[Value]:
        attributes = {
            each.name: self.attributes.get(each.ref_attr_name) if each.ref_attr_name else each
            for each in node.attribute
        }
        given = {name: attribute for name, attribute in attributes.items() if attribute is not None}
        if (operator := operator_for(self.context.model, node)) is not None:
            if is_standard(node.domain) and not operator.is_custom:
                check_node(node.op_type, self._opset, inputs, given)
            else:
                inputs = [each and as_tensor(each, "an input") for each in inputs]
            keywords = {name: attribute_value(each) for name, each in given.items()}
            if is_standard(node.domain) and has_changed(node.op_type, self._opset) and operator.is_built_in:
                return self._call_upgraded(operator, node, inputs, keywords)
            return self._call(full_name(node), operator, inputs, keywords, len(node.output))
        function, defaults = function_for(self.context.model, node, given, inputs, self._opset)
        opset = next((each.version for each in function.opset_import if is_standard(each.domain)), self._opset)
        arguments = {name: value for name, value in zip(function.input, inputs, strict=False) if value is not None}
        inner = Scope(self.context, opset, arguments, self)
        inner.attributes, inner.omitted = defaults | given, frozenset(function.input) - set(arguments)
        wanted = [name for name, output in zip(function.output, node.output, strict=False) if output]
        found = iter(inner.lower_all(function.node, wanted))
        return [next(found) if output else constant(0) for output in node.output[: len(function.output)]]

    def _call_upgraded(
        self, operator: Operator, node: onnx.NodeProto, inputs: list[Value | None], keywords: dict[str, Any]
    ) -> list[Value]:
        rank = inputs[0].rank if inputs and inputs[0] else None
        edit = Edit(node.op_type, self._opset, inputs, keywords, len(node.output), self._compute, rank, known)
        edit.upgrade()
        results = self._call(full_name(node), operator, edit.inputs, edit.attributes, edit.outputs)
        for index, (op, operand, attributes) in edit.after.items():
            results[index] = self._compute(op, self._settled(edit.inputs, results)[index], operand, **attributes)
        return results

    def _compute(self, op: str, *inputs: Value | None, **attributes: Any) -> Value:
        if op == "Constant":  # Old models have thousands, and a whole call for each would slow their loading.
            return constant(attributes["value"])
        return self._settled(inputs, self._call(op, OPERATORS[op], list(inputs), attributes, 1))[0]

    def _call(
        self, op: str, operator: Operator, inputs: list[Value | None], keywords: dict[str, Any], outputs: int
    ) -> list[Value]:
        parameters = operator.signature.parameters
        supplied = zip(SUPPLIED, (self._opset, outputs, self), strict=True)
        keywords = {name: value for name, value in supplied if name in parameters} | keywords
        while inputs and inputs[-1] is None:
            inputs.pop()
        arguments: list[object] = list(inputs)
        for index, parameter in zip(range(len(inputs)), parameters.values(), strict=False):
            if inputs[index] is None and parameter.kind is not parameter.VAR_POSITIONAL:
                if parameter.default is inspect.Parameter.empty:
                    raise ModelError(f"its input {parameter.name!r} is missing")
                arguments[index] = parameter.default
        operator.signature.bind(*arguments, **keywords)
        if self.context.sizes is not None:
            result = lower_sized(self.context.sizes, op, operator, arguments, keywords)
        elif any(each is not None and each.varies for each in inputs):
            result = lower_counted(operator, arguments, keywords, on_gpu=self.context.on_gpu)
        else:
            result = operator.function(*arguments, **keywords)
        return [result] if isinstance(result, Value) else list(result)

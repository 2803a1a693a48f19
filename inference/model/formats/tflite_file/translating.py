"""A subgraph's operators, as expressions."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import framefit.inference.model.formats.tflite_file.operators  # noqa: F401
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import MOST_FOLDED_BYTES, check_nodes
from framefit.inference.base.steps import Steps
from framefit.inference.model.formats.tflite_file.expressions import (
    Node,
    Value,
    beneath,
    call,
    constant,
    declared,
    known_rank,
)
from framefit.inference.model.formats.tflite_file.quantizing import real, rounded, same_levels, signed
from framefit.inference.model.formats.tflite_file.records import DAMAGE, Operator, Subgraph, Tensor
from framefit.inference.model.formats.tflite_file.registry import TRANSLATIONS, Translation, activated

_ACTIVATION = "fused_activation_function"


def subgraphs_of(operator: Operator) -> dict[str, int]:
    return {name.removesuffix("_index"): n for name, n in operator.options.items() if name.endswith("subgraph_index")}


class Translator:
    def __init__(self, subgraphs: Mapping[int, Subgraph], file_bytes: int) -> None:
        self._subgraphs = subgraphs
        self._constants: dict[Tensor, Value] = {}
        self._counted: set[Node | Value] = set()
        self._count = 0
        self._spare_bytes = MOST_FOLDED_BYTES + file_bytes

    def run(self, graph: Subgraph, inputs: Sequence[Value], depth: int = 0) -> Steps[list[Value]]:
        if len(inputs) != len(graph.inputs):
            raise ModelError(f"a subgraph with {len(graph.inputs)} inputs is given {len(inputs)}")
        values = {tensor: _declared(x, tensor) for tensor, x in zip(graph.inputs, inputs, strict=True)}
        for index, operator in enumerate(graph.operators):
            try:
                operands = [None if each is None else self._value(each, values) for each in operator.inputs]
                results = yield from self._results(operator, operands, depth)
            except (ModelError, *DAMAGE) as error:
                if depth and isinstance(error, ModelError) and subgraphs_of(operator):
                    raise  # Deep nesting would otherwise repeat itself in the message.
                why = error if isinstance(error, ModelError) else f"its inputs and options do not fit ({error})"
                made = f" that makes {operator.outputs[0].name[:200]!r}" if operator.outputs else ""
                raise ModelError(f"the {operator.type}{made} cannot be read: {why}") from error
            self._spend([x for x in results if x.stored is None], len(operands) + len(results))
            values.update(zip(operator.outputs, results, strict=True))
            yield index / len(graph.operators)
        results = [self._value(each, values) for each in graph.outputs]
        self._spend(results, len(inputs) + len(results))
        return results

    def _spend(self, results: list[Value], tensors: int) -> None:
        """Count the nodes and weights behind some results, which may be far more than they take in the file."""
        self._count += tensors // 8
        before, waiting = self._count, list(results)
        while waiting:
            value = waiting.pop()
            waiting += [value.imaginary] if value.imaginary else []
            if (value.node or value) not in self._counted:
                self._counted.add(value.node or value)
                self._spare_bytes -= 0 if value.stored is None else value.stored.nbytes
                if value.node is not None:
                    self._count += 1
                    waiting += filter(None, value.node.inputs)
                    waiting += (each for body in value.node.bodies.values() for each in body.outputs)
        self._count = max(self._count, before + 1)
        check_nodes(self._count)
        if self._spare_bytes < 0:
            raise ModelError(f"its weights unfold to over {MOST_FOLDED_BYTES >> 30} GiB more than the file holds")

    def _value(self, tensor: Tensor, values: Mapping[Tensor, Value]) -> Value:
        if tensor in values:
            return values[tensor]
        if tensor not in self._constants:
            self._constants[tensor] = _constant(tensor)
        return self._constants[tensor]

    def _results(self, operator: Operator, operands: list[Value | None], depth: int) -> Steps[list[Value]]:
        translation = TRANSLATIONS[operator.type]
        offered = operator.options | {name: self._subgraphs[n] for name, n in subgraphs_of(operator).items()}
        offered |= {"results": operator.outputs, "operands": operator.inputs, "custom": operator.custom_options}
        offered["run"] = partial(self.run, depth=depth + 1)
        options = {name: value for name, value in offered.items() if name in translation.signature.parameters}
        if translation.is_hybrid and operator.outputs[0].dtype.kind == "f":
            operands = [
                x and signed(x) if tensor and tensor.quantization else x
                for tensor, x in zip(operator.inputs, operands, strict=True)
            ]
        results = yield from _applied(translation, operands, options)
        if any(x and x.imaginary for x in operands) and not translation.takes_complex:
            if not translation.moves or not all(x.imaginary for x in operands if x and x.dtype.kind == "f"):
                raise ModelError("it is not supported for complex numbers")
            others = [(x and x.imaginary and replace(x.imaginary, declared=x.declared)) or x for x in operands]
            pairs = zip(results, (yield from _applied(translation, others, options)), strict=True)
            results = [replace(first, imaginary=second) for first, second in pairs]
        if len(results) != len(operator.outputs):
            raise ModelError(f"it has {len(operator.outputs)} outputs, and should have {len(results)}")
        if _ACTIVATION not in options:
            results = [activated(x, operator.options.get(_ACTIVATION, 0)) for x in results]
        reals = [
            tensor for tensor, x in zip(operator.inputs, operands, strict=True) if tensor and x and x.dtype == "f4"
        ]
        for index, tensor in enumerate(operator.outputs):
            x = results[index]
            if not (translation.moves and reals and all(same_levels(each, tensor) for each in reals)):
                x = rounded(x, tensor)
            results[index] = _declared(x, tensor)
        return results


def _applied(translation: Translation, operands: list[Value | None], options: dict[str, Any]) -> Steps[list[Value]]:
    try:
        bound = translation.signature.bind(*operands, **options)
    except TypeError as error:
        raise ModelError(f"its inputs or options are not those of its kind ({error})") from error
    for name, given in bound.arguments.items():
        is_optional = "None" in str(translation.signature.parameters[name].annotation)
        if not is_optional and (given is None or (isinstance(given, tuple) and None in given)):
            raise ModelError(f"its input {name!r} is missing")
    made = translation.function(*operands, **options)
    if inspect.isgenerator(made):
        made = yield from made
    return [made] if isinstance(made, Value) else list(made)


def _declared(x: Value, tensor: Tensor) -> Value:
    """The value, with the tensor's shape and name."""
    wanted = np.dtype(np.float32) if tensor.quantization else tensor.dtype
    if (np.dtype(np.complex64) if x.imaginary else x.dtype) != wanted:
        raise ModelError(f"the tensor {tensor.name[:200]!r} is declared as {tensor.dtype}, and gets {x.dtype}")
    rank = known_rank(x)
    if rank is not None and tensor.shape and rank != len(tensor.shape):
        raise ModelError(f"the tensor {tensor.name[:200]!r} has {len(tensor.shape)} axes, and gets {rank}")
    source = beneath(x)[0]
    source.name = source.name or tensor.name
    if x.stored is not None or (x.declared is not None and not tensor.shape):
        return x
    shape = tensor.shape or (None,) * (rank or 0)
    if x.declared is not None:
        return declared(x, shape)
    x.declared, x.rank_hint = shape, len(shape) if tensor.has_rank else rank
    return x


def _constant(tensor: Tensor) -> Value:
    if tensor.array is not None and tensor.dtype.kind == "c":
        return replace(constant(tensor.array.real), imaginary=constant(tensor.array.imag))
    if tensor.array is not None:
        return replace(real(constant(tensor.array), tensor), name=tensor.name)
    if None not in tensor.shape and 0 in tensor.shape:
        return real(constant(np.zeros([n or 0 for n in tensor.shape], tensor.dtype)), tensor)
    if tensor.is_variable:  # The state of a recurrent layer, which starts each run at zero.
        zero = constant(0, np.float32 if tensor.quantization else tensor.dtype)
        return replace(call("Expand", zero, [1 if n is None else n for n in tensor.shape]), declared=tensor.shape)
    raise ModelError(f"the tensor {tensor.name[:200]!r} has no weights, and no operator before it makes it")

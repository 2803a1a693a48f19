"""Finding the nodes for which ONNX Runtime would not give what NumPy gives. A model with one runs on NumPy."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import printable
from framefit.inference.base.steps import Steps, batches
from framefit.inference.graph.value import Elementwise, Value
from framefit.inference.model.model import Model, contents_of, full_name, is_standard
from framefit.inference.model.nodes import names_used, subgraphs
from framefit.inference.model.onnx_types import NUMPY_TYPES, attribute_value
from framefit.inference.operators.expansion import local_function
from framefit.inference.operators.registry import OPERATORS


@dataclass(frozen=True)
class Operand:
    """What is known of a node's input. None is unknown, and a rule then assumes the worst."""

    dtype: np.dtype[Any] | None = None
    array: Array | None = None
    shape: Shape | None = None
    is_truth: bool = False  # It was cast from booleans.

    @property
    def is_float(self) -> bool:
        return self.dtype is not None and self.dtype.kind == "f"


class Screen:
    """`see` watches the lowering of a model, and `finish` reads the nodes that could not be lowered."""

    def __init__(self, model: Model, shapes_vary: bool) -> None:
        self.fault: str | None = None
        self._model, self._shapes_vary = model, shapes_vary
        self._known: dict[str, Operand] = {info.name: Operand(info.dtype) for info in model.inputs}
        self._used = {info.name for info in model.outputs}
        self._masks: dict[str, onnx.NodeProto] = {}

    def see(self, node: onnx.NodeProto, inputs: Sequence[Value | None], results: Sequence[Value], depth: int) -> None:
        if depth == 0:
            self._known.update(zip(node.output, map(self._operand, results), strict=False))
        self._judge(node, [Operand() if each is None else self._operand(each) for each in inputs])

    def finish(self, unlowered: Sequence[onnx.NodeProto]) -> Steps[str | None]:
        for name, tensor in contents_of(self._model).initializers.items():
            is_small = name not in contents_of(self._model).weights and tensor.data_type in NUMPY_TYPES
            array = contents_of(self._model).weight(name) if is_small and unlowered else None
            self._known[name] = Operand(NUMPY_TYPES.get(tensor.data_type), array, tuple(tensor.dims))
            yield 0
        for batch in batches(unlowered):
            self._read(batch, self._known)
            yield 0
        for name in self._masks.keys() & self._used:
            self._blame(self._masks[name], "ONNX Runtime gives another mask for it in old opsets")
        return self.fault

    def _operand(self, value: Value) -> Operand:
        is_truth = value.primitive == Elementwise("cast") and value.inputs[0].dtype == bool
        is_exact = value.array is not None or not (self._shapes_vary or value.varies)
        return Operand(value.dtype, value.array, value.shape if is_exact else None, is_truth)

    def _read(self, nodes: Iterable[onnx.NodeProto], known: dict[str, Operand]) -> None:
        for node in nodes:
            operands = [known.get(name, Operand()) for name in node.input]
            self._judge(node, operands)
            if node.op_type == "Loop":
                self._blame(node, "its trips depend on data, and ONNX Runtime sets them no limit")
            function = local_function(self._model, node)
            if function is not None:
                self._read(function.node, dict(zip(function.input, operands, strict=False)))
            for graph in subgraphs(node):
                own = {each.name: Operand(NUMPY_TYPES.get(each.type.tensor_type.elem_type)) for each in graph.input}
                own |= {each.name: Operand(NUMPY_TYPES.get(each.data_type)) for each in graph.initializer}
                self._read(graph.node, known | own)
            known.update(zip(node.output, _results(node, operands, self._model.metadata.opset), strict=False))

    def _judge(self, node: onnx.NodeProto, operands: list[Operand]) -> None:
        self._used.update(names_used(node))
        operator = OPERATORS.get(full_name(node))
        if operator is not None and (operator.is_custom or not operator.is_built_in):
            self._blame(node, "it is an operator of your own")
        elif operator is not None and local_function(self._model, node) is not None:
            self._blame(node, "the model's own function has the name of an operator")
        elif node.op_type in _RULES and (fault := _RULES[node.op_type](node, operands)):
            self._blame(node, fault)
        if node.op_type == "Dropout" and self._model.metadata.opset < 12:
            self._masks.update(dict.fromkeys(filter(None, node.output[1:]), node))

    def _blame(self, node: onnx.NodeProto, fault: str) -> None:
        name = node.name or "".join(node.output[:1])
        self.fault = self.fault or f"of node {name!r} ({printable(node.op_type)}): {fault}"


def _attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next(
        (attribute_value(each) for each in node.attribute if each.name == name and not each.ref_attr_name), default
    )


def _results(node: onnx.NodeProto, operands: list[Operand], opset: int) -> list[Operand]:
    """The types of a node's outputs, where its schema ties them to those of its inputs."""
    if node.op_type == "Cast":
        return [Operand(NUMPY_TYPES.get(_attribute(node, "to")), is_truth=[each.dtype for each in operands] == [bool])]
    if node.op_type == "Constant" and isinstance(array := _attribute(node, "value"), np.ndarray):
        return [Operand(array.dtype, array, array.shape)]
    if not is_standard(node.domain) or not onnx.defs.has(node.op_type, opset):
        return []
    schema = onnx.defs.get_schema(node.op_type, opset)
    types = {
        each.type_str: operand.dtype for each, operand in zip(schema.inputs, operands, strict=False) if operand.dtype
    }
    only = {each.type_param_str for each in schema.type_constraints if each.allowed_type_strs == ["tensor(bool)"]}
    types |= dict.fromkeys(only, np.dtype(bool))
    outputs = [*schema.outputs, *list(schema.outputs)[-1:] * len(node.output)]  # The last may stand for any number.
    return [Operand(types.get(each.type_str) if each.is_homogeneous else None) for each in outputs]


def _random(node: onnx.NodeProto, operands: list[Operand]) -> str:
    return "ONNX Runtime would draw other random numbers"


def _dropout(node: onnx.NodeProto, operands: list[Operand]) -> str | None:
    trains = any(node.input[2:]) and (operands[2].array is None or operands[2].array.any())
    return _random(node, operands) if trains else None


def _division(node: onnx.NodeProto, operands: list[Operand]) -> str | None:
    is_safe = any(each.is_float for each in operands) or all(
        each.array is not None and not (each.array == -1).any() for each in operands[1:]
    )
    return None if is_safe else "ONNX Runtime ends the process if it divides the lowest integer by -1"


def _wide_arithmetic(node: onnx.NodeProto, operands: list[Operand]) -> str | None:
    data, *rest = operands or [Operand()]
    is_small = data.array is not None and all(each.array is not None for each in rest) and data.array.size <= 8
    is_safe = data.is_float or data.is_truth or (is_small and np.abs(np.asarray(data.array)).max(initial=0) < 2**24)
    return None if is_safe else "ONNX Runtime computes it in floats, which round large integers"


def _window(node: onnx.NodeProto, operands: list[Operand]) -> str | None:
    if not str(_attribute(node, "auto_pad")).startswith("SAME"):
        return None
    weights = [each.shape for each in operands[3 if node.op_type == "QLinearConv" else 1 :]]
    size = _attribute(node, "kernel_shape") or ((weights[0] or ())[2:] if weights else ())
    skips = max(_attribute(node, "strides") or [1]) >= min(size, default=1) + 2
    return "ONNX Runtime pads it differently" if skips or max(_attribute(node, "dilations") or [1]) > 1 else None


def _resize(node: onnx.NodeProto, operands: list[Operand]) -> str | None:
    place = min(2, len(operands) - 1)
    if any(node.input[3:]) or place < 1:  # It is given sizes, or is so old that its scales are an attribute.
        return None
    scales, shape = operands[place].array, operands[0].shape
    shortest = min(shape[2:] or shape, default=1) if shape else 1
    if scales is None or ((scales > 1) & (scales * shortest < shortest + 1)).any():
        return "ONNX Runtime ignores a scale that leaves the size as it is"
    return None


def _attention(node: onnx.NodeProto, operands: list[Operand]) -> str | None:
    return "ONNX Runtime masks its scores differently" if any(node.output[3:]) else None


def _spectrum(node: onnx.NodeProto, operands: list[Operand]) -> str:
    return "ONNX Runtime leaves noise in bins that must be real, which turns their phase"


def _few_bits(node: onnx.NodeProto, operands: list[Operand]) -> str | None:
    return "ONNX Runtime rounds its activations" if _attribute(node, "accuracy_level", 0) > 1 else None


_Rule = Callable[[onnx.NodeProto, list[Operand]], str | None]
_NAMED: dict[str, _Rule] = {
    "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike": _random,
    "Dropout": _dropout,
    "Div": _division,
    "Pow ReduceL1 ReduceL2 ReduceMean ReduceProd ReduceSum ReduceSumSquare": _wide_arithmetic,
    "AveragePool Conv ConvInteger FusedConv LpPool MaxPool QLinearAveragePool QLinearConv": _window,
    "Resize Upsample": _resize,
    "Attention": _attention,
    "DFT STFT": _spectrum,
    "MatMulNBits": _few_bits,
}
_RULES = {name: rule for names, rule in _NAMED.items() for name in names.split()}

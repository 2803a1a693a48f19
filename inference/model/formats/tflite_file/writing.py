"""Expressions as the nodes and weights of an ONNX graph. Only what the outputs need is written."""

from collections import ChainMap
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.base.steps import Steps
from framefit.inference.model.formats.tflite_file.expressions import Body, Node, Value, known
from framefit.inference.model.model import TensorInfo, declare
from framefit.inference.model.onnx_types import SMALLEST_APART, type_code

_ELEMENTS_IN_A_STEP = 1 << 17
_LONGEST_NAME = 100  # A converter joins the names of all that it fuses, which can take thousands of letters.

# Copies of a value share its node, and so its name.
Names = ChainMap[Node | Value, list[str]]


class Writer:
    def __init__(self, graph: onnx.GraphProto, inputs: dict[Value, str], taken: Iterable[str]) -> None:
        self._main = graph
        self._names: Names = ChainMap({value.node or value: [name] for value, name in inputs.items()})
        self._taken = set(taken)

    def add_output(self, value: Value, name: str) -> Steps[None]:
        found = yield from self._write(value, self._main, self._names, name)
        if found != name:
            self._main.node.add(op_type="Identity", input=[found], output=[name], name=name)

    def _write(self, root: Value, graph: onnx.GraphProto, names: Names, label: str) -> Steps[str]:
        """A value with no name of its own is named after what uses it."""
        stack = [(root, label, False)]
        while stack:
            value, label, is_ready = stack.pop()
            if (value.node or value) in names:
                continue
            label = value.name[:_LONGEST_NAME] or label
            if value.node is None:
                self._names[value] = [(yield from self._constant(value, label))]
            elif is_ready:
                yield from self._node(value.node, graph, names, label)
            else:
                bodies = value.node.bodies.values()
                needed = [*filter(None, value.node.inputs), *(each for body in bodies for each in body.outer)]
                stack += [(value, label, True), *((each, label, False) for each in reversed(needed))]
            yield 0
        return names[root.node or root][root.index]

    def _node(self, node: Node, graph: onnx.GraphProto, names: Names, label: str) -> Steps[None]:
        attributes = dict(node.attributes)
        for key, each in node.bodies.items():
            attributes[key] = yield from self._body(each, names.new_child(), label)
        inputs = ["" if each is None else names[each.node or each][each.index] for each in node.inputs]
        while not inputs[-1]:
            inputs.pop()
        names[node] = outputs = [self._new(label) for _ in range(node.output_count)]
        try:
            graph.node.append(onnx.helper.make_node(node.type, inputs, outputs, outputs[0], **attributes))
        except (TypeError, ValueError) as error:
            raise ModelError(f"it is damaged: the options of {label!r} are out of range") from error

    def _body(self, body: Body, names: Names, label: str) -> Steps[onnx.GraphProto]:
        graph = onnx.GraphProto(name=self._new(label))
        for value in body.inputs:
            assert value.node is not None
            names[value.node] = [name := self._new(label)]
            graph.input.append(declare(TensorInfo(name, value.dtype, value.node.attributes["shape"])))
        for value in body.outputs:
            found, name = (yield from self._write(value, graph, names, label)), self._new(label)
            graph.node.add(op_type="Identity", input=[found], output=[name])
            graph.output.append(declare(TensorInfo(name, value.dtype, None)))
        return graph

    def _constant(self, value: Value, label: str) -> Steps[str]:
        """Large weights keep the type that they have in the file, so that a saved model is about as small."""
        assert value.stored is not None
        if value.stored.nbytes < SMALLEST_APART:
            return (yield from self._weight(known(value), label))
        name = yield from self._weight(value.stored, label)
        if value.stored.dtype != value.dtype:
            name = self._step("Cast", [name], label, to=type_code(value.dtype))
        if (quantization := value.quantization) is not None:
            if quantization.zero.any():
                name = self._step("Sub", [name, (yield from self._weight(quantization.zero, label))], label)
            name = self._step("Mul", [name, (yield from self._weight(quantization.scale, label))], label)
        return name

    def _weight(self, array: Array, label: str) -> Steps[str]:
        """Most weights are transposed here, which is slow, so it goes in pieces."""
        dense, name = array, self._new(label)
        if not array.flags.c_contiguous:
            dense, axis = np.empty(array.shape, array.dtype), int(np.argmax(array.shape))
            count = min(array.shape[axis], 1 + array.size // _ELEMENTS_IN_A_STEP)
            for source, target in zip(*(np.array_split(each, count, axis) for each in (array, dense)), strict=True):
                target[...] = source
                yield 0
        data = dense.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        self._main.initializer.add(name=name, data_type=type_code(array.dtype), dims=array.shape, raw_data=data)
        return name

    def _step(self, kind: str, inputs: list[str], label: str, **attributes: Any) -> str:
        name = self._new(label)
        self._main.node.append(onnx.helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def _new(self, label: str) -> str:
        name = label
        while name in self._taken:
            name = f"{label if name == label else name}#{len(self._taken)}"
        self._taken.add(name)
        return name

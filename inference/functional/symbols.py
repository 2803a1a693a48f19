"""The graph behind functional tensors, and the model that it becomes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from framefit.inference.base.arrays import Array
from framefit.inference.compiler.shapes import Known, known_outputs
from framefit.inference.model.model import Model, TensorInfo, contents_of, declare
from framefit.inference.model.nodes import sorted_nodes
from framefit.inference.model.onnx_types import add_weight, graphs_in
from framefit.inference.model.opsets import OPSET


@dataclass(frozen=True, eq=False)
class Call:
    """A model applied to symbols. Most are one node."""

    model: Model
    inputs: tuple[Symbol, ...]


@dataclass(frozen=True, eq=False)
class Symbol(Known):
    """An output of a call, or with none a constant or an input."""

    call: Call | None = None
    index: int = 0
    needs_input: bool = False


def call_model(model: Model, inputs: Sequence[Symbol], outputs: Sequence[Known] | None = None) -> list[Symbol]:
    call, needs_input = Call(model, tuple(inputs)), any(each.needs_input for each in inputs)
    found = known_outputs(model, inputs) if outputs is None else outputs
    return [Symbol(each.dtype, each.shape, each.array, call, index, needs_input) for index, each in enumerate(found)]


def one_node(op: str, given: Sequence[bool], outputs: int, attributes: Mapping[str, Any]) -> Model:
    """`given` says which inputs are not left out. A custom operator has its domain before its name."""
    domain, _, name = op.rpartition(".")
    proto = onnx.ModelProto(opset_import=[onnx.helper.make_opsetid("", OPSET)])
    if domain:
        proto.opset_import.add(domain=domain, version=1)
    inputs = [f"x{index}" if present else "" for index, present in enumerate(given)]
    results = [f"y{index}" for index in range(outputs)]
    proto.graph.node.append(onnx.helper.make_node(name, inputs, results, domain=domain or None, **attributes))
    proto.graph.input.extend(onnx.ValueInfoProto(name=each) for each in inputs if each)
    proto.graph.output.extend(onnx.ValueInfoProto(name=each) for each in results)
    return Model(proto, name)


def calls_behind(symbols: Sequence[Symbol]) -> list[Call]:
    """Each after those that it needs."""
    ordered: dict[Call, None] = {}
    stack = [(each.call, False) for each in reversed(symbols)]
    while stack:
        call, ready = stack.pop()
        if call is not None and ready:
            ordered[call] = None
        elif call is not None and call not in ordered:
            stack += [(call, True), *((each.call, False) for each in reversed(call.inputs))]
    return list(ordered)


def build_model(inputs: Mapping[Symbol, str], outputs: Mapping[str, Symbol], name: str) -> Model:
    """Only what the outputs need goes in. Every input behind them must be in `inputs`."""
    writer = _Writer(inputs, outputs)
    for call in calls_behind(list(outputs.values())):
        writer.add(call)
    graph = writer.proto.graph
    for label, symbol in outputs.items():
        if writer.name_of(symbol) != label:
            graph.node.add(op_type="Identity", input=[writer.name_of(symbol)], output=[label])
    graph.name = "functional"
    graph.input.extend(declare(TensorInfo(label, each.dtype, each.shape)) for each, label in inputs.items())
    graph.output.extend(declare(TensorInfo(label, each.dtype, each.shape)) for label, each in outputs.items())
    writer.proto.opset_import.extend(itertools.starmap(onnx.helper.make_opsetid, writer.opsets.items()))
    writer.proto.ir_version = onnx.helper.find_min_ir_version_for(writer.proto.opset_import[:1])
    onnx.helper.set_model_props(writer.proto, writer.metadata)
    return Model(writer.proto, name, writer.weights)


class _Writer:
    def __init__(self, inputs: Mapping[Symbol, str], outputs: Mapping[str, Symbol]) -> None:
        self.proto = onnx.ModelProto(producer_name="framefit")
        self.weights: dict[str, Array] = {}
        self.opsets = {"": OPSET}
        self.metadata: dict[str, str] = {}
        self._inputs = inputs
        self._labels = {(each.call, each.index): label for label, each in outputs.items() if each.call}
        self._taken = {*inputs.values(), *outputs}
        self._results: dict[Call, list[str]] = {}
        self._constants: dict[int, tuple[Array, str]] = {}  # A model that is called twice is stored once.

    def name_of(self, symbol: Symbol) -> str:
        if symbol.call is not None:
            return self._results[symbol.call][symbol.index]
        if symbol.array is None or symbol in self._inputs:
            return self._inputs[symbol]
        return self._constant(symbol.array, "constant")

    def add(self, call: Call) -> None:
        model, nodes = call.model, sorted_nodes(contents_of(call.model).proto.graph.node)
        prefix = f"{model.name.removesuffix('.onnx')}_{len(self._results)}/"
        names = {"": ""} | {info.name: self.name_of(each) for info, each in zip(model.inputs, call.inputs, strict=True)}
        for index, info in enumerate(model.outputs):
            if (call, index) in self._labels and info.name not in contents_of(model).initializers:
                names.setdefault(info.name, self._labels[call, index])

        def renamed(old: str) -> str:
            if old not in names:
                is_weight = old in contents_of(model).initializers
                names[old] = (
                    self._constant(contents_of(model).weight(old), prefix + old)
                    if is_weight
                    else self._new(prefix + old)
                )
            return names[old]

        for node in nodes:
            self.proto.graph.node.append(node)
            _rename(self.proto.graph.node[-1], renamed, prefix)
        self._results[call] = [renamed(info.name) for info in model.outputs]
        self.metadata |= model.metadata
        for entry in contents_of(model).proto.opset_import:
            self.opsets[entry.domain] = max(entry.version, self.opsets.get(entry.domain, 0))

    def _constant(self, array: Array, stem: str) -> str:
        if id(array) not in self._constants:
            self._constants[id(array)] = array, self._new(f"{stem}_{len(self._constants)}")
            add_weight(self.proto.graph, self.weights, self._constants[id(array)][1], array)
        return self._constants[id(array)][1]

    def _new(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def _rename(node: onnx.NodeProto, renamed: Callable[[str], str], prefix: str) -> None:
    graphs = list(graphs_in([node]))
    for each in (node, *(inner for graph in graphs for inner in graph.node)):
        each.input[:], each.output[:] = map(renamed, list(each.input)), map(renamed, list(each.output))
        if each.name:
            each.name = prefix + each.name
    for graph in graphs:
        del graph.value_info[:]
        for values in (graph.input, graph.output, graph.initializer):
            for value in values:
                value.name = renamed(value.name)

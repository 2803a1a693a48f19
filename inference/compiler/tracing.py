"""A model as layers, for given input shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.steps import Steps, portion
from framefit.inference.compiler.fusion import Layer, fuse
from framefit.inference.compiler.rewriting import rewrite
from framefit.inference.compiler.stored_weights import hidden_weights, unhidden
from framefit.inference.graph.counts import packed
from framefit.inference.graph.movement import Reshape
from framefit.inference.graph.sequences import TensorSequence, tensors_in
from framefit.inference.graph.value import NeedsValue, Value, constant
from framefit.inference.model.model import Model, about, contents_of
from framefit.inference.model.nodes import names_used, sorted_nodes, sorting_nodes
from framefit.inference.operators.registry import arguments_behind
from framefit.inference.operators.scope import LoweringContext, Scope, Watch


class NeedsInputs(Exception):
    """The contents of these inputs, by index, decide a shape or a branch."""

    def __init__(self, indices: list[int]) -> None:
        self.indices = indices


def ask_for_arguments(need: NeedsValue, inputs: list[Value]) -> None:
    """Raise `NeedsInputs` if what a node needs comes only from inputs that are arguments."""
    if need.reason is None and (sources := arguments_behind(need.value)) and set(sources) <= set(inputs):
        raise NeedsInputs([inputs.index(value) for value in sources]) from None


@dataclass
class Tail:
    """The nodes that cannot be lowered until data is known. They are computed with NumPy, as they come."""

    model: Model
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    made: set[str] = field(default_factory=set)
    constants: dict[str, Value] = field(default_factory=dict)
    sequences: dict[str, list[str]] = field(default_factory=dict)  # Those that it is given, by their tensors' names.

    def needs(self, scope: Scope) -> list[str]:
        """Take the constants that the nodes use, and name the tensors that must be computed for them."""
        names: list[str] = []
        for name in dict.fromkeys(name for node in self.nodes for name in names_used(node) if name not in self.made):
            if isinstance(value := scope.look_up(name), TensorSequence):
                self.sequences[name] = [f"{name}\0{index}" for index in range(len(value.inputs))]
                scope.values.update(zip(self.sequences[name], value.inputs, strict=True))
            names += self.sequences.get(name, [name])
        scope.values |= {name: unhidden(scope.values[name]) for name in names}
        self.constants = {name: scope.values[name] for name in names if scope.values[name].array is not None}
        return [name for name in names if name not in self.constants]

    def compute(self, arrays: Mapping[str, Array], run_number: Array) -> dict[str, Array]:
        context = LoweringContext(self.model, run_number=constant(run_number), random_nodes=1 << 20)
        scope = Scope(context, self.model.metadata.opset, self.constants | {n: constant(a) for n, a in arrays.items()})
        for name, items in self.sequences.items():
            scope.values[name] = TensorSequence(map(scope.look_up, items))
        outputs = [info.name for info in self.model.outputs if info.name in self.made]
        touched = [self.made.intersection([*names_used(node), *node.output]) for node in self.nodes]
        last = {name: index for index, names in enumerate(touched) for name in names if name not in outputs}
        held: dict[str, int] = {}
        with about(self.model.name):
            for index, node in enumerate(self.nodes):
                scope.lower(node)
                # A decoder makes gigabytes in all, so only what is still needed is kept and counts towards the limit.
                held |= {name: _bytes(scope.values[name]) for name in node.output if name}
                for name in (each for each in touched[index] if last.get(each) == index):
                    del scope.values[name], held[name]
                context.folded_bytes = sum(held.values())
            return {name: np.asarray(scope.output(name).array) for name in outputs}


def _bytes(value: Value) -> int:
    return sum(each.stored * each.dtype.itemsize for each in tensors_in(value))


@dataclass(frozen=True)
class Trace:
    inputs: list[Value]  # The model's, and then the run's number if it draws random numbers.
    outputs: list[Value]  # One for each of `names`, and then their counts.
    layers: list[Layer]
    names: list[str]  # The model's outputs, and what the tail needs.
    counts: dict[int, tuple[int, int]]  # For an output whose length depends on data: the axis, and its count's index.
    tail: Tail


def trace(
    model: Model,
    shapes: Sequence[Shape],
    contents: Mapping[int, Array],
    on_gpu: bool = True,
    halves: bool = False,
    watch: Watch | None = None,
) -> Steps[Trace]:
    """`contents` has the inputs that are taken as constants. `halves` is whether the precision is float16."""
    context, tail, inputs = LoweringContext(model, on_gpu=on_gpu, watch=watch), Tail(model), []
    with about(model.name):
        for index, (info, shape) in enumerate(zip(model.inputs, shapes, strict=True)):
            assert info.dtype is not None
            inputs.append(Value(shape, info.dtype, array=contents.get(index), origin=f"the input {info.name!r}"))
        scope = Scope(context, model.metadata.opset, {i.name: v for i, v in zip(model.inputs, inputs, strict=True)})
        scope.values |= (yield from hidden_weights(model)) if on_gpu else {}
        yield from portion(_lower(scope, inputs, tail), 0, 0.6)
        names = [info.name for info in model.outputs if info.name not in tail.made]
        names += [name for name in tail.needs(scope) if name not in names]
        outputs = [scope.output(name) for name in names]

    counts = {}
    for index, value in enumerate(list(outputs)):
        if value.count is not None:
            counts[index], outputs[index] = (value.count.axis, len(outputs)), packed(value)
            outputs.append(value.count.length.value)
    outputs, layers = yield from portion(layers_of(outputs, halves), 0.6, 1)
    return Trace(inputs + [context.run_number] * bool(context.random_nodes), outputs, layers, names, counts, tail)


def whole_as_tail(model: Model) -> Steps[Tail]:
    """Every node that depends on an input or draws random numbers. The rest are folded now."""
    scope, tail = Scope(LoweringContext(model), model.metadata.opset, {}), Tail(model)
    given, nodes = {info.name for info in model.inputs}, sorted_nodes(contents_of(model).proto.graph.node)
    onnx.defs.has("Add")  # ONNX builds its table of schemas when it is first asked, which no run should wait for.
    with about(model.name):
        for index, node in enumerate(nodes):
            if not _folds(scope, node, given):
                tail.nodes.append(node)
                tail.made.update(filter(None, node.output))
                given.update(node.output)
            yield index / len(nodes)
        used = [*(name for node in tail.nodes for name in names_used(node)), *(info.name for info in model.outputs)]
        tail.constants = {name: scope.look_up(name) for name in used if name not in given}
    return tail


def _folds(scope: Scope, node: onnx.NodeProto, unknown: set[str]) -> bool:
    if not unknown.isdisjoint(names_used(node)):
        return False
    try:
        scope.lower(node)
    except NeedsValue:
        return False
    return all(scope.values[name].array is not None for name in node.output if name)


def layers_of(results: list[Value], halves: bool) -> Steps[tuple[list[Value], list[Layer]]]:
    """The values that stand for some results once they are rewritten, and the layers that make them."""
    outputs = yield from portion(rewrite(results, halves), 0, 0.5)
    for index, value in enumerate(outputs):
        # Each output gets a buffer of its own, so one that is an input, a constant or another output is copied.
        if value.size and (value.primitive is None or value in outputs[:index]):
            outputs[index] = Value(value.shape, value.dtype, Reshape(value.shape), (value,), origin="an output")
    return outputs, (yield from portion(fuse(outputs), 0.5, 1))


def _lower(scope: Scope, inputs: list[Value], tail: Tail) -> Steps[None]:
    nodes = yield from sorting_nodes(contents_of(scope.context.model).proto.graph.node)
    for index, node in enumerate(nodes):
        waits = bool(tail.made) and not tail.made.isdisjoint(names_used(node))
        try:
            if not waits:
                scope.lower(node)
        except NeedsValue as need:
            ask_for_arguments(need, inputs)
            waits = True
            tail.reasons.append(
                f"{scope.describe(node)}, and what follows it: {need.reason or 'a shape or a branch depends on data'}"
            )
        if waits:
            tail.nodes.append(node)
            tail.made.update(filter(None, node.output))
        yield index / len(nodes)

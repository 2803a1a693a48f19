"""The order of a graph's nodes, and the values that each uses."""

import graphlib
from collections.abc import Iterator, Sequence

import onnx

from framefit.inference.base.errors import ModelError
from framefit.inference.base.steps import Steps, complete, gathered


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def names_used(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and the outer values that its subgraphs refer to."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = (
            {each.name for each in graph.input}
            | {each.name for each in graph.initializer}
            | {n for each in graph.node for n in each.output}
        )
        inner = [*(name for each in graph.node for name in names_used(each)), *(each.name for each in graph.output)]
        names += (name for name in inner if name not in own)
    return names


def sorted_nodes(given: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    return complete(sorting_nodes(given))


def sorting_nodes(given: Sequence[onnx.NodeProto]) -> Steps[list[onnx.NodeProto]]:
    nodes = yield from gathered(given)
    makers = dict((yield from gathered((name, i) for i, node in enumerate(nodes) for name in node.output if name)))
    needs = yield from gathered([makers[name] for name in names_used(node) if name in makers] for node in nodes)
    if all((yield from gathered(max(needed, default=-1) < index for index, needed in enumerate(needs)))):
        return nodes
    sorter: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for index, needed in enumerate(needs):
        sorter.add(index, *needed)
        yield 0
    try:
        return (yield from gathered(nodes[index] for index in sorter.static_order()))
    except graphlib.CycleError as error:
        names = " -> ".join(repr(nodes[index].name or nodes[index].output[0]) for index in error.args[1])
        raise ModelError(f"its nodes form a cycle: {names}") from None

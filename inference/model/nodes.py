"""The order of a graph's nodes, and the values that each uses."""

import graphlib
from collections.abc import Iterator, Sequence

import onnx

from framefit.inference.base.errors import ModelError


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
    nodes = list(given)
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = {index: [makers[name] for name in names_used(node) if name in makers] for index, node in enumerate(nodes)}
    if all(need < index for index, needed in needs.items() for need in needed):
        return nodes
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        names = " -> ".join(repr(nodes[index].name or nodes[index].output[0]) for index in error.args[1])
        raise ModelError(f"its nodes form a cycle: {names}") from None

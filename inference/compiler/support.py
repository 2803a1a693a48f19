"""What a model needs that we do not have, found without knowing its shapes."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator

import onnx

import framefit.inference.operators  # noqa: F401
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_nesting, check_nodes
from framefit.inference.base.steps import Steps, batches, complete
from framefit.inference.model.model import Model, contents_of, full_name, is_standard
from framefit.inference.model.nodes import subgraphs
from framefit.inference.model.opsets import RENAMED, attributes_of
from framefit.inference.operators.expansion import defined_schema, local_function, operator_for
from framefit.inference.operators.registry import OLDEST_OPSET, OPERATORS
from framefit.inference.operators.scope import SUPPLIED

# How the names start of what ONNX Runtime writes at its highest level of optimisation, or for an accelerator.
_FOR_ONE_PROCESSOR = (
    "com.microsoft.nchwc.",
    "com.ms.internal.nhwc.",
    "com.microsoft.Nhwc",
    "com.microsoft.QLinearConv",
    "com.microsoft.EPContext",
)
_SAVE_AGAIN = (
    "nodes that ONNX Runtime laid out for one processor (use the original model, or optimise it again on the CPU "
    "provider with graph_optimization_level ORT_ENABLE_EXTENDED or lower)"
)


def unsupported_parts(model: Model) -> list[str]:
    """Every operator, attribute and input type that we cannot run, each with how often it occurs."""
    return complete(_finding_unsupported_parts(model))


def _finding_unsupported_parts(model: Model) -> Steps[list[str]]:
    nodes, total = contents_of(model).proto.graph.node, 0
    sizes: dict[tuple[str, ...], int] = {}
    try:
        for batch in batches(nodes):
            check_nodes(total := total + _expanded_nodes(model, batch, sizes, 0))
            yield 0
    except ModelError as error:
        return [f"a graph like this: {error}"]
    opset, newest = model.metadata.opset, onnx.defs.onnx_opset_version()
    found: Counter[str] = Counter()
    seen: set[tuple[str, str, str]] = set()
    for batch in batches(nodes):
        found.update(_problems(model, batch, seen))
        yield 0
    found.update(f"the type of the input {info.name!r}" for info in model.inputs if info.dtype is None)
    sequences = (each.name for each in contents_of(model).proto.graph.output if each.type.HasField("sequence_type"))
    found.update(f"the output {name!r}, which is a sequence" for name in sequences)
    if not OLDEST_OPSET <= opset <= newest:
        found[f"opset {opset}, which is outside {OLDEST_OPSET} to {newest}"] += 1
    return [part if count == 1 else f"{part} (×{count})" for part, count in found.items()]


def is_supported(name: str) -> bool:
    """Whether a standard operator has a lowering or a definition, in the newest opset."""
    return RENAMED.get(name, name) in OPERATORS or defined_schema(name, onnx.defs.onnx_opset_version()) is not None


def check_supported(model: Model) -> None:
    complete(checking_supported(model))


def checking_supported(model: Model) -> Steps[None]:
    if parts := (yield from _finding_unsupported_parts(model)):
        raise ModelError(f"{model.name} needs what framefit does not support: {', '.join(parts)}.")


def _expanded_nodes(
    model: Model, nodes: Iterable[onnx.NodeProto], sizes: dict[tuple[str, ...], int], depth: int
) -> int:
    """A few functions that each call the next twice stand for billions of nodes, so count without expanding."""
    check_nesting(depth)
    count = 0
    for node in nodes:
        if (key := (node.domain, node.op_type, node.overload)) not in sizes:
            function = None if operator_for(model, node) else local_function(model, node)
            sizes[key] = _expanded_nodes(model, function.node, sizes, depth + 1) if function else 1
        count += sizes[key] + sum(_expanded_nodes(model, graph.node, sizes, depth + 1) for graph in subgraphs(node))
        check_nodes(count)
    return count


def _problems(model: Model, nodes: Iterable[onnx.NodeProto], seen: set[tuple[str, str, str]]) -> Iterator[str]:
    for node in nodes:
        known: Container[str]
        if (operator := operator_for(model, node)) is not None:
            # Outside the standard, a node may name the opset whose meaning it has.
            hidden = set(SUPPLIED) if is_standard(node.domain) else set(SUPPLIED) - {"opset"}
            known = attributes_of(full_name(node), set(operator.signature.parameters) - hidden)
        elif (function := local_function(model, node)) is not None:
            known = {*function.attribute, *(each.name for each in function.attribute_proto)}
            if (key := (node.domain, node.op_type, node.overload)) not in seen:
                seen.add(key)
                yield from _problems(model, function.node, seen)
        elif is_standard(node.domain) and (schema := defined_schema(node.op_type, model.metadata.opset)):
            known = schema.attributes
        else:
            yield _SAVE_AGAIN if full_name(node).startswith(_FOR_ONE_PROCESSOR) else repr(full_name(node))
            continue
        yield from (
            f"the attribute {each.name!r} of {node.op_type}" for each in node.attribute if each.name not in known
        )
        for graph in subgraphs(node):
            yield from _problems(model, graph.node, seen)

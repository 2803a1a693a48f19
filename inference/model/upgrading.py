"""Rewriting a model of an old opset, with the same meaning, so that it can share a graph with newer nodes.

The onnx package's own converter changes the results of Resize 10, OneHot 9 and GroupNormalization 18, and refuses the
Resize that TensorFlow's exporter writes.
"""

import copy
from typing import Any

import onnx
import onnx.inliner

from framefit.inference.base.errors import ModelError
from framefit.inference.model.model import Model, contents_of, is_standard
from framefit.inference.model.onnx_types import attribute_value, graphs_in, refill
from framefit.inference.model.opsets import OPSET, RENAMED, Edit, has_changed


def without_functions(model: Model) -> onnx.ModelProto:
    """A copy of its message, with the calls of its own functions written out."""
    try:
        return onnx.inliner.inline_local_functions(contents_of(model).proto)
    except (onnx.checker.ValidationError, RuntimeError) as error:
        raise ModelError(f"its functions cannot be written out: {str(error)!r}") from error


def upgraded(model: Model) -> Model:
    """The same model in `OPSET` or later, with its own functions written out."""
    proto, opset = without_functions(model), model.metadata.opset
    if proto.functions:
        raise ModelError(f"its function {proto.functions[0].name!r} is of another opset than the model")
    if opset < OPSET:
        for graph in reversed([proto.graph, *graphs_in(proto.graph.node)]):
            refill(graph.node, (new for node in graph.node for new in _rewritten(node, opset)))
    for entry in proto.opset_import:
        if is_standard(entry.domain):
            entry.domain, entry.version = "", max(opset, OPSET)
    return Model(proto, model.name, contents_of(model).weights)


def _rewritten(old: onnx.NodeProto, opset: int) -> list[onnx.NodeProto]:
    node = copy.deepcopy(old)
    if not is_standard(node.domain):
        return [node]
    node.domain, node.op_type = "", RENAMED.get(old.op_type, old.op_type)
    if not has_changed(old.op_type, opset):
        return [node]
    before: list[onnx.NodeProto] = []
    after: list[onnx.NodeProto] = []

    def compute(op: str, *inputs: str | None, **attributes: Any) -> str:
        name = f"{''.join(old.output)}/upgrade{len(before)}"
        if op == "Constant":
            attributes["value"] = onnx.numpy_helper.from_array(attributes["value"])
        before.append(onnx.helper.make_node(op, [each or "" for each in inputs], [name], **attributes))
        return name

    attributes = {each.name: attribute_value(each) for each in old.attribute}
    edit = Edit(old.op_type, opset, [each or None for each in old.input], attributes, len(old.output), compute)
    edit.upgrade()
    if edit.no_newer_form:
        raise ModelError(edit.no_newer_form)
    refill(node.input, (each or "" for each in edit.inputs))
    refill(node.attribute, (onnx.helper.make_attribute(*each) for each in edit.attributes.items()))
    for index, (op, operand, settings) in edit.after.items():
        if name := old.output[index]:
            node.output[index] = f"{name}/old"
            after.append(onnx.helper.make_node(op, [f"{name}/old", operand], [name], **settings))
    return [*before, node, *after]

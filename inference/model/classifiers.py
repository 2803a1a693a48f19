"""Giving a classifier outputs that are tensors of numbers.

By default skl2onnx ends one with a list of dictionaries, and its labels may be strings. The dictionaries become a
row of scores for each sample, and a string becomes its index. The metadata says what the columns and indices stand for.
"""

import json
from collections.abc import Iterable

import numpy as np
import onnx

from framefit.inference.base.errors import ModelError
from framefit.inference.model.model import is_standard
from framefit.inference.model.nodes import names_used, sorted_nodes
from framefit.inference.model.onnx_types import refill

Classes = list[str] | list[int]

_DOMAIN = "ai.onnx.ml"
_LEAST_OPSET = 9  # The first whose constants may be integers.
_INTEGER_LABELS = {
    "LinearClassifier": "classlabels_ints",
    "SVMClassifier": "classlabels_ints",
    "TreeEnsembleClassifier": "classlabels_int64s",
}
# These only move their data, so they do to an index what they would do to its string.
_MOVE = ("ArrayFeatureExtractor", "Concat", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze")


def give_tensor_outputs(proto: onnx.ModelProto) -> None:
    """Change a model in place. Other uses of maps and strings stay, and a worker refuses them."""
    graph = proto.graph
    if not any(node.domain == _DOMAIN for node in graph.node):
        return
    count = len(graph.node)
    _see_to_opset(proto)
    _keep_doubles(graph)
    columns = _unzip(graph)
    for name, classes in (columns | _number_strings(graph, columns.values())).items():
        if all(pair.key != f"{name}.classes" for pair in proto.metadata_props):
            proto.metadata_props.add(key=f"{name}.classes", value=json.dumps(classes, ensure_ascii=False))
    if len(graph.node) > count:
        refill(graph.node, sorted_nodes(graph.node))


def _see_to_opset(proto: onnx.ModelProto) -> None:
    """With no other standard node than Identity, converters name no standard opset, or the first."""
    if all(node.domain == _DOMAIN or node.op_type == "Identity" for node in proto.graph.node):
        entries = [each for each in proto.opset_import if is_standard(each.domain)] or [proto.opset_import.add()]
        for entry in entries:
            entry.version = max(entry.version, _LEAST_OPSET)


def _attribute(node: onnx.NodeProto, name: str) -> onnx.AttributeProto:
    return next((each for each in node.attribute if each.name == name), onnx.AttributeProto())


def _texts(strings: Iterable[bytes]) -> list[str]:
    return [each.decode(errors="backslashreplace") for each in strings]


def _become(node: onnx.NodeProto, kind: str, *more_inputs: str) -> None:
    node.op_type, node.domain = kind, ""
    node.input.extend(more_inputs)
    del node.attribute[:]


def _cast_output(graph: onnx.GraphProto, node: onnx.NodeProto, name: str, to: int) -> None:
    node.output[:] = [f"{name}/uncast" if each == name else each for each in node.output]
    graph.node.append(onnx.helper.make_node("Cast", [f"{name}/uncast"], [name], to=to))


def _keep_doubles(graph: onnx.GraphProto) -> None:
    """For a sample of doubles, skl2onnx declares outputs as doubles even where the operator gives floats."""
    doubles = {each.name for each in graph.output if each.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE}
    for node in [each for each in graph.node if each.domain == _DOMAIN or each.op_type == "Identity"]:
        for name in sorted(doubles.intersection(node.output)):
            _cast_output(graph, node, name, onnx.TensorProto.DOUBLE)


def _unzip(graph: onnx.GraphProto) -> dict[str, Classes]:
    """Gives the classes of each output that was a ZipMap's."""
    zips = [node for node in graph.node if (node.domain, node.op_type) == (_DOMAIN, "ZipMap")]
    found: dict[str, Classes] = {}
    for node in sorted_nodes(graph.node) if zips else ():
        if (node.domain, node.op_type) == (_DOMAIN, "ZipMap"):
            strings, integers = _attribute(node, "classlabels_strings"), _attribute(node, "classlabels_int64s")
            classes: Classes = _texts(strings.strings) if strings.strings else [*integers.ints]
            found |= dict.fromkeys(node.output, classes)
        elif used := [name for name in names_used(node) if name in found]:
            if node.op_type != "Identity":
                return {}
            found |= dict.fromkeys(node.output, found[used[0]])
    for node in zips:
        for name in node.output[:1]:  # Unlike Identity, this refuses scores that are not one for each class.
            shape = onnx.numpy_helper.from_array(np.array([0, len(found[name])], np.int64))
            graph.node.append(onnx.helper.make_node("Constant", [], [f"{name}/shape"], value=shape))
            _become(node, "Reshape", f"{name}/shape")
            _cast_output(graph, node, name, onnx.TensorProto.FLOAT)
    for value in (each for each in (*graph.output, *graph.value_info) if each.name in found):
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [None, len(found[value.name])]))
    return {value.name: found[value.name] for value in graph.output if value.name in found}


def _number_strings(graph: onnx.GraphProto, columns: Iterable[Classes]) -> dict[str, list[str]]:
    """Gives the strings behind each output that was one. They are in the order of the columns."""
    tables = [each for each in graph.initializer if each.data_type == onnx.TensorProto.STRING]
    makers = [node for node in graph.node if node.domain == _DOMAIN and node.op_type in _INTEGER_LABELS]
    makers = [node for node in makers if _attribute(node, "classlabels_strings").strings]
    strings = {each.name for each in tables} | {name for node in makers for name in node.output[:1]}
    casts = []
    for node in sorted_nodes(graph.node) if strings else ():
        if not strings.isdisjoint(names_used(node)):
            data = node.input if node.op_type == "Concat" else node.input[:1]
            is_cast = node.op_type == "Cast" and _attribute(node, "to").i == onnx.TensorProto.STRING
            if not (is_cast or node.op_type in _MOVE) or strings.intersection(node.input) != set(data):
                return {}
            casts += [node] * is_cast
            strings.update(node.output)
    indices: dict[str, int] = {}

    def numbered(texts: Iterable[str]) -> list[int]:
        return [indices.setdefault(each, len(indices)) for each in texts]

    numbered(each for classes in columns for each in classes if isinstance(each, str))
    for node in makers:
        labels = _attribute(node, "classlabels_strings")
        labels.CopyFrom(onnx.helper.make_attribute(_INTEGER_LABELS[node.op_type], numbered(_texts(labels.strings))))
    for table in tables:
        if min(table.dims, default=0) < 0 or len(table.string_data) != np.prod(table.dims, dtype=object):
            raise ModelError(f"the labels {table.name!r} do not match their shape {list(table.dims)}")
        numbers = numbered(_texts(table.string_data))
        table.CopyFrom(onnx.TensorProto(name=table.name, data_type=table.INT64, dims=table.dims, int64_data=numbers))
    for node in casts:
        _become(node, "Identity")
    for value in (each for each in (*graph.input, *graph.output, *graph.value_info) if each.name in strings):
        value.type.tensor_type.elem_type = onnx.TensorProto.INT64
    return {value.name: list(indices) for value in graph.output if value.name in strings}

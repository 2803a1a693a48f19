"""A whole file as an ONNX model, with the names, shapes and types of its first subgraph."""

import onnx

from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_nodes
from framefit.inference.base.steps import Steps, portion
from framefit.inference.model.formats.tflite_file.expressions import placeholder
from framefit.inference.model.formats.tflite_file.parsing import File
from framefit.inference.model.formats.tflite_file.quantizing import contents, real
from framefit.inference.model.formats.tflite_file.records import Subgraph, Tensor
from framefit.inference.model.formats.tflite_file.registry import TRANSLATIONS
from framefit.inference.model.formats.tflite_file.translating import Translator, subgraphs_of
from framefit.inference.model.formats.tflite_file.writing import Writer
from framefit.inference.model.model import TensorInfo, declare

_OPSET, _IR_VERSION = 21, 10
_DEEPEST_NESTING = 24  # Protobuf nests at most 100 messages, and each subgraph takes three.


def convert(data: memoryview) -> Steps[onnx.ModelProto]:
    file = File(data.cast("B"))
    subgraphs = yield from _needed_subgraphs(file)
    _check_support(file, subgraphs)
    yield from _expanded_size(subgraphs, 0, 0, {})
    main = subgraphs[0]
    if not main.outputs:
        raise ModelError("it holds no graph with outputs")
    names = _names(main)
    inputs = {tensor: placeholder(tensor.dtype, tensor.shape) for tensor in main.inputs}
    reals = [real(inputs[tensor], tensor) for tensor in main.inputs]
    results = yield from portion(Translator(subgraphs, len(data)).run(main, reals), 0.3, 0.6)

    proto = onnx.ModelProto(ir_version=_IR_VERSION, producer_name="TensorFlow Lite", doc_string=file.description)
    proto.opset_import.add(domain="", version=_OPSET)
    proto.graph.name = "main"
    writer = Writer(proto.graph, {x: names[tensor] for tensor, x in inputs.items()}, names.values())
    proto.graph.input.extend(declare(TensorInfo(names[each], each.dtype, each.shape)) for each in inputs)
    for tensor, x in dict(zip(main.outputs, results, strict=True)).items():
        if tensor not in inputs:
            yield from portion(writer.add_output(contents(x, tensor), names[tensor]), 0.6, 1)
        shape = tensor.shape or x.shape or (() if tensor.has_rank else None)
        proto.graph.output.append(declare(TensorInfo(names[tensor], tensor.dtype, shape)))
    for tensor, name in names.items():
        if (quantization := tensor.quantization) is not None and not quantization.scale.ndim:
            proto.metadata_props.add(key=f"{name}.scale", value=str(quantization.scale))
            proto.metadata_props.add(key=f"{name}.zero_point", value=str(int(quantization.zero)))
    return proto


def _needed_subgraphs(file: File) -> Steps[dict[int, Subgraph]]:
    """The first, and those that it leads to. The rest belong to other signatures."""
    found: dict[int, Subgraph] = {}
    waiting = [0]
    while waiting:
        if (index := waiting.pop()) not in found:
            found[index] = yield from file.subgraph(index)
            waiting += (number for each in found[index].operators for number in subgraphs_of(each).values())
    return found


def _expanded_size(
    subgraphs: dict[int, Subgraph], index: int, depth: int, sizes: dict[tuple[int, int], int]
) -> Steps[int]:
    """How many operators there are, with each subgraph written out wherever it is used."""
    if depth > _DEEPEST_NESTING:
        raise ModelError(f"its subgraphs are nested more than {_DEEPEST_NESTING} deep")
    if (index, depth) not in sizes:
        size = 0
        for operator in subgraphs[index].operators:
            size += 1
            for inner in subgraphs_of(operator).values():
                size += yield from _expanded_size(subgraphs, inner, depth + 1, sizes)
            check_nodes(size)
            yield 0
        sizes[index, depth] = size
    return sizes[index, depth]


def _check_support(file: File, subgraphs: dict[int, Subgraph]) -> None:
    operators = {each.type for graph in subgraphs.values() for each in graph.operators} - TRANSLATIONS.keys()
    lacking = [f"the operator{'s' * (len(operators) > 1)} {', '.join(sorted(operators))}"] if operators else []
    if file.lacking:
        lacking.append(f"tensors that are {' or '.join(sorted(file.lacking))}")
    if any(each.dtype.kind == "c" for each in (*subgraphs[0].inputs, *subgraphs[0].outputs)):
        lacking.append("a complex input or output")
    if lacking:
        flex = any(each.startswith("Flex") for each in operators)
        advice = ". Those named Flex are TensorFlow's own, so convert it without SELECT_TF_OPS" if flex else ""
        raise ModelError(f"it needs what framefit does not support: {'; '.join(lacking)}{advice}")


def _names(graph: Subgraph) -> dict[Tensor, str]:
    """A file may leave names out, or repeat them, and ONNX may not."""
    names: dict[Tensor, str] = {}
    taken = set()
    for side, tensors in ("input", graph.inputs), ("output", graph.outputs):
        for index, tensor in enumerate(tensors):
            if tensor not in names:
                name = tensor.name or f"{side}_{index}"
                while name in taken:
                    name += f"_{index}"
                names[tensor] = name
                taken.add(name)
    return names

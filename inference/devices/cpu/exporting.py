"""A model in the form that ONNX Runtime is given."""

from dataclasses import dataclass

import numpy as np
import onnx

from framefit.inference.base.arrays import Array
from framefit.inference.base.steps import Steps, batches
from framefit.inference.model.model import Model, contents_of, declare, is_standard
from framefit.inference.model.nodes import sorting_nodes
from framefit.inference.model.onnx_types import NUMPY_TYPES, SMALLEST_APART, graphs_in, stub, tensor_array
from framefit.inference.model.opsets import OPSET

_IR_VERSION = 10  # Later ones add only types that we refuse, and ONNX Runtime refuses any newer than itself.


@dataclass(frozen=True)
class Exported:
    """The weights stay apart, since ONNX Runtime holds the GIL while it takes in the message."""

    message: bytes
    weights: dict[str, Array]


def exporting(model: Model) -> Steps[Exported]:
    """Only the inputs keep their declared shapes. NumPy ignores the rest, and ONNX Runtime would trust wrong ones."""
    contents = contents_of(model)
    source, weights = contents.proto, dict(contents.weights)
    proto = onnx.ModelProto(ir_version=_IR_VERSION, opset_import=source.opset_import, functions=source.functions)
    graph = proto.graph
    graph.name = "model"
    graph.input.extend(map(declare, model.inputs))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(info.name for info in model.outputs))
    used, operators = {info.name for info in model.outputs}, set()
    for batch in batches((yield from sorting_nodes(source.graph.node))):
        for node in batch:
            if (array := _large_constant(node)) is not None:
                weights[node.output[0]] = array
                yield 0
            else:
                graph.node.append(node)
        inner = list(graphs_in(batch))
        used.update(each.name for body in inner for each in body.output)
        for node in (*batch, *(each for body in inner for each in body.node)):
            used.update(node.input)
            operators.update([node.op_type] * is_standard(node.domain))
        yield 0
    for small in batches(each for name, each in contents.initializers.items() if name in used and name not in weights):
        graph.initializer.extend(small)
        yield 0
    weights = {name: array for name, array in weights.items() if name in used}
    for name, array in weights.items():
        graph.initializer.append(stub(name, array))
        graph.initializer[-1].external_data.add(key="location", value="in memory")
        weights[name] = np.ascontiguousarray(array)
        yield 0
    if not proto.functions and (opset := model.metadata.opset) > OPSET:
        # The oldest opset in which these operators mean the same, since ONNX Runtime trails the standard.
        since = (onnx.defs.get_schema(op, opset).since_version for op in operators if onnx.defs.has(op, opset))
        oldest = max([OPSET, *since])
        for entry in (each for each in proto.opset_import if is_standard(each.domain)):
            entry.version = oldest
    return Exported(proto.SerializeToString(), weights)


def _large_constant(node: onnx.NodeProto) -> Array | None:
    if node.op_type != "Constant" or not is_standard(node.domain) or len(node.attribute) != 1:
        return None
    tensor = node.attribute[0].t
    is_large = tensor.data_type in NUMPY_TYPES and np.prod(tensor.dims) >= SMALLEST_APART
    return tensor_array(tensor) if is_large and node.output else None

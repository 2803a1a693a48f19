"""ONNX's element types, tensors and attributes, as NumPy and Python see them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table
from framefit.inference.base.steps import Steps, batches, complete, gathered

_NAMES = "FLOAT FLOAT16 DOUBLE INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64 BOOL"
NUMPY_TYPES = {
    code: np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
    for code in (getattr(onnx.TensorProto, name) for name in _NAMES.split())
}

# Smaller weights stay in the graph, where shape inference can read them.
SMALLEST_APART = 1024


def type_code(dtype: np.dtype[Any]) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(dtype))


def numpy_type(code: int) -> np.dtype[Any]:
    if code not in NUMPY_TYPES:
        name = onnx.TensorProto.DataType.Name(code) if code in onnx.TensorProto.DataType.values() else code
        raise ModelError(f"the element type {name} is not supported")
    return NUMPY_TYPES[code]


def tensor_array(tensor: onnx.TensorProto) -> NDArray[Any]:
    numpy_type(tensor.data_type)
    if onnx.external_data_helper.uses_external_data(tensor):
        raise ModelError(f"the weights {tensor.name!r} are in an external file. Load the model by its path")
    with suppress(ValueError):
        array = onnx.numpy_helper.to_array(tensor)
        if array.shape == tuple(tensor.dims):  # NumPy would work out a negative extent.
            return array
    raise ModelError(f"the weights {tensor.name!r} do not match their shape {list(tensor.dims)}")


def add_weight(graph: onnx.GraphProto, weights: dict[str, NDArray[Any]], name: str, array: NDArray[Any]) -> None:
    """A large weight goes into `weights` with no copy, and the graph gets a stub: its name, type and shape."""
    if array.nbytes < SMALLEST_APART:
        graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    else:
        graph.initializer.append(stub(name, array))
        weights[name] = array


def stub(name: str, array: NDArray[Any]) -> onnx.TensorProto:
    return onnx.TensorProto(
        name=name, data_type=type_code(array.dtype), dims=array.shape, data_location=onnx.TensorProto.EXTERNAL
    )


def copied(proto: onnx.ModelProto) -> onnx.ModelProto:
    """A message keeps all the memory that it ever had, and its copy takes only what it holds now."""
    copy = onnx.ModelProto()
    copy.CopyFrom(proto)
    return copy


def refill(field: Any, items: Iterable[Any]) -> None:
    """Replace the contents of a repeated field, perhaps with some of its own."""
    kept = list(items)
    del field[:]
    field.extend(kept)


def graphs_in(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    """Every branch and loop body at any depth, each before those inside it."""
    for attribute in (attribute for node in nodes for attribute in node.attribute if attribute.HasField("g")):
        yield attribute.g
        yield from graphs_in(attribute.g.node)


def stored_tensors(proto: onnx.ModelProto) -> list[onnx.TensorProto]:
    """Every stored tensor but the main graph's initializers."""
    return complete(finding_stored_tensors(proto))


def finding_stored_tensors(proto: onnx.ModelProto) -> Steps[list[onnx.TensorProto]]:
    nodes = yield from gathered(chain(proto.graph.node, *(function.node for function in proto.functions)))
    found: list[onnx.TensorProto] = []
    for batch in batches(list(nodes)):
        for graph in graphs_in(batch):
            found += graph.initializer
            nodes += graph.node
        yield 0
    for batch in batches(nodes):
        found += (attribute.t for node in batch for attribute in node.attribute if attribute.HasField("t"))
        yield 0
    return found


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [each.decode(errors="replace") for each in value]
    if isinstance(value, onnx.SparseTensorProto):
        values, places = tensor_array(value.values), tensor_array(value.indices)
        check_table(*value.dims)
        dense = np.zeros(value.dims, values.dtype)
        dense.flat[places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), dense.shape)] = values
        return dense
    return tensor_array(value) if isinstance(value, onnx.TensorProto) else value

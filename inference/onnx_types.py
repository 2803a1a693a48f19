"""ONNX's element types, tensors and attributes, as NumPy and Python see them."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from framefit.inference.errors import ModelError

_NAMES = "FLOAT FLOAT16 DOUBLE INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64 BOOL"
NUMPY_TYPES = {
    code: np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
    for code in (getattr(onnx.TensorProto, name) for name in _NAMES.split())
}


def numpy_type(code: int) -> np.dtype[Any]:
    if code not in NUMPY_TYPES:
        name = onnx.TensorProto.DataType.Name(code) if code in onnx.TensorProto.DataType.values() else code
        raise ModelError(f"the element type {name} is not supported")
    return NUMPY_TYPES[code]


def tensor_array(tensor: onnx.TensorProto) -> NDArray[Any]:
    numpy_type(tensor.data_type)
    if onnx.external_data_helper.uses_external_data(tensor):
        raise ModelError(f"the weights {tensor.name!r} are in an external file. Load the model by its path")
    try:
        return onnx.numpy_helper.to_array(tensor)
    except ValueError as error:
        raise ModelError(f"the weights {tensor.name!r} do not match their shape {list(tensor.dims)}") from error


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list):
        return [each.decode(errors="replace") if isinstance(each, bytes) else each for each in value]
    if isinstance(value, onnx.SparseTensorProto):
        values, places = tensor_array(value.values), tensor_array(value.indices)
        dense = np.zeros(value.dims, values.dtype)
        dense.flat[places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), dense.shape)] = values
        return dense
    return tensor_array(value) if isinstance(value, onnx.TensorProto) else value

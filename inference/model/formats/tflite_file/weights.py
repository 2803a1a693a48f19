"""A tensor's stored bytes as an array, whether they are dense, sparse or packed."""

import math
from typing import Any

import numpy as np
import tflite

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import check_table

_PLAIN = "bool complex64 float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
DTYPES: dict[str, np.dtype[Any]] = {name.upper(): np.dtype(name) for name in _PLAIN.split()}
DTYPES |= {"INT4": np.dtype(np.int8), "BFLOAT16": np.dtype(np.float32)}  # NumPy lacks these, so they are widened.

_INDEX_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}


def stored_array(data: Array, type_name: str, shape: Shape, sparsity: Any) -> Array:
    """`data` is bytes. Whatever does not fit together raises `ValueError` or `IndexError`."""
    if type_name == "INT4":  # The low half of each byte comes first.
        values = (np.stack([data << 4, data], 1).view(np.int8) >> 4).reshape(-1)
        values = values[:-1] if len(values) == math.prod(shape) + 1 else values
    elif type_name == "BFLOAT16":
        values = (data.view("<u2").astype(np.uint32) << 16).view(np.float32)
    else:
        values = data != 0 if type_name == "BOOL" else data.view(DTYPES[type_name].newbyteorder("<"))
    return values.reshape(shape) if sparsity is None else _dense(values, shape, sparsity)


def _dense(values: Array, shape: Shape, sparsity: Any) -> Array:
    """The axes, and then those within a block, are levels of a tree. Each level is dense or compressed by rows."""
    check_table(*shape)
    blocked = sparsity.BlockMapAsNumpy() if sparsity.BlockMapLength() else ()
    order = sparsity.TraversalOrderAsNumpy() if sparsity.TraversalOrderLength() else ()
    if not len(order) == len(shape) + len(blocked) <= 2 * len(shape) or sorted(order) != list(range(len(order))):
        raise ValueError("The order of the axes is no permutation.")
    levels = {int(axis): sparsity.DimMetadata(index) for index, axis in enumerate(order)}
    extents, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for inner, axis in enumerate(blocked, len(shape)):
        size = levels[inner].DenseSize()
        if size < 1 or extents[axis] % size:
            raise ValueError("A block does not divide its axis.")
        extents.append(size)
        strides.append(strides[axis])
        extents[axis] //= size
        strides[axis] *= size

    places = np.zeros(1, np.int32)
    for axis, level in levels.items():
        if level.Format() == tflite.DimensionType.DENSE:
            check_table(len(places), extents[axis])
            places = (places[:, None] + np.arange(extents[axis], dtype=np.int32) * strides[axis]).reshape(-1)
            continue
        counts = np.diff(_indices(level.ArraySegmentsType(), level.ArraySegments()))
        indices = _indices(level.ArrayIndicesType(), level.ArrayIndices())
        if counts.sum(dtype=np.int64) != len(indices) or ((indices < 0) | (indices >= extents[axis])).any():
            raise ValueError("The indices do not fit their segments or their axis.")
        places = np.repeat(places, counts) + indices * strides[axis]
    if len(places) != len(values):
        raise ModelError(f"it is damaged: sparse weights have {len(values):,} values for {len(places):,} places")
    dense = np.zeros(shape, values.dtype)
    dense.reshape(-1)[places] = values
    return dense


def _indices(kind: int, table: Any) -> Array:
    vector = _INDEX_VECTORS[kind]()
    vector.Init(table.Bytes, table.Pos)
    return np.array(vector.ValuesAsNumpy() if vector.ValuesLength() else (), np.int32)

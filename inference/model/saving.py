"""Writing a model as standard ONNX, without ever harming a file that is there."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError, ModelError
from framefit.inference.base.files import replace_file
from framefit.inference.model.model import Model, contents_of
from framefit.inference.model.onnx_types import NUMPY_TYPES, SMALLEST_APART, copied, stored_tensors, stub, tensor_array

# A side file is named by its content, so nothing ever writes to it again.
SIDE_FILE = re.compile(r".+\.[0-9a-f]{16}\.weights")

_LARGEST_SINGLE_FILE = 64 << 20
# A large weight starts where any system can map it. A smaller one starts on a cache line.
_LARGE, _LARGE_ALIGNMENT, _ALIGNMENT = 1 << 20, 1 << 16, 64


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model as an ONNX file. An existing file is replaced in one step, so it is never left half written.

    If the model is over 64 MiB, its weights go into a second file beside it.
    """
    if not isinstance(model, Model):
        raise InputError(f"save_model needs a Model and then a path, not a {type(model).__name__}.")
    path = Path(path)
    try:
        if path.exists() and not path.is_file():
            raise ModelError(f"{path} cannot be written: it is {'a folder' if path.is_dir() else 'not a plain file'}.")
        proto = _write_side_file(model, path) if contents_of(model).bytes > _LARGEST_SINGLE_FILE else whole_proto(model)
        replace_file(path, [proto.SerializeToString()])
    except OSError as error:
        raise ModelError(f"{path} cannot be written: {error.strerror}.") from error


def whole_proto(model: Model) -> onnx.ModelProto:
    """A copy with every weight inside it."""
    proto = copied(contents_of(model).proto)
    for tensor in proto.graph.initializer:
        if tensor.name in contents_of(model).weights:
            tensor.CopyFrom(onnx.numpy_helper.from_array(contents_of(model).weights[tensor.name], tensor.name))
    return proto


def _write_side_file(model: Model, path: Path) -> onnx.ModelProto:
    """Gives the graph that refers to it."""
    proto, weights = copied(contents_of(model).proto), contents_of(model).weights
    moved = [(each, weights[each.name]) for each in proto.graph.initializer if each.name in weights]
    inner = ((each, tensor_array(each)) for each in stored_tensors(proto) if each.data_type in NUMPY_TYPES)
    moved += ((tensor, array) for tensor, array in inner if array.nbytes >= SMALLEST_APART)
    offsets, end = [], 0
    for _, array in moved:
        offsets.append(end + -end % (_LARGE_ALIGNMENT if array.nbytes >= _LARGE else _ALIGNMENT))
        end = offsets[-1] + array.nbytes

    digest = hashlib.sha256()
    for piece in _pieces([array for _, array in moved], offsets):
        digest.update(piece)
    side = path.with_name(f"{path.stem}.{digest.hexdigest()[:16]}.weights")
    if not _holds(side, digest.digest()):  # Windows cannot replace a file that is mapped.
        replace_file(side, _pieces([array for _, array in moved], offsets))

    for (tensor, array), offset in zip(moved, offsets, strict=True):
        tensor.CopyFrom(stub(tensor.name, array))
        for key, value in ("location", side.name), ("offset", offset), ("length", array.nbytes):
            tensor.external_data.add(key=key, value=str(value))
    return proto


def _pieces(arrays: list[Array], offsets: list[int]) -> Iterator[bytes | memoryview]:
    end = 0
    for array, offset in zip(arrays, offsets, strict=True):
        yield bytes(offset - end)
        yield np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data
        end = offset + array.nbytes


def _holds(path: Path, digest: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest() == digest

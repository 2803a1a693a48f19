"""Reading a model, in steps short enough for a frame."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message

from framefit.inference.errors import InputError, ModelError
from framefit.inference.model import Model
from framefit.inference.steps import Steps, complete, portion

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | onnx.ModelProto

_READ_BYTES = 1 << 20
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5


def load_model(source: ModelSource) -> Model:
    """Read an ONNX model from a path, bytes or a ModelProto. External weights are found beside the file."""
    return complete(loading_steps(source))


def loading_steps(source: ModelSource) -> Steps[Model]:
    proto = onnx.ModelProto()
    if isinstance(source, onnx.ModelProto):
        name = "the model"
        proto.CopyFrom(source)
    elif isinstance(source, bytes | bytearray | memoryview):
        name = "the model"
        yield from _parse(memoryview(source), proto, name)
    elif isinstance(source, str | os.PathLike):
        path = Path(source)
        name = path.name
        data = yield from portion(_read(path), 0, 0.3)
        yield from portion(_parse(memoryview(data), proto, name), 0.3, 0.9)
        yield from portion(_read_external_weights(proto, path), 0.9, 1)
    else:
        raise InputError(f"A model is loaded from a path, bytes or an onnx.ModelProto, not a {type(source).__name__}.")
    if not proto.graph.output:
        raise ModelError(f"{name} holds no graph with outputs. It is empty, or is not an ONNX model.")
    return Model(proto, name)


def _read(path: Path) -> Steps[bytearray]:
    data = bytearray()
    try:
        with path.open("rb") as file:
            size = max(1, path.stat().st_size)
            while chunk := file.read(_READ_BYTES):
                data += chunk
                yield min(1, len(data) / size)
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}.") from error
    return data


def _parse(data: memoryview, proto: onnx.ModelProto, name: str) -> Steps[None]:
    """Merge one node or weight at a time. Parsing holds the GIL, so a thread would stall the frame just the same."""
    done = 0
    try:
        for number, field, contents in _fields(data):
            target: Message = proto.graph if number == onnx.ModelProto.GRAPH_FIELD_NUMBER else proto
            for part in [field] if target is proto else (inner for _, inner, _ in _fields(contents)):
                target.MergeFromString(bytes(part))
                done += len(part)
                yield done / len(data)
    except DecodeError as error:
        raise ModelError(f"{name} is not an ONNX model, or is cut short.") from error


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Split a protobuf message into its fields: the number, all the bytes, and the bytes after any length."""
    end = 0
    while end < len(data):
        start = end
        key, body = _varint(data, start)
        if key & 7 == _SIZED:
            length, body = _varint(data, body)
            end = body + length
        elif key & 7 == _VARINT:
            end = _varint(data, body)[1]
        else:
            end = body + {_FIXED64: 8, _FIXED32: 4}.get(key & 7, len(data))
        if end > len(data):
            raise DecodeError("A field runs past the end.")
        yield key >> 3, data[start:end], data[body:end]


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    number = 0
    for index, byte in enumerate(data[start : start + 10]):
        number |= (byte & 127) << 7 * index
        if byte < 128:
            return number, start + index + 1
    raise DecodeError("A number has no end.")


def _tensors_in(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        if attribute.HasField("t"):
            yield attribute.t
        elif attribute.HasField("g"):
            yield from attribute.g.initializer
            yield from _tensors_in(attribute.g.node)


def _read_external_weights(proto: onnx.ModelProto, path: Path) -> Steps[None]:
    helper = onnx.external_data_helper
    nodes = [*proto.graph.node, *(node for function in proto.functions for node in function.node)]
    external = [
        tensor for tensor in (*proto.graph.initializer, *_tensors_in(nodes)) if helper.uses_external_data(tensor)
    ]
    for index, tensor in enumerate(external):
        try:
            helper.load_external_data_for_tensor(tensor, str(path.parent))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise ModelError(f"{path.name}: its external weights cannot be read: {error}") from error
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
        yield index / len(external)

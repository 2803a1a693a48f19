"""ONNX's own files, which are one protobuf message."""

from collections.abc import Iterator

import onnx
from google.protobuf.message import DecodeError, Message

from framefit.inference.base.errors import ModelError
from framefit.inference.base.steps import Steps
from framefit.inference.model.file_faults import HEAD_BYTES, why_no_model

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5


def recognises(head: bytes) -> bool:
    """A message has no mark, and may start just as another format's file does."""
    return False


def read(data: memoryview, name: str) -> Steps[onnx.ModelProto]:
    """Merge one node or weight at a time. Parsing holds the GIL, so a thread would stall the frame just the same."""
    proto, done = onnx.ModelProto(), 0
    try:
        for number, field, contents in _fields(data):
            target: Message = proto.graph if number == onnx.ModelProto.GRAPH_FIELD_NUMBER else proto
            for part in [field] if target is proto else (inner for _, inner, _ in _fields(contents)):
                target.MergeFromString(bytes(part))
                done += len(part)
                yield done / len(data)
    except DecodeError as error:
        raise ModelError(f"{name} {why_no_model(name, bytes(data[:HEAD_BYTES]), cut_short=True)}.") from error
    # The opsets come after the graph, so a file that ends between the two still parses.
    if not proto.graph.output or not proto.opset_import:
        raise ModelError(f"{name} {why_no_model(name, bytes(data[:HEAD_BYTES]), not proto.opset_import)}.")
    return proto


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

"""Reading a model, in steps short enough for a frame."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError, ModelError
from framefit.inference.base.steps import Steps, complete, portion
from framefit.inference.model.classifiers import give_tensor_outputs
from framefit.inference.model.external import READ_BYTES, ExternalWeights
from framefit.inference.model.file_faults import HEAD_BYTES, why_no_model
from framefit.inference.model.model import Model, about
from framefit.inference.model.nodes import sorted_nodes
from framefit.inference.model.onnx_types import (
    NUMPY_TYPES,
    SMALLEST_APART,
    copied,
    graphs_in,
    stored_tensors,
    stub,
    tensor_array,
)

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | onnx.ModelProto

_LARGEST_FILE = 2**31 - 1
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5


def load_model(source: ModelSource) -> Model:
    """Read an ONNX model from a path, bytes or a ModelProto. External weights are found beside the file."""
    return complete(loading_steps(source))


def loading_steps(source: ModelSource) -> Steps[Model]:
    proto, name, path = onnx.ModelProto(), "the model", None
    if isinstance(source, onnx.ModelProto):
        proto.CopyFrom(source)
        if not proto.graph.output:
            raise ModelError(f"{name} holds no graph with outputs.")
    elif isinstance(source, bytes | bytearray | memoryview):
        yield from portion(_parse(memoryview(source), proto, name), 0, 0.6)
    elif isinstance(source, str | os.PathLike):
        path = Path(source)
        name = path.name
        data = yield from portion(_read(path), 0, 0.2)
        yield from portion(_parse(memoryview(data), proto, name), 0.2, 0.6)
        del data
    else:
        raise InputError(f"A model is loaded from a path, bytes or an onnx.ModelProto, not a {type(source).__name__}.")
    with about(name):
        yield from portion(_check_graphs(proto), 0.6, 0.6)
        give_tensor_outputs(proto)
        weights = yield from portion(_take_weights(proto, None if path is None else ExternalWeights(path)), 0.6, 1)
    return Model(copied(proto), name, weights)


def _read(path: Path) -> Steps[bytearray]:
    data = bytearray()
    try:
        if path.is_dir():
            inside = ", ".join(repr(each.name) for each in sorted(path.glob("*.onnx"))[:3])
            raise ModelError(f"{path} is a folder. Name the .onnx file{f' in it: {inside}' if inside else ''}.")
        with path.open("rb") as file:
            size = max(1, path.stat().st_size)
            while chunk := file.read(READ_BYTES):
                data += chunk
                if max(size, len(data)) > _LARGEST_FILE:
                    why = why_no_model(path.name, bytes(data[:HEAD_BYTES]), cut_short=True)
                    raise ModelError(f"{path.name} {why}. An ONNX file holds at most 2 GiB.")
                yield min(1, len(data) / size)
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}.") from error
    except ValueError as error:  # A null byte, or what the file system's encoding cannot hold.
        raise ModelError(f"{str(path)!r} cannot be the name of a file.") from error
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
        raise ModelError(f"{name} {why_no_model(name, bytes(data[:HEAD_BYTES]), cut_short=True)}.") from error
    # The opsets come after the graph, so a file that ends between the two still parses.
    if not proto.graph.output or not proto.opset_import:
        raise ModelError(f"{name} {why_no_model(name, bytes(data[:HEAD_BYTES]), not proto.opset_import)}.")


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


def _check_graphs(proto: onnx.ModelProto) -> Steps[None]:
    for graph in (proto.graph, *graphs_in(proto.graph.node)):
        _check_text(each.name for each in (*graph.input, *graph.output))
        for node in graph.node:
            _check_text((node.name, node.op_type, node.domain, *node.input, *node.output))
            yield 0
        sorted_nodes(graph.node)


def _check_text(names: Iterable[str | bytes]) -> None:
    """Protobuf gives bytes for a string that is not UTF-8."""
    if any(isinstance(each, bytes) for each in names):
        raise ModelError("it is damaged, since one of its names is not text")


def _take_weights(proto: onnx.ModelProto, files: ExternalWeights | None) -> Steps[dict[str, Array]]:
    """Check every weight, and move the main graph's large ones out of the message, so that each is held once."""
    weights = {}
    tensors = [(each, True) for each in proto.graph.initializer] + [(each, False) for each in stored_tensors(proto)]
    for index, (tensor, is_main) in enumerate(tensors):
        _check_text((tensor.name, *(entry.value for entry in tensor.external_data)))
        is_external = tensor.data_location == onnx.TensorProto.EXTERNAL
        if files is not None and is_external:
            array = yield from portion(files.read(tensor), index / len(tensors), (index + 1) / len(tensors))
        elif is_external or tensor.data_type in NUMPY_TYPES:
            array = tensor_array(tensor)
        else:  # A worker refuses its type, if anything uses it.
            continue
        if is_main and array.nbytes >= SMALLEST_APART:
            weights[tensor.name] = array
            tensor.CopyFrom(stub(tensor.name, array))
        elif is_external:
            tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
        yield (index + 1) / len(tensors)
    return weights

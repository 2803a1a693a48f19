"""Reading a model, in steps short enough for a frame."""

import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import onnx

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError, ModelError
from framefit.inference.base.observing import preparing
from framefit.inference.base.steps import Steps, complete, gathered, portion
from framefit.inference.model.classifiers import give_tensor_outputs
from framefit.inference.model.external import READ_BYTES, ExternalWeights
from framefit.inference.model.file_faults import HEAD_BYTES, why_no_model
from framefit.inference.model.formats import read_file, tflite_file
from framefit.inference.model.model import Model, about
from framefit.inference.model.nodes import sorting_nodes
from framefit.inference.model.onnx_types import (
    NUMPY_TYPES,
    SMALLEST_APART,
    copied,
    finding_stored_tensors,
    graphs_in,
    stub,
    tensor_array,
)

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview | onnx.ModelProto

_LARGEST_FILE = 2**31 - 1


@preparing
def load_model(source: ModelSource) -> Model:
    """Read an ONNX or TensorFlow Lite model from a path, from bytes or from an `onnx.ModelProto`.

    External weights must be in the file's folder or below it. A file that cannot be used raises a `ModelError`.
    """
    return complete(loading_steps(source))


def loading_steps(source: ModelSource) -> Steps[Model]:
    name, path = "the model", None
    if isinstance(source, onnx.ModelProto):
        proto = copied(source)
        if not proto.graph.output:
            raise ModelError(f"{name} holds no graph with outputs.")
    elif isinstance(source, bytes | bytearray | memoryview):
        proto = yield from portion(read_file(memoryview(source), name), 0, 0.6)
    elif isinstance(source, str | os.PathLike):
        path = Path(source)
        name = path.name
        data = yield from portion(_read(path), 0, 0.2)
        proto = yield from portion(read_file(memoryview(data), name), 0.2, 0.6)
        del data
    else:
        raise InputError(f"A model is loaded from a path, bytes or an onnx.ModelProto, not a {type(source).__name__}.")
    with about(name):
        yield from portion(_check_graphs(proto), 0.6, 0.6)
        give_tensor_outputs(proto)
        yield 0.6
        weights = yield from portion(_take_weights(proto, None if path is None else ExternalWeights(path)), 0.6, 1)
    proto = copied(proto)
    yield 1
    return Model(proto, name, weights)


def _read(path: Path) -> Steps[bytearray]:
    data = bytearray()
    try:
        if path.is_dir():
            models = sorted(path.glob("*.onnx")) + sorted(path.glob("*.tflite"))
            inside, suffix = ", ".join(repr(each.name) for each in models[:3]), models[0].suffix if models else ".onnx"
            raise ModelError(f"{path} is a folder. Name the {suffix} file{f' in it: {inside}' if inside else ''}.")
        with path.open("rb") as file:
            size = max(1, path.stat().st_size)
            while chunk := file.read(READ_BYTES):
                data += chunk
                if max(size, len(data)) > _LARGEST_FILE:
                    if tflite_file.recognises(head := bytes(data[:HEAD_BYTES])):
                        raise ModelError(f"{path.name} is over the limit of 2 GiB for a TensorFlow Lite file.")
                    why = why_no_model(path.name, head, cut_short=True)
                    raise ModelError(f"{path.name} {why}. An ONNX file holds at most 2 GiB.")
                yield min(1, len(data) / size)
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}.") from error
    except ValueError as error:  # A null byte, or what the file system's encoding cannot hold.
        raise ModelError(f"{str(path)!r} cannot be the name of a file.") from error
    return data


def _check_graphs(proto: onnx.ModelProto) -> Steps[None]:
    inner = yield from gathered(list(graphs_in([node])) for node in proto.graph.node)
    for graph in chain([proto.graph], *inner):
        _check_text(each.name for each in (*graph.input, *graph.output))
        for node in graph.node:
            _check_text((node.name, node.op_type, node.domain, *node.input, *node.output))
            yield 0
        yield from sorting_nodes(graph.node)


def _check_text(names: Iterable[str | bytes]) -> None:
    """Protobuf gives bytes for a string that is not UTF-8."""
    if any(isinstance(each, bytes) for each in names):
        raise ModelError("it is damaged, since one of its names is not text")


def _take_weights(proto: onnx.ModelProto, files: ExternalWeights | None) -> Steps[dict[str, Array]]:
    """Check every weight, and move the main graph's large ones out of the message, so that each is held once."""
    weights = {}
    tensors = yield from gathered((each, True) for each in proto.graph.initializer)
    tensors += [(each, False) for each in (yield from finding_stored_tensors(proto))]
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

"""A model, and what can be seen of it without running it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from framefit.inference.base.errors import InputError, ModelError
from framefit.inference.model.onnx_types import NUMPY_TYPES, tensor_array, type_code


@dataclass(frozen=True)
class TensorInfo:
    """Describes an input or an output of a model, as its file declares it."""

    name: str
    """The name by which workers and placeholders know it."""
    dtype: np.dtype[Any] | None
    """The NumPy type of its elements. It is None if the type is not declared, or is not numeric."""
    shape: tuple[int | str | None, ...] | None
    """The length of each axis. A dynamic axis is its name or None, and a dynamic rank makes the whole shape None."""

    @property
    def fixed_shape(self) -> tuple[int, ...] | None:
        """The shape if nothing in it is dynamic, and otherwise None."""
        extents = tuple(extent for extent in self.shape or () if isinstance(extent, int))
        return extents if extents == self.shape else None

    def __str__(self) -> str:
        axes = ["..."] if self.shape is None else ["?" if axis is None else repr(axis) for axis in self.shape]
        return f"{self.name!r} {self.dtype or 'unknown'}[{', '.join(axes)}]"


@dataclass(frozen=True)
class LayerInfo:
    """Describes one node of a model's file."""

    name: str
    """The node's name, which may be empty."""
    type: str
    """The node's operator, such as "Conv"."""
    inputs: tuple[str, ...]
    """The names of the values that it reads. An input that is left out has an empty name."""
    outputs: tuple[str, ...]
    """The names of the values that it writes."""


class Metadata(Mapping[str, str]):
    """Maps the keys of a model's metadata to their values, and says what made the file."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self.producer: str = proto.producer_name
        """The name of the program that wrote the file."""
        self.producer_version: str = proto.producer_version
        """The version of the program that wrote the file."""
        self.opset: int = max((entry.version for entry in proto.opset_import if is_standard(entry.domain)), default=0)
        """The version of ONNX's standard operators that the model uses."""
        self._pairs: dict[str, str] = {pair.key: pair.value for pair in proto.metadata_props}

    def __getitem__(self, key: str) -> str:
        return self._pairs[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._pairs)

    def __len__(self) -> int:
        return len(self._pairs)


class Contents:
    """A model's message, and the weights that are kept apart from it."""

    def __init__(self, proto: onnx.ModelProto, weights: Mapping[str, NDArray[Any]]) -> None:
        self.proto, self.weights = proto, dict(weights)
        self.initializers = {tensor.name: tensor for tensor in proto.graph.initializer}

    @property
    def bytes(self) -> int:
        """About what it takes to store."""
        return self.proto.ByteSize() + sum(array.nbytes for array in self.weights.values())

    def weight(self, name: str) -> NDArray[Any]:
        return self.weights[name] if name in self.weights else tensor_array(self.initializers[name])


class Model:
    """A neural network, held as an ONNX graph. Get one from `load_model` or `FunctionalGraph.compile`.

    It never changes, so any number of workers can share it.
    """

    def __init__(self, proto: onnx.ModelProto, name: str, weights: Mapping[str, NDArray[Any]] | None = None) -> None:
        """`weights` holds the contents of the initializers that are only stubs, so that models can share them."""
        self.name = name
        """What messages call it."""
        self.metadata = Metadata(proto)
        """The file's metadata."""
        self._contents = contents = Contents(proto, weights or {})
        # Old exporters list every weight as an input too.
        self.inputs = tuple(describe(value) for value in proto.graph.input if value.name not in contents.initializers)
        """A `TensorInfo` for each input, in order."""
        self.outputs = tuple(describe(value) for value in proto.graph.output)
        """A `TensorInfo` for each output, in order."""

    @cached_property
    def layers(self) -> tuple[LayerInfo, ...]:
        """The nodes of its graph, as they are in the file. A worker fuses them into fewer layers."""
        nodes = self._contents.proto.graph.node
        return tuple(LayerInfo(node.name, node.op_type, tuple(node.input), tuple(node.output)) for node in nodes)

    def __repr__(self) -> str:
        return f"<Model {self.name}: {', '.join(map(str, self.inputs))} -> {', '.join(map(str, self.outputs))}>"


def contents_of(model: Model) -> Contents:
    """The library's own view of a model, which is no part of the public API."""
    return model._contents  # noqa: SLF001


def index_of(model: Model, side: str, key: str | int) -> int:
    """The index of an `input` or an `output`, by name or by index."""
    names = [info.name for info in (model.inputs if side == "input" else model.outputs)]
    if isinstance(key, str) and key in names:
        return names.index(key)
    if isinstance(key, int | np.integer) and -len(names) <= key < len(names):
        return int(key) % len(names)
    raise InputError(f"{model.name} has no {side} {key!r}. Its {side}s are: {', '.join(map(repr, names)) or 'none'}.")


@contextmanager
def about(name: str) -> Iterator[None]:
    """Makes a sentence of a model's name and a cause."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{name}: {error}.") from error


def is_standard(domain: str) -> bool:
    return domain in ("", "ai.onnx")


def full_name(node: onnx.NodeProto) -> str:
    return node.op_type if is_standard(node.domain) else f"{node.domain}.{node.op_type}"


def describe(value: onnx.ValueInfoProto) -> TensorInfo:
    tensor = value.type.tensor_type
    shape = tuple(_axis(axis) for axis in tensor.shape.dim) if tensor.HasField("shape") else None
    return TensorInfo(value.name, NUMPY_TYPES.get(tensor.elem_type), shape)


def declare(info: TensorInfo) -> onnx.ValueInfoProto:
    if info.dtype is None:
        return onnx.ValueInfoProto(name=info.name)
    return onnx.helper.make_tensor_value_info(info.name, type_code(info.dtype), info.shape)


def _axis(axis: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if axis.HasField("dim_value") and axis.dim_value >= 0:
        return int(axis.dim_value)
    return None if axis.dim_param in ("", "?", "-1") else str(axis.dim_param)

"""Reading the FlatBuffer into records. Its offsets and lengths are checked only as they are used."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import flatbuffers
import numpy as np
import tflite

from framefit.inference.base.arrays import Array, Shape
from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import MOST_FOLDED_BYTES, check_nodes, check_tensor
from framefit.inference.base.steps import Steps
from framefit.inference.model.formats.tflite_file.records import DAMAGE, Operator, Quantization, Subgraph, Tensor
from framefit.inference.model.formats.tflite_file.weights import DTYPES, stored_array

_MOST_AXES = 16
_DAMAGED = "it is cut short or damaged. Download or export it again"
# Where the schema keeps a model's operator codes, and the newer of the two numbers in each.
_CODES_SLOT, _BUILTIN_SLOT = 6, 10


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if not name.startswith("_")}


_OPERATORS, _TYPES = _names(tflite.BuiltinOperator), _names(tflite.TensorType)
_OPTIONS, _MORE_OPTIONS = _names(tflite.BuiltinOptions), _names(tflite.BuiltinOptions2)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise ModelError(_DAMAGED) from error


@cache
def _fields(table: str) -> dict[str, str]:
    """The accessor of each field, by the field's name in the schema."""
    accessors = (
        name for name in vars(getattr(tflite, table)) if not re.search("^_|^GetRootAs|^Init$|Identifier$", name)
    )
    plain = (name for name in accessors if not name.endswith(("AsNumpy", "IsNone", "Length")))
    return {re.sub("(?<!^)(?=[A-Z])", "_", name).lower(): name for name in plain}


class File:
    """`lacking` collects the element types that cannot be read, so that one message can name them all."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._operator_count = 0
        self._types: dict[int, str] = {}
        self.lacking: set[str] = set()
        # Any number of tables may point to the same bytes, so a small file could unfold without bound.
        self._spare_table_bytes = 4 * len(data) + (1 << 20)
        self._spare_weight_bytes = MOST_FOLDED_BYTES + len(data)
        with _reading():
            self._model = tflite.Model.GetRootAs(data)
            if (version := self._model.Version()) != 3:
                raise ModelError(f"it is damaged, or of version {version} of the TensorFlow Lite format, and not 3")
            self.description = self._text(self._model.Description())

    def subgraph(self, index: int) -> Steps[Subgraph]:
        with _reading():
            graph = self._model.Subgraphs(_within(index, self._model.SubgraphsLength()))
            self._operator_count += 1 + graph.OperatorsLength()
            if self._operator_count > len(self._data):
                raise ModelError(_DAMAGED)
            check_nodes(self._operator_count)
            tensors: dict[int, Tensor] = {}

            def listed(table: Any, field: str, optional: bool = False) -> Steps[list[Any]]:
                numbers = self._vector(table, field).tolist()
                for number in numbers:
                    if number not in tensors and not (optional and number == -1):
                        tensors[number] = self._tensor(graph.Tensors(_within(number, graph.TensorsLength())))
                        yield 0
                return [tensors.get(number) for number in numbers]

            operators = []
            for place in range(graph.OperatorsLength()):
                each = graph.Operators(place)
                inputs, outputs = (yield from listed(each, "Inputs", True)), (yield from listed(each, "Outputs"))
                custom = self._vector(each, "CustomOptions").tobytes()
                operators.append(Operator(self._type(each.OpcodeIndex()), inputs, outputs, self._options(each), custom))
                yield 0
            return Subgraph((yield from listed(graph, "Inputs")), (yield from listed(graph, "Outputs")), operators)

    def _type(self, index: int) -> str:
        if index not in self._types:
            code = self._model.OperatorCodes(_within(index, self._model.OperatorCodesLength()))
            # A writer may fill in either number, and LiteRT takes the larger. The schema package does not.
            root = flatbuffers.Table(self._data, struct.unpack_from("<I", self._data)[0])
            table = flatbuffers.Table(self._data, root.Indirect(root.Vector(root.Offset(_CODES_SLOT)) + 4 * index))
            number = table.GetSlot(_BUILTIN_SLOT, 0, flatbuffers.number_types.Int32Flags)
            number = max(number, code.DeprecatedBuiltinCode())
            name = _OPERATORS.get(number, f"number {number}")
            self._types[index] = self._text(code.CustomCode())[:100] or name if name == "CUSTOM" else name
        return self._types[index]

    def _options(self, operator: Any) -> dict[str, Any]:
        if operator.BuiltinOptionsType():
            name, table = _OPTIONS.get(operator.BuiltinOptionsType()), operator.BuiltinOptions()
        else:
            name, table = _MORE_OPTIONS.get(operator.BuiltinOptions2Type()), operator.BuiltinOptions2()
        if table is None or name is None or name == "NONE":
            return {}
        options, found = getattr(tflite, name)(), {}
        options.Init(table.Bytes, table.Pos)
        for field, accessor in _fields(name).items():
            if hasattr(options, f"{accessor}AsNumpy"):
                found[field] = self._vector(options, accessor).tolist()
            elif not hasattr(options, f"{accessor}Length"):
                value = getattr(options, accessor)()
                found[field] = self._text(value) if isinstance(value, bytes) else value
        return found

    def _tensor(self, tensor: Any) -> Tensor:
        name, type_name = self._text(tensor.Name()), _TYPES.get(tensor.Type(), f"number {tensor.Type()}")
        shape, signature = (tuple(self._vector(tensor, field).tolist()) for field in ("Shape", "ShapeSignature"))
        if len(shape) > _MOST_AXES:
            raise ModelError(f"the tensor {name!r} has {len(shape):,} axes, which is over the limit of {_MOST_AXES}")
        check_tensor(tuple(1 if extent == -1 else extent for extent in shape))
        signature = signature if len(signature) == len(shape) else shape
        extents = tuple(None if -1 in pair else pair[0] for pair in zip(shape, signature, strict=True))
        if type_name not in DTYPES:
            self.lacking.add(type_name)
            return Tensor(name, np.dtype(object), extents, True, None, None, False)
        dtype, array = DTYPES[type_name], None
        if len(data := self._buffer(tensor.Buffer())) or tensor.Sparsity() is not None:
            if -1 in shape:
                raise ModelError(_DAMAGED)
            self._spare_weight_bytes -= max(len(data), int(np.prod(shape)) * dtype.itemsize)
            if self._spare_weight_bytes < 0:
                raise ModelError(f"its weights unfold to over {MOST_FOLDED_BYTES >> 30} GiB more than the file holds")
            array = stored_array(data, type_name, shape, tensor.Sparsity())
        # Of wide integers, only a bias is quantised.
        has_levels = dtype.kind in "iu" and (dtype.itemsize <= 2 or array is not None)
        quantization = self._quantization(tensor.Quantization(), shape) if has_levels else None
        has_rank = bool(shape or tensor.HasRank())
        return Tensor(name, dtype, extents, has_rank, quantization, array, tensor.IsVariable())

    def _buffer(self, index: int) -> Array:
        if index == 0:  # By convention it is empty, and some files leave it out.
            return np.empty(0, np.uint8)
        buffer = self._model.Buffers(_within(index, self._model.BuffersLength()))
        if buffer.Offset() > 1:  # The bytes come after the FlatBuffer.
            return np.frombuffer(self._data, np.uint8, buffer.Size(), buffer.Offset())
        return np.asarray(buffer.DataAsNumpy() if buffer.DataLength() else (), np.uint8)

    def _quantization(self, table: Any, shape: Shape) -> Quantization | None:
        if table is None:
            return None
        if table.DetailsType():
            self.lacking.add("quantised in blocks or in a custom way")
            return None
        scale, zero = self._vector(table, "Scale"), self._vector(table, "ZeroPoint")
        if not scale.any():
            return None
        if not np.isfinite(scale).all() or (scale < 0).any():
            raise ModelError("it is damaged: a quantised tensor has a scale that is negative or not finite")
        zero = zero.astype(np.float32) if zero.any() else np.zeros(1, np.float32)
        if len(scale) == 1:
            return Quantization(scale.reshape(()), zero.reshape(()))
        # Old converters give a depthwise bias the axis of its weights.
        axis = _within(table.QuantizedDimension(), len(shape)) if len(shape) > 1 else 0
        along = [extent if each == axis else 1 for each, extent in enumerate(shape)]
        return Quantization(scale.reshape(along), zero.reshape(along if len(zero) > 1 else ()))

    def _vector(self, table: Any, field: str) -> Array:
        vector: Array = getattr(table, f"{field}AsNumpy")() if getattr(table, f"{field}Length")() else np.empty(0, "u1")
        self._spend(vector.nbytes)
        return vector

    def _text(self, text: bytes | None) -> str:
        self._spend(len(text or b""))
        return (text or b"").decode(errors="replace")

    def _spend(self, count: int) -> None:
        self._spare_table_bytes -= count
        if self._spare_table_bytes < 0:
            raise ModelError(_DAMAGED)


def _within(index: int, length: int) -> int:
    if not 0 <= index < length:
        raise ModelError(_DAMAGED)
    return index

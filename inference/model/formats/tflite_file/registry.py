"""The table of TensorFlow Lite's operators.

A translation's positional parameters are the operator's inputs. Its keyword parameters are options, by their names in
the schema, and these: `results` is the tensors that it makes, `operands` those that it reads, `custom` the bytes of its
custom options, and `run` translates a subgraph. A fused activation is applied for it, unless it names that option.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from flatbuffers import flexbuffers

from framefit.inference.base.errors import ModelError
from framefit.inference.base.limits import MOST_TABLE_ENTRIES
from framefit.inference.base.steps import Steps
from framefit.inference.model.formats.tflite_file.expressions import LONGEST_LIST, Value, clip, elementwise
from framefit.inference.model.formats.tflite_file.records import Subgraph

F = TypeVar("F", bound=Callable[..., Any])
Run = Callable[[Subgraph, Sequence[Value]], Steps[list[Value]]]


@dataclass(frozen=True)
class Translation:
    function: Callable[..., Any]
    signature: inspect.Signature
    moves: bool  # Its results are elements of its inputs, so they are on the same quantised levels.
    takes_complex: bool
    is_hybrid: bool  # It has a form with float activations and quantised weights.


TRANSLATIONS: dict[str, Translation] = {}


def translates(
    *names: str, moves: bool = False, takes_complex: bool = False, is_hybrid: bool = False
) -> Callable[[F], F]:
    def register(function: F) -> F:
        translation = Translation(function, inspect.signature(function), moves, takes_complex, is_hybrid)
        TRANSLATIONS.update(dict.fromkeys(names, translation))
        return function

    return register


_ACTIVATIONS: dict[int, Callable[[Value], Value]] = {
    0: lambda x: x,
    1: lambda x: elementwise("Relu", x) if x.dtype.kind == "f" else elementwise("Max", x, 0),
    2: lambda x: clip(x, -1, 1),
    3: lambda x: clip(x, 0, 6),
    4: lambda x: elementwise("Tanh", x),
}


def activated(x: Value, function: int) -> Value:
    """`function` is a number of the schema's `ActivationFunctionType`."""
    if function not in _ACTIVATIONS:
        raise ModelError(f"the activation function {function} is not supported")
    return _ACTIVATIONS[function](x)


class CustomOptions:
    """A FlexBuffer's map. Only what is asked for is read, since the whole could nest without end."""

    def __init__(self, data: bytes) -> None:
        self._map, self._size = flexbuffers.GetRoot(data).AsMap, len(data)

    def number(self, name: str, default: float | None = None) -> float:
        try:
            found = self._map[name]
        except KeyError:
            if default is None:
                raise ModelError(f"its option {name} is missing") from None
            return default
        if not (found.IsNumeric or found.IsBool):
            raise ModelError(f"its option {name} is not a number")
        return float(found.Value)

    def count(self, name: str, default: int | None = None) -> int:
        if not 1 <= (found := self.number(name, default)) <= MOST_TABLE_ENTRIES:
            raise ModelError(f"its option {name} is {found:,.0f}, and must be from 1 to {MOST_TABLE_ENTRIES:,}")
        return int(found)

    def integers(self, name: str) -> list[int]:
        found = self._map[name]
        vector = found.AsTypedVector if found.IsTypedVector else found.AsVector
        if len(vector) > min(self._size, LONGEST_LIST) or not all(vector[i].IsInt for i in range(len(vector))):
            raise ModelError(f"its option {name} is not a short list of integers")
        return [vector[index].AsInt for index in range(len(vector))]

"""The table of TensorFlow Lite's operators.

A translation's positional parameters are the operator's inputs. Its keyword parameters are options, by their names in
the schema, and these: `results` is the tensors that it makes, `operands` those that it reads, `custom` the bytes of its
custom options, and `run` translates a subgraph. A fused activation is applied for it, unless it names that option.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from framefit.inference.base.errors import ModelError
from framefit.inference.base.steps import Steps
from framefit.inference.model.formats.tflite_file.expressions import Value, clip, elementwise
from framefit.inference.model.formats.tflite_file.records import Subgraph

F = TypeVar("F", bound=Callable[..., Any])
Run = Callable[[Subgraph, Sequence[Value]], Steps[list[Value]]]


@dataclass(frozen=True)
class Translation:
    function: Callable[..., Any]
    signature: inspect.Signature
    moves: bool  # Its results are elements of its inputs, so they are on the same quantised levels.
    takes_complex: bool


TRANSLATIONS: dict[str, Translation] = {}


def translates(*names: str, moves: bool = False, takes_complex: bool = False) -> Callable[[F], F]:
    def register(function: F) -> F:
        translation = Translation(function, inspect.signature(function), moves, takes_complex)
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

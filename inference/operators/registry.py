"""The table of operators.

An operator's signature is its schema. Positional parameters are its inputs, and any parameter may be given by the
attribute of the same name, which covers the arguments that moved from attribute to input between opsets. An
attribute with no parameter is an error. Two keyword parameters are filled in if present: `opset`, and `outputs`,
the number of outputs that the node asks for.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from framefit.inference.errors import ModelError
from framefit.inference.graph.value import Array, Value, constant

OLDEST_OPSET = 7

Lowering = Callable[..., Value | Sequence[Value]]
F = TypeVar("F", bound=Lowering)

# An argument that decides a shape, from an input or an attribute.
Static = Value | Sequence[float]


@dataclass(frozen=True)
class Operator:
    function: Lowering
    signature: inspect.Signature


OPERATORS: dict[str, Operator] = {}


class NeedsValue(Exception):
    """A shape depends on the contents of a value that is not a constant."""

    def __init__(self, value: Value) -> None:
        self.value = value


def operator(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        OPERATORS.update(dict.fromkeys(names, Operator(function, inspect.signature(function))))
        return function

    return register


def known(argument: Static) -> Array:
    if not isinstance(argument, Value):
        return np.asarray(argument)
    if argument.size == 0:
        return np.empty(argument.shape, argument.dtype)
    if argument.array is None:
        raise NeedsValue(argument)
    return argument.array


def integers(argument: Static) -> list[int]:
    return [int(item) for item in known(argument).reshape(-1)]


def as_value(argument: Value | float, like: Value) -> Value:
    """A number from an attribute, in the type of the data that it meets."""
    return argument if isinstance(argument, Value) else constant(np.float64(argument).astype(like.dtype))


def one_of(name: str, found: Any, *allowed: Any) -> None:
    if found not in allowed:
        raise ModelError(f"{name} {found!r} is not one of {', '.join(map(str, allowed))}")

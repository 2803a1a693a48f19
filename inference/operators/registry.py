"""The table of operators.

An operator's signature is its schema, in the newest opset. Positional parameters are its inputs, and any parameter may
be given by the attribute of the same name. An attribute with no parameter is an error. Three keyword parameters are
filled in if present: `opset`; `outputs`, the number of outputs that the node asks for; and `scope`, for lowering a
subgraph.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.graph.lengths import Length, fixed
from framefit.inference.graph.movement import VIEWS, Concat
from framefit.inference.graph.value import Elementwise, NeedsValue, Value, constant, in_order

OLDEST_OPSET = 7
_LONGEST_ARGUMENT = 32

Lowering = Callable[..., Value | Sequence[Value]]
F = TypeVar("F", bound=Lowering)

# An argument that decides a shape, from an input or an attribute.
Static = Value | Sequence[float]


@dataclass(frozen=True)
class Operator:
    function: Lowering
    signature: inspect.Signature
    is_custom: bool = False

    @property
    def is_built_in(self) -> bool:
        """Ours know only the newest opset. One that a user puts in its place is given each node as it was written."""
        return self.function.__module__.startswith("framefit.")


# By name. One that is not standard has its domain first, as in com.example.Blur.
OPERATORS: dict[str, Operator] = {}


def operator(*names: str, passes_to: Callable[..., object] | None = None) -> Callable[[F], F]:
    """With `passes_to`, the operator's `**` parameter stands for the keyword-only parameters of that function."""

    def register(function: F) -> F:
        signature = inspect.signature(function)
        if passes_to is not None:
            own = {name: each for name, each in signature.parameters.items() if each.kind is not each.VAR_KEYWORD}
            theirs = inspect.signature(passes_to).parameters.values()
            passed = [each for each in theirs if each.kind is each.KEYWORD_ONLY and each.name not in own]
            signature = signature.replace(parameters=[*own.values(), *passed])
        OPERATORS.update(dict.fromkeys(names, Operator(function, signature)))
        return function

    return register


def known(argument: Static, reason: str | None = None) -> Array:
    """With a `reason`, the argument is data, and the operator runs on the CPU unless it is a constant."""
    if not isinstance(argument, Value):
        return np.asarray(argument)
    if argument.size == 0:
        return np.empty(argument.shape, argument.dtype)
    if argument.array is None:
        raise NeedsValue(argument, reason or ("it needs a length that depends on data" if argument.varies else None))
    return argument.array


def integers(argument: Static) -> list[int]:
    return [int(item) for item in known(argument).reshape(-1)]


def lengths(argument: Static) -> list[Length]:
    """Integers, of which some may be worked out from counts."""
    if isinstance(argument, Value) and argument.lengths is not None:
        return list(argument.lengths.flat)
    return [fixed(each) for each in integers(argument)]


def as_value(argument: Value | float, like: Value) -> Value:
    """A number from an attribute, in the type of the data that it meets."""
    return argument if isinstance(argument, Value) else constant(np.float64(argument).astype(like.dtype))


def one_of(name: str, found: Any, *allowed: Any) -> None:
    if found not in allowed:
        raise ModelError(f"{name} {found!r} is not one of {', '.join(map(str, allowed))}")


def arguments_behind(value: Value) -> list[Value]:
    """The inputs that a value comes from, if they are plainly arguments such as a size or a flag, and not data.

    A plan is made for each of their values. Floats are data, unless they are used just as they are given.
    """
    values = in_order([value])
    sources = [each for each in values if each.primitive is None and each.array is None]
    as_given = all(
        isinstance(each.primitive, (*VIEWS, Concat, type(None))) or each.primitive == Elementwise("cast")
        for each in values
    )
    small = all(each.rank <= 1 and each.size <= _LONGEST_ARGUMENT for each in sources)
    return sources if small and (as_given or all(each.dtype.kind != "f" for each in sources)) else []

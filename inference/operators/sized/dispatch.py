"""The table of sized forms. An operator with none is refused, since it would take spare room for data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from framefit.inference.base.errors import ModelError
from framefit.inference.graph.lengths import Length
from framefit.inference.graph.padded import Padded, fitted, held, padded, true_shape
from framefit.inference.graph.sizes import Sizes
from framefit.inference.graph.value import NeedsValue, Value
from framefit.inference.operators.registry import OPERATORS, Lowering, Operator


@dataclass(frozen=True)
class Node:
    """What a form is given before the operator's own arguments."""

    sizes: Sizes
    ordinary: Lowering

    def plain(self, *arguments: Any, **keywords: Any) -> list[Value]:
        """The operator itself, on all the room."""
        result = self.ordinary(*(held(x) if isinstance(x, Value) else x for x in arguments), **keywords)
        return [result] if isinstance(result, Value) else list(result)

    def result(self, x: Value, shape: Sequence[Length]) -> Value:
        return padded(self.sizes, x, shape)

    def call(self, name: str, *arguments: Any, **keywords: Any) -> Value:
        """The first result of another operator, for a form that is made of others."""
        result = lower_sized(self.sizes, name, OPERATORS[name], arguments, keywords)
        return result if isinstance(result, Value) else result[0]

    def matched(self, x: Value, shape: Sequence[Length]) -> Value:
        """What a value holds, in the room of a shape that it must have in every run."""
        if x.rank != len(shape):
            raise ModelError(f"{x} must have {len(shape)} axes")
        for own, wanted in zip(true_shape(x), shape, strict=True):
            self.sizes.agreed(wanted, own)
        return fitted(x, shape)


Form = Callable[..., Value | Sequence[Value]]
F = TypeVar("F", bound=Form)

_FORMS: dict[str, Form] = {}


def sized_form(*names: str) -> Callable[[F], F]:
    def register(form: F) -> F:
        _FORMS.update(dict.fromkeys(names, form))
        return form

    return register


def require_fixed(*arguments: object, reason: str = "only its first input can vary") -> None:
    for each in arguments:
        if isinstance(each, Padded):
            raise NeedsValue(each, reason)


def require_fixed_axes(x: Value, axes: Sequence[int]) -> None:
    if isinstance(x, Padded) and not all(x.extents[axis].is_fixed for axis in axes):
        raise NeedsValue(x, "it works along that axis, and needs to know its length")


def lower_sized(
    sizes: Sizes, name: str, operator: Operator, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Value | Sequence[Value]:
    values = [each for each in arguments if isinstance(each, Value)]
    form = _FORMS.get(name) if operator.is_built_in else None
    is_padded = any(isinstance(each, Padded) for each in values)
    if form is not None and (is_padded or (name in _TAKE_LENGTHS and any(each.varies for each in values))):
        return form(Node(sizes, operator.function), *arguments, **keywords)
    require_fixed(*values, reason="this operator needs to know the shapes of its inputs")
    if name == "If" and values[0].array is None:  # If an input chooses the branch, each branch gets a plan.
        raise NeedsValue(values[0])
    if name in _LOOPS:
        raise NeedsValue(sizes.input, "a loop needs to know all shapes")
    result = operator.function(*arguments, **keywords)
    for each in [result] if isinstance(result, Value) else result:
        if each.count is not None:
            raise NeedsValue(sizes.input, "the length of its result depends on data")
    return result


_TAKE_LENGTHS = ("ConstantOfShape", "Expand", "Range", "Reshape", "Slice", "Tile")
_LOOPS = ("Loop", "Scan", "SequenceMap")

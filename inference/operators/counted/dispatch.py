"""The table of counted forms, and the choice between an operator and its counted form."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from framefit.inference.graph.counts import filled, fixed_shape, real_shape, shaped
from framefit.inference.graph.value import Value
from framefit.inference.operators.indexing import gather_elements, gather_rows
from framefit.inference.operators.registry import Lowering, Operator
from framefit.inference.operators.shape import gather

# It takes the operator's arguments, and gives None to leave them to the operator.
Form = Callable[..., Value | Sequence[Value] | None]
F = TypeVar("F", bound=Form)

_FORMS: dict[Lowering, Form] = {}


def counted_form(ordinary: Lowering) -> Callable[[F], F]:
    def register(form: F) -> F:
        _FORMS[ordinary] = form
        return form

    return register


def lower_counted(
    operator: Operator, arguments: Sequence[Any], keywords: Mapping[str, Any], on_gpu: bool
) -> Value | Sequence[Value]:
    """The CPU backend has the lengths at hand, so it leaves such a node to the tail, which works on real rows only."""
    form = _FORMS.get(operator.function) if on_gpu else None
    if form is not None and (result := form(*arguments, **keywords)) is not None:
        return result
    if operator.function in (gather, gather_elements, gather_rows) and (indices := arguments[1]).count is not None:
        # NumPy raises an error for an index out of range, even in a row past the count.
        arguments = [arguments[0], shaped(filled(indices, 0), real_shape(indices))]
    result = operator.function(*arguments, **keywords)
    counted = [each for each in arguments if isinstance(each, Value) and each.count is not None]
    if counted and any(each.size == 0 for each in (*counted, *([result] if isinstance(result, Value) else result))):
        fixed_shape(counted[0])  # What is empty, or is made from that, is folded to a constant and loses its count.
    return result

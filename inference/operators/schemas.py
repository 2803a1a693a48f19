"""Holding a standard node to the kinds of input and attribute that ONNX allows it."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import onnx

from framefit.inference.base.errors import ModelError
from framefit.inference.graph.sequences import TensorSequence
from framefit.inference.graph.value import Value

# How the names of each kind's types start.
_KINDS = {
    "floats": ("tensor(float", "tensor(double"),
    "integers": ("tensor(int", "tensor(uint"),
    "booleans": ("tensor(bool",),
    "a sequence": ("seq(",),
}
_OF_NUMPY = {"f": "floats", "i": "integers", "u": "integers", "b": "booleans"}
# Writers of ONNX by hand often give a whole number where a float is meant.
_SERVES_AS = {onnx.AttributeProto.INT: onnx.AttributeProto.FLOAT, onnx.AttributeProto.INTS: onnx.AttributeProto.FLOATS}

onnx.defs.has("Add")  # The first look-up builds every schema, in 30 ms that would otherwise fall in a frame.


def check_node(
    operator: str, opset: int, inputs: Sequence[Value | None], attributes: Mapping[str, onnx.AttributeProto]
) -> None:
    allowed, types = _schema(operator, opset)
    firsts: dict[str, Value] = {}
    for index, value in enumerate(inputs if allowed else ()):
        name, kinds, family = allowed[min(index, len(allowed) - 1)]
        if value is None or (not value.size and kinds != ["a sequence"]):
            continue
        if ("a sequence" if isinstance(value, TensorSequence) else _OF_NUMPY[value.dtype.kind]) not in kinds:
            raise ModelError(f"its input {name!r} takes {' or '.join(kinds)}, not {value}")
        if family and (first := firsts.setdefault(family, value)).dtype.kind != value.dtype.kind:
            raise ModelError(f"it needs operands of one type, and has {first} and {value}")
    for name, attribute in attributes.items():
        if name in types and types[name] not in (attribute.type, _SERVES_AS.get(attribute.type)):
            found, wanted = (onnx.AttributeProto.AttributeType.Name(each) for each in (attribute.type, types[name]))
            raise ModelError(f"its attribute {name!r} is {found}, and must be {wanted}")


@cache
def _schema(operator: str, opset: int) -> tuple[list[tuple[str, list[str], str]], dict[str, int]]:
    """Each input's name, kinds and family of like types, with what the newest opset has since allowed."""
    if not onnx.defs.has(operator):
        return [], {}
    newest = onnx.defs.get_schema(operator)
    schema = onnx.defs.get_schema(operator, opset) if onnx.defs.has(operator, opset) else newest
    allowed = []
    for given in schema.inputs:
        names = [name for each in (given, *newest.inputs) if each.name == given.name for name in each.types]
        kinds = [kind for kind, starts in _KINDS.items() if any(name.startswith(starts) for name in names)]
        later = next((each for each in newest.inputs if each.name == given.name), given)
        allowed.append((given.name, kinds, later.type_str if later.is_homogeneous else ""))
    attributes: dict[str, Any] = newest.attributes | schema.attributes
    return allowed, {name: int(each.type) for name, each in attributes.items()}

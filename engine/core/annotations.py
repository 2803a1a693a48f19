"""The annotations of a class, as types."""

import inspect
import sys
from typing import Any, get_type_hints


def annotations_of(kind: type) -> dict[str, Any]:
    return {
        name: evaluated(hint, base.__module__)
        for base in reversed(kind.__mro__)
        for name, hint in inspect.get_annotations(base).items()
        if name[0] != "_"
    }


def evaluated(hint: object, module: str) -> Any:
    """One at a time, so that a name which exists only for the type checker spoils no others."""
    try:
        holder = type("Holder", (), {"__annotations__": {"it": hint}})
        return Any if hint is inspect.Parameter.empty else get_type_hints(holder, vars(sys.modules[module]))["it"]
    except (NameError, KeyError, TypeError):
        return Any

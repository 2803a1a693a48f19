"""Settings that are checked whenever they are assigned."""

from dataclasses import fields
from difflib import get_close_matches
from typing import Any

from framefit.inference import InputError


class ReadOnlyError(InputError, AttributeError):
    pass


def check_assignable(owner: object, name: str) -> None:
    found = getattr(type(owner), name, None)
    if isinstance(found, property) and found.fset is None:
        raise ReadOnlyError(f"{type(owner).__name__}.{name} can only be read.")


def check_spelling(owner: Any, name: str) -> None:
    """A dataclass would take a misspelt setting as a new attribute, and go on with the old value."""
    if name not in owner.__dataclass_fields__ and not hasattr(type(owner), name) and name[0] != "_":
        known = [each for each in (*(field.name for field in fields(owner)), *dir(type(owner))) if each[0] != "_"]
        if meant := get_close_matches(name, known, 1, 0.8):
            raise InputError(f"{type(owner).__name__} has no setting {name!r}. Did you mean {meant[0]!r}?")

"""The errors that framefit raises."""

from collections.abc import Hashable
from numbers import Integral

import numpy as np


def printable(text: str) -> str:
    """Names come from files, so control characters, but for the ends of lines, are shown as escapes."""
    return "".join(letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text)


class FramefitError(Exception):
    """The base of every error that framefit raises on purpose."""

    def __str__(self) -> str:
        return printable(super().__str__())


class ModelError(FramefitError):
    """A model cannot be read, is not valid, or needs something that is not supported."""


class InputError(FramefitError, ValueError):
    """A name, shape, type or setting given by the caller is wrong."""


class StateError(FramefitError, RuntimeError):
    """A call came at the wrong time: after disposal, during a run, or from another thread."""


class DeviceError(FramefitError):
    """OpenGL is missing, is too old, or cannot hold the work."""


class PlanError(FramefitError):
    """The compiler made a plan that is not safe to run. This is a fault in framefit."""


class FramefitWarning(UserWarning):
    """Something works, but not in the way that was asked for."""


def check_choice(name: str, found: object, *allowed: object) -> None:
    if not isinstance(found, Hashable) or found not in allowed:
        raise InputError(f"{name} is one of {', '.join(map(repr, allowed))}, not {found!r}.")


def checked_flag(name: str, found: object) -> bool:
    """A text such as "no" would otherwise count as true."""
    if not isinstance(found, Integral | np.bool_ | None):
        raise InputError(f"{name} is True or False, not {found!r}.")
    return bool(found)

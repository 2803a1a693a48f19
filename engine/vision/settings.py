"""What each input of a lens's components can be, and the base class that checks them when they are assigned."""

import math
import os
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from framefit.engine.core.component import Component
from framefit.engine.ml.settings import check_assignable
from framefit.engine.rendering.textures import is_texture_like
from framefit.inference import InputError

Rule = tuple[str, Callable[[Any], bool]]  # It has what is wanted, in words and as a test.

FLAG: Rule = ("True or False", lambda value: isinstance(value, Integral | np.bool_))
FUNCTION: Rule = ("a function", lambda value: value is None or callable(value))
FOLDER: Rule = ("a folder's path", lambda value: isinstance(value, str | os.PathLike | None))
TEXT: Rule = ("text", lambda value: isinstance(value, str | None))
PICTURE: Rule = ("a texture, or something that has one", lambda value: value is None or is_texture_like(value))


def number(least: float, most: float = math.inf) -> Rule:
    words = f"a number from {least} " + ("up" if most == math.inf else f"to {most}")
    return words, lambda value: isinstance(value, Real) and least <= float(value) <= most and math.isfinite(value)


def whole_number(least: int, most: int) -> Rule:
    return (
        f"a whole number from {least} to {most}",
        lambda value: isinstance(value, Integral) and least <= int(value) <= most,
    )


def one(kind: type) -> Rule:
    return f"a {kind.__name__}", lambda value: value is None or isinstance(value, kind)


class Checked(Component):
    _RULES: ClassVar[dict[str, Rule]] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        check_assignable(self, name)
        if name in self._RULES and not self._RULES[name][1](value):
            raise InputError(f"{type(self).__name__}.{name} is {self._RULES[name][0]}, not {value!r:.80}.")
        super().__setattr__(name, value)

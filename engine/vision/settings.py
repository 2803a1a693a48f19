"""What each input of a lens's components can be, and the base class that checks them when they are assigned."""

import os
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from framefit.engine.core.component import Component
from framefit.engine.core.rules import Rule, check_rule
from framefit.engine.ml.settings import check_assignable
from framefit.engine.rendering.textures import is_texture_like

FLAG: Rule = ("True or False", lambda value: isinstance(value, Integral | np.bool_))
FOLDER: Rule = ("a folder's path", lambda value: isinstance(value, str | os.PathLike | None))
TEXT: Rule = ("text", lambda value: isinstance(value, str | None))
PICTURE: Rule = ("a texture, or something that has one", lambda value: value is None or is_texture_like(value))


class Checked(Component):
    _RULES: ClassVar[dict[str, Rule]] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        check_assignable(self, name)
        if name in self._RULES:
            check_rule(type(self).__name__, name, value, self._RULES[name])
        super().__setattr__(name, value)

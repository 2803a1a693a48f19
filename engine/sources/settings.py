"""What each input of a source can be."""

import math
import os
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from framefit.engine.core.rules import FUNCTION, Rule, check_rule, whole_number


def _is_flag(value: Any) -> bool:
    return isinstance(value, Real | np.bool_ | None)


def _is_size(value: Any) -> bool:
    is_pair = isinstance(value, Iterable) and np.shape(np.array(value, object)) == (2,)
    return is_pair and all(isinstance(side, Integral) and int(side) > 0 for side in value)


def _is_frames(value: Any) -> bool:
    if isinstance(value, np.ndarray):  # The rows of one colour picture would pass for thin grey frames.
        return value.ndim == 4 or (value.ndim == 3 and value.shape[2] not in (3, 4))
    is_iterable = isinstance(value, Iterable) or hasattr(value, "__getitem__")
    return is_iterable and not isinstance(value, str | bytes)


def _or_none(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: value is None or test(value)


_RULES: dict[str, Rule] = {
    "on_failed": FUNCTION,
    "max_side": ("at least 1", _or_none(lambda value: isinstance(value, Real) and float(value) >= 1)),
    "path": ("a file's path", _or_none(lambda value: isinstance(value, str | os.PathLike))),
    "loop": ("True or False", _is_flag),
    "speed": ("0 or more", lambda value: isinstance(value, Real) and 0 <= float(value) < math.inf),
    "device": ("a camera's number or name", lambda value: isinstance(value, Integral | str | os.PathLike)),
    "size": ("(width, height), in whole pixels from 1 up", _or_none(_is_size)),
    "mirror": ("True or False", _is_flag),
    "frames": ("a list, a generator or another iterable of pictures", _or_none(_is_frames)),
    "sample_rate": whole_number(1000, 384_000),
    "max_backlog": (
        "seconds, above 0 and up to 600",
        lambda value: isinstance(value, Real) and 0 < float(value) <= 600,
    ),
    "realtime": ("True or False", _is_flag),
    "microphone": ("a microphone's number or name", _or_none(lambda value: isinstance(value, Integral | str))),
    "channel_order": ("'RGB' or 'BGR'", lambda value: isinstance(value, str) and value in ("RGB", "BGR")),
}


def is_same(name: str, one: Any, other: Any) -> bool:
    if name == "frames" or one is None or other is None:
        return one is other
    return Path(one) == Path(other) if name == "path" else bool(np.array_equal(one, other))


def check_setting(owner: str, name: str, value: object, rule: str | None = None) -> None:
    check_rule(owner, name, value, _RULES[rule or name])

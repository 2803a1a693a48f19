"""Rules for what a component's input can be, and checking a value against one."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from framefit.inference import InputError

Rule = tuple[str, Callable[[Any], bool]]  # It has what is wanted, in words and as a test.

FUNCTION: Rule = ("a function", lambda value: value is None or callable(value))


def number(least: float, most: float = math.inf) -> Rule:
    words = f"a number from {least} " + ("up" if most == math.inf else f"to {most}")
    return words, lambda value: isinstance(value, Real) and least <= float(value) <= most and math.isfinite(value)


def whole_number(least: int, most: int) -> Rule:
    return (
        f"a whole number from {least:,} to {most:,}",
        lambda value: isinstance(value, Integral) and least <= int(value) <= most,
    )


def one(kind: type) -> Rule:
    return f"a {kind.__name__}", lambda value: value is None or isinstance(value, kind)


def check_rule(owner: str, name: str, value: object, rule: Rule) -> None:
    wanted, test = rule
    if not test(value):
        given = f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else f"{value!r:.80}"
        raise InputError(f"{owner}.{name} is {wanted}, not {given}.")

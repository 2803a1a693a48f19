"""The names of a gamepad's controls, and where its sticks and triggers are."""

import math
from dataclasses import dataclass, field
from numbers import Integral
from typing import Literal

from framefit.inference import InputError

Side = Literal["left", "right"]

# A button is named after what its position bears on an Xbox gamepad. These are in SDL's order.
DIGITAL_BUTTONS = tuple(
    f"gamepad_{name}"
    for name in (
        *("a", "b", "x", "y", "back", "guide", "start"),
        *("left_stick", "right_stick", "left_shoulder", "right_shoulder", "up", "down", "left", "right"),
    )
)
GAMEPAD_BUTTONS = (*DIGITAL_BUTTONS, "gamepad_left_trigger", "gamepad_right_trigger")
SIDES: tuple[Side, ...] = ("left", "right")


@dataclass
class Gamepad:
    """Sticks and triggers are as the device gave them, before the dead zone."""

    name: str = "Gamepad"
    sticks: dict[Side, tuple[float, float]] = field(default_factory=lambda: dict.fromkeys(SIDES, (0.0, 0.0)))
    triggers: dict[Side, float] = field(default_factory=lambda: dict.fromkeys(SIDES, 0.0))


def past_dead_zone(x: float, y: float, dead_zone: float) -> tuple[float, float]:
    """The zone is round, so directions are kept. The length rises from 0 at its edge to at most 1."""
    if (length := math.hypot(x, y)) <= dead_zone:
        return 0.0, 0.0
    scale = (min(length, 1) - dead_zone) / (1 - dead_zone) / length
    return x * scale, y * scale


def checked_side(side: Side) -> Side:
    if not isinstance(side, str) or side not in SIDES:
        raise InputError(f"A stick or a trigger is 'left' or 'right', not {side!r}.")
    return side


def checked_gamepad(number: int) -> int:
    if not isinstance(number, Integral) or number < 0:
        raise InputError(f"A gamepad goes by its number, from 0 up, not {number!r}.")
    return int(number)

"""Fitting text into a width, by breaking it into lines or by cutting it short."""

from collections.abc import Callable

Measure = Callable[[str], float]  # It gives a line's width, in the same unit as the room.

MOST_LETTERS = 400  # Of a line. No more are measured, however long the text is.


def wrapped(text: str, room: float, measure: Measure, most: int) -> list[str]:
    """Break a text into at most `most` lines. The last holds all that is left, and so may be too long."""
    lines = text.strip("\r\n").splitlines()
    index = 0
    while index < min(len(lines), most - 1):
        line = lines[index].rstrip()
        if (count := max(1, _fitting(line, room, measure))) < len(line):
            cut = line.rfind(" ", 0, count + 1) + 1 or count
            lines[index : index + 1] = line[:cut].rstrip(), line[cut:].lstrip()
        index += 1
    return lines if len(lines) <= most else [*lines[: most - 1], " ".join(lines[most - 1 :])]


def shortened(line: str, room: float, measure: Measure) -> str:
    """The line itself if it fits, and otherwise its start and an ellipsis."""
    if _fitting(line, room, measure) == len(line):
        return line
    return line[: _fitting(line, room, lambda start: measure(f"{start}…"))] + "…"


def _fitting(line: str, room: float, measure: Measure) -> int:
    """How many of its letters fit."""
    count = most = min(len(line), MOST_LETTERS)
    while count and (width := measure(line[:count])) > room:
        count = max(0, min(count - 1, int(count * room / (width or 1))))
    while count < most and measure(line[: count + 1]) <= room:  # Letters differ in width, so that may be too few.
        count += 1
    return count

"""The flags that `demo` and `run` share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from framefit.engine import Budget
from framefit.engine.scripting.values import SIZE
from framefit.inference import Backend, InputError


class WindowKind(StrEnum):
    PYGAME = "pygame"
    GLFW = "glfw"
    HEADLESS = "headless"


ProvidersFlag = Annotated[
    str | None,
    Option(metavar="NAME,...|numpy", help="ONNX Runtime's execution providers for the CPU backend, or numpy for none."),
]


@dataclass(frozen=True, kw_only=True)
class Options:
    window: Annotated[WindowKind | None, Option(help="By default pygame, or headless with no display.")] = None
    size: Annotated[str | None, Option(metavar="WxH", help="By default 768x432.")] = None
    fps: Annotated[float | None, Option(min=0, help="By default 60. 0 is unpaced.")] = None
    frames: Annotated[int | None, Option(min=1, help="Stop this many frames after loading ends.")] = None
    backend: Annotated[Backend | None, Option(help="For each model.")] = None
    providers: ProvidersFlag = None
    budget_ms: Annotated[float | None, Option(help="Milliseconds of a frame for each model.")] = None
    layers_per_frame: Annotated[int | None, Option(min=1, help="Layers a frame for each model.")] = None
    set: Annotated[list[str] | None, Option(metavar="Spin.speed=90", help="A component's input. Repeatable.")] = None
    screenshot: Annotated[Path | None, Option(metavar="PNG", help="Save the last picture.")] = None
    record: Annotated[Path | None, Option(metavar="FILE", help="Save the frames as a .gif or an .mp4.")] = None
    trace: Annotated[Path | None, Option(metavar="JSON", help="Save a trace that Perfetto opens.")] = None
    report: Annotated[Path | None, Option(metavar="JSON", help="Save the frame times.")] = None

    @property
    def budget(self) -> Budget | None:
        limits = self.budget_ms, self.layers_per_frame
        return None if limits == (None, None) else Budget(ms=limits[0], layers=limits[1])


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared flags in place of its parameter `options`, which then receives them."""
    shared = inspect.signature(Options).parameters
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]

    @functools.wraps(command)
    def flagged(**flags: Any) -> None:
        options = Options(**{name: flags.pop(name) for name in shared})
        command(**flags, options=options)

    parameters = [*own, *shared.values()]
    flagged.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flagged.__annotations__ = {each.name: each.annotation for each in parameters}
    return flagged


def parse_providers(text: str | None) -> tuple[str, ...] | None:
    if text is None:
        return None
    return () if text.lower() == "numpy" else tuple(name.strip() for name in text.split(","))


def parse_size(text: str) -> tuple[int, int]:
    if not (match := SIZE.fullmatch(text)):
        raise InputError(f"--size is a width and a height, such as 1280x720, not {text!r}.")
    return int(match[1]), int(match[2])

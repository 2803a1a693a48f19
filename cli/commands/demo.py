"""`framefit demo`"""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from framefit.cli.playing import Options, WindowKind, parse_size, play
from framefit.demos import DEMOS
from framefit.inference import Backend, InputError


def demo(
    name: Annotated[str | None, typer.Argument(help="With none, the demos are listed.")] = None,
    window: Annotated[WindowKind | None, typer.Option(help="By default pygame, or headless with no display.")] = None,
    size: Annotated[str, typer.Option(metavar="WxH")] = "864x486",
    fps: Annotated[float, typer.Option(min=0, help="0 is unpaced.")] = 60,
    frames: Annotated[int | None, typer.Option(min=1, help="Stop this many frames after loading ends.")] = None,
    backend: Backend = Backend.AUTO,
    budget_ms: Annotated[float | None, typer.Option(help="Milliseconds of a frame for each model.")] = None,
    layers_per_frame: Annotated[int | None, typer.Option(min=1, help="Layers a frame for each model.")] = None,
    screenshot: Annotated[Path | None, typer.Option(metavar="PNG", help="Save the last picture.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="JSON", help="Save the frame times.")] = None,
) -> None:
    """Run a demo."""
    if name is None:
        typer.echo("\n".join(f"{each:8}{about}" for each, about in DEMOS.items()))
        return
    if name not in DEMOS:
        raise InputError(f"There is no demo {name!r}. The demos are: {', '.join(DEMOS)}.")
    options = Options(window, parse_size(size), fps, frames, backend, budget_ms, layers_per_frame, screenshot, report)
    play(name, import_module(f"framefit.demos.{name}").setup, options)

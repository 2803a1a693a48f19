"""The commands and their flags."""

import logging
import sys
import warnings
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from framefit.cli.inspection import describe_model
from framefit.cli.playing import Options, WindowKind, parse_size, play
from framefit.demos import DEMOS
from framefit.inference import Backend, FramefitError, InputError, load_model

commands = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@commands.callback()
def _about() -> None:
    """Run ONNX models as GLSL compute shaders, within a frame's budget."""


@commands.command()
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


@commands.command()
def inspect(
    model: Annotated[Path, typer.Argument(help="An ONNX file.")],
    shape: Annotated[
        list[str] | None, typer.Option(metavar="[NAME=]1x3x256x256", help="The shape of a dynamic input. Repeatable.")
    ] = None,
    layers: Annotated[bool, typer.Option("--layers", help="List the file's nodes.")] = False,
    plan: Annotated[bool, typer.Option("--plan", help="Print the GPU plan: dispatches, memory and barriers.")] = False,
) -> None:
    """Show a model's inputs, outputs, cost and memory, and whatever in it is not supported."""
    for line in describe_model(load_model(model), shape or [], layers, plan):
        typer.echo(line)


def main() -> None:
    logging.basicConfig(format="framefit: %(message)s")
    warnings.formatwarning = lambda message, *rest, **more: f"framefit: {message}\n"
    try:
        commands()
    except FramefitError as error:
        typer.echo(f"framefit: {error}", err=True)
        sys.exit(2)

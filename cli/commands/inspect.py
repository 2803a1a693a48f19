"""`framefit inspect`"""

from pathlib import Path
from typing import Annotated

import typer

from framefit.cli.inspection import ShapeFlags, describe_model
from framefit.inference import load_model


def inspect(
    model: Annotated[Path, typer.Argument(help="An ONNX file.")],
    shape: ShapeFlags = None,
    layers: Annotated[bool, typer.Option("--layers", help="List the file's nodes.")] = False,
    plan: Annotated[bool, typer.Option("--plan", help="Print the GPU plan: dispatches, memory and barriers.")] = False,
) -> None:
    """Show a model's inputs, outputs, cost and memory, and whatever in it is not supported."""
    for line in describe_model(load_model(model), shape or [], layers, plan):
        typer.echo(line)

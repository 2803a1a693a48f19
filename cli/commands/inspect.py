"""`framefit inspect`"""

from pathlib import Path
from typing import Annotated

import typer

from framefit.cli.graph_page import graph_page
from framefit.cli.inspection import describe_model
from framefit.cli.model_flags import ModelFile, ShapeFlags
from framefit.cli.saving import check_destination, saving
from framefit.inference import InputError, load_model


def inspect(
    model: ModelFile,
    shape: ShapeFlags = None,
    layers: Annotated[bool, typer.Option("--layers", help="List the file's nodes.")] = False,
    plan: Annotated[bool, typer.Option("--plan", help="Print the GPU plan: dispatches, memory and barriers.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the graph, with each layer's shape and measured cost.")
    ] = None,
) -> None:
    """Show a model's inputs, outputs, cost and memory, and whatever in it is not supported."""
    if html is not None:
        if html.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{html} is not the name of a web page. End it with .html.")
        check_destination(html)
    loaded = load_model(model)
    for line in describe_model(loaded, shape or [], layers, plan):
        typer.echo(line)
    if html is not None:
        page = graph_page(loaded, shape or [])
        with saving(html) as file:
            file.write(page.encode())

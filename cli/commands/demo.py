"""`framefit demo`"""

from importlib import import_module
from typing import Annotated

import typer

from framefit.cli.options import Options, with_options
from framefit.cli.playing import play
from framefit.demos import DEMOS
from framefit.inference import InputError


@with_options
def demo(
    name: Annotated[str | None, typer.Argument(help="With none, the demos are listed.")] = None, *, options: Options
) -> None:
    """Run a demo."""
    if name is None:
        typer.echo("\n".join(f"{each:8}{about}" for each, about in DEMOS.items()))
        return
    if name not in DEMOS:
        raise InputError(f"There is no demo {name!r}. The demos are: {', '.join(DEMOS)}.")
    play(name, import_module(f"framefit.demos.{name}").setup, options)

"""The entry point, which gathers the commands and turns our errors into short messages."""

import logging
import os
import pkgutil
import sys
import warnings
from importlib import import_module

import typer

import framefit.cli.commands
from framefit.cli.printing import tell
from framefit.inference import FramefitError

commands = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for module in pkgutil.iter_modules(framefit.cli.commands.__path__):
    commands.command()(getattr(import_module(f"framefit.cli.commands.{module.name}"), module.name))


@commands.callback()
def _about() -> None:
    """A game engine in which neural networks run inside the frame. Start with `framefit demo` or `framefit new`."""


def main() -> None:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    logging.basicConfig(format="framefit: %(message)s")
    warnings.formatwarning = lambda message, *rest, **more: f"framefit: {message}\n"
    try:
        commands()
    except FramefitError as error:
        tell(f"framefit: {error}", err=True)
        sys.exit(2)

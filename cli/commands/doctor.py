"""`framefit doctor`"""

from typing import Annotated

import typer

from framefit.cli.diagnosis import examine
from framefit.cli.printing import counted


def doctor(
    full: Annotated[
        bool, typer.Option("--full", help="Also test every kernel family, and measure the budget and some speeds.")
    ] = False,
) -> None:
    """Show the device, its limits and the backend, and how to cure what is missing. Exits with 1 on a problem."""
    problems = 0
    for finding in examine(full):
        typer.echo(f"{finding.subject:10}{finding.text}")
        if finding.advice:
            label, color = ("Problem", "red") if finding.is_problem else ("Note", "yellow")
            typer.secho(f"{'':10}{label}: {finding.advice}", fg=color)
        problems += finding.is_problem
    typer.echo(f"{counted(problems, 'problem')} found." if problems else "No problems found.")
    raise typer.Exit(1 if problems else 0)

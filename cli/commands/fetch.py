"""`framefit fetch`"""

from pathlib import Path
from typing import Annotated

import typer

from framefit.engine.vision.fetching import fetch_all


def fetch(
    folder: Annotated[Path | None, typer.Argument(help="With none, they go into your cache.")] = None,
) -> None:
    """Fetch Google's models for faces and masks, so that a lens needs no network."""
    shown = [0]

    def show(share: float) -> None:
        if (percent := int(share * 10) * 10) > shown[-1]:
            shown.append(percent)
            typer.echo(f"{percent}%", err=True)

    typer.echo(f"The models and their licence are in {fetch_all(folder, show)}.")

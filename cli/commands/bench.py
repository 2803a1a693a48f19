"""`framefit bench`"""

from typing import Annotated

import typer

from framefit.cli.benching import bench_model
from framefit.cli.model_flags import ModelFile, ShapeFlags
from framefit.cli.options import ProvidersFlag, parse_providers
from framefit.cli.printing import one_line
from framefit.inference import Backend, load_model


def bench(
    model: ModelFile,
    shape: ShapeFlags = None,
    backend: Backend = Backend.AUTO,
    precision: Annotated[str, typer.Option(metavar="float32|float16")] = "float32",
    seconds: Annotated[float, typer.Option(min=0, max=600, help="How long to warm up, and then to measure.")] = 2,
    tune: Annotated[
        bool, typer.Option("--tune", help="Try other tiles, and keep the winners for this device.")
    ] = False,
    providers: ProvidersFlag = None,
) -> None:
    """Time a model on random inputs, and show its costliest layers."""
    for line in bench_model(
        load_model(model), shape or [], backend, precision, seconds, tune, parse_providers(providers)
    ):
        typer.echo(one_line(line))

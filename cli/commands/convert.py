"""`framefit convert`"""

from pathlib import Path
from typing import Annotated

import typer

from framefit.cli.model_flags import ModelFile, parse_shape
from framefit.inference import InputError, load_model, quantize_weights, save_model
from framefit.inference.base.text import describe_bytes
from framefit.inference.compiler.shapes import with_input_shapes
from framefit.inference.model.model import contents_of


def convert(
    model: ModelFile,
    out: Annotated[Path, typer.Argument(help="The ONNX file to write.")],
    quantize: Annotated[
        str | None, typer.Option(metavar="float16|uint8", help="Store the weights in a half or a quarter of the room.")
    ] = None,
    shape: Annotated[
        list[str] | None, typer.Option(metavar="[NAME=]1x3x256x256", help="Fix a dynamic input's shape. Repeatable.")
    ] = None,
) -> None:
    """Write a copy of a model, with smaller weights or fixed shapes."""
    loaded = converted = load_model(model)
    if out.exists() and out.samefile(model):
        raise InputError(f"{out} is the model itself, which would be lost. Name another file.")
    if shape:
        converted = with_input_shapes(converted, dict(parse_shape(loaded, text) for text in shape))
    if quantize is not None:
        converted = quantize_weights(converted, quantize)
    save_model(converted, out)
    after, before = (describe_bytes(contents_of(each).bytes) for each in (converted, loaded))
    typer.echo(f"Wrote {out}: {after}, from {before}.")

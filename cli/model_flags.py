"""The arguments of the commands that take a model, and the shapes that they give to its inputs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from framefit.inference import InputError, Model
from framefit.inference.base.arrays import Shape
from framefit.inference.model.model import index_of
from framefit.inference.tensors.inputs import check_shape

ModelFile = Annotated[Path, typer.Argument(help="An ONNX or TensorFlow Lite file.")]
ShapeFlags = Annotated[
    list[str] | None, typer.Option(metavar="[NAME=]1x3x256x256", help="The shape of a dynamic input. Repeatable.")
]


class NeedsShape(InputError):
    pass


def input_shapes(model: Model, flags: Sequence[str]) -> list[Shape]:
    given, shapes = dict(parse_shape(model, text) for text in flags), []
    for index, info in enumerate(model.inputs):
        if (shape := given.get(index, info.fixed_shape)) is None:
            axes = enumerate(info.shape or (1, 3, None, None))
            example = "x".join(str(n if isinstance(n, int) else 256 if axis else 1) for axis, n in axes)
            raise NeedsShape(f"The cost depends on the shape. Give one, such as --shape '{info.name}={example}'")
        shapes.append(shape)
    return shapes


def parse_shape(model: Model, text: str) -> tuple[int, Shape]:
    name, _, extents = text.rpartition("=")
    if not re.fullmatch(r"[0-9]+([xX×,][0-9]+)*", extents.strip()):
        raise InputError(f"--shape is like 1x3x256x256 or image=1x3x256x256, not {text!r}.")
    index, shape = index_of(model, "input", name or 0), tuple(map(int, re.findall(r"[0-9]+", extents)))
    check_shape(model, model.inputs[index], shape)
    return index, shape
